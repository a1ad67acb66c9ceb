#include "userspace/agent/helper.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "userspace/agent/child.h"
#include "userspace/base/clock.h"
#include "userspace/base/text.h"
#include "userspace/ipc/tally.h"

#define CHANNEL_CAPACITY (2 * 1024 * 1024)
#define EXIT_PATIENCE_MS 10000
#define REPLACEMENT_PATIENCE_MS 1000
#define MAX_ERRNO 4095

/* More than a channel holds and an exporter sends in a minute. */
#define MAX_NOTICES_PER_REPLY 65536

static _Noreturn void become_helper(const struct helper *helper, int channel)
{
    const int fds[] = {
        -1, -1, STDERR_FILENO, [HELPER_CONTROL_FD] = channel, [HELPER_TALLY_FD] = helper->tally_fd};
    char command[32];

    snprintf(command, sizeof(command), "internal-%s", helper->name);

    /* A service manager signals the whole cgroup. The agent decides when its helpers stop. */
    signal(SIGTERM, SIG_IGN);
    signal(SIGINT, SIG_IGN);
    signal(SIGHUP, SIG_IGN);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);

    if (child_prepare(fds, ARRAY_SIZE(fds)) == 0)
        execve("/proc/self/exe", (char *[]){"keyweir", command, NULL}, (char *[]){NULL});
    _exit(EXIT_FAILURE);
}

void helper_set_patience(struct helper *helper, int milliseconds)
{
    struct timeval patience = {.tv_sec = milliseconds / (int)MILLISECONDS_PER_SECOND};

    helper->patience_ms = milliseconds;
    setsockopt(helper->channel, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));
}

int helper_start(struct helper *helper, struct diag *diag)
{
    struct epoll_event readable = {EPOLLIN, {.ptr = helper}};
    int ends[2];

    helper->started = helper->probed = clock_now();
    helper->unanswered = 0;
    helper->is_probed = helper->is_stuck = false;

    if (!helper->tally)
        helper->tally_fd = tally_create(&helper->tally);

    int err = helper->tally_fd < 0 ? helper->tally_fd : message_channel(ends, CHANNEL_CAPACITY);
    if (err < 0)
        return diag_error(diag, err, "cannot start the %s", helper->name);

    AUTO_FD int theirs = ends[1];
    helper->channel = ends[0];
    helper_set_patience(helper, helper->patience_ms);
    if (epoll_ctl(helper->poller, EPOLL_CTL_ADD, helper->channel, &readable) < 0)
        return diag_errno(diag, "cannot watch the %s", helper->name);

    pid_t pid = fork();
    if (pid == 0)
        become_helper(helper, theirs);
    if (pid < 0)
        return diag_errno(diag, "cannot start the %s", helper->name);

    helper->pid = pid;
    return 0;
}

/* A fork of this process may share the channel, so closing it would not take it from the poller. */
void helper_dismiss(struct helper *helper)
{
    if (helper_is_up(helper))
        epoll_ctl(helper->poller, EPOLL_CTL_DEL, helper->channel, NULL);
    fd_close(&helper->channel);
}

void helper_abandon(struct helper *helper)
{
    if (helper->pid > 0)
        kill(helper->pid, SIGKILL);
    helper_dismiss(helper);
}

static int report_death(const struct helper *helper, struct diag *diag)
{
    return diag_fail(diag, -EPIPE, "the %s has died", helper->name);
}

/* One that has closed its end is on its way out, and may yet say why. */
static int channel_failed(struct helper *helper, int err, struct diag *diag)
{
    if (err == -EPIPE || err == -ECONNRESET) {
        helper_dismiss(helper);
        return report_death(helper, diag);
    }

    helper_abandon(helper);
    return diag_error(diag, err, "cannot talk to the %s", helper->name);
}

int helper_send(struct helper *helper, const struct message *call, struct diag *diag)
{
    if (!helper_is_up(helper))
        return report_death(helper, diag);

    int err = message_send(helper->channel, call, 0);
    if (err == -EMSGSIZE)
        return diag_error(diag, err, "cannot make a call to the %s", helper->name);

    /* One that refused its first call has left, and its reply says why. */
    if (err == -EPIPE && helper->unanswered > 0)
        return helper_await(helper, NULL, 0, diag) ?: channel_failed(helper, err, diag);
    if (err < 0)
        return channel_failed(helper, err == -EAGAIN ? -ETIMEDOUT : err, diag);

    helper->unanswered++;
    return 0;
}

static int take_reply(struct helper *helper, const struct message *reply, void *result, size_t size,
                      struct diag *diag)
{
    if (reply->type != MESSAGE_REPLY || helper->unanswered == 0 || reply->number < -MAX_ERRNO)
        return channel_failed(helper, -EBADMSG, diag);

    helper->unanswered--;
    if (helper->is_probed) {
        helper->is_probed = false;
        return 0;
    }

    if (reply->number < 0)
        return diag_fail(diag, (int)reply->number, "%.*s", SLICE_ARGS(reply->parts[0]));
    if (helper->unanswered == 0 && size > 0 && !message_read_struct(reply, 0, result, size))
        return channel_failed(helper, -EBADMSG, diag);
    return 0;
}

static int take_message(struct helper *helper, void *result, size_t size, struct diag *diag)
{
    static struct message_storage storage;
    AUTO_MESSAGE struct message message = {0};
    struct audit_event event;

    int err = message_receive(helper->channel, &message, &storage, MSG_DONTWAIT);
    if (err < 0)
        return err == -EAGAIN ? 0 : channel_failed(helper, err, diag);

    if (!helper->on_notice || !audit_event_from_message(&message, &event))
        return take_reply(helper, &message, result, size, diag);

    helper->on_notice(helper->context, &event);
    return 0;
}

/* Notices do not renew its patience, and the time spent on them is not held against it. */
static int await_reply(struct helper *helper, void *result, size_t size, struct diag *diag)
{
    struct pollfd readable = {.fd = helper->channel, .events = POLLIN};
    uint64_t patience = (uint64_t)helper->patience_ms * NANOSECONDS_PER_MILLISECOND;
    unsigned unanswered = helper->unanswered;

    if (!helper_is_up(helper))
        return report_death(helper, diag);

    for (size_t i = 0; i < MAX_NOTICES_PER_REPLY; i++) {
        int timeout = (int)(patience / NANOSECONDS_PER_MILLISECOND);
        uint64_t start = clock_now();

        if (TEMP_FAILURE_RETRY(poll(&readable, 1, timeout)) != 1)
            break;

        uint64_t waited = clock_now() - start;
        patience -= MIN(waited, patience);

        int err = take_message(helper, result, size, diag);
        if (err < 0 || helper->unanswered != unanswered)
            return err;
    }
    return channel_failed(helper, -ETIMEDOUT, diag);
}

int helper_await(struct helper *helper, void *result, size_t size, struct diag *diag)
{
    struct diag later;
    int first = 0;

    while (helper->unanswered > 0 && (first == 0 || helper_is_up(helper))) {
        int err = await_reply(helper, result, size, first == 0 ? diag : &later);

        first = first ?: err;
    }
    return first;
}

int helper_call(struct helper *helper, const struct message *call, struct diag *diag)
{
    return helper_send(helper, call, diag) ?: helper_await(helper, NULL, 0, diag);
}

int helper_serve(struct helper *helper, struct diag *diag)
{
    return helper_is_up(helper) ? take_message(helper, NULL, 0, diag) : 0;
}

void helper_mark_probe(struct helper *helper)
{
    helper->is_probed = true;
    helper->probed = clock_now();
}

/* A reply that is waiting to be read shows that it was this process that was held up. */
bool helper_is_overdue(const struct helper *helper)
{
    struct pollfd readable = {.fd = helper->channel, .events = POLLIN};
    uint64_t patience = (uint64_t)helper->patience_ms * NANOSECONDS_PER_MILLISECOND;

    return helper->is_probed && clock_now() - helper->probed > patience &&
           poll(&readable, 1, 0) == 0;
}

bool helper_lingers(const struct helper *helper)
{
    siginfo_t ended = {0};

    return helper->pid > 0 &&
           waitid(P_PID, (id_t)helper->pid, &ended, WEXITED | WNOHANG | WNOWAIT) == 0 &&
           ended.si_pid == 0;
}

bool helper_await_end(struct helper *helper)
{
    if (helper->pid > 0 && !helper->is_stuck)
        child_end(helper->pid, REPLACEMENT_PATIENCE_MS);
    if (!helper_lingers(helper))
        return true;

    if (!helper->is_stuck)
        say("the %s is slow to end, and will be replaced once it has", helper->name);
    helper->is_stuck = true;
    return false;
}

void helper_stop(struct helper *helper)
{
    helper_dismiss(helper);
    if (helper->pid <= 0)
        return;

    int status = child_reap(helper->pid, EXIT_PATIENCE_MS);
    helper->pid = 0;
    if (WIFSIGNALED(status))
        say("the %s ended by signal %d (%s)", helper->name, WTERMSIG(status),
            strsignal(WTERMSIG(status)));
    else if (status != 0 && helper->unanswered == 0)
        say("the %s ended with status %d", helper->name, WEXITSTATUS(status));
}

void helper_retire(struct helper *helper)
{
    helper_stop(helper);
    if (!helper->tally)
        return;

    tally_unmap(MOVE(helper->tally));
    fd_close(&helper->tally_fd);
}
