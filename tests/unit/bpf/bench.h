/* The tc programs, through BPF_PROG_TEST_RUN. It attaches nothing, and no frame goes anywhere. */
#pragma once

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include "tests/unit/bpf/frame.h"
#include "tests/unit/policy/support.h"
#include "userspace/agent/datapath.h"

#define SANDBOX 7
#define NEIGHBOUR 8
#define GATEWAY_INDEX 99

struct family {
    const char *guest;
    const char *origin;
    const char *alias;
};

extern const struct family families[2];

#define FOR_EACH_FAMILY(family) \
    for (const struct family *family = families; family < families + ARRAY_SIZE(families); family++)

extern struct programs *programs;
extern struct datapath_entry entry; /* of SANDBOX */
extern struct ring_buffer *ring;
extern struct denial_record last_denial;

void bench_start(const char *policy_text);
void bench_stop(void);

/* Each gives the program's verdict, and leaves in `frame` what it made of it. */
int run_from(const char *program, struct frame *frame, uint32_t came_from);
int send_out(struct frame *frame);

/* Takes the only record. */
void assert_denied(enum reason reason);
