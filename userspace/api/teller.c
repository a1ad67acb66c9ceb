#include "userspace/api/teller.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>

#include "userspace/agent/child.h"

#define MAX_TELLERS 4

static size_t tellers;

static _Noreturn void become_teller(int input, int output)
{
    const int fds[] = {input, output, STDERR_FILENO};

    signal(SIGPIPE, SIG_IGN);
    if (fcntl(input, F_SETFL, 0) == 0 && child_prepare(fds, ARRAY_SIZE(fds)) == 0)
        execve("/proc/self/exe", (char *[]){"keyweir", "internal-story", NULL}, (char *[]){NULL});
    _exit(EXIT_FAILURE);
}

int teller_start(int *stream, pid_t *teller, struct diag *diag)
{
    int ends[2];

    if (tellers == MAX_TELLERS)
        return diag_fail(diag, -EBUSY, "%d stories are being told; try again", MAX_TELLERS);
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return diag_errno(diag, "cannot start a story");

    AUTO_FD int ours = ends[0];
    AUTO_FD int theirs = ends[1];
    pid_t pid = fork();
    if (pid == 0)
        become_teller(*stream, theirs);
    if (pid < 0)
        return diag_errno(diag, "cannot start a story");

    tellers++;
    *teller = pid;
    fd_close(stream);
    *stream = MOVE_FD(ours);
    return 0;
}

void teller_stop(pid_t *teller)
{
    if (*teller == 0)
        return;

    child_reap(*teller, 0);
    tellers--;
    *teller = 0;
}
