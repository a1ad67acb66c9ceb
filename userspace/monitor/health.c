#include "userspace/monitor/health.h"

#include <stdio.h>

#include "userspace/base/text.h"

const char *const check_words[CHECK_COUNT] = {
    [CHECK_TC] = "tc",       [CHECK_RECORD] = "record", [CHECK_GATEWAY] = "gateway",
    [CHECK_PROXY] = "proxy", [CHECK_DNS] = "dns",
};

/* A restart gives no disk room, and is too high a price for the canary's own link. */
static const enum check cured_by_restart[] = {CHECK_GATEWAY, CHECK_PROXY, CHECK_DNS};

void health_pass(struct health *health, enum check check)
{
    health_skip(health, check);
    health->checks[check].has_passed = true;
}

void health_fail(struct health *health, enum check check, uint64_t now, const char *cause)
{
    struct finding *finding = &health->checks[check];

    finding->has_passed = false;
    finding->failing_since = finding->failing_since ?: now;
    finding->failures++;
    snprintf(finding->cause, sizeof(finding->cause), "%s", cause);
}

void health_skip(struct health *health, enum check check)
{
    health->checks[check] = (struct finding){.failures = health->checks[check].failures};
}

bool health_is_ready(const struct health *health)
{
    for (enum check check = 0; check < CHECK_COUNT; check++) {
        if (!health->checks[check].has_passed)
            return false;
    }
    return true;
}

bool health_is_alive(const struct health *health, uint64_t now)
{
    for (size_t i = 0; i < ARRAY_SIZE(cured_by_restart); i++) {
        uint64_t since = health->checks[cured_by_restart[i]].failing_since;

        if (since != 0 && now - since >= HEALTH_PATIENCE)
            return false;
    }
    return true;
}

void health_describe(const struct health *health, struct buffer *out)
{
    for (enum check check = 0; check < CHECK_COUNT; check++) {
        const struct finding *finding = &health->checks[check];
        const char *word = finding->has_passed ? "ok" : "not probed";

        buffer_format(out, "%s: %s", check_words[check],
                      finding->failing_since ? "failed: " : word);
        text_escape(out, slice_of(finding->cause));
        buffer_append_byte(out, '\n');
    }
}
