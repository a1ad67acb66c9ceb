#include "userspace/run/bubblewrap.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>

#include <linux/sched.h>

#include "userspace/agent/child.h"
#include "userspace/base/file.h"
#include "userspace/run/init.h"
#include "userspace/run/stage.h"

#define CHANNEL_CAPACITY (256 * 1024)
#define COMPLAINT_LIMIT 16384
#define EXIT_PATIENCE_MS 2000

int bubblewrap_find(const char **path, struct diag *diag)
{
    static const char *const places[] = {"/usr/bin/bwrap", "/usr/local/bin/bwrap", "/bin/bwrap"};

    for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
        *path = places[i];
        if (access(*path, X_OK) == 0)
            return 0;
    }
    return diag_fail(diag, -ENOENT,
                     "bubblewrap is not in /usr/bin or /usr/local/bin; install it (apt-get install "
                     "bubblewrap)");
}

/*
 * bubblewrap runs as root and makes no user namespace, which Ubuntu would restrict. The init keeps
 * the capabilities that it needs to start and to become the user, and drops them first thing.
 */
static int become_bubblewrap(const struct plan *plan, const struct netns *netns, int channel,
                             int complaints, struct diag *diag)
{
    /* clang-format off */
    const char *const options[] = {
        "bwrap",
        "--unshare-pid", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup",
        "--hostname", plan->hostname,
        "--bind", (STAGE_ROOT), "/",
        "--proc", "/proc",
        "--dev", "/dev",
        "--perms", "1777", "--tmpfs", "/dev/shm",
        "--remount-ro", "/",
        "--chdir", "/",
        "--cap-drop", "ALL",
        "--cap-add", "CAP_DAC_OVERRIDE", "--cap-add", "CAP_SETUID",
        "--cap-add", "CAP_SETGID", "--cap-add", "CAP_SETPCAP",
        "--as-pid-1",
    };
    const char *const capped[] = {"--bind", (STAGE_SHM), "/dev/shm"};
    const char *const command[] = {"--", INIT_PATH, "internal-init", NULL};
    /* clang-format on */
    const char *arguments[ARRAY_SIZE(options) + ARRAY_SIZE(capped) + ARRAY_SIZE(command)];
    const int fds[] = {-1, -1, complaints, [INIT_CHANNEL_FD] = channel};

    void *end = mempcpy(arguments, options, sizeof(options));
    if (plan->view.private_size > 0)
        end = mempcpy(end, capped, sizeof(capped));
    memcpy(end, command, sizeof(command));

    if (setns(netns->fd, CLONE_NEWNET) < 0)
        return diag_errno(diag, "cannot enter the sandbox's network namespace");

    int err = limits_drop_exemptions(&plan->sandbox.policy->limits, diag);
    if (err == 0)
        err = stage_view(&plan->view, &plan->caller.command, diag);
    if (err < 0)
        return err;

    err = child_prepare(fds, ARRAY_SIZE(fds));
    if (err == 0)
        execve(plan->bubblewrap, (char *const *)arguments, (char *[]){NULL});
    return diag_error(diag, err ?: -errno, "cannot run %s", plan->bubblewrap);
}

/* Moving a process into a cgroup afterwards would wait for an RCU grace period. */
static pid_t fork_into(int cgroup)
{
    struct clone_args arguments = {
        .flags = CLONE_INTO_CGROUP,
        .exit_signal = SIGCHLD,
        .cgroup = (uint64_t)cgroup,
    };

    return (pid_t)syscall(SYS_clone3, &arguments, sizeof(arguments));
}

int bubblewrap_start(struct bubblewrap *bubblewrap, const struct plan *plan,
                     const struct netns *netns, struct diag *diag)
{
    int ends[2];

    int err = message_channel(ends, CHANNEL_CAPACITY);
    if (err < 0)
        return diag_error(diag, err, "cannot start the sandbox");
    bubblewrap->channel = ends[0];
    AUTO_FD int their_channel = ends[1];

    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return diag_errno(diag, "cannot start the sandbox");
    bubblewrap->complaints = ends[0];
    AUTO_FD int their_complaints = ends[1];

    bubblewrap->pid =
        fork_into(plan->enclosure.is_needed ? plan->enclosure.runtime : plan->cgroup.fd);
    if (bubblewrap->pid < 0)
        return diag_errno(diag, "cannot start a process in %s", plan->cgroup.path);
    if (bubblewrap->pid > 0)
        return 0;

    become_bubblewrap(plan, netns, their_channel, their_complaints, diag);
    init_report_failure(their_channel, diag);
    _exit(EXIT_FAILURE);
}

int bubblewrap_explain(struct bubblewrap *bubblewrap, struct diag *diag)
{
    AUTO_BUFFER struct buffer text = BUFFER(COMPLAINT_LIMIT);

    int err = fd_read_all(bubblewrap->complaints, &text);
    if (text.size == 0 || (err < 0 && err != -EAGAIN))
        return diag_fail(diag, -EPIPE, "the sandbox was killed");
    return diag_fail(diag, -EPIPE, "the sandbox failed: %.*s",
                     SLICE_ARGS(slice_trim(buffer_slice(&text))));
}

void bubblewrap_dismiss(struct bubblewrap *bubblewrap)
{
    fd_close(&bubblewrap->channel);
}

void bubblewrap_stop(struct bubblewrap *bubblewrap)
{
    bubblewrap_dismiss(bubblewrap);
    if (bubblewrap->pid > 0)
        child_reap(bubblewrap->pid, EXIT_PATIENCE_MS);
    bubblewrap->pid = 0;
    fd_close(&bubblewrap->complaints);
}
