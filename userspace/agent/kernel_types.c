#include "userspace/agent/kernel_types.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>

#include "userspace/base/file.h"

#define MAX_WANTED 256

DEFINE_AUTO(btf, struct btf *, btf__free)

struct copier {
    const struct btf *kernel;
    struct btf *few;
    int *new_ids; /* by the kernel's id; 0 until it is copied */
};

/* Where a type keeps the id of its `index`th part, or NULL past the last. */
static __u32 *part_of(const struct btf *btf, int id, unsigned index)
{
    struct btf_type *type = (struct btf_type *)btf__type_by_id(btf, (__u32)id);

    if (btf_is_composite(type))
        return index < btf_vlen(type) ? &btf_members(type)[index].type : NULL;
    if (btf_is_array(type) && index < 2)
        return index == 0 ? &btf_array(type)->type : &btf_array(type)->index_type;

    bool wraps = btf_is_ptr(type) || btf_is_mod(type) || btf_is_typedef(type);
    return wraps && index == 0 ? &type->type : NULL;
}

/* Copies a type with all that it embeds. Any two pointers are alike to CO-RE, so each becomes void
 * *. */
static int copy_type(struct copier *copier, __u32 kernel_id)
{
    if (kernel_id == 0 || copier->new_ids[kernel_id])
        return copier->new_ids[kernel_id];

    const struct btf_type *type = btf__type_by_id(copier->kernel, kernel_id);
    int id = btf__add_type(copier->few, copier->kernel, type);
    if (id < 0)
        return id;
    copier->new_ids[kernel_id] = id;

    /* Each copy can move the types, so the place is found afresh after it. */
    for (unsigned i = 0; part_of(copier->few, id, i); i++) {
        int part = btf_is_ptr(type) ? 0 : copy_type(copier, *part_of(copier->few, id, i));

        if (part < 0)
            return part;
        *part_of(copier->few, id, i) = (__u32)part;
    }
    return id;
}

/* NULL unless the type is a struct with a name. */
static const char *struct_name(const struct btf *btf, __u32 id)
{
    const struct btf_type *type = btf__type_by_id(btf, id);

    return btf_is_struct(type) && type->name_off ? btf__name_by_offset(btf, type->name_off) : NULL;
}

static int compare_names(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

static int copy_wanted(struct copier *copier, const struct btf *wanted)
{
    const char *names[MAX_WANTED];
    size_t count = 0;

    for (__u32 id = 1; id < btf__type_cnt(wanted); id++) {
        if (count == MAX_WANTED)
            return -E2BIG;
        names[count] = struct_name(wanted, id);
        count += names[count] != NULL;
    }
    qsort((void *)names, count, sizeof(*names), compare_names);

    for (__u32 id = 1, end = btf__type_cnt(copier->kernel); id < end; id++) {
        const char *name = struct_name(copier->kernel, id);

        if (!name || !bsearch((void *)&name, (void *)names, count, sizeof(*names), compare_names))
            continue;

        int err = copy_type(copier, id);
        if (err < 0)
            return err;
    }
    return 0;
}

/* Reading takes a call for each of its thousand pages, so it is mapped where the kernel allows. */
static struct btf *parse_kernel(void)
{
    struct stat status;

    AUTO_FD int fd = open(KERNEL_TYPES_PATH, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) < 0)
        return NULL;

    void *bytes = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (bytes == MAP_FAILED)
        return btf__parse_raw(KERNEL_TYPES_PATH);

    struct btf *kernel = btf__new(bytes, (__u32)status.st_size);
    munmap(bytes, (size_t)status.st_size);
    return kernel;
}

int kernel_types_write(const struct btf *wanted, int fd)
{
    AUTO(btf) struct btf *kernel = parse_kernel();
    if (!kernel)
        return -errno;

    AUTO(btf) struct btf *few = btf__new_empty();
    AUTO_FREE int *new_ids = calloc(btf__type_cnt(kernel), sizeof(*new_ids));
    if (!few || !new_ids)
        return -ENOMEM;

    int err = copy_wanted(&(struct copier){kernel, few, new_ids}, wanted);
    if (err < 0)
        return err;

    __u32 size = 0;
    const char *bytes = btf__raw_data(few, &size);
    return bytes ? fd_write_all(fd, (struct slice){bytes, size}) : -ENOMEM;
}
