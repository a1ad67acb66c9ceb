/* A TCP connection from a sandbox, from its first byte to the HTTP server that takes it over. */
#pragma once

#include "proxy/tenant.h"

/* Takes the socket, which must not block. The connection joins the tenant's list. */
void connection_accept(struct tenant *tenant, int fd, const struct peer *peer);

/* Records what the sandbox has sent on it, read or not, and frees it. */
void connection_close(struct connection *connection);
