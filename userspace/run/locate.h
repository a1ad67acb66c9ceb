/* Finding out, before anything starts, whether the sandbox will be able to run the command. */
#pragma once

#include "userspace/base/diag.h"
#include "userspace/run/view.h"

struct command_search {
    const struct view *view;
    const char *workspace;
    const char *home;
    struct buffer *path; /* the sandbox's PATH */
};

/*
 * Checks the command and the interpreters of a script. Since sudo resets PATH, it also looks where
 * tools install themselves in a home, and puts such a folder first on PATH if the command is there.
 * A failure names the flags that would make the command visible.
 */
MUST_CHECK int command_locate(const struct command_search *search, const char *name,
                              struct diag *diag);
