#include "userspace/agent/helper.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

#include "userspace/agent/child.h"
#include "userspace/base/text.h"

#define CHANNEL_CAPACITY (2 * 1024 * 1024)
#define REPLY_PATIENCE_MS 60000
#define EXIT_PATIENCE_MS 10000
#define MAX_ERRNO 4095

static _Noreturn void become_helper(const char *name, int channel)
{
    const int fds[] = {-1, -1, STDERR_FILENO, [HELPER_CONTROL_FD] = channel};
    char command[32];

    snprintf(command, sizeof(command), "internal-%s", name);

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

int helper_start(struct helper *helper, struct diag *diag)
{
    int ends[2];
    int err = message_channel(ends, CHANNEL_CAPACITY);
    if (err < 0)
        return diag_error(diag, err, "cannot start the %s", helper->name);

    AUTO_FD int theirs = ends[1];
    helper->channel = ends[0];
    helper->pid = fork();
    if (helper->pid == 0)
        become_helper(helper->name, theirs);
    return helper->pid < 0 ? diag_errno(diag, "cannot start the %s", helper->name) : 0;
}

static int channel_failed(const struct helper *helper, int err, struct diag *diag)
{
    if (err == -EPIPE)
        return diag_fail(diag, err, "the %s has died", helper->name);
    return diag_error(diag, err, "cannot talk to the %s", helper->name);
}

int helper_send(struct helper *helper, const struct message *call, struct diag *diag)
{
    int err = message_send(helper->channel, call, 0);
    if (err < 0)
        return channel_failed(helper, err, diag);

    helper->unanswered++;
    return 0;
}

static int take_message(struct helper *helper, void *result, size_t size, struct diag *diag)
{
    static struct message_storage storage;
    AUTO_MESSAGE struct message message;
    struct audit_event event;

    int err = message_receive(helper->channel, &message, &storage, 0);
    if (err < 0)
        return channel_failed(helper, err, diag);

    if (helper->on_notice && audit_event_from_message(&message, &event)) {
        helper->on_notice(helper->context, &event);
        return 0;
    }
    if (message.type != MESSAGE_REPLY || helper->unanswered == 0 || message.number < -MAX_ERRNO)
        return channel_failed(helper, -EBADMSG, diag);

    helper->unanswered--;
    if (message.number < 0)
        return diag_fail(diag, (int)message.number, "%.*s", SLICE_ARGS(message.parts[0]));
    if (helper->unanswered == 0 && size > 0 && !message_read_struct(&message, 0, result, size))
        return channel_failed(helper, -EBADMSG, diag);
    return 0;
}

int helper_await(struct helper *helper, void *result, size_t size, struct diag *diag)
{
    int err = 0;

    while (err == 0 && helper->unanswered > 0) {
        struct pollfd readable = {.fd = helper->channel, .events = POLLIN};

        if (TEMP_FAILURE_RETRY(poll(&readable, 1, REPLY_PATIENCE_MS)) != 1)
            return channel_failed(helper, -ETIMEDOUT, diag);
        err = take_message(helper, result, size, diag);
    }
    return err;
}

int helper_serve(struct helper *helper, struct diag *diag)
{
    return take_message(helper, NULL, 0, diag);
}

void helper_dismiss(struct helper *helper)
{
    fd_close(&helper->channel);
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
