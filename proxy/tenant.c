#include "proxy/tenant.h"

#include "proxy/connection.h"
#include "proxy/pool.h"
#include "proxy/relay/tcp.h"
#include "proxy/relay/udp.h"

static bool equip(struct tenant *tenant, const struct tenant_setup *setup)
{
    struct proxy_services *services = tenant->services;

    tenant->bindings = calloc(tenant->policy->credential_count + 1, sizeof(*tenant->bindings));
    tenant->authority = authority_new(setup->ca_certificate, setup->ca_key);
    tenant->environment = slice_copy(setup->environment);
    tenant->pool = pool_new(&services->limits);
    tenant->recorder = recorder_new(services->base, services->events, tenant->id);
    tenant->grants = grants_new(services->grants, (struct rule_set){setup->id, setup->generation});
    if (tenant->recorder && tenant->grants)
        tenant->dns = dns_client_new(services->dns, tenant->id, tenant->policy, tenant->recorder,
                                     tenant->grants);

    return tenant->bindings && tenant->authority && tenant->environment && tenant->pool &&
           tenant->dns;
}

int tenant_new(struct proxy_services *services, const struct tenant_setup *setup,
               struct tenant **out, struct diag *diag)
{
    AUTO(tenant) struct tenant *tenant = calloc(1, sizeof(*tenant));
    if (!tenant)
        return diag_error(diag, -ENOMEM, "cannot add a sandbox to the proxy");

    tenant->id = setup->id;
    tenant->services = services;

    int err = policy_parse_canonical(setup->policy, &tenant->policy, diag);
    if (err < 0)
        return err;
    if (!equip(tenant, setup))
        return diag_error(diag, -ENOMEM, "cannot add a sandbox to the proxy");

    *out = MOVE(tenant);
    return 0;
}

static void unbind(struct binding *binding)
{
    free(MOVE(binding->placeholder));
    secret_free(MOVE(binding->secret));
}

void tenant_free(struct tenant *tenant)
{
    if (!tenant)
        return;

    while (tenant->connections)
        connection_close(tenant->connections);
    while (tenant->tcp_relays)
        tcp_relay_close(tenant->tcp_relays);
    while (tenant->udp_relays)
        udp_relay_close(tenant->udp_relays);

    pool_free(tenant->pool);
    if (tenant->dns)
        dns_client_free(tenant->dns);
    grants_free(tenant->grants);
    if (tenant->recorder)
        recorder_free(tenant->recorder);

    for (size_t i = 0; tenant->bindings && i < tenant->policy->credential_count; i++)
        unbind(&tenant->bindings[i]);
    free(tenant->bindings);

    authority_free(tenant->authority);
    if (tenant->policy)
        policy_free(tenant->policy);
    free(tenant->environment);
    free(tenant->public_policy);
    free(tenant);
}

static struct binding *find_binding(struct tenant *tenant, struct slice name)
{
    for (size_t i = 0; i < tenant->policy->credential_count; i++) {
        if (slice_equal(slice_of(tenant->policy->credentials[i].name), name))
            return &tenant->bindings[i];
    }
    return NULL;
}

int tenant_bind(struct tenant *tenant, struct slice name, struct slice placeholder,
                struct slice value, struct diag *diag)
{
    struct binding *binding = find_binding(tenant, name);

    if (!binding)
        return diag_fail(diag, -ENOENT, "the policy has no credential %.*s", SLICE_ARGS(name));
    if (placeholder.size > PLACEHOLDER_MAX_SIZE || !http_is_field_value(placeholder))
        return diag_fail(diag, -EINVAL, "the placeholder of credential %.*s cannot go in a header",
                         SLICE_ARGS(name));
    if (value.size > SECRET_MAX_SIZE || !http_is_field_value(value))
        return diag_fail(diag, -EINVAL,
                         "the value of credential %.*s cannot go in a header: it is over %d bytes, "
                         "or holds a line break or another control character",
                         SLICE_ARGS(name), SECRET_MAX_SIZE);

    unbind(binding);
    binding->placeholder = slice_copy(placeholder);
    binding->secret = value.size > 0 ? secret_new(value) : NULL;
    if (!binding->placeholder || (value.size > 0 && !binding->secret))
        return diag_error(diag, -ENOMEM, "cannot keep credential %.*s", SLICE_ARGS(name));

    return 0;
}

const struct binding *tenant_binding(const struct tenant *tenant,
                                     const struct credential *credential)
{
    return &tenant->bindings[credential - tenant->policy->credentials];
}
