#include <sys/socket.h>

#include "tests/unit/proxy/stage.h"

#define SECURE_POST HEAD_OF("POST", SECURE_HOST, "/")
#define SECURE_GET HEAD_OF("GET", SECURE_HOST, "/")
#define LENT "Authorization: Bearer " STAGE_SECRET "\r\n"

static const struct message removal = {.type = MESSAGE_PROXY_REMOVE, .sandbox = 1};

TestSuite(proxy_record, .init = stage_start, .fini = stage_stop);

Test(proxy_record, has_the_intent_before_the_origin_has_the_write)
{
    struct end *client = stage_connect_securely(1);

    end_send(client, SECURE_POST "Connection: Authorization\r\n" CHUNKED
                                 "0\r\nx-api-key: " STAGE_PLACEHOLDER "\r\nSum: 1\r\n\r\n");
    struct end *origin = stage_accept_securely();
    end_expect(origin, SECURE_POST LENT CHUNKED "0\r\nSum: 1\r\n\r\n");

    stage_expect_event(EVENT_CONNECT, EVENT_ALLOWED, REASON_ALLOWED);
    uint64_t exchange =
        stage_expect_event(EVENT_HTTP_INTENT, EVENT_ALLOWED, REASON_ALLOWED)->facts.exchange;
    stage_assert_no_event();

    end_send(origin, OK);
    const struct audit_event *event = stage_expect_event(EVENT_HTTP, EVENT_ALLOWED, REASON_ALLOWED);
    cr_assert(exchange != 0 && event->facts.exchange == exchange);
    cr_assert(slice_equal(event->text[EVENT_CREDENTIAL], SLICE("token")));
}

Test(proxy_record, that_is_full_stops_a_write_with_a_credential_but_no_read)
{
    struct end *client = stage_connect_securely(1);

    stage_jam_events();
    end_send(client, SECURE_POST "\r\n");
    struct end *origin = stage_accept_securely();
    end_expect_refusal(client, REASON_RECORD_UNAVAILABLE);
    end_expect_close(origin);

    end_send(client, SECURE_GET "\r\n");
    end_expect(stage_accept_securely(), SECURE_GET LENT "\r\n");
}

Test(proxy_record, names_no_credential_where_a_sandbox_has_no_value)
{
    struct end *client = stage_connect_securely(2);

    end_send(client, SECURE_GET "x-api-key: " STAGE_PLACEHOLDER "\r\n\r\n");
    end_expect_refusal(client, REASON_CREDENTIAL_UNAVAILABLE);
    stage_assert_nothing_dialled();

    stage_expect_event(EVENT_FOREIGN_CREDENTIAL, EVENT_ALLOWED, REASON_FOREIGN_CREDENTIAL);
    stage_expect_event(EVENT_CONNECT, EVENT_ALLOWED, REASON_ALLOWED);
    const struct audit_event *event =
        stage_expect_event(EVENT_HTTP, EVENT_ALLOWED, REASON_CREDENTIAL_UNAVAILABLE);
    cr_assert(event->sandbox == 2 && event->text[EVENT_CREDENTIAL].size == 0);
}

Test(proxy_record, names_a_client_that_distrusts_the_ca)
{
    cr_assert_lt(SSL_connect(stage_connect_trusting(1, 2)->tls), 1);
    stage_expect_event(EVENT_CONNECT, EVENT_ALLOWED, REASON_CLIENT_DISTRUSTS_CA);
}

Test(proxy_record, has_one_connect_for_silence_and_for_garbage)
{
    end_close(stage_connect(1));
    stage_expect_event(EVENT_CONNECT, EVENT_DENIED, REASON_NO_REQUEST);

    end_send(stage_connect(1), "\x16\x03\x01\x01\x01"
                               "garbage, and not enough of it");
    end_send(stage_connect(1), "\x16\x09\x09\x09\x09 garbage");
    stage_expect_event(EVENT_CONNECT, EVENT_DENIED, REASON_HANDSHAKE_FAILED);

    end_send(stage_connect(1), "\x01\x02");
    stage_expect_event(EVENT_CONNECT, EVENT_DENIED, REASON_MALFORMED_REQUEST);
    stage_expect_event(EVENT_HTTP, EVENT_DENIED, REASON_MALFORMED_REQUEST);

    cr_assert_eq(stage_call(&removal), 0);
    stage_expect_event(EVENT_CONNECT, EVENT_DENIED, REASON_HANDSHAKE_FAILED);
    stage_assert_no_event();
}

Test(proxy_record, says_why_an_origin_was_not_reached)
{
    struct end *client = stage_connect(1);

    end_send(client, HEAD_OF("GET", CLOSED_HOST, "/") "\r\n");
    cr_assert(strstr(end_expect_refusal(client, REASON_ORIGIN_UNREACHABLE), "Connection refused"));
    stage_expect_event(EVENT_CONNECT, EVENT_ALLOWED, REASON_ORIGIN_UNREACHABLE);
    stage_expect_event(EVENT_HTTP, EVENT_ALLOWED, REASON_ORIGIN_UNREACHABLE);
}

Test(proxy_record, has_a_request_in_flight_and_those_behind_it_at_removal)
{
    struct end *client = stage_connect(1);

    end_send(client, GET("/") "\r\n" GET("/denied") "\r\n");
    end_expect(stage_accept(), GET("/") "\r\n");
    cr_assert_eq(stage_call(&removal), 0);

    stage_expect_event(EVENT_CONNECT, EVENT_ALLOWED, REASON_ALLOWED);
    stage_expect_event(EVENT_HTTP, EVENT_ALLOWED, REASON_CLIENT_GONE);
    stage_expect_event(EVENT_HTTP, EVENT_DENIED, REASON_DENIED_BY_RULE);
    stage_assert_no_event();
    end_expect_reset(client);
}

Test(proxy_record, has_what_was_neither_accepted_nor_read_at_removal)
{
    stage_pause();
    stage_send(&removal);

    struct end *client = stage_connect(1);
    end_send(client, POST("/denied") "Content-Length: 1\r\n\r\nz" GET("/denied") "\r\n");
    end_close(client);
    stage_resume();
    cr_assert_eq(stage_reply(), 0);

    stage_expect_event(EVENT_CONNECT, EVENT_ALLOWED, REASON_ALLOWED);
    stage_expect_event(EVENT_HTTP, EVENT_DENIED, REASON_DENIED_BY_RULE);
    stage_expect_event(EVENT_HTTP, EVENT_DENIED, REASON_DENIED_BY_RULE);
    stage_assert_no_event();
    end_expect_close(stage_connect(1));
}

Test(proxy_record, has_an_unread_request_under_tls_at_removal)
{
    struct end *client = stage_connect_securely(1);

    stage_pause();
    stage_send(&removal);
    end_send(client, HEAD_OF("GET", SECURE_HOST, "/denied") "\r\n");
    end_close(client);
    stage_resume();
    cr_assert_eq(stage_reply(), 0);

    stage_expect_event(EVENT_CONNECT, EVENT_ALLOWED, REASON_ALLOWED);
    stage_expect_event(EVENT_HTTP, EVENT_DENIED, REASON_DENIED_BY_RULE);
    stage_assert_no_event();
}

TestSuite(proxy_calls, .init = stage_start, .fini = stage_stop);

Test(proxy_calls, that_are_wrong_fail_and_change_nothing)
{
    struct message secret = {MESSAGE_PROXY_SECRET, 1,
                             .parts = {SLICE("token"), SLICE("p"), SLICE("a\r\nB: c")}};

    cr_assert_eq(stage_call(&secret), -EINVAL);
    secret.parts[PROXY_SECRET_NAME] = SLICE("other");
    cr_assert_eq(stage_call(&secret), -ENOENT);
    cr_assert_eq(stage_call(&(struct message){MESSAGE_PROXY_REMOVE, 3}), -ENOENT);
    cr_assert_eq(stage_call(&(struct message){MESSAGE_PROXY_ADD, 3}), -EBADF);
    cr_assert_eq(stage_call(&(struct message){MESSAGE_PROXY_CONFIGURE}), -EINVAL);
    cr_assert_eq(stage_call(&(struct message){MESSAGE_EXPORTER_ADD}), -ENOSYS);

    end_send(stage_connect_securely(1), SECURE_GET "\r\n");
    end_expect(stage_accept_securely(), SECURE_GET LENT "\r\n");
}
