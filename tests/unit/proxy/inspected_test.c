#define ZLIB_CONST
#include <stdio.h>
#include <sys/socket.h>
#include <zlib.h>

#include "proxy/inspect/inspector.h"
#include "tests/unit/proxy/clerk.h"

#define LISTED(list) \
    "{host: " PLAIN_HOST ", protocol: http, ports: [8080], addresses: [198.51.100.0/24], " list "}"
#define TOOLS(rules) LISTED("mcp: [" rules "]")
#define JSON_POST POST("/mcp") "Content-Type: application/json\r\n"
#define CALL(id, name) \
    "{\"jsonrpc\":\"2.0\",\"id\":" #id ",\"method\":\"tools/call\",\"params\":{\"name\":\"" name \
    "\",\"arguments\":{\"amount\":5}}}"
#define GZIP "Content-Encoding: gzip\r\n"
#define REQUEST_SIZE ((size_t)2 * INSPECTION_MAX_BODY)
#define GZIP_WINDOW (MAX_WBITS + 16)
#define MEMORY_LEVEL 8

static void start(void)
{
    stage_start();
    clerk_connect();
    stage_update(1, TOOLS("{allow: read, read_only: true}, {allow: write}, {approve: pay}"),
                 STAGE_SECRET);
}

TestSuite(inspected, .init = start, .fini = stage_stop);

static void append_gzip(struct buffer *out, struct slice text)
{
    z_stream zlib = {.next_in = (const unsigned char *)text.data, .avail_in = text.size};

    cr_assert_eq(deflateInit2(&zlib, 1, Z_DEFLATED, GZIP_WINDOW, MEMORY_LEVEL, 0), Z_OK);
    zlib.avail_out = deflateBound(&zlib, text.size);
    zlib.next_out = (unsigned char *)buffer_reserve(out, zlib.avail_out);
    cr_assert_eq(deflate(&zlib, Z_FINISH), Z_STREAM_END);
    buffer_commit(out, zlib.total_out);
    deflateEnd(&zlib);
}

static void write_request(struct buffer *out, const char *fields, struct slice body)
{
    buffer_format(out, JSON_POST "%sContent-Length: %zu\r\n\r\n", fields, body.size);
    buffer_append(out, body);
}

static struct end *post(const char *fields, struct slice body)
{
    AUTO_BUFFER struct buffer request = BUFFER(REQUEST_SIZE);
    struct end *client = stage_connect(1);

    write_request(&request, fields, body);
    cr_assert_eq(send(client->fd, request.data, request.size, 0), (ssize_t)request.size);
    return client;
}

static struct end *expect_posted(const char *fields, struct slice body)
{
    AUTO_BUFFER struct buffer request = BUFFER(REQUEST_SIZE);
    struct end *origin = stage_accept();

    write_request(&request, fields, body);
    AUTO_FREE char *received = malloc(request.size);
    cr_assert_eq(recv(origin->fd, received, request.size, MSG_WAITALL), (ssize_t)request.size);
    cr_assert_arr_eq(received, request.data, request.size);
    return origin;
}

static const struct audit_event *next_of(enum event_kind kind)
{
    const struct audit_event *event = stage_next_event();

    while (event->facts.kind != kind)
        event = stage_next_event();
    return event;
}

Test(inspected, gzip_is_judged_inflated_and_sent_as_it_came)
{
    AUTO_BUFFER struct buffer body = BUFFER(REQUEST_SIZE);

    append_gzip(&body, SLICE(CALL(1, "read")));
    post(GZIP, buffer_slice(&body));
    expect_posted(GZIP, buffer_slice(&body));

    const struct audit_event *event = next_of(EVENT_OPERATION);
    cr_assert(event->facts.action == EVENT_ALLOWED && !event->facts.is_write);
    cr_assert(slice_equal(event->text[EVENT_ARGUMENTS], SLICE("{\"amount\":5}")));
}

Test(inspected, codings_that_could_be_read_in_two_ways_are_refused)
{
    AUTO_BUFFER struct buffer body = BUFFER(REQUEST_SIZE);

    append_gzip(&body, SLICE(CALL(1, "read")));
    const struct slice member = buffer_slice(&body);
    end_expect_refusal(post("Content-Encoding: br\r\n", member), REASON_UNREADABLE_REQUEST);
    end_expect_refusal(post(GZIP GZIP, member), REASON_UNREADABLE_REQUEST);
    end_expect_refusal(post("Content_Encoding: gzip\r\n", member), REASON_UNREADABLE_REQUEST);
    end_expect_refusal(post(GZIP, slice_head(member, member.size - 1)), REASON_UNREADABLE_REQUEST);
    end_expect_refusal(post(GZIP, SLICE(CALL(1, "read"))), REASON_UNREADABLE_REQUEST);

    append_gzip(&body, SLICE(" "));
    end_expect_refusal(post(GZIP, buffer_slice(&body)), REASON_UNREADABLE_REQUEST);
    stage_assert_nothing_dialled();
}

/* An origin that ignores the coding would find a form's field there. */
Test(inspected, an_approver_is_warned_of_text_in_a_gzip_header)
{
    const size_t flags_offset = 3;
    const size_t header_size = 10;
    const char has_comment = 0x10;
    AUTO_BUFFER struct buffer bare = BUFFER(REQUEST_SIZE);
    AUTO_BUFFER struct buffer commented = BUFFER(REQUEST_SIZE);

    stage_update(1, LISTED("action: approve"), STAGE_SECRET);
    append_gzip(&bare, SLICE("to=alice"));
    post(GZIP, buffer_slice(&bare));
    cr_assert_str_eq(clerk_text(clerk_take(), PETITION_WARNINGS),
                     "The body is sent as gzip, and shown inflated.\n");

    buffer_append(&commented, slice_head(buffer_slice(&bare), header_size));
    buffer_append(&commented, SLICE("&to=bob&\0"));
    buffer_append(&commented, slice_skip(buffer_slice(&bare), header_size));
    commented.data[flags_offset] = has_comment;
    post(GZIP, buffer_slice(&commented));
    const struct filed *filed = clerk_take();
    cr_assert_str_eq(clerk_text(filed, PETITION_BODY), "to=alice");
    cr_assert(strstr(clerk_text(filed, PETITION_WARNINGS), "gzip header"));
}

Test(inspected, a_body_is_bounded_as_sent_and_inflated)
{
    AUTO_BUFFER struct buffer text = BUFFER(REQUEST_SIZE);
    AUTO_BUFFER struct buffer bomb = BUFFER(REQUEST_SIZE);

    buffer_format(&text, "%-*s", INSPECTION_MAX_BODY + 1, CALL(1, "read"));
    append_gzip(&bomb, buffer_slice(&text));
    end_expect_refusal(post("", buffer_slice(&text)), REASON_BODY_TOO_LARGE);
    end_expect_refusal(post(GZIP, buffer_slice(&bomb)), REASON_BODY_TOO_LARGE);
    stage_assert_nothing_dialled();

    post("", slice_head(buffer_slice(&text), INSPECTION_MAX_BODY));
    expect_posted("", slice_head(buffer_slice(&text), INSPECTION_MAX_BODY));
}

Test(inspected, upgrades_and_path_overrides_are_refused)
{
    struct end *client = stage_connect(1);

    end_send(client, GET("/mcp") "Connection: Upgrade\r\nUpgrade: websocket\r\n"
                                 "Sec-WebSocket-Version: 13\r\n"
                                 "Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n\r\n");
    end_expect_refusal(client, REASON_UNREADABLE_REQUEST);
    end_expect_refusal(post("X-Original-URL: /admin\r\n", SLICE(CALL(1, "read"))),
                       REASON_AMBIGUOUS_REQUEST);
    stage_assert_nothing_dialled();
}

Test(inspected, a_retry_keeps_its_own_id_and_session)
{
    post("Mcp-Session-Id: old\r\n", SLICE(CALL(1, "pay")));
    const struct filed *first = clerk_take();
    cr_assert_str_eq(clerk_text(first, PETITION_PROTOCOL), "mcp");

    post("Mcp-Session-Id: new\r\n", SLICE(CALL(22, "pay")));
    clerk_approve_retry(clerk_take(), first);
    expect_posted("Mcp-Session-Id: new\r\n", SLICE(CALL(22, "pay")));
}

Test(inspected, one_in_flight_is_judged_again_by_its_operations)
{
    struct end *reader = post("", SLICE(CALL(1, "read")));
    struct end *read = expect_posted("", SLICE(CALL(1, "read")));
    struct end *writer = post("", SLICE(CALL(2, "write")));
    struct end *written = expect_posted("", SLICE(CALL(2, "write")));

    stage_update(1, TOOLS("{allow: read}"), STAGE_SECRET);
    end_expect_reset(writer);
    end_expect_reset(written);
    end_send(read, OK);
    end_expect(reader, OK);
}

Test(inspected, a_long_batch_records_its_strictest_operations_first)
{
    const size_t recorded = 64;
    AUTO_BUFFER struct buffer batch = BUFFER(REQUEST_SIZE);

    buffer_append_byte(&batch, '[');
    for (size_t i = 0; i < 2 * recorded; i++)
        buffer_append(&batch, SLICE(CALL(1, "read") ","));
    buffer_append(&batch, SLICE(CALL(2, "erase") "]"));
    end_expect(post("", buffer_slice(&batch)), "HTTP/1.1 ");

    cr_assert_eq(next_of(EVENT_HTTP)->facts.count, 2 * recorded + 1);
    for (size_t i = 0; i < recorded; i++) {
        const struct audit_event *event =
            stage_expect_event(EVENT_OPERATION, EVENT_DENIED, REASON_NO_RULE_MATCHED);

        cr_assert_eq(event->facts.tier, i == 0 ? TIER_DENY : TIER_ALLOW);
    }
    stage_assert_no_event();
    stage_assert_nothing_dialled();
}

Test(inspected, a_long_batch_shows_what_is_held_first_and_says_that_it_is_cut)
{
    AUTO_BUFFER struct buffer batch = BUFFER(REQUEST_SIZE);

    stage_update(1, TOOLS("{allow: 'read*'}, {approve: pay}"), STAGE_SECRET);
    buffer_append_byte(&batch, '[');
    for (size_t i = 1; i < INSPECTION_MAX_DEEDS; i++)
        buffer_append(&batch, SLICE(CALL(1, "read_a_long_and_dull_file") ","));
    buffer_append(&batch, SLICE(CALL(2, "pay") "]"));
    post("", buffer_slice(&batch));

    const struct filed *filed = clerk_take();
    cr_assert(slice_starts_with(filed->petition.text[PETITION_OPERATIONS], SLICE("pay\n")));
    cr_assert(strstr(clerk_text(filed, PETITION_SUMMARY), "pay and 1023 more"));
    cr_assert(strstr(clerk_text(filed, PETITION_WARNINGS), "of the operations are not shown"));
    cr_assert(strstr(clerk_text(filed, PETITION_WARNINGS), "Only a part of the body is shown"));
}

#define PUSH(size) \
    POST("/app.git/git-receive-pack") \
    "Content-Type: application/x-git-receive-pack-request\r\nContent-Length: " #size "\r\n\r\n" \
    "00731111111111111111111111111111111111111111 2222222222222222222222222222222222222222 " \
    "refs/heads/main"
#define PUSH_END "report-status0000PACK"

static const struct filed *push(const char *start, const char *pack)
{
    struct end *client = stage_connect(1);

    end_send(client, start);
    cr_assert_eq(send(client->fd, "", 1, 0), 1);
    end_send(client, PUSH_END);
    end_send(client, pack);
    return clerk_take();
}

Test(inspected, a_held_push_is_bound_to_its_pack_unless_that_is_too_large)
{
    stage_update(1, LISTED("git: [approve: push app refs/heads/main]"), STAGE_SECRET);

    const struct filed *small = push(PUSH(124), "a");
    cr_assert(clerk_is_retry(push(PUSH(124), "a"), small));
    cr_assert_not(clerk_is_retry(push(PUSH(124), "b"), small));

    const struct filed *large = push(PUSH(50000000), "a");
    cr_assert(clerk_is_retry(push(PUSH(50000001), "b"), large));
    cr_assert_not(clerk_is_retry(large, small));
    cr_assert(strstr(clerk_text(large, PETITION_WARNINGS), "too large to hold"));
    stage_assert_nothing_dialled();

    clerk_answer(large, ANSWER_APPROVED);
    end_expect(stage_accept(), PUSH(50000000));
}
