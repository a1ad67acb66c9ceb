#include "proxy/hold/fingerprint.h"

#include <criterion/criterion.h>
#include <string.h>

#include "proxy/hold/imprint.h"
#include "userspace/ipc/petition.h"

#define MAX_FIELDS 8
#define SIGNATURE(key, text) \
    "Authorization:AWS4-HMAC-SHA256 Credential=" key "/20260101/eu/s3/aws4_request, " \
    "SignedHeaders=host, Signature=" text

struct sample {
    struct http_field fields[MAX_FIELDS];
    struct http_head head;
};

/* `fields` is spelt "name:value|name:value". */
static const struct http_head *head_of(struct sample *sample, const char *target,
                                       const char *fields)
{
    sample->head = (struct http_head){
        .method = SLICE("POST"), .target = slice_of(target), .fields.items = sample->fields};

    for (struct slice rest = slice_of(fields); rest.size > 0;) {
        struct http_field *field = &sample->fields[sample->head.fields.count++];

        slice_cut(&rest, '|', &field->value);
        slice_cut(&field->value, ':', &field->name);
    }
    return &sample->head;
}

static struct digest fingerprint_of(const char *target, const char *fields, struct buffer *pins)
{
    struct destination destination = {.port = 443};
    struct sample sample;
    struct digest fingerprint;
    const struct likeness likeness = {&destination, head_of(&sample, target, fields),
                                      .aws_key_id = SLICE("OURS")};

    cr_assert(hostname_parse(SLICE("api.test"), &destination.host));
    cr_assert(fingerprint_make(&likeness, &fingerprint, pins));
    return fingerprint;
}

static bool match(const char *left, const char *right)
{
    AUTO_BUFFER struct buffer left_pins = BUFFER(PETITION_PINS_MAX_SIZE);
    AUTO_BUFFER struct buffer right_pins = BUFFER(PETITION_PINS_MAX_SIZE);
    struct digest one = fingerprint_of("/", left, &left_pins);
    struct digest other = fingerprint_of("/", right, &right_pins);

    return memcmp(&one, &other, sizeof(one)) == 0;
}

Test(fingerprint, ignores_what_clients_vary_between_tries)
{
    cr_assert(match("Accept:a|X-B:b", "x-b:b|accept:a"));
    cr_assert(match("X-Stainless-Retry-Count:0|Date:Monday", "x-stainless-retry-count:1"));
    cr_assert(match("", "traceparent:00-1|Idempotency-Key:2|amz-sdk-request:attempt=2"));
    cr_assert(match(SIGNATURE("OURS", "1"), SIGNATURE("OURS", "2")));
}

Test(fingerprint, heeds_all_else)
{
    cr_assert_not(match("X-Account:1", "X-Account:2"));
    cr_assert_not(match("", "X-Empty:"));
    cr_assert_not(match("A:1|A:2", "A:2|A:1"));
    cr_assert_not(match("A:bc", "Ab:c"));
    cr_assert_not(match("Authorization:Bearer 1", "Authorization:Bearer 2"));
    cr_assert_not(match(SIGNATURE("THEIRS", "1"), SIGNATURE("THEIRS", "2")));
    cr_assert_not(match("Mcp-Session-Id:1", "Mcp-Session-Id:2"));
}

/* The pins would take the first for the one that was shown, and the proxy would sign that. */
Test(fingerprint, heeds_a_signature_for_the_placeholder_beside_another)
{
    cr_assert_not(
        match(SIGNATURE("THEIRS", "1"), SIGNATURE("OURS", "2") "|" SIGNATURE("THEIRS", "1")));
}

Test(fingerprint, lets_nothing_vary_that_is_too_long_to_pin)
{
    AUTO_BUFFER struct buffer long_field = BUFFER(HTTP_MAX_HEAD_SIZE);

    buffer_format(&long_field, "Baggage:%0*d", PETITION_PINS_MAX_SIZE, 0);
    cr_assert(match(long_field.data, long_field.data));
    cr_assert_not(match(long_field.data, "Baggage:0"));
}

/* The desk stores both, so an upgrade must not change them without PINS_VERSION. */
Test(fingerprint, and_pins_of_version_1_stay_as_they_are)
{
    AUTO_BUFFER struct buffer pins = BUFFER(PETITION_PINS_MAX_SIZE);
    struct digest fingerprint = fingerprint_of("/pay?to=1", "A:1|Date:Mon 10:00|A:2", &pins);
    uint32_t start = 0;

    memcpy(&start, fingerprint.bytes, sizeof(start));
    cr_assert_str_eq(pins.data, "1\nA\nDate:Mon 10:00\nA\n");
    cr_assert_eq(be32toh(start), 0xf95a22e7, "%#x", be32toh(start));
}

Test(pins, replace_what_a_retry_varies)
{
    struct sample retry;
    struct pinned_head pinned = {0};
    struct buffer body = {0};

    head_of(&retry, "/", "baggage:x|a:1|date:Tue|a:2");
    cr_assert(pinned_head_make(&pinned, &retry.head, SLICE("1\nA\nDate:Mon 10:00\nA\n"), &body));
    cr_assert(pinned_head_make(&pinned, &pinned.head, SLICE("1\nA\nDate:Mon 11:00\nA\n"), &body));

    const struct http_field *fields = pinned.head.fields.items;
    cr_assert_eq(pinned.head.fields.count, 3);
    cr_assert(slice_equal(fields[0].name, SLICE("A")) && slice_equal(fields[0].value, SLICE("1")));
    cr_assert(slice_equal(fields[1].value, SLICE("Mon 11:00")));
    cr_assert(slice_equal(fields[2].value, SLICE("2")));

    cr_assert_not(pinned_head_make(&pinned, &retry.head, SLICE(""), &body));
    cr_assert_not(pinned_head_make(&pinned, &retry.head, SLICE("2\nA\n"), &body));
    cr_assert_not(pinned_head_make(&pinned, &retry.head, SLICE("1\nMissing\n"), &body));
    cr_assert_not(pinned_head_make(&pinned, &retry.head, SLICE("1\nA:1\r2\n"), &body));
    pinned_head_release(&pinned);
}

/* An update can ask for a second approval, under which a field that was pinned no longer is. */
Test(pins, outlast_those_of_an_earlier_approval)
{
    struct sample retry;
    struct pinned_head pinned = {0};
    struct buffer body = {0};

    head_of(&retry, "/", "authorization:retried");
    cr_assert(pinned_head_make(&pinned, &retry.head, SLICE("1\nAuthorization:shown\n"), &body));
    cr_assert(pinned_head_make(&pinned, &pinned.head, SLICE("1\nAuthorization\n"), &body));
    cr_assert(slice_equal(pinned.head.fields.items[0].value, SLICE("shown")));
    pinned_head_release(&pinned);
}

static struct digest parts_of(const char *text, const char *boundary, size_t step)
{
    struct slice body = slice_of(text);
    struct imprint imprint = {0};

    for (size_t size = 0; size < body.size; size += step)
        imprint_update(&imprint, slice_head(body, size), slice_of(boundary), false);
    imprint_update(&imprint, body, slice_of(boundary), true);
    cr_assert_not(imprint.has_failed);
    return imprint.parts;
}

Test(imprint, is_of_the_parts_however_the_body_comes)
{
    struct digest whole = parts_of("--11111111\r\nab\r\n--11111111--", "11111111", SIZE_MAX);

    for (size_t step = 1; step < 16; step++) {
        struct digest same = parts_of("--22222222\r\nab\r\n--22222222--", "22222222", step);
        struct digest moved = parts_of("--22222222\r\na--22222222b\r\n--", "22222222", step);

        cr_assert_arr_eq(&same, &whole, sizeof(whole));
        cr_assert_arr_neq(&moved, &whole, sizeof(whole));
    }
}
