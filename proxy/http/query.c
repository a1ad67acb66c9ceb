#include "proxy/http/query.h"

#include <ctype.h>
#include <string.h>

#include "userspace/base/hex.h"

#define ESCAPE_SIZE 3

static const char hex_digits[] = "0123456789ABCDEF";

struct slice query_of(struct slice target)
{
    ptrdiff_t mark = slice_find(target, SLICE("?"));

    if (mark < 0)
        return (struct slice){0};
    return (struct slice){target.data + mark + 1, target.size - (size_t)mark - 1};
}

bool query_next(struct slice *rest, const char *separators, struct query_parameter *parameter)
{
    size_t size = 0;

    if (!rest->data)
        return false;

    while (size < rest->size && !strchr(separators, rest->data[size]))
        size++;

    *parameter = (struct query_parameter){.text = {rest->data, size}, .value = {rest->data, size}};
    slice_cut(&parameter->value, '=', &parameter->name);
    if (size == rest->size) {
        *rest = (struct slice){0};
    } else {
        parameter->separator = rest->data[size];
        *rest = (struct slice){rest->data + size + 1, rest->size - size - 1};
    }
    return true;
}

char percent_take(struct slice *text, bool plus_is_space)
{
    const char *start = text->data;
    int escaped = start[0] == '%' ? hex_byte(slice_skip(*text, 1)) : -1;

    *text = slice_skip(*text, escaped >= 0 ? ESCAPE_SIZE : 1);
    if (escaped >= 0)
        return (char)escaped;
    if (plus_is_space && start[0] == '+')
        return ' ';
    return start[0];
}

void percent_append_decoded(struct buffer *out, struct slice text)
{
    while (text.size > 0)
        buffer_append_byte(out, percent_take(&text, true));
}

void percent_append_byte(struct buffer *out, char byte)
{
    unsigned char code = (unsigned char)byte;
    const char escape[ESCAPE_SIZE] = {'%', hex_digits[code >> 4], hex_digits[code & 0xf]};

    if (isalnum(code) || (byte != '\0' && strchr("-._~", byte)))
        buffer_append_byte(out, byte);
    else
        buffer_append(out, SLICE_OF_OBJECT(escape));
}

void percent_append(struct buffer *out, struct slice text)
{
    for (size_t i = 0; i < text.size; i++)
        percent_append_byte(out, text.data[i]);
}
