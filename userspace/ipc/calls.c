#include "userspace/ipc/calls.h"

int call_reply(int channel, int err, const struct diag *diag, struct slice result)
{
    struct message reply = {
        .type = MESSAGE_REPLY,
        .number = err,
        .parts = {err < 0 ? slice_of(diag->text) : result},
    };

    return message_send(channel, &reply, 0);
}
