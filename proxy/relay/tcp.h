/* A TCP connection that is passed on unread, with its half-closes and resets. */
#pragma once

#include "proxy/tenant.h"

/* Takes the socket, which must not block. The relay joins the tenant's list and its quota. */
void tcp_relay_accept(struct tenant *tenant, int fd, const struct peer *peer);

/* Passes on what has arrived and fits, and frees it. An origin that got less than all is reset. */
void tcp_relay_close(struct tcp_relay *relay);
