#include "exporters/segment_window.h"

#include <sys/param.h>

#define WINDOW_SIZE (128 * 1024)
#define FRAME_MAX_SIZE (sizeof(struct frame_header) + UINT16_MAX + UINT8_MAX + FRAME_MAX_TEXT_SIZE)

void segment_window_init(struct segment_window *window)
{
    *window = (struct segment_window){SEGMENT_SOURCE_NONE, BUFFER(2 * FRAME_MAX_SIZE)};
}

void segment_window_close(struct segment_window *window)
{
    segment_source_close(&window->source);
    buffer_free(&window->bytes);
}

bool segment_window_take(struct segment_window *window, uint64_t *position, struct frame *frame)
{
    if (*position < window->position)
        return false;

    struct slice rest = slice_skip(buffer_slice(&window->bytes), *position - window->position);
    if (!frame_take(&rest, frame))
        return false;

    *position += frame->whole.size;
    return true;
}

static int load(struct segment_window *window, uint64_t position, uint64_t end, uint64_t size)
{
    window->position = position;
    return segment_source_load(&window->source, position - window->source.base,
                               MIN(size, end - position), &window->bytes);
}

/* Each look overlaps the last by the largest frame, so that one of them holds the next whole. */
static int take_after_damage(struct segment_window *window, uint64_t *position, uint64_t end,
                             struct frame *frame)
{
    for (uint64_t start = *position; start < end; start += FRAME_MAX_SIZE) {
        int err = load(window, start, end, 2 * FRAME_MAX_SIZE);
        if (err < 0)
            return err;

        struct slice rest = buffer_slice(&window->bytes);
        if (frame_take_intact(&rest, frame)) {
            *position = start + window->bytes.size - rest.size;
            return 0;
        }
        if (window->bytes.size < 2 * FRAME_MAX_SIZE)
            break;
    }
    return -ENODATA;
}

int segment_window_read(struct segment_window *window, uint64_t *position, uint64_t end,
                        struct frame *frame)
{
    *position = MAX(*position, window->source.base + sizeof(struct segment_header));
    if (*position >= end)
        return -ENODATA;

    int err = load(window, *position, end, WINDOW_SIZE);
    size_t size = frame_measure(buffer_slice(&window->bytes));
    if (err == 0 && size > window->bytes.size)
        err = load(window, *position, end, size);
    if (err < 0)
        return err;

    return segment_window_take(window, position, frame)
               ? 0
               : take_after_damage(window, position, end, frame);
}
