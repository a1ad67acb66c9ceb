/*
 * A real proxy process in network namespaces of the test's own, with the test as its agent,
 * exporter, sandboxes and origins. Every step blocks, and fails the test if it cannot be done.
 */
#pragma once

#include <criterion/criterion.h>

#include "proxy/limits.h"
#include "tests/unit/proxy/end.h"
#include "userspace/ipc/audit_event.h"
#include "userspace/ipc/calls.h"

/* Hosts are addresses, so that nothing is looked up. All are allowed, but for the path /denied. */
#define PLAIN_HOST "198.51.100.1"
#define SECURE_HOST "198.51.100.2" /* with a credential, which only sandbox 1 has been given */
#define CLOSED_HOST "198.51.100.3"
#define SILENT_HOST "198.51.100.4"

#define STAGE_PLACEHOLDER "placeholder_0123456789"
#define STAGE_SECRET "the-real-secret"

#define HEAD_OF(method, host, path) method " " path " HTTP/1.1\r\nHost: " host "\r\n"
#define GET(path) HEAD_OF("GET", PLAIN_HOST, path)
#define POST(path) HEAD_OF("POST", PLAIN_HOST, path)
#define CHUNKED "Transfer-Encoding: chunked\r\n\r\n"
#define OK_LINE "HTTP/1.1 200 OK\r\n"
#define OK OK_LINE "Content-Length: 2\r\n\r\nok"

/* A suite's `init`, with the default limits; and its `fini`, which fails if the proxy has leaked.
 */
void stage_start(void);
void stage_stop(void);

/* The proxy can have only so many descriptors, unless that is 0. */
void stage_start_with(const struct proxy_limits *limits, int descriptors);

/* As stage_start(), but the proxy reads nothing of a sandbox's until it is told to serve. */
void stage_start_held(void);

/* Gives the reply's number. */
int stage_call(const struct message *call);

/* Stages a policy with these entries and the credential `token`, which has `secret` as its value.
 */
void stage_prepare_update(uint32_t sandbox, const char *egress, const char *secret);

/* Likewise, and commits it. */
void stage_update(uint32_t sandbox, const char *egress, const char *secret);

/* Likewise, but `token` has these keys, and its value is to be asked of the keeper. */
void stage_update_kept(uint32_t sandbox, const char *egress, const char *keys);

/* Stops the proxy, so that it later finds all at once what has happened meanwhile. */
void stage_pause(void);
void stage_resume(void);

/* stage_call() in two halves, for a proxy that is paused. */
void stage_send(const struct message *call);
int stage_reply(void);

struct end *stage_connect(uint32_t sandbox);
struct end *stage_connect_securely(uint32_t sandbox);

/* Not yet through its handshake, and trusting the CA of `trusted`. Like Chromium, it feigns ECH. */
struct end *stage_connect_trusting(uint32_t sandbox, uint32_t trusted);

/* Only PLAIN_HOST is allowed UDP. No kernel program stands in the way of another. */
struct end *stage_connect_udp(uint32_t sandbox, const char *host);
struct end *stage_listen_udp(const char *host);

struct end *stage_accept(void);
struct end *stage_accept_securely(void);

/* Likewise, and chooses HTTP/2 if it is offered. */
struct end *stage_accept_http2(void);

/* A connection that has come to either origin, with any handshake yet to begin; or NULL. */
struct end *stage_accept_any(bool allows_http2);

void stage_assert_nothing_dialled(void);

/* PLAIN_HOST refuses new connections from now on. */
void stage_stop_listening(void);

/* It lasts until the next call. */
const struct audit_event *stage_next_event(void);

/* Likewise, and it must be this. */
const struct audit_event *stage_expect_event(enum event_kind kind, enum event_action action,
                                             enum reason reason);
void stage_assert_no_event(void);
bool stage_has_event(void);

/* Leaves the proxy no room for another event, until it is stopped. */
void stage_jam_events(void);
