#include "exporters/spool_reader.h"

#include <fcntl.h>
#include <sys/param.h>

#include "exporters/segment_window.h"

struct spool_reader {
    int folder;
    struct spool_place synced;
    struct segment_window window;
    uint64_t next_base; /* where the last segment that it read to the end ended */
};

/* The segments on either side of a position. */
struct search {
    uint64_t position;
    uint64_t before; /* the last that starts by it, or UINT64_MAX */
    uint64_t after;  /* the first that starts past it, or UINT64_MAX */
};

struct spool_reader *spool_reader_new(int folder)
{
    struct spool_reader *reader = malloc(sizeof(*reader));
    if (!reader)
        return NULL;

    *reader = (struct spool_reader){folder};
    segment_window_init(&reader->window);
    return reader;
}

void spool_reader_free(struct spool_reader *reader)
{
    segment_window_close(&reader->window);
    free(reader);
}

int spool_reader_look(struct spool_reader *reader, struct spool_place *synced)
{
    AUTO_FD int fd = segment_open_file(reader->folder, SPOOL_MARKS_NAME, O_RDONLY);
    struct spool_marks marks = {reader->synced};

    /* Marks that are missing or half written leave the last ones in force. */
    int err = fd < 0 ? fd : spool_marks_read(fd, &marks);
    if (err < 0 && err != -ENOENT && err != -ENODATA && err != -EBADMSG)
        return err;

    if (marks.synced.spool != reader->synced.spool)
        segment_window_close(&reader->window);
    *synced = reader->synced = marks.synced;
    return synced->spool == 0 ? -EAGAIN : 0;
}

static int consider(void *context, uint64_t base, enum segment_form form)
{
    struct search *search = context;

    if (base > search->position)
        search->after = MIN(search->after, base);
    else if (search->before == UINT64_MAX || base > search->before)
        search->before = base;
    return 0;
}

/* Opens the segment that holds the position, or moves that on to the next one, or to the end. */
static int locate(struct spool_reader *reader, uint64_t *position)
{
    struct segment_source *source = &reader->window.source;
    struct search search = {*position, UINT64_MAX, UINT64_MAX};

    if (*position == reader->next_base &&
        segment_source_open(source, reader->folder, *position) == 0 && source->size > 0)
        return 0;

    /* A listing may miss both names of a segment that is packed meanwhile, but only one can. */
    segment_source_close(source);
    int err = segment_list(reader->folder, consider, &search)
                  ?: segment_list(reader->folder, consider, &search);
    if (err == 0 && search.before != UINT64_MAX)
        err = segment_source_open(source, reader->folder, search.before);
    if (err < 0 && err != -ENOENT)
        return err;

    if (source->fd < 0 || *position >= source->base + source->size) {
        segment_source_close(source);
        *position = MIN(search.after, reader->synced.at.position);
        reader->next_base = *position;
    }
    return 0;
}

/* -ENODATA if it has only moved on. */
static int read_frame(struct spool_reader *reader, uint64_t *position, struct frame *frame)
{
    struct segment_window *window = &reader->window;
    struct segment_source *source = &window->source;

    if (segment_window_take(window, position, frame))
        return 0;
    if (source->fd < 0 || *position < source->base)
        return locate(reader, position) ?: -ENODATA;

    if (!source->block)
        source->size = (uint64_t)MAX(lseek(source->fd, 0, SEEK_END), 0);

    uint64_t end = MIN(source->base + source->size, reader->synced.at.position);
    int err = segment_window_read(window, position, end, frame);
    if (err != -ENODATA && err != -EIO)
        return err;

    *position = MAX(*position, end);
    reader->next_base = end;
    segment_source_close(source);
    return -ENODATA;
}

int spool_reader_read(struct spool_reader *reader, uint64_t *position, struct frame *frame)
{
    while (*position < reader->synced.at.position) {
        int err = read_frame(reader, position, frame);

        if (err != -ENODATA && (err < 0 || frame_is_intact(frame)))
            return err;
    }
    return -EAGAIN;
}
