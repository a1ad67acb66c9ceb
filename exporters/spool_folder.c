#include "exporters/spool_folder.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>

#define DISK_PAGE_SIZE 4096
#define FIRST_CAPACITY 64

static void resize(struct spool_folder *folder, struct segment *segment, uint64_t file_size)
{
    folder->disk_size -= roundup(segment->file_size, DISK_PAGE_SIZE);
    folder->disk_size += roundup(file_size, DISK_PAGE_SIZE);
    segment->file_size = file_size;
}

static int make_room(struct spool_folder *folder)
{
    if (folder->count < folder->capacity)
        return 0;
    if (folder->count == SPOOL_MAX_SEGMENTS)
        return -E2BIG;

    size_t capacity = MAX(2 * folder->capacity, FIRST_CAPACITY);
    struct segment *segments = reallocarray(folder->segments, capacity, sizeof(*segments));
    if (!segments)
        return -ENOMEM;

    folder->segments = segments;
    folder->capacity = capacity;
    return 0;
}

static int take_name(void *context, uint64_t base, enum segment_form form)
{
    struct spool_folder *folder = context;

    int err = make_room(folder);
    if (err == 0)
        folder->segments[folder->count++] = (struct segment){base, .form = form};
    return err;
}

static int compare_segments(const void *left, const void *right)
{
    const struct segment *first = left;
    const struct segment *second = right;

    if (first->base == second->base)
        return (int)first->form - (int)second->form;
    return first->base > second->base ? 1 : -1;
}

static void remove_file(const struct spool_folder *folder, uint64_t base, enum segment_form form)
{
    unlinkat(folder->fd, segment_name(base, form).text, 0);
}

/* A packed file beside its plain one may be unfinished. */
static void remove_twins(struct spool_folder *folder)
{
    size_t kept = 0;

    for (size_t i = 0; i < folder->count; i++) {
        if (kept > 0 && folder->segments[kept - 1].base == folder->segments[i].base)
            remove_file(folder, folder->segments[i].base, SEGMENT_PACKED);
        else
            folder->segments[kept++] = folder->segments[i];
    }
    folder->count = kept;
}

static int measure(struct spool_folder *folder, struct segment *segment, struct diag *diag)
{
    struct segment_name name = segment_name(segment->base, segment->form);
    AUTO_FD int fd = segment_open_file(folder->fd, name.text, O_RDWR);

    off_t size = fd < 0 ? -1 : lseek(fd, 0, SEEK_END);
    if (size < 0)
        return diag_error(diag, fd < 0 ? fd : -errno, "cannot open %s in the spool", name.text);

    resize(folder, segment, (uint64_t)size);
    return 0;
}

int spool_folder_open(struct spool_folder *folder, int fd, struct diag *diag)
{
    *folder = (struct spool_folder){.fd = fd, .newest = -1};

    int err = make_room(folder) ?: segment_list(fd, take_name, folder);
    if (err < 0)
        return diag_error(diag, err, "cannot list the spool");

    qsort(folder->segments, folder->count, sizeof(*folder->segments), compare_segments);
    remove_twins(folder);
    for (size_t i = 0; err == 0 && i < folder->count; i++)
        err = measure(folder, &folder->segments[i], diag);
    return err;
}

void spool_folder_close(struct spool_folder *folder)
{
    free(MOVE(folder->segments));
    folder->count = 0;
    fd_close(&folder->newest);
    fd_close(&folder->fd);
}

size_t spool_folder_find(const struct spool_folder *folder, uint64_t position)
{
    size_t low = 0;

    for (size_t high = folder->count; high - low > 1;) {
        size_t middle = low + (high - low) / 2;

        if (folder->segments[middle].base <= position)
            low = middle;
        else
            high = middle;
    }
    return low;
}

int spool_folder_resume(struct spool_folder *folder, uint64_t size)
{
    struct segment *segment = &folder->segments[folder->count - 1];

    AUTO_FD int fd =
        segment_open_file(folder->fd, segment_name(segment->base, SEGMENT_PLAIN).text, O_RDWR);
    if (fd < 0 || ftruncate(fd, (off_t)size) < 0)
        return fd < 0 ? fd : -errno;

    folder->newest = MOVE_FD(fd);
    resize(folder, segment, size);
    return 0;
}

int spool_folder_add(struct spool_folder *folder, uint64_t base, struct slice bytes)
{
    int err = make_room(folder);
    if (err < 0)
        return err;

    AUTO_FD int fd = segment_open_file(folder->fd, segment_name(base, SEGMENT_PLAIN).text,
                                       O_RDWR | O_CREAT | O_TRUNC);
    err = fd < 0 ? fd : segment_write(fd, 0, bytes);
    if (err < 0) {
        remove_file(folder, base, SEGMENT_PLAIN);
        return err;
    }

    /* A write that failed may have left bytes past its end. */
    if (folder->newest >= 0) {
        int ignored =
            ftruncate(folder->newest, (off_t)folder->segments[folder->count - 1].file_size);
        (void)ignored;
    }

    fd_close(&folder->newest);
    folder->newest = MOVE_FD(fd);
    folder->segments[folder->count] = (struct segment){base, .form = SEGMENT_PLAIN};
    resize(folder, &folder->segments[folder->count++], bytes.size);
    return 0;
}

int spool_folder_append(struct spool_folder *folder, struct slice bytes)
{
    struct segment *segment = &folder->segments[folder->count - 1];

    int err = segment_write(folder->newest, segment->file_size, bytes);
    if (err == 0)
        resize(folder, segment, segment->file_size + bytes.size);
    return err;
}

void spool_folder_swap(struct spool_folder *folder, size_t index, uint64_t file_size)
{
    struct segment *segment = &folder->segments[index];

    remove_file(folder, segment->base, SEGMENT_PLAIN);
    segment->form = SEGMENT_PACKED;
    resize(folder, segment, file_size);
}

void spool_folder_remove(struct spool_folder *folder, size_t index)
{
    struct segment *segment = &folder->segments[index];

    /* In this order, so that an unfinished packed file never stands alone. */
    remove_file(folder, segment->base, SEGMENT_PACKED);
    remove_file(folder, segment->base, SEGMENT_PLAIN);
    resize(folder, segment, 0);

    if (index == folder->count - 1)
        fd_close(&folder->newest);
    memmove(segment, segment + 1, (--folder->count - index) * sizeof(*segment));
}
