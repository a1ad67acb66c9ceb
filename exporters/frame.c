#include "exporters/frame.h"

#include <string.h>
#include <xxhash.h>

/* It has XXH3_64bits() use the widest vectors that the processor has. */
#if defined(__x86_64__) && __has_include(<xxh_x86dispatch.h>)
#include <xxh_x86dispatch.h>
#endif

#include "userspace/base/checksum.h"

static struct slice summed_part(struct slice whole)
{
    return slice_skip(whole, offsetof(struct frame_header, text_size));
}

bool frame_write(struct buffer *out, const struct frame *frame)
{
    const struct frame_header header = {0, frame->text.size, frame->head.size, frame->key.size,
                                        frame->kind};
    size_t start = out->size;

    if (frame->text.size > FRAME_MAX_TEXT_SIZE || frame->key.size > UINT8_MAX)
        return false;

    buffer_append(out, SLICE_OF_OBJECT(header));
    buffer_append(out, frame->head);
    buffer_append(out, frame->key);
    buffer_append(out, frame->text);
    if (out->failed) {
        buffer_truncate(out, start);
        return false;
    }

    struct slice summed = summed_part(slice_skip(buffer_slice(out), start));
    uint64_t sum = XXH3_64bits(summed.data, summed.size);
    memcpy(out->data + start, &sum, sizeof(sum));
    return true;
}

static size_t read_header(struct slice bytes, struct frame_header *header)
{
    if (bytes.size < sizeof(*header))
        return 0;

    memcpy(header, bytes.data, sizeof(*header));
    if (header->kind == 0 || header->text_size > FRAME_MAX_TEXT_SIZE)
        return 0;
    return sizeof(*header) + header->head_size + header->key_size + header->text_size;
}

size_t frame_measure(struct slice bytes)
{
    struct frame_header header;

    return read_header(bytes, &header);
}

bool frame_take(struct slice *rest, struct frame *frame)
{
    struct frame_header header;
    size_t size = read_header(*rest, &header);
    if (size == 0 || size > rest->size)
        return false;

    frame->kind = header.kind;
    frame->whole = slice_head(*rest, size);
    frame->head = (struct slice){rest->data + sizeof(header), header.head_size};
    frame->key = (struct slice){frame->head.data + header.head_size, header.key_size};
    frame->text = (struct slice){frame->key.data + header.key_size, header.text_size};
    *rest = slice_skip(*rest, size);
    return true;
}

bool frame_is_intact(const struct frame *frame)
{
    struct slice summed = summed_part(frame->whole);
    uint64_t sum = 0;

    memcpy(&sum, frame->whole.data, sizeof(sum));
    return sum == XXH3_64bits(summed.data, summed.size) || sum == checksum_of(summed);
}

/* An event cannot pass for a frame: a header has a NUL, and JSON has none. */
bool frame_take_intact(struct slice *rest, struct frame *frame)
{
    for (; rest->size > 0; *rest = slice_skip(*rest, 1)) {
        struct slice after = *rest;

        if (frame_take(&after, frame) && frame_is_intact(frame)) {
            *rest = after;
            return true;
        }
    }
    return false;
}

void frame_read_head(const struct frame *frame, void *head, size_t size)
{
    memset(head, 0, size);
    memcpy(head, frame->head.data, frame->head.size < size ? frame->head.size : size);
}
