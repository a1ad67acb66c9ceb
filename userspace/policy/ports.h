/* Sets of ports, as sorted arrays. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define HTTP_PORT 80
#define HTTPS_PORT 443

bool ports_contain(const uint16_t *ports, size_t count, uint16_t port);

/* False if the port is new and the set already holds `capacity`. */
bool ports_add(uint16_t *ports, size_t *count, size_t capacity, uint16_t port);
