#include "userspace/api/routes.h"

#define MANAGERS SCOPE_BIT(SCOPE_SANDBOXES)
#define DECIDERS SCOPE_BIT(SCOPE_APPROVE)
#define READERS SCOPE_BIT(SCOPE_READ)
#define ANYONE (SCOPE_BIT(SCOPE_COUNT) - 1)

static const struct api_field attach_fields[] = {
    {"policy", API_POLICY, .required = true},
    {"interface", API_TEXT},
    {"netns", API_TEXT},
    {"provide", API_TEXT},
    {"addresses", API_TEXT_LIST},
    {"cgroup", API_TEXT},
    {"runtime", API_TEXT},
    {"labels", API_TEXT_MAP},
    {"placeholders", API_TEXT_MAP},
    {"waive", API_TEXT_LIST},
    {"secrets", API_TEXT_MAP},
    {"secret_files", API_TEXT_MAP},
    {0},
};

static const struct api_field update_fields[] = {
    {"policy", API_POLICY},    {"cgroup", API_TEXT},           {"waive", API_TEXT_LIST},
    {"secrets", API_TEXT_MAP}, {"secret_files", API_TEXT_MAP}, {0},
};

static const struct api_field quarantine_fields[] = {{"kill", API_FLAG}, {0}};

static const struct api_field approve_fields[] = {
    {"reason", API_TEXT},
    {"for", API_TEXT},
    {"count", API_INTEGER},
    {0},
};

static const struct api_field deny_fields[] = {{"reason", API_TEXT}, {0}};

static const struct api_route routes[] = {
    {"GET", "/v1/health", "health", ANYONE, api_health},
    {"GET", "/v1/openapi.json", "openapi", ANYONE, api_openapi},
    {"GET", "/v1/caller", "caller", ANYONE, api_show_caller},
    {"GET", "/v1/sandboxes", "list", MANAGERS | READERS, api_list, NULL, API_PARAMETER_ALL},
    {"GET", "/v1/sandboxes/*", "show", MANAGERS | READERS, api_show},
    {"PUT", "/v1/sandboxes/*", "attach", MANAGERS, api_attach, attach_fields},
    {"PATCH", "/v1/sandboxes/*", "update", MANAGERS, api_update, update_fields},
    {"DELETE", "/v1/sandboxes/*", "detach", MANAGERS, api_detach, NULL, API_PARAMETER_RELEASE},
    {"PUT", "/v1/sandboxes/*/quarantine", "quarantine", MANAGERS, api_quarantine,
     quarantine_fields},
    {"DELETE", "/v1/sandboxes/*/quarantine", "lift", MANAGERS, api_lift},
    {"GET", "/v1/sandboxes/*/ca", "ca", MANAGERS | READERS, api_ca},
    {"GET", "/v1/sandboxes/*/bundle", "bundle", MANAGERS | READERS, api_bundle},
    {"GET", "/v1/sandboxes/*/truststore", "truststore", MANAGERS | READERS, api_trust_store},
    {"GET", "/v1/sandboxes/*/env", "env", MANAGERS | READERS, api_environment},
    {"GET", "/v1/sandboxes/*/policy", "policy", MANAGERS | READERS, api_policy},
    {"GET", "/v1/sandboxes/*/story", "story", READERS, api_story},
    {"GET", "/v1/audit/key", "audit_key", READERS, api_audit_key},
    {"GET", "/v1/approvals", "approvals", DECIDERS | READERS, api_list_approvals, NULL,
     API_PARAMETER_SANDBOX | API_PARAMETER_FILTER},
    {"GET", "/v1/approvals/*", "approval", DECIDERS | READERS, api_show_approval},
    {"POST", "/v1/approvals/*/approve", "approve", DECIDERS, api_approve, approve_fields},
    {"POST", "/v1/approvals/*/deny", "deny", DECIDERS, api_deny, deny_fields},
    {"GET", "/v1/grants", "grants", DECIDERS | READERS, api_list_grants, NULL,
     API_PARAMETER_SANDBOX},
    {"DELETE", "/v1/grants/*", "revoke", DECIDERS, api_revoke},
    {"GET", "/v1/events", "events", READERS, api_events, NULL,
     API_PARAMETER_SANDBOX | API_PARAMETER_FOLLOW},
};

static bool path_matches(const char *pattern, struct slice path, struct slice *reference)
{
    struct slice rest = slice_of(pattern);

    *reference = (struct slice){0};
    for (bool more = true; more;) {
        struct slice wanted;
        struct slice segment;

        more = slice_cut(&rest, '/', &wanted);
        if (slice_cut(&path, '/', &segment) != more)
            return false;

        if (slice_equal(wanted, SLICE("*")) && segment.size > 0)
            *reference = segment;
        else if (!slice_equal(wanted, segment))
            return false;
    }
    return true;
}

const struct api_route *api_route_find(struct slice method, struct slice path,
                                       struct slice *reference)
{
    for (size_t i = 0; i < ARRAY_SIZE(routes); i++) {
        if (slice_equal(slice_of(routes[i].method), method) &&
            path_matches(routes[i].path, path, reference))
            return &routes[i];
    }
    return NULL;
}

void api_route_list_methods(struct slice path, struct buffer *out)
{
    struct slice reference;

    for (size_t i = 0; i < ARRAY_SIZE(routes); i++) {
        if (path_matches(routes[i].path, path, &reference))
            buffer_format(out, "%s%s", out->size > 0 ? ", " : "", routes[i].method);
    }
}

bool api_route_changes(const struct api_route *route)
{
    return !slice_equal(slice_of(route->method), SLICE("GET"));
}

bool api_route_admits(const struct api_route *route, unsigned scopes)
{
    return (scopes & (route->scopes | SCOPE_BIT(SCOPE_ADMIN))) != 0;
}
