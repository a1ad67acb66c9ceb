#include "userspace/agent/kernel_usage.h"

#include <bpf/bpf.h>
#include <sys/mman.h>
#include <sys/param.h>

#define BATCH_ROWS 1024

static int describe(int map, struct bpf_map_info *info)
{
    uint32_t size = sizeof(*info);

    return bpf_obj_get_info_by_fd(map, info, &size);
}

static int count_rows(int map, struct table_usage *table)
{
    struct bpf_map_info info = {0};
    uint32_t bucket = 0;

    int err = describe(map, &info);
    if (err < 0)
        return err;

    AUTO_FREE void *keys = reallocarray(NULL, BATCH_ROWS, info.key_size);
    AUTO_FREE void *values = reallocarray(NULL, BATCH_ROWS, info.value_size);
    if (!keys || !values)
        return -ENOMEM;

    table->limit = info.max_entries;
    for (uint32_t *from = NULL; err == 0; from = &bucket) {
        uint32_t count = BATCH_ROWS;

        err = bpf_map_lookup_batch(map, from, &bucket, keys, values, &count, NULL);
        table->rows += count;
    }
    return err == -ENOENT ? 0 : err;
}

/* A ring begins with a page for its reader's position, and one for its writers'. */
static int measure_ring(int ring, struct kernel_usage *usage)
{
    struct bpf_map_info info = {0};
    size_t page = (size_t)getpagesize();

    int err = describe(ring, &info);
    if (err < 0)
        return err;

    unsigned long *pages = mmap(NULL, 2 * page, PROT_READ, MAP_SHARED, ring, 0);
    if (pages == MAP_FAILED)
        return -errno;

    unsigned long read = __atomic_load_n(pages, __ATOMIC_ACQUIRE);
    unsigned long written = __atomic_load_n(pages + page / sizeof(*pages), __ATOMIC_ACQUIRE);
    munmap(pages, 2 * page);

    usage->ring_limit = info.max_entries;
    usage->ring_bytes = MIN(written - read, info.max_entries);
    return 0;
}

int kernel_usage_read(const struct programs *programs, struct kernel_usage *usage)
{
    *usage = (struct kernel_usage){
        .tables = {{"flows"}, {"sandboxes"}, {"postures"}, {"interfaces"}, {"cgroups"}},
    };

    int err = bpf_map_lookup_elem(programs_map(programs, KERNEL_TALLY_SECTION), &(uint32_t){0},
                                  &usage->tally);

    /* The flows are too many to walk, and the programs keep their number. */
    usage->tables[0].rows = (uint64_t)MAX(usage->tally.flows, 0);
    usage->tables[0].limit = programs_constants(programs)->flow_capacity;
    for (size_t i = 1; err == 0 && i < KERNEL_TABLE_COUNT; i++)
        err = count_rows(programs_map(programs, usage->tables[i].name), &usage->tables[i]);

    return err ?: measure_ring(programs_map(programs, "records"), usage);
}
