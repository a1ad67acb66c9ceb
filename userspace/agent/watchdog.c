#include "userspace/agent/watchdog.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>

#include "userspace/agent/child.h"
#include "userspace/base/clock.h"
#include "userspace/base/file.h"

#define QUARRY_POLL_MS 50

/* It writes two times to the pipe: when it was ready, and when it bit. */
static void tell_time(int pipe)
{
    uint64_t now = clock_now();

    if (fd_write_all(pipe, SLICE_OF_OBJECT(now)) < 0)
        _exit(EXIT_FAILURE);
}

static uint64_t hear_time(int pipe)
{
    uint64_t time = 0;

    return TEMP_FAILURE_RETRY(read(pipe, &time, sizeof(time))) == sizeof(time) ? time : 0;
}

/* SIGSTOP cannot be blocked, but the kernel can be told to undo it when the time comes. */
static bool arrange_to_continue(struct timespec deadline)
{
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGCONT};
    timer_t timer;

    return timer_create(CLOCK_BOOTTIME, &event, &timer) == 0 &&
           timer_settime(timer, TIMER_ABSTIME, &(struct itimerspec){.it_value = deadline}, NULL) ==
               0;
}

static _Noreturn void keep_watch(const struct watchdog_orders *orders, pid_t parent, int pipe)
{
    const struct timespec deadline = {(time_t)(orders->deadline / NANOSECONDS_PER_SECOND),
                                      (long)(orders->deadline % NANOSECONDS_PER_SECOND)};
    sigset_t all;

    /* In a session of its own, what stops the parent's job does not reach it. */
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    if (setsid() < 0 || prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent ||
        !arrange_to_continue(deadline))
        _exit(EXIT_FAILURE);
    prctl(PR_SET_NAME, "keyweir-ttl");
    tell_time(pipe);

    while (clock_now() < orders->deadline)
        clock_nanosleep(CLOCK_BOOTTIME, TIMER_ABSTIME, &deadline, NULL);
    while (!orders->has_quarry(orders->context))
        poll(NULL, 0, QUARRY_POLL_MS);

    tell_time(pipe);
    if (orders->bite(orders->context) < 0)
        _exit(EXIT_FAILURE);
    for (;;)
        pause();
}

int watchdog_start(struct watchdog *watchdog, const struct watchdog_orders *orders,
                   struct diag *diag)
{
    pid_t parent = getpid();
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return diag_errno(diag, "cannot start the watchdog");

    *watchdog = (struct watchdog){fork(), ends[0]};
    if (watchdog->pid == 0)
        keep_watch(orders, parent, ends[1]);

    fd_close(&ends[1]);
    if (watchdog->pid < 0)
        return diag_errno(diag, "cannot start the watchdog");
    return hear_time(watchdog->pipe) ? 0 : diag_fail(diag, -EPIPE, "the watchdog did not start");
}

uint64_t watchdog_stop(struct watchdog *watchdog)
{
    uint64_t bit = 0;

    if (watchdog->pid > 0) {
        child_reap(watchdog->pid, 0);
        bit = hear_time(watchdog->pipe);
    }

    watchdog->pid = 0;
    fd_close(&watchdog->pipe);
    return bit;
}
