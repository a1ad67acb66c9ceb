/*
 * Clients, origins, the keeper, the desk and the agent all act in a seeded random order. Sanitizers
 * judge the proxy, and origins what reaches them. TUMULT_ROUNDS=1000 makes it a longer search.
 */
#include <fcntl.h>
#include <openssl/err.h>
#include <sys/socket.h>

#include "tests/unit/proxy/h2_end.h"
#include "userspace/base/buffer.h"
#include "userspace/base/clock.h"
#include "userspace/ipc/petition.h"

#define ROUNDS 20
#define STEPS 200
#define MOST_PARTIES 48
#define MOST_CLIENTS 10
#define TEXT_SIZE (1024 * 1024)

/* HPACK cannot shorten these, so they are seen in either version. */
#define DENIED_MARK "~~~~~~~~~~~~~~~~"
#define SECRET_MARK "^^^^^^^^^^^^^^^^"

#define ENTRY(host, more, path) \
    "{host: " host ", ports: [8080], addresses: [198.51.100.0/24], " more \
    ", http: [{deny: '* /denied'}, {deny: '* " path \
    "'}, {approve: '* /never'}, {approve: '* /held'}, {review: '* /noted'}, {allow: '* /**'}, " \
    "{allow: 'WEBSOCKET /**'}]},"
#define PLAIN(path) ENTRY(PLAIN_HOST, "protocol: http", path)
#define SECURE(path) ENTRY(SECURE_HOST, "credential: token", path)
#define TIERED(host, more, tier) ENTRY(host, more ", action: " tier, "/none")
#define MIRRORED(host, more, url) ENTRY(host, more ", mirror: '" url ":8080/m'", "/none")

#define PICK(list) (list)[below(ARRAY_SIZE(list))]

struct party {
    struct end *end;
    bool is_client;
    bool is_secure_origin;
    bool is_http2;
    bool is_wild; /* some of its bytes are damaged */
    bool in_body;
    int32_t streams;
    struct buffer unsent;
    struct buffer received;
};

static struct party parties[MOST_PARTIES];
static size_t party_count;
static size_t client_count;
static size_t lent_count;
static unsigned seed;
static int keeper;
static int desk;

TestSuite(tumult, .init = stage_start, .fini = stage_stop);

static unsigned below(size_t limit)
{
    return (unsigned)rand_r(&seed) % (unsigned)limit;
}

static void say(struct party *party, struct slice bytes)
{
    buffer_append(&party->unsent, bytes);
    if (party->is_wild && bytes.size > 0 && below(8) == 0)
        party->unsent.data[party->unsent.size - 1 - below(bytes.size)] = (char)below(256);
}

static void say_frame(struct party *party, uint8_t type, uint8_t flags, int32_t id,
                      struct slice payload)
{
    const uint8_t header[] = {0, payload.size >> 8, payload.size, type, flags, 0, 0, id >> 8, id};

    say(party, SLICE_OF_OBJECT(header));
    say(party, payload);
}

static void say_head(struct party *party, int32_t id, uint8_t flags, const char *fields)
{
    AUTO_BUFFER struct buffer block = BUFFER(TEXT_SIZE);

    for (struct slice rest = slice_of(fields), name, value; rest.size > 0;) {
        slice_cut(&rest, '|', &value);
        slice_cut(&value, '=', &name);
        buffer_append_byte(&block, 0);
        buffer_format(&block, "%c%.*s%c%.*s", (int)name.size, SLICE_ARGS(name), (int)value.size,
                      SLICE_ARGS(value));
    }
    say_frame(party, NGHTTP2_HEADERS, flags | NGHTTP2_FLAG_END_HEADERS, id, buffer_slice(&block));
}

static void say_any_frame(struct party *party, int32_t id)
{
    static const char filler[9000];
    const uint8_t codes[] = {NGHTTP2_NO_ERROR, NGHTTP2_REFUSED_STREAM, NGHTTP2_CANCEL,
                             NGHTTP2_HTTP_1_1_REQUIRED};
    const uint8_t farewell[] = {0, 0, 0, below(2) ? id : 0, 0, 0, 0, PICK(codes)};
    const uint8_t limit[] = {0, 3 + below(2), 0, 0, 0, below(3)};
    unsigned choice = below(16);

    if (choice < 8)
        say_frame(party, NGHTTP2_DATA, below(2), id,
                  (struct slice){filler, below(2) ? 2 : sizeof(filler)});
    else if (choice < 10)
        say_head(party, id, LAST, "x-api-key=own|sum=1");
    else if (choice < 13)
        say_frame(party, NGHTTP2_RST_STREAM, 0, id, slice_skip(SLICE_OF_OBJECT(farewell), 4));
    else if (choice == 13)
        say_frame(party, NGHTTP2_WINDOW_UPDATE, 0, below(2) ? id : 0, SLICE("\0\1\0\0"));
    else if (choice == 14)
        say_frame(party, NGHTTP2_SETTINGS, 0, 0, SLICE_OF_OBJECT(limit));
    else
        say_frame(party, NGHTTP2_GOAWAY, 0, 0, SLICE_OF_OBJECT(farewell));
}

static void act_as_client(struct party *party)
{
    const char *paths[] = {"/a",
                           "/a",
                           "/b",
                           "/held",
                           "/noted",
                           party->is_wild ? "/a" : "/denied?" DENIED_MARK,
                           party->is_wild ? "/a" : "/never?" DENIED_MARK};
    const char *body_parts[] = {"2\r\nab\r\n", "0\r\nSum: 1\r\n\r\n"};
    const char *upgrade = "Connection: upgrade\r\nUpgrade: websocket\r\n"
                          "Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n\r\n";
    const char *host = party->end->tls ? SECURE_HOST : PLAIN_HOST;
    AUTO_BUFFER struct buffer text = BUFFER(TEXT_SIZE);
    bool has_body = below(2);
    const char *method = has_body ? "POST" : "GET";

    if (party->is_http2 && party->streams > 0 && below(2)) {
        say_any_frame(party, 2 * (int32_t)below(party->streams) + 1);
    } else if (party->is_http2) {
        buffer_format(&text, H2_REQUEST("%s", "%s", "%s", "%s"), method,
                      party->end->tls ? "https" : "http", host, PICK(paths));
        say_head(party, 2 * party->streams++ + 1, has_body ? MORE : LAST, text.data);
    } else if (party->in_body) {
        party->in_body = has_body;
        say(party, slice_of(body_parts[!has_body]));
    } else {
        const char *end = has_body ? CHUNKED : "\r\n";
        bool is_upgrade = !has_body && below(4) == 0;

        buffer_format(&text, HEAD_OF("%s", "%s", "%s") "%s", method, PICK(paths), host,
                      is_upgrade ? upgrade : end);
        say(party, buffer_slice(&text));

        /* All that follows may be a tunnel's, where nothing is judged. */
        party->is_wild |= is_upgrade;
        party->in_body = has_body;
    }
}

static void act_as_origin(struct party *party)
{
    const char *heads[] = {":status=200", ":status=103", ":status=403",
                           ":status=302|location=/m/a|content-length=2"};
    const char *texts[] = {OK,
                           OK,
                           OK_LINE CHUNKED "2\r\nab\r\n",
                           "0\r\nSum: 1\r\n\r\n",
                           "HTTP/1.1 100 Continue\r\n\r\n",
                           "HTTP/1.1 101 Switching\r\nConnection: upgrade\r\nUpgrade: websocket\r\n"
                           "Sec-WebSocket-Accept: s3pPLMBiTxaQ9kYGzzhZRbK+xOo=\r\n\r\n"};
    int32_t id = 2 * (int32_t)below(party->streams ?: 1) + 1;

    if (!party->is_http2 && party->received.size > 0)
        say(party, slice_of(PICK(texts)));
    else if (party->streams > 0 && below(2))
        say_head(party, id, below(2), PICK(heads));
    else if (party->streams > 0)
        say_any_frame(party, id);
}

static struct party *join(struct end *end)
{
    struct party *party = &parties[party_count++];

    cr_assert_eq(fcntl(end->fd, F_SETFL, O_NONBLOCK), 0);
    if (end->tls)
        SSL_set_mode(end->tls, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
    *party = (struct party){end, .unsent = BUFFER(TEXT_SIZE), .received = BUFFER(TEXT_SIZE)};
    party->is_secure_origin = end->tls && SSL_is_server(end->tls);
    return party;
}

static void add_client(void)
{
    struct party *party = join(below(2) ? stage_connect(1) : stage_connect_trusting(1, 1));
    SSL *tls = party->end->tls;

    client_count++;
    party->is_client = true;
    party->is_http2 = below(3) > 0;
    if (tls)
        SSL_set_connect_state(tls);
    if (tls && party->is_http2)
        SSL_set_alpn_protos(tls, (const unsigned char *)"\x02h2", strlen("\x02h2"));
    if (party->is_http2) {
        say(party, SLICE(NGHTTP2_CLIENT_MAGIC));
        say_frame(party, NGHTTP2_SETTINGS, 0, 0, SLICE(""));
    }
    party->is_wild = below(4) == 0;
    act_as_client(party);
}

static void follow_requests(struct party *origin)
{
    struct slice rest = buffer_slice(&origin->received);

    if (!slice_starts_with(rest, SLICE(NGHTTP2_CLIENT_MAGIC)))
        return;
    if (!origin->is_http2)
        say_frame(origin, NGHTTP2_SETTINGS, 0, 0, SLICE(""));
    origin->is_http2 = true;

    for (rest = slice_skip(rest, NGHTTP2_CLIENT_MAGIC_LEN); rest.size >= 9;) {
        const uint8_t *header = (const uint8_t *)rest.data;

        if (header[3] == NGHTTP2_HEADERS && header[8] / 2 >= origin->streams)
            origin->streams = header[8] / 2 + 1;
        rest = slice_skip(rest, 9 + (size_t)(header[1] << 8 | header[2]));
    }
}

static void move_bytes(struct party *party)
{
    struct end *end = party->end;
    struct buffer *unsent = &party->unsent;
    char bytes[16384];
    ssize_t size = 0;

    ERR_clear_error();
    if (unsent->size > 0)
        size = end->tls ? SSL_write(end->tls, unsent->data, (int)unsent->size)
                        : write(end->fd, unsent->data, unsent->size);
    if (size > 0) {
        memmove(unsent->data, unsent->data + size, unsent->size - (size_t)size);
        buffer_truncate(unsent, unsent->size - (size_t)size);
    }

    while ((size = end->tls ? SSL_read(end->tls, bytes, sizeof(bytes))
                            : read(end->fd, bytes, sizeof(bytes))) > 0)
        buffer_append(&party->received, (struct slice){bytes, (size_t)size});
    if (!party->is_client)
        follow_requests(party);
}

static void update(void)
{
    const char *policies[] = {
        PLAIN("/none") SECURE("/none"),
        SECURE("/b") PLAIN("/b"),
        PLAIN("/a") SECURE("/none"),
        PLAIN("/none") ENTRY(SECURE_HOST, "protocol: https", "/none"),
        MIRRORED(PLAIN_HOST, "protocol: http", "http://" PLAIN_HOST)
            MIRRORED(SECURE_HOST, "credential: token", "https://" SECURE_HOST),
        SECURE("/none"),
        TIERED(PLAIN_HOST, "protocol: http", "approve")
            TIERED(SECURE_HOST, "credential: token", "review"),
        ENTRY(PLAIN_HOST, "protocol: http, endpoints: {mcp: /a}, mcp: [approve: pay]", "/none")
            TIERED(SECURE_HOST, "credential: token", "approve"),
    };
    const struct message kept = {MESSAGE_PROXY_SECRET, 1, PROXY_SECRET_KEPT,
                                 .parts = {SLICE("token"), SLICE(STAGE_PLACEHOLDER)}};

    stage_prepare_update(1, PICK(policies), below(2) ? SECRET_MARK : SECRET_MARK "2");
    if (below(2))
        cr_assert_eq(stage_call(&kept), 0);
    cr_assert_eq(stage_call(&(struct message){MESSAGE_PROXY_COMMIT, 1}), 0);
}

static void act_as_keeper(void)
{
    static struct message_storage storage;
    const uint64_t soon = clock_now() + below(100) * NANOSECONDS_PER_MILLISECOND;
    const struct lending_term term = {soon, soon};
    struct message message;

    while (message_receive(keeper, &message, &storage, MSG_DONTWAIT) == 0) {
        message.type = MESSAGE_LENDING_ANSWER;
        message.parts[LENDING_VALUE] = below(4) ? SLICE(SECRET_MARK) : SLICE("");
        message.parts[LENDING_TERM] = SLICE_OF_OBJECT(term);
        message.parts[LENDING_CAUSE] = SLICE("there is none");
        cr_assert_eq(message_send(keeper, &message, 0), 0);
    }
}

/* It never approves what has the mark. */
static void answer(const struct petition *petition)
{
    bool is_marked = slice_find(petition->text[PETITION_URL], SLICE(DENIED_MARK)) >= 0;
    enum answer_kind consent = petition_is_held(petition) ? ANSWER_APPROVED : ANSWER_QUEUED;
    enum answer_kind yes = is_marked ? ANSWER_PENDING : consent;
    const enum answer_kind kinds[] = {
        ANSWER_DENIED, ANSWER_CANCELLED, ANSWER_PENDING, ANSWER_PENDING, yes, yes, yes};
    const struct petition_answer answer = {petition->facts.ticket, .kind = PICK(kinds), .id = "id",
                                           .pins = petition->text[PETITION_PINS]};

    cr_assert_eq(petition_send_answer(desk, 1, &answer), 0);
}

/* The last petition is answered again, whether it is pending, withdrawn or settled. */
static void act_as_desk(void)
{
    static struct message_storage storage;
    static struct petition last;
    struct message message;

    if (last.facts.ticket != 0)
        answer(&last);
    while (message_receive(desk, &message, &storage, MSG_DONTWAIT) == 0) {
        if (petition_from_message(&message, &last))
            answer(&last);
    }
}

static void quarantine(bool is_on)
{
    cr_assert_eq(stage_call(&(struct message){MESSAGE_PROXY_QUARANTINE, 1, is_on}), 0);
}

static void take_step(void)
{
    struct party *party = &parties[below(party_count)];
    unsigned choice = below(200);

    if (choice == 0) {
        quarantine(true);
        quarantine(false);
    } else if (choice < 6) {
        update();
    } else if (choice < 16) {
        act_as_keeper();
    } else if (choice < 26 && client_count < MOST_CLIENTS && party_count < MOST_PARTIES) {
        add_client();
    } else if (choice < 50) {
        act_as_desk();
    } else if (party->end->fd >= 0 && choice > 195) {
        (below(2) ? end_close : end_reset)(party->end);
    } else if (party->end->fd >= 0) {
        (party->is_client ? act_as_client : act_as_origin)(party);
    }
}

static void let_all_move(void)
{
    struct end *end = party_count < MOST_PARTIES ? stage_accept_any(below(3) > 0) : NULL;

    if (end)
        join(end)->is_wild = below(4) == 0;
    for (size_t i = 0; i < party_count; i++) {
        if (parties[i].end->fd >= 0 && below(4) > 0)
            move_bytes(&parties[i]);
    }

    /* A call that changes nothing, so that the proxy's loop has gone round. */
    cr_assert_eq(stage_call(&(struct message){MESSAGE_PROXY_STAGE, 2}), 0);
    while (stage_has_event()) {
        const struct audit_event *event = stage_next_event();

        for (size_t i = 0; i < EVENT_TEXT_COUNT; i++)
            cr_assert_lt(slice_find(event->text[i], SLICE(SECRET_MARK)), 0);
    }
}

static void check_and_dismiss(struct party *party)
{
    struct slice received = buffer_slice(&party->received);
    bool has_secret = slice_find(received, SLICE(SECRET_MARK)) >= 0;

    cr_assert(!has_secret || party->is_secure_origin);
    cr_assert(party->is_client || slice_find(received, SLICE(DENIED_MARK)) < 0);
    lent_count += has_secret;
    buffer_free(&party->unsent);
    buffer_free(&party->received);
}

static void play(unsigned round)
{
    seed = round;
    update();
    add_client();
    for (size_t step = 0; step < STEPS; step++) {
        take_step();
        let_all_move();
    }
}

static void end_round(void)
{
    while (party_count > 0)
        check_and_dismiss(&parties[--party_count]);
    client_count = 0;
    end_close_all();
}

/* Gives the test's end. */
static int open_channel(enum message_type type)
{
    int channel[2];

    cr_assert_eq(message_channel(channel, TEXT_SIZE), 0);
    AUTO_MESSAGE struct message call = {type, .fd_count = 1, .fds = {channel[1]}};
    cr_assert_eq(stage_call(&call), 0);
    return channel[0];
}

Test(tumult, lets_no_denied_request_or_secret_astray_and_ends_in_good_order)
{
    const char *wanted = getenv("TUMULT_ROUNDS");
    unsigned long rounds = wanted ? strtoul(wanted, NULL, 10) : ROUNDS;

    keeper = open_channel(MESSAGE_PROXY_KEEPER);
    desk = open_channel(MESSAGE_PROXY_DESK);
    for (unsigned round = 1; round < rounds || lent_count == 0; round++) {
        play(round);
        end_round();
    }

    /* The sandbox ends with the last round's flows open. */
    play(0);
    cr_assert_eq(stage_call(&(struct message){MESSAGE_PROXY_REMOVE, 1}), 0);
    end_round();

    struct end *neighbour = stage_connect(2);
    end_send(neighbour, GET("/denied") "\r\n");
    end_expect_refusal(neighbour, REASON_DENIED_BY_RULE);
}
