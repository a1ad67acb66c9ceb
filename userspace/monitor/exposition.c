#include "userspace/monitor/exposition.h"

#include <inttypes.h>
#include <stdio.h>

#include "userspace/base/clock.h"
#include "userspace/base/text.h"

#define PREFIX "keyweir_"
#define MICROSECONDS_PER_SECOND 1000000u
#define REPLACEMENT_CHARACTER "\xef\xbf\xbd"

static void begin(struct exposition *page, const char *name, const char *type, const char *help)
{
    page->family = name;
    buffer_format(page->out, "# HELP " PREFIX "%s %s\n# TYPE " PREFIX "%s %s\n", name, help, name,
                  type);
}

void exposition_begin(struct exposition *page, const char *name, const char *help)
{
    begin(page, name, slice_ends_with(slice_of(name), SLICE("_total")) ? "counter" : "gauge", help);
}

void exposition_begin_histogram(struct exposition *page, const char *name, const char *help)
{
    begin(page, name, "histogram", help);
}

/* One byte that is not UTF-8 would have Prometheus drop the whole page. */
static void put_quoted(struct buffer *out, struct slice value)
{
    buffer_append_byte(out, '"');
    while (value.size > 0) {
        uint32_t code_point = 0;
        size_t size = text_decode(value, &code_point);

        if (size == 0) {
            buffer_append(out, SLICE(REPLACEMENT_CHARACTER));
        } else if (code_point == '"' || code_point == '\\' || code_point == '\n') {
            buffer_append_byte(out, '\\');
            buffer_append_byte(out, code_point == '\n' ? 'n' : value.data[0]);
        } else {
            buffer_append(out, slice_head(value, size));
        }
        value = slice_skip(value, size ?: 1);
    }
    buffer_append_byte(out, '"');
}

/* All of a sample but its value. `bound` is a bucket's, or NULL. */
static void put_series(struct exposition *page, const char *suffix, const char *const *labels,
                       const char *bound)
{
    char separator = '{';

    buffer_format(page->out, PREFIX "%s%s", page->family, suffix);
    for (; labels && labels[0]; labels += 2) {
        buffer_format(page->out, "%c%s=", separator, labels[0]);
        put_quoted(page->out, slice_of(labels[1]));
        separator = ',';
    }

    if (bound)
        buffer_format(page->out, "%cle=\"%s\"", separator, bound);
    if (bound || separator == ',')
        buffer_append_byte(page->out, '}');
}

static void put_count(struct exposition *page, uint64_t value)
{
    buffer_format(page->out, " %" PRIu64 "\n", value);
}

void exposition_put(struct exposition *page, const char *const *labels, uint64_t value)
{
    put_series(page, "", labels, NULL);
    put_count(page, value);
}

void exposition_put_seconds(struct exposition *page, const char *const *labels,
                            uint64_t milliseconds)
{
    put_series(page, "", labels, NULL);
    buffer_format(page->out, " %.3f\n", (double)milliseconds / MILLISECONDS_PER_SECOND);
}

/* The count is the buckets' sum, so the two agree even while a helper is adding to them. */
void exposition_put_histogram(struct exposition *page, const char *const *labels,
                              const struct histogram *histogram, uint64_t least, uint64_t most)
{
    char bound[sizeof("1.23457e-308")];
    uint64_t count = 0;

    for (size_t i = 0; i < HISTOGRAM_BOUND_COUNT; i++) {
        count += histogram->counts[i];
        if (histogram_bounds[i] < least || histogram_bounds[i] > most)
            continue;

        snprintf(bound, sizeof(bound), "%g", (double)histogram_bounds[i] / NANOSECONDS_PER_SECOND);
        put_series(page, "_bucket", labels, bound);
        put_count(page, count);
    }

    count += histogram->counts[HISTOGRAM_BOUND_COUNT];
    put_series(page, "_bucket", labels, "+Inf");
    put_count(page, count);
    put_series(page, "_sum", labels, NULL);
    buffer_format(page->out, " %.6f\n", (double)histogram->microseconds / MICROSECONDS_PER_SECOND);
    put_series(page, "_count", labels, NULL);
    put_count(page, count);
}

void exposition_add(struct exposition *page, const char *name, uint64_t value, const char *help)
{
    exposition_begin(page, name, help);
    exposition_put(page, NULL, value);
}
