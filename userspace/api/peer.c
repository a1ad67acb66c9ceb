#include "userspace/api/peer.h"

#include "userspace/base/unix_peer.h"

static const char *identify_process(struct registry *registry, int fd, struct api_peer *peer)
{
    struct unix_peer caller;

    AUTO_FD int process = unix_peer_open(fd, &caller);
    bool is_held = process >= 0 && registry_holds_process(registry, caller.pid);

    peer->uid = caller.uid;
    peer->pid = caller.pid;
    if (!unix_peer_is_alive(process))
        return "the agent cannot see the calling process, so cannot tell it from a sandbox's";
    if (is_held)
        return "the calling process is in a sandbox";
    if (!caller.shares_users)
        return "the calling process is in another user namespace, as a sandbox's may be";

    peer->is_root = caller.is_root;
    return NULL;
}

const char *api_peer_identify(struct registry *registry, int fd, struct api_peer *peer)
{
    struct sockaddr_storage remote = {0};
    socklen_t size = sizeof(remote);
    uint16_t port = 0;

    /* After a reset there is no name to read, and what was known stays for the record. */
    peer->is_root = false;
    if (getpeername(fd, (struct sockaddr *)&remote, &size) < 0)
        return "the caller has gone";

    peer->is_unix = !address_from_socket((struct sockaddr *)&remote, &peer->address, &port);
    peer->source = peer->is_unix ? (struct address_text){"unix"} : address_format(&peer->address);
    if (peer->is_unix)
        return identify_process(registry, fd, peer);

    return registry_holds_address(registry, &peer->address) ? "the caller has a sandbox's address"
                                                            : NULL;
}
