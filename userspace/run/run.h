#pragma once

#include "userspace/run/options.h"

/* keyweir refused or failed; the status is not the command's. */
#define EXIT_REFUSED 125

/* Runs the command in a sandbox, and returns the status to exit with. */
int run(const struct run_options *options);
