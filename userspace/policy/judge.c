#include "userspace/policy/judge.h"

#include "userspace/policy/address_class.h"
#include "userspace/policy/host_index.h"
#include "userspace/policy/http_rule.h"
#include "userspace/policy/ports.h"
#include "userspace/policy/storage.h"

static struct verdict decide(enum reason reason, const struct egress_entry *entry)
{
    return (struct verdict){reason == REASON_ALLOWED ? ACTION_ALLOW : ACTION_DENY, reason, entry,
                            entry ? entry->id : RULE_DEFAULT};
}

/* A more specific entry may have taken every one of its ports. */
static bool allows_some_port(const struct host_matches *matches, const struct egress_entry *entry)
{
    for (size_t i = 0; entry->action == ACTION_ALLOW && i < entry->port_count; i++) {
        if (host_matches_select(matches, entry->ports[i]) == entry)
            return true;
    }
    return false;
}

/* The first entry that allows some port of the host, and permits `address` if there is one. */
static const struct egress_entry *find_allowing(const struct host_matches *matches,
                                                const struct address *address, bool is_node_address)
{
    for (size_t i = 0; i < matches->count; i++) {
        for (const struct entry_link *link = matches->lists[i]; link; link = link->next) {
            if (allows_some_port(matches, link->entry) &&
                (!address || policy_permits_address(link->entry, address, is_node_address)))
                return link->entry;
        }
    }
    return NULL;
}

struct verdict policy_judge_name(const struct policy *policy, const struct hostname *name)
{
    struct host_matches matches;

    host_index_match(policy, name->text, &matches);
    const struct egress_entry *entry = find_allowing(&matches, NULL, false);
    if (entry)
        return decide(REASON_ALLOWED, entry);

    /* Nothing outranks the most specific entry, so if there is one it denies. */
    if (matches.count > 0)
        return decide(REASON_DENIED_BY_RULE, matches.lists[0]->entry);
    return decide(REASON_HOST_NOT_ALLOWED, NULL);
}

struct verdict policy_judge_destination(const struct policy *policy,
                                        const struct destination *destination)
{
    struct host_matches matches;

    host_index_match(policy, destination->host.text, &matches);
    const struct egress_entry *entry = host_matches_select(&matches, destination->port);
    if (!entry) {
        bool is_known = find_allowing(&matches, NULL, false) != NULL;

        return decide(is_known ? REASON_PORT_NOT_ALLOWED : REASON_HOST_NOT_ALLOWED, NULL);
    }

    if (entry->action == ACTION_DENY)
        return decide(REASON_DENIED_BY_RULE, entry);
    if (entry->protocol != destination->protocol)
        return decide(REASON_PROTOCOL_NOT_ALLOWED, entry);
    return decide(REASON_ALLOWED, entry);
}

struct verdict policy_judge(const struct policy *policy, const struct operation *operation)
{
    struct verdict verdict = policy_judge_destination(policy, operation->destination);
    if (verdict.action == ACTION_DENY)
        return verdict;

    struct methods methods;
    methods_collect(operation, &methods);
    for (size_t i = 0; i < methods.count; i++) {
        if (method_is_never_relayed(slice_of(methods.names[i])))
            return decide(REASON_METHOD_REFUSED, verdict.entry);
    }

    struct slice query = operation->target;
    struct slice path;
    slice_cut(&query, '?', &path);
    if (slice_equal(operation->target, SLICE("*")))
        path = SLICE("/");
    if (operation->method.size == 0 || !slice_starts_with(path, SLICE("/")))
        return decide(REASON_MALFORMED_REQUEST, verdict.entry);

    /* The overrides that did not fit could hold a method that is never relayed. */
    if (methods.incomplete)
        return decide(REASON_AMBIGUOUS_REQUEST, verdict.entry);

    return verdict.entry->has_http_rules ? http_rules_judge(verdict.entry, &methods, path)
                                         : verdict;
}

bool policy_permits_address(const struct egress_entry *entry, const struct address *address,
                            bool is_node_address)
{
    if (!is_node_address && !address_internal_class(address))
        return true;

    for (size_t i = 0; i < entry->address_count; i++) {
        if (address_range_contains(&entry->addresses[i], address))
            return true;
    }
    return false;
}

bool policy_permits_answer(const struct policy *policy, const struct hostname *name,
                           const struct address *address, bool is_node_address)
{
    struct host_matches matches;

    host_index_match(policy, name->text, &matches);
    return find_allowing(&matches, address, is_node_address) != NULL;
}

bool policy_port_speaks(const struct policy *policy, uint16_t port, enum protocol protocol)
{
    const struct port_set *set = &policy->storage->spoken[protocol];

    return ports_contain(set->ports, set->count, port);
}
