/* What the commands that call an agent share: their options, their client and their failures. */
#pragma once

#include "userspace/cli/flags.h"
#include "userspace/client/client.h"

struct request {
    struct client *client;
    const struct client_target *target;
    const char *name; /* the operand, for a command that takes one */
    bool json;
};

struct request_command {
    const char *usage;        /* the shared options follow it */
    const struct flag *flags; /* its own, or NULL */
    bool takes_name;
    bool may_take_name;
    const char *operand; /* what to ask for if it is missing; by default a sandbox's name */
    bool has_no_json;
    const char *const *input; /* where it keeps the name of a file that may be standard input */

    /* Refuses a bad use of its flags, before anything is read. It may be NULL. */
    int (*check)(void *options, struct diag *diag);

    /* Gives the exit status, or a negative errno with the diag set. */
    int (*act)(const struct request *request, void *options, struct diag *diag);
    void *options;
};

/* `argv` starts with the command's name. Gives the exit status. */
int request_main(const struct request_command *command, char **argv);

/* Prints the outcome of a call that changed a sandbox. Gives the exit status. */
int request_report(const struct request *request, json_t *sandbox, const char *outcome);
