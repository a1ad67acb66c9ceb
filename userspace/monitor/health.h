/* What the probes have found, and what that means for whoever restarts or feeds the agent. */
#pragma once

#include "userspace/base/buffer.h"
#include "userspace/base/clock.h"

/* Longer than the agent takes to replace a helper that hangs. */
#define HEALTH_PATIENCE (60 * NANOSECONDS_PER_SECOND)
#define HEALTH_CAUSE_SIZE 256

enum check {
    CHECK_TC,
    CHECK_RECORD,
    CHECK_GATEWAY,
    CHECK_PROXY,
    CHECK_DNS,
    CHECK_COUNT,
};

extern const char *const check_words[CHECK_COUNT];

/* It starts zeroed, with nothing probed. */
struct health {
    struct finding {
        bool has_passed;
        uint64_t failing_since; /* as clock_now() gave it; 0 if it passed or was not probed */
        uint64_t failures;
        char cause[HEALTH_CAUSE_SIZE];
    } checks[CHECK_COUNT];
};

void health_pass(struct health *health, enum check check);
void health_fail(struct health *health, enum check check, uint64_t now, const char *cause);

/* An earlier check has failed, so no probe came this far. */
void health_skip(struct health *health, enum check check);

/* Would a sandbox's traffic be served and recorded? */
bool health_is_ready(const struct health *health);

/* False only for a lasting fault that a new agent, with a new gateway and workers, would not have.
 */
bool health_is_alive(const struct health *health, uint64_t now);

/* Appends a line for each check. */
void health_describe(const struct health *health, struct buffer *out);
