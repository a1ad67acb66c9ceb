/* A credential as one sandbox has it: the real value, and the placeholder that stands for it. */
#pragma once

#include "userspace/base/secret.h"
#include "userspace/policy/policy.h"

struct loan {
    const struct credential *credential;
    struct secret *value;
    char placeholder[PLACEHOLDER_MAX_SIZE + 1];
};

/* Each reads the value and draws a placeholder. No error quotes any of the value. */
MUST_CHECK int loan_from_variable(struct loan *loan, const struct credential *credential,
                                  struct diag *diag);
MUST_CHECK int loan_from_file(struct loan *loan, const struct credential *credential, int fd,
                              struct diag *diag);
void loan_close(struct loan *loan);

/* Does the text hold the value? One so short that it would be found by chance never matches. */
bool loan_appears_in(const struct loan *loan, struct slice text);
