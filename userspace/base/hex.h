/* Hexadecimal digits: read in either case, written in lower case. */
#pragma once

#include "userspace/base/buffer.h"

/* -1 for anything but a digit. */
static inline int hex_value(char digit)
{
    if (digit >= '0' && digit <= '9')
        return digit - '0';
    if (digit >= 'a' && digit <= 'f')
        return digit - 'a' + 10;
    return digit >= 'A' && digit <= 'F' ? digit - 'A' + 10 : -1;
}

/* The byte that two digits at the start of `text` stand for, or -1. */
static inline int hex_byte(struct slice text)
{
    if (text.size < 2 || hex_value(text.data[0]) < 0 || hex_value(text.data[1]) < 0)
        return -1;
    return hex_value(text.data[0]) * 16 + hex_value(text.data[1]);
}

/* Writes two digits for each byte, and a NUL. */
void hex_write(char *out, const uint8_t *bytes, size_t size);

void hex_append(struct buffer *out, const uint8_t *bytes, size_t size);
