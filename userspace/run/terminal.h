/* The relay between the caller's terminal and the sandbox's own. */
#pragma once

#include <poll.h>

#include "userspace/run/init.h"

#define TERMINAL_BLOCK_SIZE 4096

struct terminal {
    int master;   /* -1 until the init has sent it, and if no stream is a terminal */
    int keyboard; /* the caller's terminal, opened again so as not to block; -1 once it has gone */
    int screen;

    /*
     * With a terminal as both input and output, the sandbox gets every key. In a pipeline it shares
     * the keyboard: it gets the lines that are typed if the terminal is its input and nothing else
     * has taken that over, and every key only while it has switched off echo or line editing.
     */
    bool interactive;
    bool is_input;

    bool raw;
    bool full_screen;
    bool interrupted; /* the last key that it relayed was the one that interrupts */
    struct termios callers_mode;
    struct termios raw_mode;

    char typed[TERMINAL_BLOCK_SIZE];
    struct slice unsent;
};

#define TERMINAL_NONE ((struct terminal){.master = -1, .keyboard = -1, .screen = -1})

enum terminal_poll {
    TERMINAL_POLL_MASTER,
    TERMINAL_POLL_KEYBOARD,
    TERMINAL_POLL_COUNT,
};

/* Looks at the standard streams, and says what the init should make. */
void terminal_init(struct terminal *terminal, struct terminal_setup *setup);

/* Takes the descriptor. */
void terminal_connect(struct terminal *terminal, int master);

/* Fills in what to wait for, and returns poll()'s timeout. It takes the keyboard if it should. */
int terminal_prepare(struct terminal *terminal, struct pollfd sources[TERMINAL_POLL_COUNT]);
void terminal_relay(struct terminal *terminal, const struct pollfd sources[TERMINAL_POLL_COUNT]);

void terminal_resize(const struct terminal *terminal);

/* Shows what is still waiting, and gives the keyboard back. */
void terminal_release(struct terminal *terminal);
void terminal_close(struct terminal *terminal);
