/* How full the kernel's maps are, and what the programs have counted. It takes a few system calls.
 */
#pragma once

#include "userspace/agent/programs.h"

/* The tries are not among them: each has room for all that every sandbox may put in it. */
#define KERNEL_TABLE_COUNT 5

struct kernel_usage {
    struct kernel_tally tally;
    struct table_usage {
        const char *name;
        uint64_t rows;
        uint64_t limit;
    } tables[KERNEL_TABLE_COUNT];
    uint64_t ring_bytes; /* that the exporter has yet to read */
    uint64_t ring_limit;
};

MUST_CHECK int kernel_usage_read(const struct programs *programs, struct kernel_usage *usage);
