#include "tests/unit/bpf/bench.h"

#include <string.h>

#include "userspace/agent/link.h"

const struct family families[] = {
    {"203.0.113.2", "198.51.100.7", "240.0.0.7"},
    {"2001:db8:1::2", "2001:db8::7", "100::7"},
};

struct programs *programs;
struct datapath_entry entry;
struct ring_buffer *ring;
struct denial_record last_denial;

static struct policy *policy;

static int keep_denial(void *context, void *record, size_t size)
{
    cr_assert_eq(size, sizeof(last_denial));
    memcpy(&last_denial, record, size);
    return 0;
}

void bench_start(const char *policy_text)
{
    struct diag diag;

    if (geteuid() != 0) {
        cr_assert_null(getenv("CI"), "loading BPF needs root");
        cr_skip_test("loading BPF needs root");
    }

    /* A test run's packet arrives on the loopback interface. */
    policy = load(policy_text);
    entry = (struct datapath_entry){{SANDBOX}, LOOPBACK_INDEX, policy};

    cr_assert_eq(programs_load(2, &programs, &diag), 0, "%s", diag.text);
    cr_assert_eq(datapath_add(programs, &entry), 0);
    cr_assert_eq(bpf_map_update_elem(programs_map(programs, "gateway_link"), &(uint32_t){0},
                                     &(uint32_t){GATEWAY_INDEX}, BPF_ANY),
                 0);
    ring = ring_buffer__new(programs_map(programs, "records"), keep_denial, NULL, NULL);
    cr_assert_not_null(ring);
}

void bench_stop(void)
{
    ring_buffer__free(ring);
    programs_free(programs);
    if (policy)
        policy_free(policy);
}

int run_from(const char *program, struct frame *frame, uint32_t came_from)
{
    struct __sk_buff context = {.ingress_ifindex = came_from};
    struct frame input = *frame;
    LIBBPF_OPTS(bpf_test_run_opts, test, .data_in = input.bytes, .data_size_in = input.size,
                .data_out = frame->bytes, .data_size_out = sizeof(frame->bytes), .ctx_in = &context,
                .ctx_size_in = sizeof(context));

    cr_assert_eq(bpf_prog_test_run_opts(programs_program(programs, program), &test), 0);
    frame->size = test.data_size_out;
    return (int)test.retval;
}

int send_out(struct frame *frame)
{
    return run_from("from_sandbox", frame, 0);
}

void assert_denied(enum reason reason)
{
    cr_assert_eq(ring_buffer__consume(ring), 1);
    cr_assert_eq(last_denial.header.sandbox, SANDBOX);
    cr_assert_eq(last_denial.reason, reason);
}
