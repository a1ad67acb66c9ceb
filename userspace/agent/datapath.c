#include "userspace/agent/datapath.h"

#include <bpf/bpf.h>

#include "bpf/shared.h"

int datapath_add(const struct programs *programs, const struct datapath_entry *entry)
{
    struct sandbox_state state = {.ifindex = entry->ifindex};
    int ports = programs_map(programs, "ports");
    uint8_t unused = 0;

    int err = bpf_map_update_elem(programs_map(programs, "sandboxes"), &entry->sandbox, &state,
                                  BPF_NOEXIST);
    for (size_t i = 0; err == 0 && i < entry->port_count; i++) {
        struct port_key key = {entry->sandbox, entry->ports[i]};

        err = bpf_map_update_elem(ports, &key, &unused, BPF_NOEXIST);
    }
    if (err < 0)
        return err;

    return bpf_map_update_elem(programs_map(programs, "interfaces"), &entry->ifindex,
                               &entry->sandbox, BPF_NOEXIST);
}

void datapath_close(const struct programs *programs, const struct datapath_entry *entry)
{
    bpf_map_delete_elem(programs_map(programs, "interfaces"), &entry->ifindex);
}

void datapath_remove(const struct programs *programs, const struct datapath_entry *entry)
{
    int ports = programs_map(programs, "ports");

    for (size_t i = 0; i < entry->port_count; i++)
        bpf_map_delete_elem(ports, &(struct port_key){entry->sandbox, entry->ports[i]});
    bpf_map_delete_elem(programs_map(programs, "sandboxes"), &entry->sandbox);
}

int datapath_watch(const struct programs *programs, uint64_t cgroup, uint32_t sandbox)
{
    return bpf_map_update_elem(programs_map(programs, "cgroups"), &cgroup, &sandbox, BPF_NOEXIST);
}

void datapath_unwatch(const struct programs *programs, uint64_t cgroup)
{
    bpf_map_delete_elem(programs_map(programs, "cgroups"), &cgroup);
}
