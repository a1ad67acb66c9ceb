#include "userspace/agent/datapath.h"

#include <bpf/bpf.h>

#include "userspace/policy/judge.h"

static const enum protocol transports[] = {PROTOCOL_TCP, PROTOCOL_UDP};

/* Adding and removing walk the same rows. */
typedef int row_writer(int map, const void *key, const void *value);

static int put_row(int map, const void *key, const void *value)
{
    return bpf_map_update_elem(map, key, value, BPF_ANY);
}

static int delete_row(int map, const void *key, const void *value)
{
    bpf_map_delete_elem(map, key);
    return 0;
}

static uint8_t passages_of(const struct policy *policy, uint16_t port, enum protocol transport)
{
    bool is_inspected = transport == PROTOCOL_TCP && policy_port_is_inspected(policy, port);

    return (is_inspected ? PASSAGE_INSPECTED : 0) |
           (policy_port_speaks(policy, port, transport) ? PASSAGE_RELAYED : 0);
}

static int write_ports(int map, const struct datapath_entry *entry, enum protocol transport,
                       row_writer *write_row)
{
    const struct policy *policy = entry->policy;
    int err = 0;

    for (size_t i = 0; err == 0 && i < policy->port_count; i++) {
        struct port_key key = {entry->rules, policy->ports[i], protocol_number(transport)};
        uint8_t passages = passages_of(policy, key.port, transport);

        if (passages)
            err = write_row(map, &key, &passages);
    }
    return err;
}

static int write_range(int map, const struct datapath_entry *entry, const struct egress_entry *item,
                       enum protocol transport, row_writer *write_row)
{
    struct range_key key = {
        .bits = RANGE_KEY_FIXED_BITS + item->range->prefix,
        .is_v6 = !address_is_v4(&item->range->first),
        .target = {{entry->rules, 0, protocol_number(transport)}, item->range->first},
    };
    struct range_rule rule = {
        .entry = (uint32_t)(item - entry->policy->entries),
        .rank = item->range->prefix + !item->is_cidr,
        .passage = item->action == ACTION_DENY       ? PASSAGE_DENIED
                   : protocol_is_raw(item->protocol) ? PASSAGE_RELAYED
                                                     : PASSAGE_INSPECTED,
    };
    int err = item->port_count == 0 ? write_row(map, &key, &rule) : 0;

    for (size_t i = 0; err == 0 && i < item->port_count; i++) {
        key.target.port.port = item->ports[i];
        err = write_row(map, &key, &rule);
    }
    return err;
}

static int write_ranges(int map, const struct datapath_entry *entry, enum protocol transport,
                        bool cidrs, row_writer *write_row)
{
    const struct policy *policy = entry->policy;
    int err = 0;

    for (size_t i = 0; err == 0 && i < policy->entry_count; i++) {
        const struct egress_entry *item = &policy->entries[i];

        if (item->range && item->is_cidr == cidrs && entry_covers_transport(item, transport))
            err = write_range(map, entry, item, transport, write_row);
    }
    return err;
}

/* Literal addresses go last, to replace the row of a `cidr` of that one address. */
static int write_rules(const struct programs *programs, const struct datapath_entry *entry,
                       row_writer *write_row)
{
    int ports = programs_map(programs, "ports");
    int ranges = programs_map(programs, "ranges");
    int err = 0;

    for (size_t i = 0; err == 0 && i < ARRAY_SIZE(transports); i++)
        err = write_ports(ports, entry, transports[i], write_row)
                  ?: write_ranges(ranges, entry, transports[i], true, write_row)
                  ?: write_ranges(ranges, entry, transports[i], false, write_row);
    return err;
}

int datapath_add(const struct programs *programs, const struct datapath_entry *entry)
{
    struct sandbox_state state = {.ifindex = entry->ifindex};

    int err = bpf_map_update_elem(programs_map(programs, "sandboxes"), &entry->rules.sandbox,
                                  &state, BPF_NOEXIST);
    if (err == 0)
        err = write_rules(programs, entry, put_row);
    if (err < 0)
        return err;

    return bpf_map_update_elem(programs_map(programs, "interfaces"), &entry->ifindex, &entry->rules,
                               BPF_NOEXIST);
}

void datapath_close(const struct programs *programs, const struct datapath_entry *entry)
{
    bpf_map_delete_elem(programs_map(programs, "interfaces"), &entry->ifindex);
}

void datapath_remove(const struct programs *programs, const struct datapath_entry *entry)
{
    write_rules(programs, entry, delete_row);
    bpf_map_delete_elem(programs_map(programs, "sandboxes"), &entry->rules.sandbox);
}

int datapath_watch(const struct programs *programs, uint64_t cgroup, uint32_t sandbox)
{
    return bpf_map_update_elem(programs_map(programs, "cgroups"), &cgroup, &sandbox, BPF_NOEXIST);
}

void datapath_unwatch(const struct programs *programs, uint64_t cgroup)
{
    bpf_map_delete_elem(programs_map(programs, "cgroups"), &cgroup);
}
