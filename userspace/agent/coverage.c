#include "userspace/agent/coverage.h"

#include <stdio.h>
#include <string.h>

#include "userspace/agent/knob.h"
#include "userspace/base/json.h"
#include "userspace/base/text.h"

#define SHORTFALL_LIMIT (4 * DIAG_SIZE)

const struct area_coverage coverage_enforced_dns = {
    "enforced", "gateway", "names under an allowed wildcard, which can carry data"};
const struct area_coverage coverage_enforced_credentials = {
    "enforced", "proxy", "a secret that an origin sends back in pieces or in disguise"};
const struct area_coverage coverage_traced_exec = {"traced", "kernel tracepoints",
                                                   "code that is loaded without an exec"};
const struct area_coverage coverage_traced_files = {
    "traced", "kernel tracepoints",
    "reads, single writes to a file that is open, socket files, owners, times, extended "
    "attributes"};

static const char *const area_names[COVERAGE_AREA_COUNT] = {
    [COVERAGE_NETWORK] = "network",
    [COVERAGE_DNS] = "dns",
    [COVERAGE_CREDENTIALS] = "credentials",
    [COVERAGE_EXEC] = "exec",
    [COVERAGE_FILES] = "files",
};

void enforcement_use_controller(struct enforcement *enforcement, enum limit limit, bool is_v1)
{
    snprintf(enforcement->mechanism, sizeof(enforcement->mechanism), "cgroup %s %s controller",
             is_v1 ? "v1" : "v2", knob_controller(limit));
    if (limit == LIMIT_MEMORY && is_v1)
        enforcement->excludes = "network buffers, which have a separate and looser cap";
}

int enforcement_check(const struct enforcement *enforcement, const struct limits *limits,
                      enum limit limit, struct diag *diag)
{
    if (!enforcement->shortfall.text[0] || limits->waived[limit])
        return 0;
    return diag_fail(diag, -ENOTSUP, "cannot enforce %s: %s, or accept that with `--waive %s`",
                     limit_keys[limit], enforcement->shortfall.text, limit_keys[limit]);
}

/* Of some limits, taken together. */
static const char *level_of(const struct enforcement *enforcements, size_t count)
{
    bool has_mechanism = false;
    bool falls_short = false;

    for (size_t i = 0; i < count; i++) {
        has_mechanism |= enforcements[i].mechanism[0] != '\0';
        falls_short |= enforcements[i].shortfall.text[0] != '\0';
    }

    if (!has_mechanism)
        return "none";
    return falls_short ? "partial" : "enforced";
}

/* The texts may quote a path, which need not be UTF-8. */
static json_t *render_area(const struct area_coverage *area, const char *amount)
{
    AUTO_BUFFER struct buffer excludes = BUFFER(SHORTFALL_LIMIT);
    AUTO_BUFFER struct buffer waived = BUFFER(SHORTFALL_LIMIT);
    bool has_mechanism = area->mechanism && area->mechanism[0];

    text_escape(&excludes, slice_of(area->excludes));
    text_escape(&waived, slice_of(area->waived));
    return json_pack("{s:s, s:s, s:s*, s:s*, s:s*}", "level", area->level, "mechanism",
                     has_mechanism ? area->mechanism : "none", "amount", amount, "excludes",
                     excludes.size > 0 ? excludes.data : NULL, "waived",
                     waived.size > 0 ? waived.data : NULL);
}

static json_t *render_limits(const struct coverage *coverage)
{
    json_auto_t *node = json_pack("{s:s}", "level", level_of(coverage->enforcements, LIMIT_COUNT));
    int failed = 0;

    for (enum limit limit = 0; limit < LIMIT_COUNT; limit++) {
        const struct enforcement *enforcement = &coverage->enforcements[limit];
        const struct area_coverage area = {level_of(enforcement, 1), enforcement->mechanism,
                                           enforcement->excludes, enforcement->shortfall.text};
        uint64_t amount = coverage->limits->amounts[limit];
        struct quantity_text shown = limit_format(limit, amount);

        failed |= json_object_set_new(node, limit_name(limit),
                                      render_area(&area, amount > 0 ? shown.text : NULL));
    }
    return failed ? NULL : MOVE(node);
}

json_t *coverage_render(const struct coverage *coverage)
{
    json_auto_t *node = json_object();
    int failed = 0;

    for (size_t i = 0; i < COVERAGE_AREA_COUNT; i++)
        failed |= json_object_set_new(node, area_names[i], render_area(&coverage->areas[i], NULL));
    failed |= json_object_set_new(node, "limits", render_limits(coverage));
    return failed ? NULL : MOVE(node);
}

static struct slice text_at(const json_t *node, const char *key)
{
    return json_string_slice(json_object_get(node, key));
}

static void add_part(struct buffer *line, const char *before, struct slice text)
{
    if (text.size > 0)
        buffer_format(line, "%s%.*s", before, SLICE_ARGS(text));
}

static void describe_area(const char *name, const json_t *area, bool is_limit, struct buffer *out)
{
    AUTO_BUFFER struct buffer line = BUFFER(out->limit);
    struct slice mechanism = text_at(area, "mechanism");
    struct slice amount = text_at(area, "amount");

    buffer_format(&line, is_limit ? "    %-10s %-9.*s" : "  %-12s %-9.*s", name,
                  SLICE_ARGS(text_at(area, "level")));
    if (is_limit)
        add_part(&line, " ", amount.size > 0 ? amount : SLICE("not set"));
    if (!slice_equal(mechanism, SLICE("none")))
        add_part(&line, is_limit ? ", by " : " ", mechanism);

    /* Without a mechanism, an area's line goes on from the padding of its level. */
    bool is_bare = line.size > 0 && line.data[line.size - 1] == ' ';
    add_part(&line, is_bare ? " not covered: " : "; not covered: ", text_at(area, "excludes"));
    add_part(&line, "; waived: ", text_at(area, "waived"));
    while (line.size > 0 && line.data[line.size - 1] == ' ')
        buffer_truncate(&line, line.size - 1);

    text_escape(out, buffer_slice(&line));
    buffer_append_byte(out, '\n');
}

void coverage_describe(const json_t *rendered, struct buffer *out)
{
    const char *name;
    const char *key;
    json_t *area;
    json_t *limit;

    json_object_foreach((json_t *)rendered, name, area) {
        describe_area(name, area, false, out);
        json_object_foreach(area, key, limit) {
            if (json_is_object(limit))
                describe_area(key, limit, true, out);
        }
    }
}
