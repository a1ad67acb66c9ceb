/* The test's end of a connection to or from the proxy. Every step blocks, or fails the test. */
#pragma once

#include <openssl/ssl.h>

#include "bpf/reasons.h"

struct end {
    int fd;
    SSL *tls;
};

/* Takes the socket. The end lasts until end_close_all(). */
struct end *end_new(int fd);
void end_close_all(void);

/* Makes a step on this socket fail rather than hang. */
void end_limit_patience(int fd);

void end_send(struct end *end, const char *text);

/* Exactly these bytes come next. */
void end_expect(struct end *end, const char *text);

/* The proxy's own answer comes next. Gives its whole text, which lasts until the next call. */
const char *end_expect_refusal(struct end *end, enum reason reason);

/* Nothing comes but an orderly close, or a reset. */
void end_expect_close(struct end *end);
void end_expect_reset(struct end *end);

void end_close(struct end *end);
void end_reset(struct end *end);
