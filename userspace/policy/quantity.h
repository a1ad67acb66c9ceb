/* Durations, sizes and counts as people write them. */
#pragma once

#include "userspace/base/diag.h"
#include "userspace/base/slice.h"

#define MILLICORES_PER_CORE 1000
#define MILLISECONDS_PER_DAY 86400000ull
#define KIBI 1024ull

enum quantity_kind {
    QUANTITY_DURATION, /* in milliseconds */
    QUANTITY_CORES,    /* in thousandths */
    QUANTITY_SIZE,     /* in bytes */
    QUANTITY_COUNT,
};

struct quantity_text {
    char text[48];
};

/* On failure the diag says how to write it, and does not repeat the text. Overflow saturates. */
MUST_CHECK int quantity_parse(enum quantity_kind kind, struct slice text, uint64_t *amount,
                              struct diag *diag);

/* The one spelling of an amount, which parses back to it. */
struct quantity_text quantity_format(enum quantity_kind kind, uint64_t amount);
