/* Prometheus's text format, version 0.0.4. A failure shows in the buffer's `failed`. */
#pragma once

#include "userspace/base/buffer.h"
#include "userspace/ipc/tally.h"

#define EXPOSITION_TYPE "text/plain; version=0.0.4; charset=utf-8"

struct exposition {
    struct buffer *out;
    const char *family; /* the last that was begun */
};

/* Names and values by turns. The values may hold any bytes. NULL stands for no labels. */
#define LABELS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Each begins a family, named without "keyweir_". A name that ends in "_total" is a counter's. */
void exposition_begin(struct exposition *page, const char *name, const char *help);
void exposition_begin_histogram(struct exposition *page, const char *name, const char *help);

void exposition_put(struct exposition *page, const char *const *labels, uint64_t value);
void exposition_put_seconds(struct exposition *page, const char *const *labels,
                            uint64_t milliseconds);

/* With the buckets whose bounds lie from `least` to `most`, in nanoseconds. */
void exposition_put_histogram(struct exposition *page, const char *const *labels,
                              const struct histogram *histogram, uint64_t least, uint64_t most);

/* A family with one sample and no labels. */
void exposition_add(struct exposition *page, const char *name, uint64_t value, const char *help);
