/* A sandbox's rows in the kernel's maps. Each function returns zero or a negative errno. */
#pragma once

#include <stdint.h>

#include "userspace/agent/programs.h"
#include "userspace/policy/policy.h"

struct datapath_entry {
    struct rule_set rules;
    uint32_t ifindex;
    const struct policy *policy;
};

/* The interface's row goes in last: until then the tc program drops everything. */
MUST_CHECK int datapath_add(const struct programs *programs, const struct datapath_entry *entry);

/* Closes the interface. The sandbox's counters stay, for the exporter to read. */
void datapath_close(const struct programs *programs, const struct datapath_entry *entry);

/* Removes the rest. Flows go by themselves once their sandbox has; grants are the proxy's. */
void datapath_remove(const struct programs *programs, const struct datapath_entry *entry);

/* Starts and stops the sensors' interest in a cgroup and those below it. */
MUST_CHECK int datapath_watch(const struct programs *programs, uint64_t cgroup, uint32_t sandbox);
void datapath_unwatch(const struct programs *programs, uint64_t cgroup);
