/* The relay between the caller's terminal and the sandbox's own. */
#pragma once

#include <poll.h>

#include "userspace/run/init.h"

#define TERMINAL_BLOCK_SIZE 4096

struct terminal {
    int master; /* -1 until the init has sent it, and if no stream is a terminal */
    int input;  /* the caller's, or -1 once it has ended */
    int output;

    /* With a terminal at both ends the sandbox gets every key; in a pipeline it gets lines. */
    bool interactive;
    bool raw;
    bool full_screen;
    struct termios callers_mode;

    char typed[TERMINAL_BLOCK_SIZE];
    struct slice unsent;
};

enum terminal_poll {
    TERMINAL_POLL_MASTER,
    TERMINAL_POLL_INPUT,
    TERMINAL_POLL_COUNT,
};

/* Looks at the standard streams, and says what the init should make. */
void terminal_init(struct terminal *terminal, struct terminal_setup *setup);

/* Takes the descriptor. */
void terminal_connect(struct terminal *terminal, int master);

/* Fills in what to wait for, and returns poll()'s timeout. It takes the keyboard if it may. */
int terminal_prepare(struct terminal *terminal, struct pollfd sources[TERMINAL_POLL_COUNT]);
void terminal_relay(struct terminal *terminal, const struct pollfd sources[TERMINAL_POLL_COUNT]);

void terminal_resize(const struct terminal *terminal);

/* Shows what is still waiting, and gives the keyboard back. */
void terminal_release(struct terminal *terminal);
void terminal_close(struct terminal *terminal);
