#include "userspace/agent/desk_channels.h"

#include <sys/socket.h>

/* The desk has no queue but these, since it never waits. They cost nothing while they are empty. */
#define DESK_CAPACITY (32 * 1024 * 1024)
#define HELPER_CAPACITY (4 * 1024 * 1024)

static int channel_open(struct desk_channel *channel)
{
    const int capacity = DESK_CAPACITY;
    int ends[2];

    int err = message_channel(ends, HELPER_CAPACITY);
    if (err < 0)
        return err;

    setsockopt(ends[0], SOL_SOCKET, SO_SNDBUFFORCE, &capacity, sizeof(capacity));
    *channel = (struct desk_channel){ends[0], ends[1]};
    return 0;
}

static void channel_close(struct desk_channel *channel)
{
    fd_close(&channel->ours);
    fd_close(&channel->theirs);
}

int desk_channels_open(struct node *node, struct diag *diag)
{
    int err = channel_open(&node->minutes) ?: (node->uid ? channel_open(&node->posts) : 0);

    for (unsigned i = 0; err == 0 && i < node->worker_count; i++)
        err = channel_open(&node->workers[i].desk);
    return err < 0 ? diag_error(diag, err, "cannot connect the helpers to the desk") : 0;
}

void desk_channels_close(struct node *node)
{
    channel_close(&node->minutes);
    channel_close(&node->posts);
    for (unsigned i = 0; i < node->worker_count; i++)
        channel_close(&node->workers[i].desk);
}

int desk_channel_send(const struct desk_channel *channel, struct helper *helper,
                      enum message_type call, struct diag *diag)
{
    struct message message = {call, .fd_count = 1, .fds = {channel->theirs}};

    return channel->theirs < 0 ? 0 : helper_send(helper, &message, diag);
}
