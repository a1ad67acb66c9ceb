/* The `--operation` and `--arguments` of `policy explain`. */
#pragma once

#include "userspace/cli/policy.h"
#include "userspace/policy/dialect.h"

struct asked_deed {
    struct deed deed;
    json_t *arguments;
};

#define AUTO_ASKED_DEED __attribute__((cleanup(asked_deed_release)))

/* Leaves a zeroed one as it is if there is no `--operation`. */
MUST_CHECK int asked_deed_read(struct asked_deed *asked, const struct policy_arguments *arguments,
                               struct diag *diag);

/* git's paths follow from the repository, so for git this replaces the URL's target. */
void asked_deed_place(const struct asked_deed *asked, struct buffer *target);

void asked_deed_release(struct asked_deed *asked);
