/* The kernel programs and their maps, loaded from the object inside this binary. */
#pragma once

#include <stdint.h>

#include "userspace/base/diag.h"

struct programs;

/* Sizes the maps for `capacity` sandboxes. It attaches nothing. */
MUST_CHECK int programs_load(unsigned capacity, struct programs **out, struct diag *diag);

/* Detaches the sensors. What tc holds stays in force. */
void programs_free(struct programs *programs);
DEFINE_AUTO(programs, struct programs *, programs_free)

/* Attaches the tracepoints, which ignore every task whose cgroup is not in the map `cgroups`. */
MUST_CHECK int programs_start_sensors(struct programs *programs, struct diag *diag);

/* Attaches the socket hooks to a cgroup, for as long as that exists. */
MUST_CHECK int programs_hook_cgroup(struct programs *programs, int cgroup, struct diag *diag);

/*
 * How often the kernel has skipped a sensor because that one was already running on the CPU. Some
 * preemptible kernels do. The count is for every task on the machine.
 */
uint64_t programs_sensor_misses(const struct programs *programs);

/* Descriptors by their names in bpf/. They stay the object's. */
int programs_map(const struct programs *programs, const char *name);
int programs_program(const struct programs *programs, const char *name);

/* A descriptor of the caller's own through which the map cannot be changed, or a negative errno. */
MUST_CHECK int programs_open_read_only(const struct programs *programs, const char *name);
