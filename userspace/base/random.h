#pragma once

#include <stddef.h>

/* From the kernel's generator. It aborts rather than hand out bytes that are not random. */
void random_fill(void *bytes, size_t size);

/* Writes `length` characters of `alphabet`, evenly drawn, and a NUL. */
void random_string(char *out, size_t length, const char *alphabet);
