#include "exporters/packer.h"

#include <fcntl.h>
#include <string.h>
#include <zlib.h>

#define INDEX_MAX_SIZE ((SEGMENT_MAX_SIZE / PACKED_BLOCK_SIZE + 1) * sizeof(uint64_t))

struct packer {
    int folder;
    struct segment_source source;
    int fd;
    uint64_t file_size;
    uint64_t done; /* of the plain file's bytes */
    z_stream stream;
    struct buffer front; /* the header and the index, which are written last */
    struct buffer plain;
    unsigned char deflated[PACKED_DEFLATED_MAX_SIZE];
};

static int begin(struct packer *packer, uint64_t base)
{
    struct packed_header header = {.version = PACKED_VERSION};

    int err = segment_source_open(&packer->source, packer->folder, base);
    if (err < 0)
        return err;
    if (packer->source.block || packer->source.size > SEGMENT_MAX_SIZE)
        return -EINVAL;

    /* Events repeat themselves so much that the higher levels gain little for their time. */
    if (deflateInit(&packer->stream, Z_BEST_SPEED) != Z_OK)
        return -ENOMEM;

    memcpy(header.magic, PACKED_MAGIC, sizeof(header.magic));
    header.size = packer->source.size;
    packer->file_size = sizeof(header) + (packed_count_blocks(header.size) + 1) * sizeof(uint64_t);
    buffer_append(&packer->front, SLICE_OF_OBJECT(header));
    buffer_append(&packer->front, SLICE_OF_OBJECT(packer->file_size));

    packer->fd = segment_open_file(packer->folder, segment_name(base, SEGMENT_PACKED).text,
                                   O_WRONLY | O_CREAT | O_TRUNC);
    return packer->fd < 0 ? packer->fd : 0;
}

int packer_new(int folder, uint64_t base, struct packer **out)
{
    struct packer *packer = calloc(1, sizeof(*packer));
    if (!packer)
        return -ENOMEM;

    packer->folder = folder;
    packer->source = SEGMENT_SOURCE_NONE;
    packer->fd = -1;
    packer->front = BUFFER(sizeof(struct packed_header) + INDEX_MAX_SIZE);
    packer->plain = BUFFER(PACKED_BLOCK_SIZE);

    int err = begin(packer, base);
    if (err < 0)
        packer_free(packer, false);
    else
        *out = packer;
    return err;
}

void packer_free(struct packer *packer, bool keep)
{
    if (packer->fd >= 0 && !keep)
        unlinkat(packer->folder, segment_name(packer->source.base, SEGMENT_PACKED).text, 0);

    fd_close(&packer->fd);
    segment_source_close(&packer->source);
    deflateEnd(&packer->stream);
    buffer_free(&packer->front);
    buffer_free(&packer->plain);
    free(packer);
}

static int pack_block(struct packer *packer)
{
    z_stream *stream = &packer->stream;

    int err = segment_source_load(&packer->source, packer->done, PACKED_BLOCK_SIZE, &packer->plain);
    if (err < 0)
        return err;

    deflateReset(stream);
    stream->next_in = (Bytef *)packer->plain.data;
    stream->avail_in = (uInt)packer->plain.size;
    stream->next_out = packer->deflated;
    stream->avail_out = sizeof(packer->deflated);
    if (deflate(stream, Z_FINISH) != Z_STREAM_END)
        return -EIO;

    err = segment_write(packer->fd, packer->file_size,
                        (struct slice){(const char *)packer->deflated, stream->total_out});
    packer->file_size += stream->total_out;
    packer->done += PACKED_BLOCK_SIZE;
    buffer_append(&packer->front, SLICE_OF_OBJECT(packer->file_size));
    return err;
}

int packer_step(struct packer *packer)
{
    if (packer->done < packer->source.size)
        return pack_block(packer) ?: 1;

    return packer->front.failed ? -ENOMEM
                                : segment_write(packer->fd, 0, buffer_slice(&packer->front));
}

uint64_t packer_file_size(const struct packer *packer)
{
    return packer->file_size;
}
