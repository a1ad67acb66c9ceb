/* DNS over UDP, on the one transparent dual-stack socket that every sandbox's queries reach. */
#pragma once

#include "proxy/dns/query.h"
#include "proxy/dns/question.h"

/* How much the kernel is asked to queue. It doubles this, and charges its own overhead to it. */
#define DNS_SOCKET_BUFFER_SIZE (2 * 1024 * 1024)

struct dns_socket {
    int fd;
    int flows;
    uint32_t drops;
};

struct dns_datagram {
    struct dns_asker asker;
    char bytes[DNS_MAX_QUERY_SIZE + 1]; /* enough to tell that a query is too long */
    size_t size;
};

/* Call while privileged, or the system's default buffer stays. */
void dns_socket_enlarge(const struct dns_socket *socket);

/* It never waits: -EAGAIN if there is none. -ENOENT for one that came from no sandbox. */
MUST_CHECK int dns_socket_receive(struct dns_socket *socket, struct dns_datagram *datagram);

/* How many datagrams the kernel has dropped since the last call. */
uint32_t dns_socket_take_drops(struct dns_socket *socket);
