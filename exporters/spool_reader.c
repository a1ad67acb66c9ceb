#include "exporters/spool_reader.h"

#include <fcntl.h>
#include <sys/param.h>

#include "exporters/segment_window.h"

struct spool_reader {
    int folder;
    struct spool_place place;
    struct bookmark synced;
    struct segment_window window;
    uint64_t next_base; /* of the segment that is expected to follow the source, or 0 */
};

/* The segments on either side of a position. */
struct search {
    uint64_t position;
    uint64_t before; /* the last that starts by it, or UINT64_MAX */
    uint64_t after;  /* the first that starts past it, or UINT64_MAX */
};

struct spool_reader *spool_reader_new(int folder, struct spool_place from)
{
    struct spool_reader *reader = malloc(sizeof(*reader));
    if (!reader)
        return NULL;

    *reader = (struct spool_reader){folder, from};
    segment_window_init(&reader->window);
    return reader;
}

void spool_reader_free(struct spool_reader *reader)
{
    segment_window_close(&reader->window);
    free(reader);
}

/* Marks that are missing or half written leave the last ones in force. */
static int read_marks(struct spool_reader *reader)
{
    AUTO_FD int fd = segment_open_file(reader->folder, SPOOL_MARKS_NAME, O_RDONLY);
    struct spool_marks marks;

    int err = fd < 0 ? fd : spool_marks_read(fd, &marks);
    if (err < 0)
        return err == -ENOENT || err == -ENODATA || err == -EBADMSG ? 0 : err;

    if (marks.synced.spool != reader->place.spool) {
        reader->place = (struct spool_place){marks.synced.spool};
        reader->next_base = 0;
        segment_window_close(&reader->window);
    }
    reader->synced = marks.synced.at;
    return 0;
}

static int consider(void *context, uint64_t base, enum segment_form form)
{
    struct search *search = context;

    if (form == SEGMENT_PACKING)
        return 0;
    if (base > search->position)
        search->after = MIN(search->after, base);
    else if (search->before == UINT64_MAX || base > search->before)
        search->before = base;
    return 0;
}

/* Opens the segment that holds its position, or moves that on to the next one, or to the end. */
static int locate(struct spool_reader *reader)
{
    struct segment_source *source = &reader->window.source;
    uint64_t *position = &reader->place.at.position;
    struct search search = {*position, UINT64_MAX, UINT64_MAX};

    if (*position == reader->next_base &&
        segment_source_open(source, reader->folder, *position) == 0 && source->size > 0)
        return 0;

    /* A listing may miss both names of a segment that is packed meanwhile, but only one can. */
    int err = segment_list(reader->folder, consider, &search)
                  ?: segment_list(reader->folder, consider, &search);
    if (err == 0 && search.before != UINT64_MAX)
        err = segment_source_open(source, reader->folder, search.before);
    if (err < 0 && err != -ENOENT)
        return err;

    if (source->fd < 0 || *position >= source->base + source->size) {
        segment_source_close(source);
        *position = MIN(search.after, reader->synced.position);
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
    if (source->fd < 0)
        return locate(reader) ?: -ENODATA;

    if (!source->block)
        source->size = (uint64_t)MAX(lseek(source->fd, 0, SEEK_END), 0);

    uint64_t end = MIN(source->base + source->size, reader->synced.position);
    int err = segment_window_read(window, position, end, frame);
    if (err != -ENODATA && err != -EIO)
        return err;

    reader->place.at.position = MAX(reader->place.at.position, end);
    reader->next_base = end;
    segment_source_close(source);
    return -ENODATA;
}

static int give_run(struct spool_reader *reader, uint64_t until, struct spool_item *item)
{
    uint64_t first = reader->place.at.next_number;

    reader->place.at.next_number = until;
    *item = (struct spool_item){first, until - first, .after = reader->place};
    return 0;
}

/* -ENODATA if the frame at its position is not the next item. */
static int read_item(struct spool_reader *reader, struct spool_item *item)
{
    struct bookmark *at = &reader->place.at;
    uint64_t position = at->position;
    struct event_head head = {0};
    struct frame frame;

    int err = read_frame(reader, &position, &frame);
    if (err < 0)
        return err;

    if (frame.kind == FRAME_EVENT && frame_is_intact(&frame))
        frame_read_head(&frame, &head, sizeof(head));
    if (at->next_number > 0 && head.node_number > at->next_number)
        return give_run(reader, head.node_number, item);

    at->position = position;
    if (head.node_number == 0 || head.node_number < at->next_number)
        return -ENODATA;

    at->next_number = head.node_number + 1;
    *item = (struct spool_item){
        .number = head.node_number,
        .key = frame.key,
        .text = frame.text,
        .log = head.log == LOG_KIND_LIFECYCLE ? LOG_KIND_LIFECYCLE : LOG_KIND_AUDIT,
        .sequence = head.sequence,
        .after = reader->place,
    };
    return 0;
}

int spool_reader_next(struct spool_reader *reader, struct spool_item *item)
{
    struct bookmark *at = &reader->place.at;

    int err = at->position >= reader->synced.position ? read_marks(reader) : 0;
    if (err < 0)
        return err;

    while (at->position < reader->synced.position) {
        err = read_item(reader, item);
        if (err != -ENODATA)
            return err;
    }

    if (at->next_number == 0)
        at->next_number = reader->synced.next_number;
    return at->next_number < reader->synced.next_number
               ? give_run(reader, reader->synced.next_number, item)
               : -EAGAIN;
}

uint64_t spool_reader_count_unread(struct spool_reader *reader)
{
    AUTO_FD int fd = segment_open_file(reader->folder, SPOOL_MARKS_NAME, O_RDONLY);
    struct spool_marks marks = {{reader->place.spool, reader->synced}};

    int ignored = fd < 0 ? fd : spool_marks_read(fd, &marks);
    (void)ignored;

    uint64_t next = marks.synced.spool == reader->place.spool ? reader->place.at.next_number : 0;
    return marks.synced.at.next_number - MIN(MAX(next, 1), marks.synced.at.next_number);
}
