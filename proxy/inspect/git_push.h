/* The commands that open a request to git-receive-pack, as gitprotocol-pack(5) has them. */
#pragma once

#include "userspace/base/buffer.h"

#define PUSH_MAX_COMMANDS_SIZE (1024 * 1024)
#define PACKET_HEADER_SIZE 4
#define PACKET_MAX_SIZE 65520

/*
 * Takes one pkt-line. A flush gives a payload whose data is NULL. -EAGAIN if it is not all there,
 * -EBADMSG if it is none; the special packets of protocol version 2 give -ENOMSG, and are taken.
 */
MUST_CHECK int packet_take(struct slice *rest, struct slice *payload);

struct push_command {
    struct slice old_id;
    struct slice new_id;
    struct slice ref;
};

struct push {
    struct slice capabilities;
    struct slice commands; /* pkt-lines, for push_next_command() */
    struct slice options;  /* pkt-lines */
    const char *problem;   /* static, after -EBADMSG */
};

/* Reads up to the pack. -EAGAIN asks for more. The slices point into `body`. */
MUST_CHECK int push_parse(struct slice body, struct push *push);

bool push_next_command(struct slice *commands, struct push_command *command);
bool push_has_capability(const struct push *push, const char *name);
bool push_command_deletes(const struct push_command *command);
