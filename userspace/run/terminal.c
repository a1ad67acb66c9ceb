#include "userspace/run/terminal.h"

#include <fcntl.h>

#include "userspace/base/file.h"

/* A shell's `fg` sends no signal to a job that is running. */
#define BACKGROUND_POLL_MS 200

/* More than a terminal can hold, so that a process which keeps writing cannot hold up the release.
 */
#define DRAIN_BLOCKS 64

void terminal_init(struct terminal *terminal, struct terminal_setup *setup)
{
    *terminal = (struct terminal){.master = -1, .input = -1, .output = -1};

    for (int fd = 0; fd < STREAM_COUNT; fd++)
        setup->streams[fd] = isatty(fd);

    if (setup->streams[STDIN_FILENO])
        terminal->input = terminal->output = STDIN_FILENO;
    if (setup->streams[STDERR_FILENO])
        terminal->output = STDERR_FILENO;
    if (setup->streams[STDOUT_FILENO])
        terminal->output = STDOUT_FILENO;
    if (terminal->output < 0)
        return;

    tcgetattr(terminal->output, &setup->mode);
    ioctl(terminal->output, TIOCGWINSZ, &setup->size);
    terminal->interactive = setup->streams[STDIN_FILENO] && setup->streams[STDOUT_FILENO];

    /* The caller's terminal goes on echoing and translating line ends, so ours must not. */
    if (!terminal->interactive) {
        setup->mode.c_lflag &= ~(tcflag_t)ECHO;
        setup->mode.c_oflag &= ~(tcflag_t)OPOST;
    }
}

void terminal_connect(struct terminal *terminal, int master)
{
    terminal->master = master;
    fcntl(master, F_SETFL, O_NONBLOCK);
}

static bool in_foreground(const struct terminal *terminal)
{
    pid_t foreground = tcgetpgrp(terminal->input);

    return foreground < 0 || foreground == getpgrp();
}

static void take_keyboard(struct terminal *terminal)
{
    if (terminal->raw || !terminal->interactive ||
        tcgetattr(terminal->input, &terminal->callers_mode) < 0)
        return;

    struct termios raw = terminal->callers_mode;
    cfmakeraw(&raw);
    terminal->raw = tcsetattr(terminal->input, TCSADRAIN, &raw) == 0;
    terminal_resize(terminal);
}

int terminal_prepare(struct terminal *terminal, struct pollfd sources[TERMINAL_POLL_COUNT])
{
    bool waiting = terminal->unsent.size > 0;

    sources[TERMINAL_POLL_MASTER] =
        (struct pollfd){terminal->master, (short)(POLLIN | (waiting ? POLLOUT : 0))};
    sources[TERMINAL_POLL_INPUT] = (struct pollfd){-1, POLLIN};

    if (terminal->master < 0 || terminal->input < 0)
        return -1;
    if (!in_foreground(terminal))
        return BACKGROUND_POLL_MS;

    take_keyboard(terminal);
    if (!waiting)
        sources[TERMINAL_POLL_INPUT].fd = terminal->input;
    return -1;
}

/* Follows the switches to and from the alternate screen. One that a read splits is missed. */
static void watch_screen(struct terminal *terminal, struct slice shown)
{
    const struct slice switching = SLICE("\x1b[?1049");

    for (ptrdiff_t at; (at = slice_find(shown, switching)) >= 0;) {
        shown = slice_skip(shown, (size_t)at + switching.size);
        terminal->full_screen = slice_starts_with(shown, SLICE("h"));
    }
}

static bool show_output(struct terminal *terminal)
{
    char block[TERMINAL_BLOCK_SIZE];

    ssize_t size = read(terminal->master, block, sizeof(block));
    if (size <= 0) {
        if (size == 0 || errno != EAGAIN)
            fd_close(&terminal->master);
        return false;
    }

    watch_screen(terminal, (struct slice){block, (size_t)size});
    fd_write_all(terminal->output, (struct slice){block, (size_t)size});
    return true;
}

static void read_keys(struct terminal *terminal, short events)
{
    struct termios mode;

    ssize_t size = read(terminal->input, terminal->typed, sizeof(terminal->typed));
    if (size < 0 && errno == EAGAIN)
        return;

    if (size <= 0) {
        if (size < 0 || (events & POLLHUP))
            terminal->input = -1;
        if (tcgetattr(terminal->master, &mode) < 0)
            return;
        terminal->typed[0] = (char)mode.c_cc[VEOF];
        size = 1;
    }
    terminal->unsent = (struct slice){terminal->typed, (size_t)size};
}

void terminal_relay(struct terminal *terminal, const struct pollfd sources[TERMINAL_POLL_COUNT])
{
    if (sources[TERMINAL_POLL_INPUT].revents)
        read_keys(terminal, sources[TERMINAL_POLL_INPUT].revents);

    if (terminal->unsent.size > 0) {
        ssize_t size = write(terminal->master, terminal->unsent.data, terminal->unsent.size);

        terminal->unsent = slice_skip(terminal->unsent, size > 0 ? (size_t)size : 0);
    }

    if (sources[TERMINAL_POLL_MASTER].revents & ~POLLOUT)
        show_output(terminal);
}

void terminal_resize(const struct terminal *terminal)
{
    struct winsize size;

    if (terminal->master >= 0 && ioctl(terminal->output, TIOCGWINSZ, &size) == 0)
        ioctl(terminal->master, TIOCSWINSZ, &size);
}

void terminal_release(struct terminal *terminal)
{
    for (int blocks = 0; blocks < DRAIN_BLOCKS && terminal->master >= 0; blocks++) {
        if (!show_output(terminal))
            break;
    }

    if (terminal->raw && terminal->input >= 0)
        tcsetattr(terminal->input, TCSADRAIN, &terminal->callers_mode);
    terminal->raw = false;
}

void terminal_close(struct terminal *terminal)
{
    terminal_release(terminal);
    fd_close(&terminal->master);
    terminal->full_screen = false;
}
