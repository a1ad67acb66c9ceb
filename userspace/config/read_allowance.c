/* What authors other than root may ask for. */
#include <string.h>

#include "userspace/config/cgroup_path.h"
#include "userspace/config/read.h"
#include "userspace/policy/read.h"

#define MAX_INTERNAL_ADDRESSES 1024
#define MAX_PLACES 256

static int check_range(struct loader *loader, const json_t *item, const struct address_range *range)
{
    struct slice rest = slice_of(json_string_value(item));
    struct address written;
    struct slice first;

    slice_cut(&rest, '/', &first);
    if (!address_parse(first, &written) || !address_equal(&written, &range->first))
        return loader_fail(loader, item,
                           "the address has bits past its prefix; write %s for the whole range, or "
                           "the address alone",
                           address_range_format(range).text);
    return 0;
}

int config_read_internal(struct loader *loader, const json_t *value, void *target)
{
    static const struct range_field field = {"internal_addresses", MAX_INTERNAL_ADDRESSES,
                                             check_range};
    struct config *config = target;

    return loader_read_ranges(loader, value, &field, &config->internal_addresses,
                              &config->internal_address_count);
}

int config_read_waivers(struct loader *loader, const json_t *value, void *target)
{
    int err = 0;

    for (size_t i = 0; err == 0 && i < list_size(value); i++) {
        const json_t *item = list_item(value, i);
        const char *key = NULL;

        err =
            loader_read_text(loader, item, "allow_waivers", &key) ?: read_waiver(loader, item, key);
    }
    return err;
}

static int read_subtree(struct loader *loader, const json_t *item, const char **subtree)
{
    const char *text = NULL;

    int err = loader_read_text(loader, item, "allow_cgroups", &text);
    if (err < 0)
        return err;

    struct slice path = cgroup_path_trim(slice_of(text));
    if (slice_starts_with(path, SLICE("sys/fs/cgroup")))
        return loader_fail(loader, item,
                           "leave out where the tree is mounted; write the path as "
                           "/proc/PID/cgroup shows it, as in /machine.slice");
    if (strchr(text, '*') || !cgroup_path_is_plain(path))
        return loader_fail(loader, item,
                           "invalid cgroup %s; name the parent, as in /machine.slice, with no "
                           "wildcard, \".\" or \"..\"",
                           QUOTE(text));
    return loader_keep(loader, path, subtree);
}

static int read_interface(struct loader *loader, const json_t *item, const char **pattern)
{
    const char *text = NULL;

    int err = loader_read_text(loader, item, "allow_interfaces", &text);
    if (err == 0 && strchr(text, '/'))
        return loader_fail(loader, item,
                           "invalid interface %s; write a name or a pattern, as in tap*",
                           QUOTE(text));
    return err ?: loader_keep(loader, slice_of(text), pattern);
}

static int read_namespace(struct loader *loader, const json_t *item, const char **pattern)
{
    const char *text = NULL;

    int err = loader_read_text(loader, item, "allow_namespaces", &text);
    if (err == 0 && (text[0] != '/' || !cgroup_path_is_plain(slice_of(text + 1))))
        return loader_fail(loader, item,
                           "invalid namespace %s; write an absolute path or a pattern, as in "
                           "/run/netns/job-*",
                           QUOTE(text));
    return err ?: loader_keep(loader, slice_of(text), pattern);
}

static int read_places(struct loader *loader, const json_t *value, const char *noun,
                       int (*read)(struct loader *, const json_t *, const char **),
                       struct path_list *out)
{
    size_t count = list_size(value);

    int err = loader_check_count(loader, value, noun, MAX_PLACES);
    if (err < 0)
        return err;

    const char **places = policy_allocate(loader->policy, count, sizeof(*places));
    if (!places)
        return -ENOMEM;

    for (size_t i = 0; err == 0 && i < count; i++)
        err = read(loader, list_item(value, i), &places[i]);

    *out = (struct path_list){places, count};
    return err;
}

int config_read_cgroups(struct loader *loader, const json_t *value, void *target)
{
    struct config *config = target;

    return read_places(loader, value, "cgroups", read_subtree, &config->cgroups);
}

int config_read_interfaces(struct loader *loader, const json_t *value, void *target)
{
    struct config *config = target;

    return read_places(loader, value, "interfaces", read_interface, &config->interfaces);
}

int config_read_namespaces(struct loader *loader, const json_t *value, void *target)
{
    struct config *config = target;

    return read_places(loader, value, "namespaces", read_namespace, &config->namespaces);
}
