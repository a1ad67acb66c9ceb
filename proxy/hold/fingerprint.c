#include "proxy/hold/fingerprint.h"

#include <string.h>

#include "proxy/hold/multipart.h"
#include "proxy/sigv4/claim.h"

/*
 * The desk stores pins. After this line they have one for each field, in order: "NAME:VALUE", or
 * "NAME" where the retry's value stays. It is in the fingerprint too, so no other form ever
 * matches.
 */
#define PINS_VERSION "1"

#define SESSION_MAX_SIZE 256

/* Dates, counters, and the ids of a try or a trace. */
static const char *const varying_names[] = {
    "amz-sdk-invocation-id",
    "amz-sdk-request",
    "amz-sdk-retry",
    "b3",
    "baggage",
    "client-request-id",
    "date",
    "expect",
    "grpc-previous-rpc-attempts",
    "grpc-timeout",
    "grpc-trace-bin",
    "idempotency-key",
    "paypal-request-id",
    "priority",
    "request-id",
    "sentry-trace",
    "traceparent",
    "tracestate",
    "uber-trace-id",
    "user-agent",
    "x-amz-date",
    "x-amz-user-agent",
    "x-amzn-trace-id",
    "x-client-request-id",
    "x-cloud-trace-context",
    "x-correlation-id",
    "x-goog-api-client",
    "x-goog-gcs-idempotency-token",
    "x-idempotency-key",
    "x-ms-client-request-id",
    "x-ms-date",
    "x-request-id",
    "x-retry-count",
    "x-stripe-client-telemetry",
    NULL,
};

static const char *const varying_prefixes[] = {"x-b3-", "x-datadog-", "x-stainless-"};

enum part {
    PART_FIXED,   /* a retry repeats it */
    PART_PINNED,  /* a retry may have any or none, and gets the approved request's */
    PART_TYPE,    /* likewise, but only its boundary may differ */
    PART_SESSION, /* a retry must have it, and keeps its own: the origin would refuse the old one */
};

bool field_is_signed_afresh(const struct http_field *field, struct slice aws_key_id)
{
    if (aws_key_id.size == 0 || !slice_equal_nocase(field->name, SLICE("authorization")))
        return false;

    AUTO_SIGV4_CLAIM struct sigv4_claim claim = sigv4_claim_of_header(field->value);
    return slice_equal(claim.key_id, aws_key_id);
}

static bool varies(struct slice name)
{
    for (size_t i = 0; i < ARRAY_SIZE(varying_prefixes); i++) {
        struct slice prefix = slice_of(varying_prefixes[i]);

        if (slice_equal_nocase(slice_head(name, prefix.size), prefix))
            return true;
    }
    return http_name_is_among(name, varying_names);
}

/* Beside another it is fixed, since the pins tell fields of one name apart only by their order. */
static bool is_sole_signature(const struct likeness *likeness, const struct http_field *field)
{
    const struct http_fields *fields = &likeness->head->fields;
    size_t count = 0;

    if (!field_is_signed_afresh(field, likeness->aws_key_id))
        return false;

    for (size_t i = 0; i < fields->count; i++)
        count += slice_equal_nocase(fields->items[i].name, field->name);
    return count == 1;
}

static enum part part_of(const struct likeness *likeness, const struct http_field *field)
{
    bool is_session =
        (likeness->is_mcp && slice_equal_nocase(field->name, SLICE("mcp-session-id"))) ||
        (likeness->head->wants_websocket &&
         slice_equal_nocase(field->name, SLICE("sec-websocket-key")));

    if (is_session && field->value.size <= SESSION_MAX_SIZE)
        return PART_SESSION;
    if (likeness->ignores_boundary && slice_equal_nocase(field->name, SLICE("content-type")))
        return PART_TYPE;
    if (varies(field->name) || is_sole_signature(likeness, field))
        return PART_PINNED;
    return PART_FIXED;
}

static void write_pins(const struct likeness *likeness, struct buffer *pins)
{
    const struct http_fields *fields = &likeness->head->fields;

    buffer_append(pins, SLICE(PINS_VERSION "\n"));
    for (const struct http_field *field = fields->items; field != fields->items + fields->count;
         field++) {
        enum part part = part_of(likeness, field);

        buffer_append(pins, field->name);
        if (part == PART_PINNED || part == PART_TYPE)
            buffer_format(pins, ":%.*s", SLICE_ARGS(field->value));
        buffer_append_byte(pins, '\n');
    }
}

/* By name. Fields of one name keep their order, which has a meaning. */
static int compare_fields(const void *left_item, const void *right_item)
{
    const struct http_field *left = *(const struct http_field *const *)left_item;
    const struct http_field *right = *(const struct http_field *const *)right_item;

    if (left->name.size != right->name.size)
        return left->name.size < right->name.size ? -1 : 1;

    for (size_t i = 0; i < left->name.size; i++) {
        int difference = ascii_lower(left->name.data[i]) - ascii_lower(right->name.data[i]);
        if (difference != 0)
            return difference;
    }
    return (left > right) - (left < right);
}

static void add_name(struct digester *digester, struct slice name)
{
    digester_add_number(digester, name.size);
    for (size_t i = 0; i < name.size; i++)
        digester_add(digester, (struct slice){&(char){ascii_lower(name.data[i])}, 1});
}

static void add_type(struct digester *digester, struct slice type, struct slice boundary)
{
    size_t start = (size_t)(boundary.data - type.data);

    digester_add_text(digester, slice_head(type, start));
    digester_add_number(digester, boundary.size);
    digester_add_text(digester, slice_skip(type, start + boundary.size));
}

/* HTTP/1 and HTTP/2 clients differ in the order and the case of names, which the pins restore. */
static void add_fields_loosely(struct digester *digester, const struct likeness *likeness)
{
    const struct http_fields *fields = &likeness->head->fields;
    const struct http_field *sorted[HTTP_MAX_FIELDS];

    for (size_t i = 0; i < fields->count; i++)
        sorted[i] = &fields->items[i];
    qsort((void *)sorted, fields->count, sizeof(const struct http_field *), compare_fields);

    for (size_t i = 0; i < fields->count; i++) {
        enum part part = part_of(likeness, sorted[i]);
        if (part == PART_PINNED)
            continue;

        add_name(digester, sorted[i]->name);
        digester_add_number(digester, part);
        if (part == PART_FIXED)
            digester_add_text(digester, sorted[i]->value);
        else if (part == PART_TYPE)
            add_type(digester, sorted[i]->value, multipart_boundary(fields));
    }
}

static void add_fields_exactly(struct digester *digester, const struct http_fields *fields)
{
    digester_add_number(digester, fields->count);
    for (size_t i = 0; i < fields->count; i++) {
        digester_add_text(digester, fields->items[i].name);
        digester_add_text(digester, fields->items[i].value);
    }
}

bool fingerprint_make(const struct likeness *likeness, struct digest *fingerprint,
                      struct buffer *pins)
{
    const struct destination *destination = likeness->destination;
    const struct http_head *head = likeness->head;
    struct digester digester = {0};

    write_pins(likeness, pins);
    if (pins->failed || head->fields.count > HTTP_MAX_FIELDS)
        buffer_truncate(pins, 0);

    digester_add_text(&digester, pins->size > 0 ? SLICE(PINS_VERSION) : SLICE(""));
    digester_add(&digester, SLICE_OF_OBJECT(likeness->terms));
    digester_add(&digester, SLICE_OF_OBJECT(likeness->body));
    digester_add_number(&digester, destination->protocol);
    digester_add_text(&digester, hostname_slice(&destination->host));
    digester_add_number(&digester, destination->port);
    digester_add_number(&digester, head->wants_websocket);
    digester_add_text(&digester, head->method);
    digester_add_text(&digester, head->target);
    add_fields_exactly(&digester, &likeness->trailers);

    if (pins->size > 0)
        add_fields_loosely(&digester, likeness);
    else
        add_fields_exactly(&digester, &head->fields);
    return digester_finish(&digester, fingerprint);
}

/* Takes the first field of that name that is not taken yet. */
static bool take_value(const struct http_fields *fields, bool *is_taken, struct http_field *wanted)
{
    for (size_t i = 0; i < fields->count; i++) {
        if (!is_taken[i] && slice_equal_nocase(fields->items[i].name, wanted->name)) {
            is_taken[i] = true;
            wanted->value = fields->items[i].value;
            return true;
        }
    }
    return false;
}

static bool read_pins(struct slice pins, const struct http_fields *own, struct http_fields *out)
{
    bool is_taken[HTTP_MAX_FIELDS] = {0};
    struct slice line;

    if (own->count > HTTP_MAX_FIELDS || !slice_cut(&pins, '\n', &line) ||
        !slice_equal(line, SLICE(PINS_VERSION)))
        return false;

    while (slice_cut(&pins, '\n', &line)) {
        struct http_field field = {.value = line};
        bool is_pinned = slice_cut(&field.value, ':', &field.name);

        if (out->count == HTTP_MAX_FIELDS || !http_is_token(field.name) ||
            !(is_pinned ? http_is_field_value(field.value) : take_value(own, is_taken, &field)))
            return false;
        out->items[out->count++] = field;
    }
    return true;
}

static void move_text(struct slice *text, char **room)
{
    if (text->size > 0)
        memcpy(*room, text->data, text->size);
    text->data = *room;
    *room += text->size;
}

/* Gives the memory that the fields point into from now on, or NULL. */
static char *copy_texts(struct http_fields *fields)
{
    size_t size = 1;

    for (size_t i = 0; i < fields->count; i++)
        size += fields->items[i].name.size + fields->items[i].value.size;

    char *texts = malloc(size);
    char *room = texts;
    for (size_t i = 0; texts && i < fields->count; i++) {
        move_text(&fields->items[i].name, &room);
        move_text(&fields->items[i].value, &room);
    }
    return texts;
}

bool pinned_head_make(struct pinned_head *pinned, const struct http_head *request,
                      struct slice pins, struct buffer *body)
{
    struct pinned_head made = {*request};
    struct http_fields *fields = &made.head.fields;

    *fields = (struct http_fields){calloc(HTTP_MAX_FIELDS, sizeof(*fields->items))};
    if (fields->items && read_pins(pins, &request->fields, fields))
        made.texts = copy_texts(fields);

    struct slice boundary = multipart_boundary(&request->fields);
    struct slice wanted = multipart_boundary(fields);
    if (!made.texts || boundary.size != wanted.size) {
        pinned_head_release(&made);
        return false;
    }

    if (!slice_equal(boundary, wanted))
        multipart_swap(body->data, body->size, boundary, wanted);
    pinned_head_release(pinned);
    *pinned = made;
    return true;
}

void pinned_head_release(struct pinned_head *pinned)
{
    free(pinned->head.fields.items);
    free(pinned->texts);
    *pinned = (struct pinned_head){0};
}
