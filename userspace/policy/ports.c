#include "userspace/policy/ports.h"

#include <string.h>

/* The index of the first port that is not below `port`. */
static size_t find_position(const uint16_t *ports, size_t count, uint16_t port)
{
    size_t low = 0;

    for (size_t high = count; low < high;) {
        size_t middle = (low + high) / 2;

        if (ports[middle] < port)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool ports_contain(const uint16_t *ports, size_t count, uint16_t port)
{
    size_t position = find_position(ports, count, port);

    return position < count && ports[position] == port;
}

bool ports_add(uint16_t *ports, size_t *count, size_t capacity, uint16_t port)
{
    size_t position = find_position(ports, *count, port);

    if (position < *count && ports[position] == port)
        return true;
    if (*count == capacity)
        return false;

    memmove(ports + position + 1, ports + position, (*count - position) * sizeof(*ports));
    ports[position] = port;
    (*count)++;
    return true;
}
