#include "userspace/run/coverage.h"

#include <jansson.h>

#include "userspace/base/text.h"

#define SHORTFALL_LIMIT (4 * DIAG_SIZE)

/* A run that cannot have one of these does not start, so they are the same for every run. */
static const struct {
    const char *area;
    const char *level;
    const char *mechanism;
    const char *excludes; /* these texts go into JSON as they are */
} areas[] = {
    {"network", "enforced", "tc eBPF, seccomp",
     "Unix sockets in granted paths, the standard streams, the sandbox's own loopback, the content "
     "of raw tcp and udp flows"},
    {"dns", "enforced", "gateway", "names under an allowed wildcard, which can carry data"},
    {"credentials", "enforced", "proxy", "a secret that an origin sends back"},
    {"exec", "traced", "kernel tracepoints", "code that is loaded without an exec"},
    {"files", "traced", "kernel tracepoints",
     "reads, single writes to a file that is open, socket files, owners, times, extended "
     "attributes"},
};

static const char *limit_level(const struct enforcement *enforcement)
{
    if (!enforcement->mechanism[0])
        return "none";
    return enforcement->shortfall.text[0] ? "partial" : "enforced";
}

/* Of the limits that the policy sets, taken together. */
static const char *limits_level(const struct plan *plan)
{
    bool has_mechanism = false;
    bool falls_short = false;

    for (enum limit limit = 0; limit < LIMIT_COUNT; limit++) {
        has_mechanism |= plan->enforcements[limit].mechanism[0] != '\0';
        falls_short |= plan->enforcements[limit].shortfall.text[0] != '\0';
    }

    if (!has_mechanism)
        return "none";
    return falls_short ? "partial" : "enforced";
}

static json_t *render_limit(const struct plan *plan, enum limit limit)
{
    AUTO_BUFFER struct buffer shortfall = BUFFER(SHORTFALL_LIMIT);
    const struct enforcement *enforcement = &plan->enforcements[limit];
    uint64_t amount = plan->sandbox.policy->limits.amounts[limit];
    struct quantity_text shown = limit_format(limit, amount);

    text_escape(&shortfall, slice_of(enforcement->shortfall.text));
    return json_pack("{s:s, s:s, s:s*, s:s*, s:s*}", "level", limit_level(enforcement), "mechanism",
                     enforcement->mechanism[0] ? enforcement->mechanism : "none", "amount",
                     amount > 0 ? shown.text : NULL, "excludes", enforcement->excludes, "waived",
                     shortfall.size > 0 ? shortfall.data : NULL);
}

static void add_limits_json(const struct plan *plan, struct buffer *out)
{
    json_auto_t *node = json_pack("{s:s}", "level", limits_level(plan));
    int failed = 0;

    for (enum limit limit = 0; limit < LIMIT_COUNT; limit++)
        failed |= json_object_set_new(node, limit_name(limit), render_limit(plan, limit));

    AUTO_FREE char *text = failed ? NULL : json_dumps(node, JSON_COMPACT);
    buffer_append(out, slice_of(text));
    out->failed |= !text;
}

void coverage_as_json(const struct plan *plan, struct buffer *out)
{
    buffer_append_byte(out, '{');
    for (size_t i = 0; i < ARRAY_SIZE(areas); i++)
        buffer_format(out, "\"%s\":{\"level\":\"%s\",\"mechanism\":\"%s\",\"excludes\":\"%s\"},",
                      areas[i].area, areas[i].level, areas[i].mechanism, areas[i].excludes);

    buffer_append(out, SLICE("\"limits\":"));
    add_limits_json(plan, out);
    buffer_append_byte(out, '}');
}

static void add_limit_text(const struct plan *plan, enum limit limit, struct buffer *out)
{
    const struct enforcement *enforcement = &plan->enforcements[limit];
    uint64_t amount = plan->sandbox.policy->limits.amounts[limit];

    buffer_format(out, "    %-10s %-9s %s", limit_name(limit), limit_level(enforcement),
                  amount > 0 ? limit_format(limit, amount).text : "not set");
    if (enforcement->mechanism[0])
        buffer_format(out, ", by %s", enforcement->mechanism);
    if (enforcement->excludes)
        buffer_format(out, "; not covered: %s", enforcement->excludes);
    if (enforcement->shortfall.text[0]) {
        buffer_append(out, SLICE("; waived: "));
        text_escape(out, slice_of(enforcement->shortfall.text));
    }
    buffer_append_byte(out, '\n');
}

void coverage_as_text(const struct plan *plan, struct buffer *out)
{
    for (size_t i = 0; i < ARRAY_SIZE(areas); i++)
        buffer_format(out, "  %-12s %-9s %s; not covered: %s\n", areas[i].area, areas[i].level,
                      areas[i].mechanism, areas[i].excludes);

    buffer_format(out, "  %-12s %s\n", "limits", limits_level(plan));
    for (enum limit limit = 0; limit < LIMIT_COUNT; limit++)
        add_limit_text(plan, limit, out);
}
