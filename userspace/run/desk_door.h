/* How a second terminal reaches the desk of a standalone run: see userspace/ipc/desk_calls.h. */
#pragma once

#include "userspace/approvals/desk.h"

struct desk_door;

/* Only root can enter its folder, and no sandbox sees that. It clears away dead runs' sockets. */
MUST_CHECK int desk_door_open(struct desk *desk, const char *state_dir, const char *uid,
                              struct desk_door **out, struct diag *diag);
void desk_door_close(struct desk_door *door);
DEFINE_AUTO(desk_door, struct desk_door *, desk_door_close)

/* Readable when desk_door_serve(), which never waits, has something to do. */
int desk_door_news(const struct desk_door *door);
void desk_door_serve(struct desk_door *door);
