#include "userspace/run/call_filter.h"

#include <fcntl.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <linux/netlink.h>

/* Newer than some libseccomp; calls added since 5.1 have one number on every architecture. */
#define CALL_FCHMODAT2 452

#define INT_BITS 0xffffffffu

DEFINE_AUTO(filter, scmp_filter_ctx, seccomp_release)

/* clang-format off */
static const int forbidden[] = {
    /* Into other processes. */
    SCMP_SYS(ptrace), SCMP_SYS(process_vm_readv), SCMP_SYS(process_vm_writev), SCMP_SYS(pidfd_getfd),
    /* To what the user shares with the host. */
    SCMP_SYS(keyctl), SCMP_SYS(add_key), SCMP_SYS(request_key), SCMP_SYS(syslog),
    SCMP_SYS(open_by_handle_at), SCMP_SYS(setns),
    /* Parts of the kernel that ordinary work does not need. */
    SCMP_SYS(bpf), SCMP_SYS(perf_event_open), SCMP_SYS(userfaultfd),
};

/* These act on arguments that a filter cannot see. Programs fall back when they seem absent. */
static const int absent[] = {
    SCMP_SYS(io_uring_setup), SCMP_SYS(io_uring_enter), SCMP_SYS(io_uring_register),
    SCMP_SYS(clone3),
};

static const struct {
    int call;
    unsigned mode;  /* which argument that is */
    unsigned flags; /* of an open, whose mode counts only if it creates */
} mode_setters[] = {
    {SCMP_SYS(chmod), 1}, {SCMP_SYS(fchmod), 1}, {SCMP_SYS(fchmodat), 2}, {CALL_FCHMODAT2, 2},
    {SCMP_SYS(creat), 1}, {SCMP_SYS(mknod), 1}, {SCMP_SYS(mknodat), 2},
    {SCMP_SYS(open), 2, 1}, {SCMP_SYS(openat), 3, 2},
};
/* clang-format on */

#define HAS_BITS(argument, bits) SCMP_CMP(argument, SCMP_CMP_MASKED_EQ, bits, bits)
#define REFUSE(filter, error, call, ...) \
    seccomp_rule_add_array(filter, SCMP_ACT_ERRNO(error), call, \
                           ARRAY_SIZE(((struct scmp_arg_cmp[]){__VA_ARGS__})), \
                           (struct scmp_arg_cmp[]){__VA_ARGS__})

static int refuse_calls(scmp_filter_ctx filter, int error, const int *calls, size_t count)
{
    int err = 0;

    for (size_t i = 0; err == 0 && i < count; i++)
        err = seccomp_rule_add(filter, SCMP_ACT_ERRNO(error), calls[i], 0);
    return err;
}

/* vsock, above all, leaves a machine without crossing any interface. */
static int refuse_families(scmp_filter_ctx filter, int call)
{
    int err = REFUSE(filter, EAFNOSUPPORT, call, SCMP_A0(SCMP_CMP_GT, AF_NETLINK));

    for (scmp_datum_t family = 0; err == 0 && family < AF_NETLINK; family++) {
        if (family != AF_UNIX && family != AF_INET && family != AF_INET6)
            err = REFUSE(filter, EAFNOSUPPORT, call, SCMP_A0(SCMP_CMP_EQ, family));
    }

    /* getaddrinfo() needs the routing protocol, and the others describe the host. */
    return err
               ?: REFUSE(filter, EPROTONOSUPPORT, call, SCMP_A0(SCMP_CMP_EQ, AF_NETLINK),
                         SCMP_A2(SCMP_CMP_NE, NETLINK_ROUTE));
}

static int refuse_set_id(scmp_filter_ctx filter, scmp_datum_t bit)
{
    const scmp_datum_t unnamed = O_TMPFILE & ~O_DIRECTORY;
    int err = 0;

    for (size_t i = 0; err == 0 && i < ARRAY_SIZE(mode_setters); i++) {
        int call = mode_setters[i].call;
        unsigned flags = mode_setters[i].flags;
        struct scmp_arg_cmp sets_id = HAS_BITS(mode_setters[i].mode, bit);

        err = flags == 0 ? REFUSE(filter, EPERM, call, sets_id)
                         : REFUSE(filter, EPERM, call, sets_id, HAS_BITS(flags, O_CREAT))
                               ?: REFUSE(filter, EPERM, call, sets_id, HAS_BITS(flags, unnamed));
    }
    return err;
}

static int add_rules(scmp_filter_ctx filter)
{
    /* Another ABI has other numbers, and 32-bit x86 has socketcall(), whose family is in memory. */
    int err = seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ERRNO(ENOSYS));
    if (err == 0)
        err = refuse_calls(filter, EPERM, forbidden, ARRAY_SIZE(forbidden));
    if (err == 0)
        err = refuse_calls(filter, ENOSYS, absent, ARRAY_SIZE(absent));
    if (err == 0)
        err = refuse_families(filter, SCMP_SYS(socket));
    if (err == 0)
        err = refuse_families(filter, SCMP_SYS(socketpair));

    /* In a user namespace it could mount, and so choose the paths that its record shows. */
    if (err == 0)
        err = REFUSE(filter, EPERM, SCMP_SYS(unshare), HAS_BITS(0, CLONE_NEWUSER));
    if (err == 0)
        err = REFUSE(filter, EPERM, SCMP_SYS(clone), HAS_BITS(0, CLONE_NEWUSER));

    /* The init is the same user, and a low limit would keep it from ending the sandbox. */
    if (err == 0)
        err = REFUSE(filter, EPERM, SCMP_SYS(prlimit64), SCMP_A0(SCMP_CMP_MASKED_EQ, INT_BITS, 1));

    return err
               ?: REFUSE(filter, EPERM, SCMP_SYS(ioctl),
                         SCMP_A1(SCMP_CMP_MASKED_EQ, INT_BITS, TIOCSTI));
}

int call_filter_load(bool files_are_roots)
{
    AUTO(filter) scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);

    int err = filter ? add_rules(filter) : -ENOMEM;
    if (err == 0 && files_are_roots)
        err = refuse_set_id(filter, S_ISUID) ?: refuse_set_id(filter, S_ISGID)
                  ?: refuse_calls(filter, ENOSYS, (int[]){SCMP_SYS(openat2)}, 1);
    return err ?: seccomp_load(filter);
}
