#include "tests/unit/proxy/end.h"

#include <criterion/criterion.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "userspace/base/auto.h"
#include "userspace/base/reason.h"

#define MOST_ENDS 64
#define PATIENCE_SECONDS 20
#define REFUSAL_SIZE 4096

static struct end ends[MOST_ENDS];
static size_t end_count;

void end_limit_patience(int fd)
{
    const struct timeval patience = {.tv_sec = PATIENCE_SECONDS};

    cr_assert_eq(setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience)), 0);
    cr_assert_eq(setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience)), 0);
}

struct end *end_new(int fd)
{
    const int on = 1;

    cr_assert(fd >= 0 && end_count < MOST_ENDS, "%s", strerror(errno));
    end_limit_patience(fd);
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));

    ends[end_count] = (struct end){.fd = fd};
    return &ends[end_count++];
}

void end_close(struct end *end)
{
    SSL_free(MOVE(end->tls));
    fd_close(&end->fd);
}

void end_close_all(void)
{
    while (end_count > 0)
        end_close(&ends[--end_count]);
}

void end_reset(struct end *end)
{
    const struct linger at_once = {.l_onoff = 1};

    cr_assert_eq(setsockopt(end->fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof(at_once)), 0);
    end_close(end);
}

void end_send(struct end *end, const char *text)
{
    ssize_t size = (ssize_t)strlen(text);
    ssize_t sent =
        end->tls ? SSL_write(end->tls, text, (int)size) : send(end->fd, text, size, MSG_NOSIGNAL);

    cr_assert_eq(sent, size, "%s", strerror(errno));
}

static ssize_t receive_some(struct end *end, char *bytes, size_t size)
{
    return end->tls ? SSL_read(end->tls, bytes, (int)size) : recv(end->fd, bytes, size, 0);
}

static bool receive(struct end *end, char *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = receive_some(end, bytes + done, size - done);
        if (got <= 0)
            return false;
        done += (size_t)got;
    }
    return true;
}

void end_expect(struct end *end, const char *text)
{
    AUTO_FREE char *got = calloc(strlen(text) + 1, 1);

    receive(end, got, strlen(text));
    cr_assert(strcmp(got, text) == 0, "expected:\n%.500s\ngot:\n%.500s", text, got);
}

const char *end_expect_refusal(struct end *end, enum reason reason)
{
    static char text[REFUSAL_SIZE];
    char wanted[128];

    memset(text, 0, sizeof(text));
    for (size_t size = 0; !strstr(text, "}\n"); size++) {
        if (size == sizeof(text) - 1 || !receive(end, text + size, 1))
            cr_assert_fail("no refusal, but: %s", text);
    }

    snprintf(wanted, sizeof(wanted), "HTTP/1.1 %d ", reason_http_status(reason));
    cr_assert_eq(strstr(text, wanted), text, "%s", text);
    snprintf(wanted, sizeof(wanted), "\"reason\": \"%s\"", reason_word(reason));
    cr_assert_not_null(strstr(text, wanted), "%s", text);
    return text;
}

void end_expect_close(struct end *end)
{
    char byte = 0;
    ssize_t got = receive_some(end, &byte, 1);

    cr_assert_eq(got, 0, "%zd, '%c', %s", got, byte, strerror(errno));
}

void end_expect_reset(struct end *end)
{
    char byte = 0;

    cr_assert(receive_some(end, &byte, 1) < 0 && errno == ECONNRESET);
}
