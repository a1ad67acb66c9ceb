/* The connections to the metrics port. Nobody is authenticated there, so each is bounded in all
 * ways. */
#pragma once

#include "proxy/http/h1_server.h"
#include "userspace/base/buffer.h"

#define LOBBY_MAX_VISITORS 64

struct visitor;

struct lobby {
    struct event_base *base;

    /* A GET or HEAD of this path. The owner answers now, or leaves it to lobby_answer_waiting(). */
    void (*on_request)(void *context, struct visitor *visitor, struct slice path);
    void *context;

    struct visitor *visitors; /* the longest unused is first */
    size_t count;
};

/* Takes the socket. In a full lobby, the longest unused connection makes room. */
void lobby_admit(struct lobby *lobby, int fd);
void lobby_clear(struct lobby *lobby);

/* Each copies the body. */
void visitor_answer(struct visitor *visitor, int status, const char *type, struct slice body);
void lobby_answer_waiting(struct lobby *lobby, int status, const char *type, struct slice body);

#define LOBBY_TEXT_TYPE "text/plain; charset=utf-8"
