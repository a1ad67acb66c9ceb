#include "userspace/base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <termios.h>

#include "userspace/base/auto.h"
#include "userspace/base/file.h"

#define SAY_SIZE 4096
#define ESCAPE_GROWTH 4

size_t text_decode(struct slice text, uint32_t *code_point)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)text.data;

    if (text.size == 0)
        return 0;
    if (bytes[0] < 0x80) {
        *code_point = bytes[0];
        return 1;
    }
    if (bytes[0] < 0xc0 || bytes[0] >= 0xf8)
        return 0;

    size_t size = 2 + (bytes[0] >= 0xe0) + (bytes[0] >= 0xf0);
    if (text.size < size)
        return 0;

    uint32_t value = bytes[0] & (0x7fu >> size);
    for (size_t i = 1; i < size; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        value = value << 6 | (bytes[i] & 0x3f);
    }
    if (value < smallest[size] || value > 0x10ffff || (value >= 0xd800 && value <= 0xdfff))
        return 0;

    *code_point = value;
    return size;
}

bool text_steers_terminal(uint32_t code_point)
{
    bool control = code_point < 0x20 || (code_point >= 0x7f && code_point <= 0x9f);
    bool direction = code_point == 0x061c || code_point == 0x200e || code_point == 0x200f ||
                     (code_point >= 0x2028 && code_point <= 0x202e) ||
                     (code_point >= 0x2066 && code_point <= 0x2069);

    return control || direction;
}

/* Joiners, variation selectors and tags: a whole message can be spelt in them, and not be seen. */
static bool is_invisible(uint32_t code_point)
{
    static const uint32_t ranges[][2] = {
        {0xad, 0xad},     {0x34f, 0x34f},   {0x115f, 0x1160}, {0x17b4, 0x17b5},
        {0x180b, 0x180f}, {0x200b, 0x200d}, {0x2060, 0x206f}, {0x3164, 0x3164},
        {0xfe00, 0xfe0f}, {0xfeff, 0xfeff}, {0xffa0, 0xffa0}, {0xe0000, 0xe0fff},
    };

    for (size_t i = 0; i < ARRAY_SIZE(ranges) && code_point >= ranges[i][0]; i++) {
        if (code_point <= ranges[i][1])
            return true;
    }
    return false;
}

bool text_is_unseen(uint32_t code_point)
{
    return text_steers_terminal(code_point) || is_invisible(code_point);
}

void text_escape(struct buffer *out, struct slice text)
{
    while (text.size > 0) {
        uint32_t code_point = 0;
        size_t size = text_decode(text, &code_point);

        if (size == 0 || text_is_unseen(code_point)) {
            size = 1;
            buffer_format(out, "\\x%02x", (unsigned char)text.data[0]);
        } else {
            buffer_append(out, slice_head(text, size));
        }
        text = slice_skip(text, size);
    }
}

/* A terminal in raw mode does not return the carriage by itself. */
static struct slice line_end(void)
{
    struct termios mode;
    bool raw = tcgetattr(STDERR_FILENO, &mode) == 0 && !(mode.c_oflag & OPOST);

    return raw ? SLICE("\r\n") : SLICE("\n");
}

void say(const char *format, ...)
{
    AUTO_BUFFER struct buffer line = BUFFER(SAY_SIZE * (ESCAPE_GROWTH + 1));
    char text[SAY_SIZE];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);

    buffer_append(&line, SLICE("keyweir: "));
    text_escape(&line, slice_of(text));
    buffer_append(&line, line_end());
    (void)fd_write_all(STDERR_FILENO, buffer_slice(&line));
}
