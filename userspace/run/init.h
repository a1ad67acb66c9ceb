/*
 * The sandbox's first process, and what it and `run` say to each other. It starts the command only
 * when it is told to, and exits when its channel closes, which makes the kernel kill the rest.
 */
#pragma once

#include <sys/ioctl.h>
#include <termios.h>

#include "userspace/ipc/message.h"
#include "userspace/run/caller.h"

#define INIT_CHANNEL_FD 3
#define INIT_MAX_STRINGS (64 * 1024 * 1024)
#define STREAM_COUNT 3

enum init_message {
    /*
     * To the init, first. Parts: a struct init_setup, and the workspace. Descriptors: the three
     * streams, then a file of the arguments and the environment, each string followed by a NUL.
     */
    INIT_SETUP = 1,
    INIT_START,        /* descriptors: the doors of the command's enclosure, if it has one */
    INIT_SIGNAL,       /* `number`, to the command */
    INIT_SIGNAL_GROUP, /* `number`, to its process group, as a terminal would */
    INIT_KILL,         /* everything; INIT_EXITED follows */

    /*
     * From the init, first. `number` is 1 if the workspace is writable. Descriptors: enum
     * sentry_fd, then the terminal's master if there is one.
     */
    INIT_READY,
    INIT_FAILED,  /* part 0 says why the command did not start */
    INIT_STOPPED, /* the command was suspended */
    INIT_EXITED,  /* no process is left; `number` is its wait status, and part 0 the time */
};

struct terminal_setup {
    bool streams[STREAM_COUNT]; /* which are terminals, and so get the sandbox's own instead */
    struct termios mode;
    struct winsize size;
};

struct init_setup {
    struct identity identity;
    struct terminal_setup terminal;
    size_t argument_count;
};

int init_main(int argc, char **argv);
void init_report_failure(int channel, const struct diag *diag);
