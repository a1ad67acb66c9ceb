/* The seccomp filter of a sandbox: it closes the ways round the network policy and the sensors. */
#pragma once

#include <stdbool.h>

#include "userspace/base/auto.h"

/* With `files_are_roots`, it also refuses set-id modes, which would be root's on the host. */
MUST_CHECK int call_filter_load(bool files_are_roots);
