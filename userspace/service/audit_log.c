#include "userspace/service/audit_log.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/stat.h>

#include "userspace/agent/recorder.h"
#include "userspace/base/text.h"

struct audit_log {
    const char *flag;
    char *path; /* of the file that the exporter has, or NULL */
    uint64_t max_size;
    unsigned keep;

    struct registry *registry;
    int bell;
    struct event *ringing;
    bool told_failure;
};

struct kept_name {
    char text[PATH_MAX + sizeof(".4294967295")];
};

static bool is_standard_output(const char *path)
{
    return strcmp(path, AUDIT_STANDARD_OUTPUT) == 0;
}

static int open_file(const char *path, struct diag *diag)
{
    const int flags =
        O_WRONLY | O_APPEND | O_CREAT | O_NOFOLLOW | O_NOCTTY | O_NONBLOCK | O_CLOEXEC;

    if (is_standard_output(path))
        return recorder_prepare_audit(STDOUT_FILENO, diag);

    AUTO_FD int file = open(path, flags, S_IRUSR | S_IWUSR);
    if (file < 0 && errno == ELOOP)
        return diag_fail(
            diag, -ELOOP,
            "the audit file %s is a link, which is not followed; name the file itself, "
            "or - for standard output",
            path);
    if (file < 0)
        return diag_errno(diag, "cannot open the audit file %s", path);
    return recorder_prepare_audit(file, diag);
}

/* Number 0 is the file itself. */
static struct kept_name name_of(const struct audit_log *log, unsigned number)
{
    struct kept_name name;

    if (number == 0)
        snprintf(name.text, sizeof(name.text), "%s", log->path);
    else
        snprintf(name.text, sizeof(name.text), "%s.%u", log->path, number);
    return name;
}

/* Only up to the first free number, so that a rotation that was cut short costs no further file. */
static int shift_files(const struct audit_log *log, struct diag *diag)
{
    struct stat status;
    unsigned last = 1;

    if (lstat(log->path, &status) < 0 || !S_ISREG(status.st_mode) || status.st_size == 0)
        return 0;

    while (last < log->keep && lstat(name_of(log, last).text, &status) == 0)
        last++;
    for (unsigned number = last; number > 0; number--) {
        struct kept_name to = name_of(log, number);

        if (rename(name_of(log, number - 1).text, to.text) < 0)
            return diag_errno(diag, "cannot rename it to %s", to.text);
    }
    return 0;
}

static int rotate(struct audit_log *log, struct diag *diag)
{
    int err = shift_files(log, diag);
    AUTO_FD int file = err ?: open_file(log->path, diag);

    return file < 0 ? file : registry_reopen_audit(log->registry, file, log->max_size, diag);
}

static void on_bell(evutil_socket_t bell, short what, void *context)
{
    struct audit_log *log = context;
    struct diag diag;

    if (log->max_size == 0 || !registry_may_rotate_audit(log->registry))
        return;

    int err = rotate(log, &diag);
    if (err < 0 && !log->told_failure)
        say("cannot rotate the audit file, so its events wait in the spool: %s", diag.text);
    log->told_failure = err < 0;
}

int audit_log_new(struct event_base *base, const char *flag, struct audit_log **out,
                  struct diag *diag)
{
    /* Each ring is an edge. It is never read, for the exporter could make that block. */
    AUTO_FD int bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    AUTO_FREE struct audit_log *log = calloc(1, sizeof(*log));
    if (bell < 0 || !log)
        return diag_errno(diag, "cannot prepare the audit file's rotation");

    log->ringing = event_new(base, bell, EV_READ | EV_PERSIST | EV_ET, on_bell, log);
    if (!log->ringing)
        return diag_error(diag, -ENOMEM, "cannot prepare the audit file's rotation");

    log->flag = flag;
    log->bell = MOVE_FD(bell);
    *out = MOVE(log);
    return 0;
}

void audit_log_free(struct audit_log *log)
{
    event_free(log->ringing);
    fd_close(&log->bell);
    free(log->path);
    free(log);
}

/* Returns the descriptor, or -ENODATA if there is to be no file. After a failure all is as it was.
 */
static int open_configured(struct audit_log *log, const struct config *config, struct diag *diag)
{
    const char *wanted = log->flag ?: config->audit.file ?: log->path;
    if (!wanted)
        return -ENODATA;

    AUTO_FREE char *path = strdup(wanted);
    int file = path ? open_file(path, diag) : diag_error(diag, -ENOMEM, "cannot open %s", wanted);
    if (file < 0)
        return file;

    free(log->path);
    log->path = MOVE(path);
    log->max_size = is_standard_output(log->path) ? 0 : config->audit.max_size;
    log->keep = config->audit.keep;
    return file;
}

int audit_log_prepare(struct audit_log *log, struct registry_setup *setup, struct diag *diag)
{
    int file = open_configured(log, setup->config, diag);

    setup->audit = file < 0 ? -1 : file;
    setup->audit_size = log->max_size;
    setup->audit_bell = log->bell;
    return file < 0 && file != -ENODATA ? file : 0;
}

int audit_log_watch(struct audit_log *log, struct registry *registry, struct diag *diag)
{
    log->registry = registry;
    return event_add(log->ringing, NULL) < 0 ? diag_errno(diag, "cannot watch the audit file") : 0;
}

int audit_log_reopen(struct audit_log *log, const struct config *config, struct diag *diag)
{
    AUTO_FD int file = open_configured(log, config, diag);

    if (file < 0)
        return file == -ENODATA ? 0 : file;
    return registry_reopen_audit(log->registry, file, log->max_size, diag);
}
