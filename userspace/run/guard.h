/*
 * Keeping a host's file from a sandbox wherever its view would show it. The folders above a guarded
 * file become mounts too, because a sandbox could otherwise rename one and put its own in its
 * place. `path` has no link in it.
 */
#pragma once

#include "userspace/run/view.h"

MUST_CHECK int guard_hide(struct view *view, const char *path, bool is_folder, const char *purpose);
MUST_CHECK int guard_hide_secret(struct view *view, const char *path, bool is_folder);

/* Leaves it writable if it was granted by its own name. */
MUST_CHECK int guard_freeze(struct view *view, const char *path, const char *purpose);

bool guard_is_shown(const struct view *view, const char *path);

/* Is it shown as the caller's own? The command may then read even what only root can. */
bool guard_is_granted(const struct view *view, const char *path);

/* Could the sandbox change or replace what is at this path on the host? */
bool guard_is_open(const struct view *view, const char *path);
