/* The proxy's process, as userspace/ipc/calls.h describes it. */
#pragma once

#include "proxy/limits.h"

/* `keyweir internal-proxy`. */
int proxy_main(int argc, char **argv);

/* Answers calls on `control` until it closes, and gives the exit status. It confines the process.
 */
int proxy_serve(int control, const struct proxy_limits *limits);
