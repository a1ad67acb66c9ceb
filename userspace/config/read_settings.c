/* What goes to the kernel programs and the helpers: `dns` and `quotas`. */
#include "userspace/config/read.h"

#define MAX_CONNECTIONS 65535
#define MAX_RATE 1000000
#define LEAST_BUFFERED (KIBI * KIBI)
#define MOST_BUFFERED (64 * KIBI * KIBI * KIBI)

static int read_upstream(struct loader *loader, const json_t *item, struct socket_address *upstream)
{
    const char *text = NULL;

    int err = loader_read_text(loader, item, "upstreams", &text);
    if (err < 0)
        return err;

    upstream->port = DNS_PORT;
    if (!config_parse_socket_address(slice_of(text), upstream))
        return loader_fail(loader, item,
                           "invalid upstream %s; write an IP address, as in 192.0.2.53, "
                           "192.0.2.53:5353 or \"[2001:db8::53]:5353\"",
                           QUOTE(text));
    return 0;
}

static int read_upstreams(struct loader *loader, const json_t *value, void *target)
{
    struct settings *settings = target;

    if (list_size(value) == 0)
        return loader_fail(loader, value,
                           "`upstreams` is empty; list one, or remove the key to use resolv.conf");

    int err = loader_check_count(loader, value, "upstreams", SETTINGS_MAX_DNS_UPSTREAMS);
    for (size_t i = 0; err == 0 && i < list_size(value); i++)
        err = read_upstream(loader, list_item(value, i),
                            &settings->dns_upstreams[settings->dns_upstream_count++]);
    return err;
}

static const struct mapping dns_mapping = {
    .what = "`dns`",
    .example = "dns: {upstreams: [192.0.2.53]}",
    .fields = {{"upstreams", read_upstreams}},
    .later_keys = WORDS("zones"),
};

int config_read_dns(struct loader *loader, const json_t *value, void *target)
{
    return loader_read_mapping(loader, value, &dns_mapping, &((struct config *)target)->settings);
}

static int read_connections(struct loader *loader, const json_t *value, void *target)
{
    struct quotas *quotas = target;

    return config_read_count(loader, value, "connections", MAX_CONNECTIONS, &quotas->connections);
}

static int read_rate(struct loader *loader, const json_t *value, const char *key, uint32_t *rate)
{
    if (slice_equal_nocase(slice_of(json_string_value(value)), SLICE("unlimited"))) {
        *rate = 0;
        return 0;
    }

    int err = config_read_count(loader, value, key, MAX_RATE, rate);
    if (err < 0 && json_is_string(value))
        diag_append(loader->diag, ", which counts for each second, or `unlimited`");
    return err;
}

static int read_lookups(struct loader *loader, const json_t *value, void *target)
{
    return read_rate(loader, value, "lookups", &((struct quotas *)target)->lookups);
}

static int read_events(struct loader *loader, const json_t *value, void *target)
{
    return read_rate(loader, value, "events", &((struct quotas *)target)->events);
}

static int read_buffered(struct loader *loader, const json_t *value, void *target)
{
    return config_read_size(loader, value, "buffered", LEAST_BUFFERED, MOST_BUFFERED,
                            &((struct quotas *)target)->buffered_bytes);
}

static const struct mapping quotas_mapping = {
    .what = "`quotas`",
    .example = "quotas: {connections: 1024, buffered: 64Mi}",
    .fields =
        {
            {"connections", read_connections},
            {"lookups", read_lookups},
            {"buffered", read_buffered},
            {"events", read_events},
        },
};

int config_read_quotas(struct loader *loader, const json_t *value, void *target)
{
    struct config *config = target;

    return loader_read_mapping(loader, value, &quotas_mapping, &config->settings.quotas);
}
