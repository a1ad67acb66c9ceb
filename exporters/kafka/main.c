#include "exporters/kafka/main.h"

#include <poll.h>
#include <seccomp.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "exporters/kafka/shipper.h"
#include "userspace/base/clock.h"
#include "userspace/base/confine.h"
#include "userspace/base/text.h"
#include "userspace/ipc/tally.h"

#define IDLE_MILLISECONDS 100

struct service {
    struct shipper shipper;
    bool is_open;
    enum shipper_state told_state;
    struct trouble told;
    struct message_storage storage;
};

/* For librdkafka, the system's resolver, the spool and the cursor. */
static const struct allowed_call allowed_calls[] = {
    {SCMP_SYS(socket), AF_INET},           {SCMP_SYS(socket), AF_INET6},
    {SCMP_SYS(connect), ANY_ARGUMENT},     {SCMP_SYS(shutdown), ANY_ARGUMENT},
    {SCMP_SYS(getsockname), ANY_ARGUMENT}, {SCMP_SYS(getpeername), ANY_ARGUMENT},
    {SCMP_SYS(getsockopt), ANY_ARGUMENT},  {SCMP_SYS(setsockopt), ANY_ARGUMENT},
    {SCMP_SYS(sendmmsg), ANY_ARGUMENT},    {SCMP_SYS(uname), ANY_ARGUMENT},
    {SCMP_SYS(sysinfo), ANY_ARGUMENT},     {SCMP_SYS(eventfd2), ANY_ARGUMENT},
    {SCMP_SYS(pipe), ANY_ARGUMENT},        {SCMP_SYS(pipe2), ANY_ARGUMENT},
    {SCMP_SYS(newfstatat), ANY_ARGUMENT},  {SCMP_SYS(getdents64), ANY_ARGUMENT},
    {SCMP_SYS(pwrite64), ANY_ARGUMENT},    {SCMP_SYS(fdatasync), ANY_ARGUMENT},
    {SCMP_SYS(getuid), ANY_ARGUMENT},      {SCMP_SYS(geteuid), ANY_ARGUMENT},
    {SCMP_SYS(getgid), ANY_ARGUMENT},      {SCMP_SYS(getegid), ANY_ARGUMENT},
    {SCMP_SYS(prctl), PR_SET_NAME},
};

static int prepare(struct diag *diag)
{
    /* Anyone may check a configuration, and then has nothing to give up. */
    int err = geteuid() == 0 ? confine_shipper(allowed_calls, ARRAY_SIZE(allowed_calls), diag) : 0;

    return err ?: librdkafka_load(diag);
}

static int check(struct message *call, struct diag *diag)
{
    AUTO(destination) struct destination *destination = destination_new(call);

    return destination ? producer_check(destination, diag)
                       : diag_error(diag, -ENOMEM, "cannot check the properties");
}

static int carry_out_first(struct service *service, struct message *call, struct diag *diag)
{
    if (call->type == MESSAGE_SHIPPER_CHECK)
        return prepare(diag) ?: check(call, diag);
    if (call->type != MESSAGE_SHIPPER_CONFIGURE || call->fd_count != SHIPPER_FD_COUNT)
        return diag_fail(diag, -EPROTO, "the shipper's first call must configure it");

    int err = prepare(diag);
    if (err < 0)
        return err;

    service->is_open = true;
    return shipper_open(&service->shipper, call, diag);
}

/* Steps, and then waits until there is more to do. True if that is a call. */
static bool work(struct shipper *shipper, int channel)
{
    struct pollfd fds[] = {{channel, POLLIN}, {shipper->bell, POLLIN}};
    bool has_more = shipper_step(shipper);
    bool is_flushed = channel < 0 && shipper_is_done(shipper);

    return poll(fds, ARRAY_SIZE(fds), has_more || is_flushed ? 0 : IDLE_MILLISECONDS) > 0 &&
           fds[0].revents;
}

static int flush(struct shipper *shipper, struct diag *diag)
{
    uint64_t deadline = clock_now() + SHIPPER_FLUSH_MS * NANOSECONDS_PER_MILLISECOND;

    do {
        work(shipper, -1);
        if (shipper_is_done(shipper))
            return 0;
    } while (clock_now() < deadline &&
             (shipper->state != SHIPPER_FAILING || tally->kafka.is_connected));

    return diag_fail(diag, -ETIMEDOUT, "%s",
                     shipper->state == SHIPPER_FAILING ? shipper->trouble.cause.text
                                                       : "there was no time to send it all");
}

static int carry_out(struct service *service, struct message *call, struct diag *diag)
{
    if (call->type == MESSAGE_SHIPPER_PROBE)
        return 0;
    if (call->type == MESSAGE_SHIPPER_FLUSH)
        return flush(&service->shipper, diag);
    if (call->type != MESSAGE_SHIPPER_SETTINGS)
        return diag_fail(diag, -EPROTO, "the shipper does not know call %u", call->type);

    struct destination *destination = destination_new(call);
    if (!destination)
        return diag_error(diag, -ENOMEM, "cannot keep the properties");

    shipper_direct(&service->shipper, destination);
    return 0;
}

/* -ECANCELED once it has answered a first call after which it must not go on. */
static int answer_call(struct service *service)
{
    AUTO_MESSAGE struct message call = {0};
    bool is_first = !service->is_open;
    struct diag diag = {""};

    int err = message_receive(HELPER_CONTROL_FD, &call, &service->storage, 0);
    if (err < 0)
        return err;

    int result =
        is_first ? carry_out_first(service, &call, &diag) : carry_out(service, &call, &diag);
    explicit_bzero(&service->storage, sizeof(service->storage));

    err = call_reply(HELPER_CONTROL_FD, result, &diag, SLICE(""));
    return err ?: is_first && (result < 0 || !service->is_open) ? -ECANCELED : 0;
}

static void tell_state(struct service *service)
{
    const struct shipper *shipper = &service->shipper;
    const struct audit_event notice = {
        .facts = {.kind = EVENT_GAP,
                  .status = shipper->state,
                  .count = (uint32_t)shipper->trouble.kind},
        .text[EVENT_DETAIL] = slice_of(shipper->trouble.cause.text),
    };
    bool is_news = shipper->state != service->told_state ||
                   strcmp(shipper->trouble.cause.text, service->told.cause.text) != 0;

    if (is_news && audit_event_send(HELPER_CONTROL_FD, &notice, MSG_DONTWAIT) == 0) {
        service->told_state = shipper->state;
        service->told = shipper->trouble;
    }
}

int shipper_main(int argc, char **argv)
{
    static struct service service;

    int err = answer_call(&service);
    if (err == -ENOTSOCK || err == -EBADF)
        say("only keyweir itself starts %s", argv[0]);

    while (err == 0) {
        if (work(&service.shipper, HELPER_CONTROL_FD))
            err = answer_call(&service);
        tell_state(&service);
    }

    if (service.is_open)
        shipper_close(&service.shipper);
    confine_prepare_exit();
    return err == -EPIPE || err == -ECONNRESET || err == -ECANCELED ? EXIT_SUCCESS : EXIT_FAILURE;
}
