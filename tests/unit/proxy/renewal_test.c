/* Requests that outlast the term of their credential's value, with the test as the keeper. */
#include <openssl/pem.h>
#include <poll.h>

#include "tests/unit/proxy/certificates.h"
#include "tests/unit/proxy/clerk.h"
#include "userspace/base/clock.h"

#define EGRESS \
    "{host: " SECURE_HOST ", ports: [8080], addresses: [198.51.100.0/24], credential: token, " \
    "http: [{approve: '* /pay'}, {allow: '* /**'}]}"
#define TOKEN "from: 'file:/token'"
#define AWS_KEY TOKEN ", kind: aws_sigv4, services: sqs, regions: us-east-1"
#define OLD_KEY "AKIDOLD\nthe-old-secret-key\n\n"
#define NEW_KEY "AKIDNEW\nthe-new-secret-key\n\n"

#define REQUEST(path, key) HEAD_OF("GET", SECURE_HOST, path) "Authorization: Bearer " key "\r\n\r\n"
#define UPLOAD_HEAD HEAD_OF("POST", SECURE_HOST, "/")
#define REVOKED ""

#define CHANNEL_CAPACITY (1024 * 1024)
#define SHORT_TERM_MS 50
#define LONG_TERM_MS 60000
#define PAUSE_MS 5

static int keeper;
static struct message want;
static struct end *client;
static struct end *origin;

static void set_up(void)
{
    int ends[2];

    stage_start();
    clerk_connect();
    cr_assert_eq(message_channel(ends, CHANNEL_CAPACITY), 0);
    AUTO_MESSAGE struct message call = {MESSAGE_PROXY_KEEPER, .fd_count = 1, .fds = {ends[1]}};
    cr_assert_eq(stage_call(&call), 0);

    keeper = ends[0];
    end_limit_patience(keeper);
    stage_update_kept(1, EGRESS, TOKEN);
    client = stage_connect_securely(1);
}

TestSuite(renewal, .init = set_up, .fini = stage_stop);

static bool stirs(int fd, int patience_ms)
{
    return poll(&(struct pollfd){fd, POLLIN}, 1, patience_ms) > 0;
}

static void await_want(void)
{
    static struct message_storage storage;

    cr_assert_eq(message_receive(keeper, &want, &storage, 0), 0, "no value was asked for");
}

static void answer(const char *value, uint64_t term_ms)
{
    uint64_t end = clock_now() + term_ms * NANOSECONDS_PER_MILLISECOND;
    struct lending_term term = {end, end};
    struct message message = want;

    message.type = MESSAGE_LENDING_ANSWER;
    message.parts[LENDING_TERM] = SLICE_OF_OBJECT(term);
    message.parts[LENDING_VALUE] = slice_of(value);
    message.parts[LENDING_CAUSE] = SLICE("it is gone");
    cr_assert_eq(message_send(keeper, &message, 0), 0);
}

/* Short terms, as many as the proxy needs to get so far. The handshake is yet to begin. */
static void lend_until_dialled(const char *value)
{
    await_want();
    for (origin = NULL; !origin; origin = stage_accept_any(false)) {
        answer(value, SHORT_TERM_MS);
        poll(NULL, 0, PAUSE_MS);
    }
}

static void lend_until_heard(const char *value, const struct end *end)
{
    do
        answer(value, SHORT_TERM_MS);
    while (!stirs(end->fd, PAUSE_MS));
}

static void outlast_term(void)
{
    poll(NULL, 0, SHORT_TERM_MS);
    while (stirs(keeper, 0))
        await_want();
}

static void shake_hands(void)
{
    cr_assert_eq(SSL_accept(origin->tls), 1);
}

static void dial_slowly(void)
{
    lend_until_dialled("old");
    outlast_term();
    shake_hands();
    await_want();
}

/* Its answer stands for a moment only. */
static void revoke_and_expect(enum reason reason)
{
    lend_until_heard(REVOKED, client);
    end_expect_refusal(client, reason);
}

static void expect_nothing_sent(void)
{
    char byte;

    cr_assert_leq(SSL_read(origin->tls, &byte, 1), 0);
}

Test(renewal, sends_the_new_value_on_the_connection_that_was_slow)
{
    end_send(client, REQUEST("/", STAGE_PLACEHOLDER));
    dial_slowly();
    answer("new", LONG_TERM_MS);
    end_expect(origin, REQUEST("/", "new"));
    end_send(origin, OK);
    end_expect(client, OK);
}

Test(renewal, sends_nothing_once_the_value_is_revoked)
{
    end_send(client, REQUEST("/", STAGE_PLACEHOLDER));
    dial_slowly();
    revoke_and_expect(REASON_CREDENTIAL_UNAVAILABLE);
    expect_nothing_sent();
}

Test(renewal, does_not_ask_a_person_twice)
{
    end_send(client, REQUEST("/pay", STAGE_PLACEHOLDER));
    clerk_answer(clerk_take(), ANSWER_APPROVED);
    dial_slowly();
    answer("new", LONG_TERM_MS);
    end_expect(origin, REQUEST("/pay", "new"));
    clerk_assert_nothing_asked();
}

/* Good until the next call. */
static const char *mint_certificate(void)
{
    static char text[4096];
    struct test_ca made = test_ca_make("client");
    const unsigned char *der = (const unsigned char *)made.key.data;
    EVP_PKEY *key = d2i_AutoPrivateKey(NULL, &der, (long)made.key.size);
    FILE *out = fmemopen(text, sizeof(text), "w");

    cr_assert(PEM_write_X509(out, made.certificate) &&
              PEM_write_PrivateKey(out, key, NULL, NULL, 0, NULL, NULL));
    fclose(out);
    EVP_PKEY_free(key);
    test_ca_release(&made);
    return text;
}

Test(renewal, gives_up_on_a_certificate_that_changes_during_every_dial)
{
    stage_update_kept(1, EGRESS, TOKEN ", kind: client_certificate");
    end_send(client, HEAD_OF("GET", SECURE_HOST, "/") "\r\n");
    for (int dial = 0; dial < 3; dial++) {
        lend_until_dialled(mint_certificate());
        outlast_term();
        end_close(origin);
    }

    await_want();
    answer(mint_certificate(), LONG_TERM_MS);
    end_expect_refusal(client, REASON_ORIGIN_UNREACHABLE);
    stage_assert_nothing_dialled();
}

/* Leaves a request that crossed a close waiting for a value. */
static void fail_first_try(void)
{
    end_send(client, REQUEST("/", STAGE_PLACEHOLDER));
    lend_until_dialled("old");
    shake_hands();
    lend_until_heard("old", origin);
    end_expect(origin, REQUEST("/", "old"));
    end_send(origin, OK);
    end_expect(client, OK);

    end_send(client, REQUEST("/", STAGE_PLACEHOLDER));
    lend_until_heard("old", origin);
    end_expect(origin, REQUEST("/", "old"));
    outlast_term();
    end_close(origin);
    await_want();
}

Test(renewal, gives_a_second_try_the_new_value)
{
    fail_first_try();
    answer("new", LONG_TERM_MS);
    end_expect(stage_accept_securely(), REQUEST("/", "new"));
}

Test(renewal, makes_no_second_try_with_a_revoked_value)
{
    fail_first_try();
    revoke_and_expect(REASON_ORIGIN_FAILED);
    stage_assert_nothing_dialled();
}

Test(renewal, ends_a_second_try_that_waits_when_the_policy_changes)
{
    fail_first_try();
    stage_update(1, EGRESS, "other");
    end_expect_reset(client);
    stage_assert_nothing_dialled();
}

/* The proxy's 100 shows that it has the connection, and is holding the body to sign it. */
static void upload_slowly(void)
{
    stage_update_kept(1, EGRESS, AWS_KEY);
    end_send(client, UPLOAD_HEAD "Expect: 100-continue\r\nContent-Length: 4\r\n\r\n");
    lend_until_dialled(OLD_KEY);
    shake_hands();
    lend_until_heard(OLD_KEY, client);
    end_expect(client, "HTTP/1.1 100 Continue\r\n\r\n");

    outlast_term();
    end_send(client, "body");
    await_want();
}

Test(renewal, signs_a_slow_body_with_a_key_that_still_stands)
{
    upload_slowly();
    stage_update_kept(1, EGRESS, AWS_KEY);
    lend_until_heard(OLD_KEY, origin);
    end_expect(origin, UPLOAD_HEAD);
}

Test(renewal, signs_no_slow_body_with_a_key_that_was_replaced)
{
    upload_slowly();
    answer(NEW_KEY, LONG_TERM_MS);
    end_expect_refusal(client, REASON_CREDENTIAL_UNAVAILABLE);
    expect_nothing_sent();
}
