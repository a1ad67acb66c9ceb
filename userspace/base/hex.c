#include "userspace/base/hex.h"

void hex_write(char *out, const uint8_t *bytes, size_t size)
{
    static const char digits[] = "0123456789abcdef";

    for (size_t i = 0; i < size; i++) {
        out[2 * i] = digits[bytes[i] / 16];
        out[2 * i + 1] = digits[bytes[i] % 16];
    }
    out[2 * size] = '\0';
}

void hex_append(struct buffer *out, const uint8_t *bytes, size_t size)
{
    char *room = buffer_reserve(out, 2 * size);
    if (!room)
        return;

    hex_write(room, bytes, size);
    buffer_commit(out, 2 * size);
}
