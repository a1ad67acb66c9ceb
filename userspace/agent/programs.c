#include "userspace/agent/programs.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <stdio.h>
#include <sys/mman.h>

#include "userspace/agent/kernel_types.h"
#include "userspace/base/file.h"
#include "userspace/policy/policy.h"

#define MAX_SENSORS 8

__asm__(".pushsection .rodata\n"
        ".balign 8\n"
        "embedded_object: .incbin \"build/keyweir.bpf.o\"\n"
        "embedded_object_end:\n"
        ".popsection");
extern const char embedded_object[] __attribute__((visibility("hidden")));
extern const char embedded_object_end[] __attribute__((visibility("hidden")));

struct programs {
    struct bpf_object *object;
    struct bpf_link *sensors[MAX_SENSORS];
    size_t sensor_count;
};

static const struct {
    const char *name;
    unsigned entries_per_sandbox;
} tables[] = {
    {"sandboxes", 1},
    {"interfaces", 1},
    {"cgroups", 1},
    {"ports", 2 * POLICY_MAX_PORTS}, /* TCP and UDP */
    {"ranges", 2 * POLICY_MAX_RANGE_PORTS},
    {"grants", SANDBOX_MAX_GRANTS},
    {"flows", SANDBOX_MAX_FLOWS + 1024}, /* several CPUs can pass the quota check at once */
};

__attribute__((format(printf, 2, 0))) static int print_libbpf(enum libbpf_print_level level,
                                                              const char *format, va_list arguments)
{
    return level == LIBBPF_WARN ? vfprintf(stderr, format, arguments) : 0;
}

static int size_tables(struct bpf_object *object, unsigned capacity)
{
    for (size_t i = 0; i < ARRAY_SIZE(tables); i++) {
        struct bpf_map *map = bpf_object__find_map_by_name(object, tables[i].name);
        int err = bpf_map__set_max_entries(map, capacity * tables[i].entries_per_sandbox);

        if (err < 0)
            return err;
    }
    return 0;
}

static int load_object(struct programs *programs, unsigned capacity)
{
    size_t size = (uintptr_t)embedded_object_end - (uintptr_t)embedded_object;

    AUTO_FD int types = memfd_create("kernel-types", MFD_CLOEXEC);
    if (types < 0)
        return -errno;

    struct fd_path path = fd_path(types);
    LIBBPF_OPTS(bpf_object_open_opts, options, .object_name = "keyweir",
                .btf_custom_path = path.text);
    programs->object = bpf_object__open_mem(embedded_object, size, &options);
    if (!programs->object)
        return -errno;

    int err = kernel_types_write(bpf_object__btf(programs->object), types);
    if (err == 0)
        err = size_tables(programs->object, capacity);
    return err ?: bpf_object__load(programs->object);
}

int programs_load(unsigned capacity, struct programs **out, struct diag *diag)
{
    libbpf_set_print(getenv("KEYWEIR_BPF_LOG") ? print_libbpf : NULL);
    if (access(KERNEL_TYPES_PATH, R_OK) < 0)
        return diag_fail(diag, -ENOTSUP,
                         "the kernel has no BTF (" KERNEL_TYPES_PATH "); use one built with "
                         "CONFIG_DEBUG_INFO_BTF, and mount /sys");

    AUTO(programs) struct programs *programs = calloc(1, sizeof(*programs));
    if (!programs)
        return diag_error(diag, -ENOMEM, "cannot load the BPF programs");

    int err = load_object(programs, capacity);
    if (err < 0) {
        err = diag_error(diag, err, "the kernel refused the BPF programs");
        diag_append(diag, "; they need Linux 6.1 or later and root outside any user namespace "
                          "(KEYWEIR_BPF_LOG=1 shows the verifier's log)");
        return err;
    }

    *out = MOVE(programs);
    return 0;
}

void programs_free(struct programs *programs)
{
    if (!programs)
        return;

    for (size_t i = 0; i < programs->sensor_count; i++)
        bpf_link__destroy(programs->sensors[i]);
    bpf_object__close(programs->object);
    free(programs);
}

int programs_start_sensors(struct programs *programs, struct diag *diag)
{
    struct bpf_program *program;

    bpf_object__for_each_program(program, programs->object) {
        if (bpf_program__type(program) != BPF_PROG_TYPE_RAW_TRACEPOINT)
            continue;
        if (programs->sensor_count == MAX_SENSORS)
            return diag_error(diag, -E2BIG, "cannot attach the sensors");

        struct bpf_link *link = bpf_program__attach(program);
        if (!link)
            return diag_errno(diag, "cannot attach to %s", bpf_program__section_name(program));
        programs->sensors[programs->sensor_count++] = link;
    }
    return 0;
}

int programs_hook_cgroup(struct programs *programs, int cgroup, struct diag *diag)
{
    struct bpf_program *program;

    bpf_object__for_each_program(program, programs->object) {
        enum bpf_prog_type type = bpf_program__type(program);

        if (type != BPF_PROG_TYPE_CGROUP_SOCK && type != BPF_PROG_TYPE_CGROUP_SOCK_ADDR)
            continue;
        if (bpf_prog_attach(bpf_program__fd(program), cgroup,
                            bpf_program__expected_attach_type(program), BPF_F_ALLOW_MULTI) < 0)
            return diag_errno(diag, "cannot attach %s to the sandbox's cgroup",
                              bpf_program__section_name(program));
    }
    return 0;
}

uint64_t programs_sensor_misses(const struct programs *programs)
{
    struct bpf_program *program;
    uint64_t misses = 0;

    bpf_object__for_each_program(program, programs->object) {
        struct bpf_prog_info info = {0};
        uint32_t size = sizeof(info);

        if (bpf_program__type(program) == BPF_PROG_TYPE_RAW_TRACEPOINT &&
            bpf_obj_get_info_by_fd(bpf_program__fd(program), &info, &size) == 0)
            misses += info.recursion_misses;
    }
    return misses;
}

int programs_map(const struct programs *programs, const char *name)
{
    return bpf_object__find_map_fd_by_name(programs->object, name);
}

int programs_open_read_only(const struct programs *programs, const char *name)
{
    LIBBPF_OPTS(bpf_get_fd_by_id_opts, options, .open_flags = BPF_F_RDONLY);
    struct bpf_map_info info = {0};
    uint32_t size = sizeof(info);

    int err = bpf_obj_get_info_by_fd(programs_map(programs, name), &info, &size);
    return err < 0 ? err : bpf_map_get_fd_by_id_opts(info.id, &options);
}

int programs_program(const struct programs *programs, const char *name)
{
    return bpf_program__fd(bpf_object__find_program_by_name(programs->object, name));
}
