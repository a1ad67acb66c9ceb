#include <sys/socket.h>

#include "proxy/hold/hold.h"
#include "tests/unit/proxy/clerk.h"
#include "tests/unit/proxy/h2_end.h"
#include "userspace/ipc/settings.h"

#define ENTRY(host, more) "{host: " host ", ports: [8080], addresses: [198.51.100.0/24], " more "},"
#define PLAIN(rules) ENTRY(PLAIN_HOST, "protocol: http, http: [" rules "]")
#define TIERS "{approve: '* /pay'}, {review: 'POST /note'}, {allow: '* /**'}"
#define SECURE ENTRY(SECURE_HOST, "credential: token, http: [" TIERS "]")

#define SIZED(size) "Content-Length: " #size "\r\n\r\n"
#define PAYMENT POST("/pay") SIZED(4) "5 EU"
#define SECURE_PAYMENT(key) \
    HEAD_OF("POST", SECURE_HOST, "/pay") "Authorization: Bearer " key "\r\n" SIZED(4) "5 EU"
#define CONTINUE "HTTP/1.1 100 Continue\r\n\r\n"

/* The example in RFC 6455, section 1.3. */
#define UPGRADE "Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
#define OPENING GET("/chat") "Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n" UPGRADE
#define SWITCHED \
    "HTTP/1.1 101 Switching\r\nSec-WebSocket-Accept: s3pPLMBiTxaQ9kYGzzhZRbK+xOo=\r\n" UPGRADE

struct held {
    struct end *client;
    const struct filed *filed;
};

static void start_with(const struct proxy_limits *limits)
{
    stage_start_with(limits, 0);
    clerk_connect();
    stage_update(1, PLAIN(TIERS) SECURE, STAGE_SECRET);
}

static void start(void)
{
    start_with(&PROXY_DEFAULT_LIMITS);
}

TestSuite(hold, .init = start, .fini = h2_stage_stop);
TestSuite(hold_limits, .fini = h2_stage_stop);

static bool says(const struct audit_event *event, enum event_text text, const char *expected)
{
    return slice_equal(event->text[text], slice_of(expected));
}

/* The next event of a request, past those of connections. */
static const struct audit_event *expect(enum event_kind kind, enum event_action action,
                                        enum reason reason)
{
    const struct audit_event *event = stage_next_event();

    while (event->facts.kind == EVENT_CONNECT)
        event = stage_next_event();
    cr_assert_eq(event->facts.kind, kind);
    cr_assert_eq(event->facts.action, action);
    cr_assert_eq(event->facts.reason, reason, "%s", reason_word(event->facts.reason));
    return event;
}

static struct held ask_on(struct end *client, const char *request)
{
    end_send(client, request);
    return (struct held){client, clerk_take()};
}

static struct held ask(const char *request)
{
    return ask_on(stage_connect(1), request);
}

static struct held leave_pending(struct held held)
{
    clerk_answer(held.filed, ANSWER_PENDING);
    expect(EVENT_HTTP, EVENT_HELD, REASON_APPROVAL_PENDING);
    return held;
}

static void expect_relayed(struct end *client, const char *request)
{
    struct end *origin = stage_accept();

    end_expect(origin, request);
    end_send(origin, OK);
    end_expect(client, OK);
}

static void send_filler(struct end *end, size_t size)
{
    static char block[64 * 1024 + 1];

    memset(block, 'x', sizeof(block) - 1);
    for (size_t part; size > 0; size -= part) {
        part = size < sizeof(block) - 1 ? size : sizeof(block) - 1;
        end_send(end, block + sizeof(block) - 1 - part);
    }
}

Test(hold, sends_nothing_until_a_person_approves)
{
    struct held held = ask(PAYMENT);

    cr_assert(petition_is_held(&held.filed->petition));
    cr_assert_str_eq(clerk_text(held.filed, PETITION_SUMMARY), "POST http://" PLAIN_HOST "/pay");
    cr_assert_str_eq(clerk_text(held.filed, PETITION_BODY), "5 EU");
    cr_assert_str_eq(clerk_text(held.filed, PETITION_WARNINGS), "");
    cr_assert_arr_eq(held.filed->petition.facts.body_digest,
                     SHA256((const unsigned char *)"5 EU", 4, NULL), SHA256_DIGEST_LENGTH);

    clerk_answer(held.filed, ANSWER_PENDING);
    const struct audit_event *event = expect(EVENT_HTTP, EVENT_HELD, REASON_APPROVAL_PENDING);
    uint64_t number = event->facts.request;
    cr_assert(says(event, EVENT_APPROVAL_STATE, "pending") &&
              says(event, EVENT_APPROVAL_URL, CLERK_URL));
    stage_assert_nothing_dialled();

    clerk_answer(held.filed, ANSWER_APPROVED);
    expect_relayed(held.client, PAYMENT);
    expect(EVENT_HTTP_INTENT, EVENT_ALLOWED, REASON_ALLOWED);
    event = expect(EVENT_HTTP, EVENT_ALLOWED, REASON_ALLOWED);
    cr_assert(event->facts.tier == TIER_APPROVE && event->facts.request == number);
    cr_assert(says(event, EVENT_APPROVAL_DECIDER, CLERK_DECIDER));
    clerk_assert_nothing_asked();
}

Test(hold, holds_a_websockets_opening_and_counts_it)
{
    stage_update(1, PLAIN("{approve: WEBSOCKET /chat, rate: 1/h}"), STAGE_SECRET);
    struct held held = leave_pending(ask(OPENING));

    cr_assert(petition_is_held(&held.filed->petition));
    stage_assert_nothing_dialled();

    clerk_answer(held.filed, ANSWER_APPROVED);
    struct end *origin = stage_accept();
    end_expect(origin, OPENING);
    end_send(origin, SWITCHED);
    end_expect(held.client, SWITCHED);

    struct end *second = stage_connect(1);
    end_send(second, OPENING);
    end_expect_refusal(second, REASON_RATE_EXCEEDED);
    clerk_assert_nothing_asked();
    stage_assert_nothing_dialled();
}

Test(hold, is_not_passed_by_a_websocket_over_http2)
{
    stage_update(1, PLAIN("{approve: WEBSOCKET /chat}, {allow: '* /**'}"), STAGE_SECRET);
    struct h2_end *client = h2_end_client(stage_connect(1));

    h2_end_head(client, 1, MORE, H2_PLAIN("CONNECT", "/chat") "|:protocol=websocket");
    h2_end_expect_refusal(client, 1, 400, REASON_MALFORMED_REQUEST);
    clerk_assert_nothing_asked();
    stage_assert_nothing_dialled();
}

Test(hold, tells_the_sandbox_why_but_not_where_or_who)
{
    static const struct {
        enum answer_kind kind;
        enum reason reason;
    } cases[] = {
        {ANSWER_DENIED, REASON_APPROVAL_DENIED},
        {ANSWER_EXPIRED, REASON_APPROVAL_EXPIRED},
        {ANSWER_USED, REASON_APPROVAL_USED},
        {ANSWER_FULL, REASON_APPROVAL_QUEUE_FULL},
        {ANSWER_UNAVAILABLE, REASON_APPROVAL_UNAVAILABLE},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct held held = ask(PAYMENT);

        clerk_answer(held.filed, cases[i].kind);
        const char *text = end_expect_refusal(held.client, cases[i].reason);
        cr_assert(strstr(text, CLERK_ID) && !strstr(text, "node.test") &&
                  !strstr(text, CLERK_DECIDER));
        cr_assert_eq(strstr(text, CLERK_REASON) != NULL, cases[i].kind == ANSWER_DENIED);
        cr_assert_eq(expect(EVENT_HTTP, EVENT_DENIED, cases[i].reason)->facts.tier, TIER_APPROVE);
    }
    stage_assert_nothing_dialled();
}

Test(hold, leaves_the_approval_pending_when_the_client_gives_up)
{
    struct held closed = leave_pending(ask(PAYMENT));
    struct held reset = leave_pending(ask(PAYMENT));

    shutdown(closed.client->fd, SHUT_WR);
    clerk_expect(closed.filed, MESSAGE_PETITION_WITHDRAW);
    cr_assert(strstr(end_expect_refusal(closed.client, REASON_APPROVAL_PENDING), "identical"));
    expect(EVENT_HTTP, EVENT_DENIED, REASON_APPROVAL_PENDING);

    end_reset(reset.client);
    clerk_expect(reset.filed, MESSAGE_PETITION_WITHDRAW);
    expect(EVENT_HTTP, EVENT_DENIED, REASON_APPROVAL_PENDING);

    /* The decision crossed the withdrawal. */
    clerk_answer(reset.filed, ANSWER_APPROVED);
    clerk_expect(reset.filed, MESSAGE_PETITION_RETURN);
    stage_assert_nothing_dialled();
}

Test(hold, gives_back_an_approval_whose_dial_failed)
{
    struct held held = ask(PAYMENT);

    stage_stop_listening();
    clerk_answer(held.filed, ANSWER_APPROVED);
    end_expect_refusal(held.client, REASON_ORIGIN_UNREACHABLE);
    clerk_expect(held.filed, MESSAGE_PETITION_RETURN);
}

Test(hold, spends_an_approval_that_an_origin_may_have_acted_on)
{
    struct held held = ask(GET("/pay") "\r\n");

    clerk_answer(held.filed, ANSWER_APPROVED);
    struct end *origin = stage_accept();
    end_expect(origin, GET("/pay") "\r\n");
    end_close(origin);

    end_expect_refusal(held.client, REASON_ORIGIN_FAILED);
    clerk_assert_nothing_asked();
    stage_assert_nothing_dialled();
}

#define UPLOAD(trace, boundary) \
    POST("/pay") \
    trace "Content-Type: multipart/form-data; boundary=" boundary \
          "\r\n" SIZED(32) "--" boundary "\r\n\r\nA\r\n--" boundary "--\r\n\n"

Test(hold, makes_a_retry_the_very_request_that_was_approved)
{
    const char *shown = UPLOAD("Idempotency-Key: 1\r\nX-A: a\r\n", "aaaaaaaa");
    struct held first = ask(shown);
    struct held retry = ask(UPLOAD("x-a: a\r\nBaggage: smuggled\r\n", "smuggled"));

    clerk_approve_retry(retry.filed, first.filed);
    expect_relayed(retry.client, shown);
}

Test(hold, takes_http_2_for_a_retry_and_lets_other_streams_pass)
{
    struct held first = ask(PAYMENT);
    struct h2_end *client = h2_end_client(stage_connect(1));

    h2_end_head(client, 1, MORE, H2_PLAIN("POST", "/pay") "|expect=100-continue");
    h2_end_skip_to(client, "HEAD 1 :status=100");
    h2_end_data(client, 1, LAST, "5 EU");
    struct held retry = leave_pending((struct held){.filed = clerk_take()});
    cr_assert(clerk_is_retry(retry.filed, first.filed));

    h2_end_head(client, 3, LAST, H2_PLAIN("GET", "/read"));
    struct h2_end *origin = h2_end_origin(stage_accept(), 100);
    h2_end_skip_to(origin, "HEAD+END 1 *:path=/read*");
    h2_end_head(origin, 1, LAST, ":status=204");
    h2_end_skip_to(client, "HEAD+END 3 :status=204*");

    h2_end_number(client, NGHTTP2_RST_STREAM, 1, NGHTTP2_CANCEL);
    clerk_expect(retry.filed, MESSAGE_PETITION_WITHDRAW);
}

Test(hold, answers_grpc_with_a_status)
{
    struct h2_end *client = h2_end_client(stage_connect(1));

    h2_end_head(client, 1, LAST, H2_PLAIN("POST", "/pay") "|content-type=application/grpc");
    clerk_answer(clerk_take(), ANSWER_DENIED);
    h2_end_skip_to(client, "HEAD+END 1 *grpc-status=7*" CLERK_REASON "*" CLERK_ID "*");
}

Test(hold, invites_the_body_once_and_replays_chunks_and_trailers)
{
    struct end *client = stage_connect(1);

    end_send(client, POST("/pay") "Expect: 100-continue\r\n" CHUNKED);
    end_expect(client, CONTINUE);
    struct held held = ask_on(client, "1\r\na\r\n2\r\nbc\r\n0\r\nX-Sum: 1\r\n\r\n");
    cr_assert(strstr(clerk_text(held.filed, PETITION_HEADERS), "(trailer) X-Sum: 1\n"));
    cr_assert_not(clerk_is_retry(
        ask(POST("/pay") CHUNKED "3\r\nabc\r\n0\r\nX-Sum: 2\r\n\r\n").filed, held.filed));

    clerk_answer(held.filed, ANSWER_APPROVED);
    struct end *origin = stage_accept();
    end_expect(origin,
               POST("/pay") "Expect: 100-continue\r\n" CHUNKED "3\r\nabc\r\n0\r\nX-Sum: 1\r\n\r\n");
    end_send(origin, CONTINUE OK);
    end_expect(client, OK);
}

Test(hold, refuses_a_body_that_is_too_large_to_hold)
{
    struct end *declared = stage_connect(1);
    struct end *chunked = stage_connect(1);

    end_send(declared, POST("/pay") "Expect: 100-continue\r\n" SIZED(16777217));
    end_expect_refusal(declared, REASON_BODY_TOO_LARGE);

    end_send(chunked, POST("/pay") CHUNKED "2000000\r\n");
    send_filler(chunked, HOLD_MAX_BODY + 1);
    end_expect_refusal(chunked, REASON_BODY_TOO_LARGE);
    clerk_assert_nothing_asked();
    stage_assert_nothing_dialled();
}

Test(hold, shows_no_credential_and_lends_the_one_in_force_afterwards)
{
    struct held held =
        leave_pending(ask_on(stage_connect_securely(1), SECURE_PAYMENT(STAGE_PLACEHOLDER)));

    cr_assert_str_eq(clerk_text(held.filed, PETITION_HEADERS),
                     "Authorization: Bearer [placeholder]\n");
    cr_assert_str_eq(clerk_text(held.filed, PETITION_CREDENTIAL), "token");

    stage_update(1, SECURE, "its-successor");
    clerk_assert_nothing_asked();
    clerk_answer(held.filed, ANSWER_APPROVED);
    end_expect(stage_accept_securely(), SECURE_PAYMENT("its-successor"));
}

Test(hold, lends_no_credential_that_was_revoked_meanwhile)
{
    struct held held =
        leave_pending(ask_on(stage_connect_securely(1), SECURE_PAYMENT(STAGE_PLACEHOLDER)));

    stage_update(1, SECURE, "");
    clerk_answer(held.filed, ANSWER_APPROVED);
    end_expect_refusal(held.client, REASON_CREDENTIAL_UNAVAILABLE);
    clerk_expect(held.filed, MESSAGE_PETITION_RETURN);
    stage_assert_nothing_dialled();
}

Test(hold, is_judged_again_by_an_update)
{
    struct held held = leave_pending(ask(PAYMENT));

    stage_update(1, PLAIN("{approve: '* /pay', approver: finance}"), STAGE_SECRET);
    clerk_expect(held.filed, MESSAGE_PETITION_WITHDRAW);
    struct held again = leave_pending((struct held){held.client, clerk_take()});
    cr_assert_str_eq(again.filed->petition.duties[0].approver, "finance");
    cr_assert_not(clerk_is_retry(again.filed, held.filed));

    stage_update(1, PLAIN("{allow: '* /pay'}"), STAGE_SECRET);
    clerk_expect(again.filed, MESSAGE_PETITION_WITHDRAW);
    expect_relayed(held.client, PAYMENT);
    cr_assert_not(event_has_approval(expect(EVENT_HTTP, EVENT_ALLOWED, REASON_ALLOWED)));
}

Test(hold, ends_with_an_update_that_denies_it_or_a_quarantine)
{
    struct held held = leave_pending(ask(PAYMENT));

    stage_update(1, PLAIN("{deny: 'POST /pay'}, {approve: 'GET /pay'}"), STAGE_SECRET);
    end_expect_refusal(held.client, REASON_DENIED_BY_RULE);
    clerk_expect(held.filed, MESSAGE_PETITION_WITHDRAW);
    expect(EVENT_HTTP, EVENT_DENIED, REASON_DENIED_BY_RULE);

    held = leave_pending(ask(GET("/pay") "\r\n"));
    cr_assert_eq(stage_call(&(struct message){MESSAGE_PROXY_QUARANTINE, 1, 1}), 0);
    end_expect_reset(held.client);
    clerk_expect(held.filed, MESSAGE_PETITION_WITHDRAW);
    stage_assert_nothing_dialled();
}

Test(hold, asks_again_when_the_desk_knows_another_policy)
{
    struct held held = ask(PAYMENT);

    clerk_answer(held.filed, ANSWER_CANCELLED);
    clerk_approve_retry(clerk_take(), held.filed);
    expect_relayed(held.client, PAYMENT);
}

Test(hold, cuts_an_upload_that_now_needs_an_approval)
{
    struct end *client = stage_connect(1);

    end_send(client, POST("/slow") SIZED(4) "5");
    struct end *origin = stage_accept();
    end_expect(origin, POST("/slow") SIZED(4) "5");

    stage_update(1, PLAIN("{approve: '* /**'}"), STAGE_SECRET);
    end_expect_reset(origin);
    end_expect_reset(client);
}

Test(hold, is_refused_once_the_desk_has_gone)
{
    struct held held = leave_pending(ask(PAYMENT));

    clerk_disconnect();
    end_expect_refusal(held.client, REASON_APPROVAL_UNAVAILABLE);
    end_send(held.client, POST("/note") SIZED(0));
    end_expect_refusal(held.client, REASON_APPROVAL_UNAVAILABLE);
    stage_assert_nothing_dialled();
}

Test(hold, does_not_send_what_it_cannot_record)
{
    struct held held = ask(PAYMENT);

    stage_jam_events();
    clerk_answer(held.filed, ANSWER_APPROVED);
    end_expect_refusal(held.client, REASON_RECORD_UNAVAILABLE);
    clerk_expect(held.filed, MESSAGE_PETITION_RETURN);
}

Test(hold, asks_nobody_while_the_node_refuses_unrecorded_egress)
{
    struct settings settings = SETTINGS_DEFAULT;
    struct end *client = stage_connect(1);

    settings.refuses_unrecorded = true;
    struct message call = {MESSAGE_PROXY_SETTINGS, .parts = {SLICE_OF_OBJECT(settings)}};
    cr_assert_eq(stage_call(&call), 0);

    end_send(client, PAYMENT POST("/note") SIZED(0));
    end_expect_refusal(client, REASON_RECORD_UNAVAILABLE);
    end_expect_refusal(client, REASON_RECORD_UNAVAILABLE);
    clerk_assert_nothing_asked();
    stage_assert_nothing_dialled();
}

Test(hold, lets_another_sandbox_ask_past_a_crowd)
{
    const size_t window = 8;
    struct h2_end *crowd = h2_end_client(stage_connect(1));

    stage_update(2, PLAIN(TIERS), STAGE_SECRET);
    for (int32_t id = 1; id < 100; id += 2)
        h2_end_head(crowd, id, LAST, H2_PLAIN("POST", "/pay"));
    for (size_t i = 0; i < window; i++)
        clerk_take();

    cr_assert_eq(ask_on(stage_connect(2), PAYMENT).filed->petition.sandbox, 2);
}

Test(hold, sends_a_review_after_its_receipt)
{
    struct held held = ask(POST("/note") SIZED(2) "hi");

    cr_assert_not(petition_is_held(&held.filed->petition));
    stage_assert_nothing_dialled();
    clerk_answer(held.filed, ANSWER_QUEUED);
    expect_relayed(held.client, POST("/note") SIZED(2) "hi");

    expect(EVENT_HTTP_INTENT, EVENT_ALLOWED, REASON_ALLOWED);
    const struct audit_event *event = expect(EVENT_HTTP, EVENT_ALLOWED, REASON_ALLOWED);
    cr_assert(event->facts.tier == TIER_REVIEW && says(event, EVENT_APPROVAL_ID, CLERK_ID));
}

Test(hold, reviews_the_start_of_what_is_large_or_open_and_streams_it)
{
    struct end *large = stage_connect(1);

    end_send(large, POST("/note") SIZED(900000000));
    send_filler(large, PETITION_BODY_MAX_SIZE + 1);
    const struct filed *filed = clerk_take();
    cr_assert_eq(filed->petition.text[PETITION_BODY].size, PETITION_BODY_MAX_SIZE);
    cr_assert_str_eq(clerk_text(filed, PETITION_WARNINGS),
                     "Only a part of the body is shown. All of it is sent: 900000000 bytes.\n");
    clerk_answer(filed, ANSWER_QUEUED);
    end_expect(stage_accept(), POST("/note") SIZED(900000000) "xxx");

    struct held open = ask(POST("/note") CHUNKED "2\r\nhi\r\n");
    cr_assert(strstr(clerk_text(open.filed, PETITION_WARNINGS), "at least 2 bytes"));
    clerk_answer(open.filed, ANSWER_QUEUED);
    struct end *origin = stage_accept();
    end_expect(origin, POST("/note") CHUNKED "2\r\nhi\r\n");
    end_send(open.client, "1\r\n!\r\n");
    end_expect(origin, "1\r\n!\r\n");
}

Test(hold, counts_a_review_against_the_rate_in_force_once_its_body_has_come)
{
    struct end *clients[] = {stage_connect(1), stage_connect(1)};

    for (size_t i = 0; i < ARRAY_SIZE(clients); i++) {
        end_send(clients[i], POST("/note") "Expect: 100-continue\r\n" SIZED(2));
        end_expect(clients[i], CONTINUE);
    }
    stage_update(1, PLAIN("{review: 'POST /note', rate: 1/h}"), STAGE_SECRET);

    ask_on(clients[0], "hi");
    end_send(clients[1], "hi");
    end_expect_refusal(clients[1], REASON_RATE_EXCEEDED);
    clerk_assert_nothing_asked();
}

Test(hold, asks_nobody_about_chunks_that_are_over_the_upload_budget)
{
    struct end *client = stage_connect(1);

    stage_update(1, ENTRY(PLAIN_HOST, "protocol: http, upload: 1Ki/h, http: [" TIERS "]"),
                 STAGE_SECRET);
    end_send(client, POST("/pay") CHUNKED "400\r\n");
    send_filler(client, 1024);
    end_send(client, "\r\n0\r\n\r\n");
    end_expect_refusal(client, REASON_UPLOAD_EXCEEDED);
    clerk_assert_nothing_asked();
    stage_assert_nothing_dialled();
}

Test(hold_limits, end_a_slow_body)
{
    struct proxy_limits limits = PROXY_DEFAULT_LIMITS;

    limits.body_ms = 1;
    start_with(&limits);
    struct end *client = stage_connect(1);
    end_send(client, POST("/pay") SIZED(4) "5");
    end_expect_refusal(client, REASON_REQUEST_TIMEOUT);
    clerk_assert_nothing_asked();
}

Test(hold_limits, end_the_wait_for_a_desk_that_is_silent)
{
    struct proxy_limits limits = PROXY_DEFAULT_LIMITS;

    limits.receipt_ms = 1;
    start_with(&limits);
    end_expect_refusal(ask(POST("/note") SIZED(0)).client, REASON_APPROVAL_UNAVAILABLE);
    stage_assert_nothing_dialled();
}

Test(hold_limits, charge_held_bodies_to_the_sandbox)
{
    struct proxy_limits limits = PROXY_DEFAULT_LIMITS;

    limits.buffered_bytes = (size_t)1024 * 1024;
    start_with(&limits);
    struct end *clients[] = {stage_connect(1), stage_connect(1)};
    for (size_t i = 0; i < ARRAY_SIZE(clients); i++) {
        end_send(clients[i], POST("/pay") SIZED(600000));
        send_filler(clients[i], 600000);
        if (i == 0)
            clerk_answer(clerk_take(), ANSWER_PENDING);
    }
    end_expect_refusal(clients[1], REASON_QUOTA_EXCEEDED);
}

/* It has a sentence for each message of the batch. */
Test(hold_limits, charge_an_unread_refusal_to_the_sandbox)
{
    AUTO_BUFFER struct buffer batch = BUFFER(SIZE_MAX);
    struct proxy_limits limits = PROXY_DEFAULT_LIMITS;

    limits.buffered_bytes = (size_t)256 * 1024;
    start_with(&limits);
    stage_update(1, ENTRY(PLAIN_HOST, "protocol: http, mcp: [allow: read]"), STAGE_SECRET);
    for (size_t i = 0; i < 400; i++)
        buffer_format(&batch, "%c{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"a\"}", i ? ',' : '[');
    buffer_append_byte(&batch, ']');

    struct h2_end *client = h2_end_client(stage_connect(1));
    h2_end_head(
        client, 1, MORE,
        H2_PLAIN(
            "POST",
            "/mcp") "|content-type=application/json|accept=application/json, text/event-stream");
    h2_end_data(client, 1, LAST, batch.data);
    h2_end_skip_to(client, "HEAD 1 :status=200*");

    struct end *next = stage_connect(1);
    end_send(next, HEAD_OF("PUT", PLAIN_HOST, "/mcp") SIZED(0));
    end_expect_refusal(next, REASON_QUOTA_EXCEEDED);
}
