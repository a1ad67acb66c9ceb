#include "userspace/base/json.h"

#include <string.h>

#include "userspace/base/clock.h"
#include "userspace/base/hex.h"
#include "userspace/base/text.h"

#define TEXT_LIMIT (1024 * 1024)

static json_t *string_of(const struct buffer *text)
{
    return text->failed ? NULL : json_string(buffer_string(text));
}

json_t *json_shown(const char *text)
{
    AUTO_BUFFER struct buffer escaped = BUFFER(TEXT_LIMIT);

    text_escape(&escaped, slice_of(text));
    return string_of(&escaped);
}

json_t *json_bytes(struct slice bytes)
{
    AUTO_BUFFER struct buffer encoded = BUFFER(TEXT_LIMIT);

    for (size_t i = 0; i < bytes.size; i++) {
        unsigned char byte = (unsigned char)bytes.data[i];

        if (byte < ' ' || byte > '~' || byte == '%')
            buffer_format(&encoded, "%%%02X", byte);
        else
            buffer_append_byte(&encoded, (char)byte);
    }
    return string_of(&encoded);
}

ssize_t json_read_bytes(const json_t *string, void *out, size_t capacity)
{
    const char *next = json_string_value(string);
    unsigned char *bytes = out;
    size_t size = 0;

    for (; next && *next; size++) {
        if (size == capacity)
            return -1;
        if (*next != '%') {
            bytes[size] = (unsigned char)*next++;
            continue;
        }

        int escaped = hex_byte((struct slice){next + 1, strnlen(next + 1, strlen("XX"))});
        if (escaped < 0)
            return -1;

        bytes[size] = (unsigned char)escaped;
        next += strlen("%XX");
    }
    return next ? (ssize_t)size : -1;
}

char *json_text_new(json_t *value)
{
    char *text = value ? json_dumps(value, JSON_COMPACT) : NULL;

    json_decref(value);
    return text;
}

json_t *json_time(uint64_t milliseconds)
{
    time_t seconds = (time_t)(milliseconds / MILLISECONDS_PER_SECOND);
    char text[sizeof("2000-01-01T00:00:00")];
    struct tm parts;

    if (!gmtime_r(&seconds, &parts) || !strftime(text, sizeof(text), "%FT%T", &parts))
        return NULL;
    return json_sprintf("%s.%03uZ", text, (unsigned)(milliseconds % MILLISECONDS_PER_SECOND));
}
