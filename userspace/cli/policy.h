/* What the subcommands of `keyweir policy` share. */
#pragma once

#include "userspace/cli/output.h"
#include "userspace/policy/policy.h"

#define POLICY_MAX_OPERANDS 3

struct policy_arguments {
    const char *operands[POLICY_MAX_OPERANDS]; /* the first is the file */
    const char *operation;                     /* or NULL */
    const char *call_arguments;                /* JSON, or NULL */
    bool json;
};

/* Each returns the exit status. */
int policy_check_main(const struct policy_arguments *arguments);
int policy_explain_main(const struct policy_arguments *arguments);
int policy_presets_main(const struct policy_arguments *arguments);

/* Loads the file. If it is invalid, says why and gives NULL. */
struct policy *policy_open(const struct policy_arguments *arguments);

/* A string that is valid JSON and safe on a terminal, whatever bytes the text has. */
json_t *json_escaped(const char *text);
