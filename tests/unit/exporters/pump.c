#include "tests/unit/exporters/pump.h"

#include <bpf/bpf.h>
#include <linux/if_ether.h>
#include <string.h>

#define LOAD_WIDE (BPF_LD | BPF_DW)

int pump_open(struct pump *pump, uint32_t ring_size)
{
    for (size_t i = 0; i < ARRAY_SIZE(pump->programs); i++)
        pump->programs[i] = -1;

    pump->ring = bpf_map_create(BPF_MAP_TYPE_RINGBUF, NULL, 0, 0, ring_size, NULL);
    pump->stage =
        bpf_map_create(BPF_MAP_TYPE_ARRAY, NULL, sizeof(uint32_t), PUMP_MAX_RECORD_SIZE, 1, NULL);
    return pump->ring < 0 ? pump->ring : pump->stage < 0 ? pump->stage : 0;
}

void pump_close(struct pump *pump)
{
    for (size_t i = 0; i < ARRAY_SIZE(pump->programs); i++)
        fd_close(&pump->programs[i]);
    fd_close(&pump->ring);
    fd_close(&pump->stage);
}

static int load_program(const struct pump *pump, size_t size)
{
    const struct bpf_insn code[] = {
        {LOAD_WIDE, BPF_REG_1, BPF_PSEUDO_MAP_FD, 0, pump->ring},
        {0},
        {LOAD_WIDE, BPF_REG_2, BPF_PSEUDO_MAP_VALUE, 0, pump->stage},
        {0},
        {BPF_ALU64 | BPF_MOV, BPF_REG_3, 0, 0, (int)size},
        {BPF_ALU64 | BPF_MOV, BPF_REG_4, 0, 0, 0},
        {BPF_JMP | BPF_CALL, 0, 0, 0, BPF_FUNC_ringbuf_output},
        {BPF_JMP | BPF_EXIT},
    };

    return bpf_prog_load(BPF_PROG_TYPE_SCHED_CLS, NULL, "Dual BSD/GPL", code, ARRAY_SIZE(code),
                         NULL);
}

int pump_put(struct pump *pump, struct slice record, int count)
{
    char staged[PUMP_MAX_RECORD_SIZE] = {0};
    char frame[ETH_ZLEN] = {0};
    LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = frame, .data_size_in = sizeof(frame),
                .repeat = count);

    if (record.size > sizeof(staged))
        return -E2BIG;

    int *program = &pump->programs[record.size];
    if (*program < 0)
        *program = load_program(pump, record.size);
    if (*program < 0)
        return *program;

    memcpy(staged, record.data, record.size);
    int err = bpf_map_update_elem(pump->stage, &(uint32_t){0}, staged, BPF_ANY)
                  ?: bpf_prog_test_run_opts(*program, &run);
    return err ?: (int)run.retval;
}
