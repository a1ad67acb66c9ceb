#pragma once

#include "userspace/run/caller.h"

/*
 * Opens the file for appending, following no link, and returns its descriptor. A new one belongs to
 * the caller, and only the caller can read it.
 */
MUST_CHECK int audit_file_open(const char *path, const struct caller *caller, struct diag *diag);

/* Fails if the name no longer leads to the open file: another sandbox in that folder can remove it.
 */
MUST_CHECK int audit_file_confirm(const char *path, int fd, struct diag *diag);
