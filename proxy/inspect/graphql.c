/* GraphQL over HTTP: where a request has its document, and the `errors` that refuse it. */
#include <ctype.h>
#include <openssl/sha.h>

#include "proxy/http/query.h"
#include "proxy/inspect/graphql_document.h"
#include "proxy/inspect/inquiry.h"
#include "proxy/inspect/json_span.h"
#include "userspace/base/hex.h"
#include "userspace/policy/loader.h"

#define RESPONSE_TYPE "application/graphql-response+json"

/* The inspection's memo. */
struct manner {
    size_t batch_size; /* 0 for a single request */
    bool accepts_response_type;
    bool lacks_document; /* it has only the hash of a persisted query */
};

struct reading {
    struct inquiry *inquiry;
    struct manner manner;
};

static const char *const request_keys[] = {"query", "operationName", "variables", "extensions",
                                           NULL};

/* By these, servers find a document that is not in the request. */
static const char *const document_keys[] = {
    "id",   "documentId", "docId",      "queryId",  "operationId", "queryHash",
    "hash", "sha256Hash", "operations", "mutation", "json",        NULL,
};

static int judge_field(void *context, enum verb verb, struct slice field)
{
    struct inquiry *inquiry = context;
    AUTO_DEED struct deed deed = {verb};

    if (verb == VERB_MUTATION && inquiry_has_method(inquiry, "GET"))
        return inquiry_unreadable(inquiry, "a mutation must be sent with POST");
    if (slice_equal(field, SLICE("__typename")))
        return inquiry_pass(inquiry, "__typename");
    return inquiry_add_term(inquiry, &deed, TERM_WHOLE, field) ?: inquiry_judge(inquiry, &deed);
}

static bool is_digest_of(struct slice hash, struct slice text)
{
    unsigned char digest[SHA256_DIGEST_LENGTH];
    char hex[2 * sizeof(digest) + 1];

    if (!SHA256((const unsigned char *)text.data, text.size, digest))
        return false;

    hex_write(hex, digest, sizeof(digest));
    return slice_equal(hash, slice_of(hex));
}

/* A server may run the document that a hash names, and never look at the one beside it. */
static int check_extensions(struct reading *reading, const json_t *extensions, const json_t *query)
{
    const json_t *persisted = json_object_get(extensions, "persistedQuery");
    struct slice hash = json_string_slice(json_object_get(persisted, "sha256Hash"));
    struct inquiry *inquiry = reading->inquiry;

    if (extensions && !json_is_null(extensions) && !json_is_object(extensions))
        return inquiry_unreadable(inquiry, "its extensions are not an object");
    if (json_has_other_key(extensions, WORDS("persistedQuery", "clientLibrary")))
        return inquiry_unreadable(inquiry, "it has an extension that could change what is run");
    if (!persisted)
        return 0;

    reading->manner.lacks_document = json_string_length(query) == 0;
    if (reading->manner.lacks_document)
        return inquiry_unreadable(inquiry, "a persisted query must come with its text");
    if (json_has_other_key(persisted, WORDS("version", "sha256Hash")) ||
        !is_digest_of(hash, json_string_slice(query)))
        return inquiry_unreadable(inquiry, "the persisted query's hash is not that of its text");
    return 0;
}

static int judge_request(struct reading *reading, const json_t *request)
{
    struct inquiry *inquiry = reading->inquiry;
    const json_t *query = json_object_get(request, "query");
    const json_t *name = json_object_get(request, "operationName");
    const char *problem = NULL;

    if (json_has_other_key(request, request_keys))
        return inquiry_unreadable(
            inquiry, "it has a member beside query, operationName, variables and extensions");

    int err = check_extensions(reading, json_object_get(request, "extensions"), query);
    if (err < 0)
        return err;
    if (!json_is_string(query) || (name && !json_is_null(name) && !json_is_string(name)))
        return inquiry_unreadable(inquiry, "its query is missing, or it or its name is no string");

    err = graphql_read(json_string_slice(query), json_string_slice(name),
                       &(struct field_visitor){judge_field, inquiry}, &problem);
    return problem ? inquiry_unreadable(inquiry, problem) : err;
}

/* The document comes first, and as text, which in JSON would be one line of escapes. */
static void present(struct inquiry *inquiry, const json_t *root)
{
    AUTO_BUFFER struct buffer text = BUFFER(2 * INSPECTION_MAX_BODY);
    bool is_json = inquiry->body.size > 0 && inquiry_has_type(inquiry, "application/json");
    struct slice request;

    if (!is_json)
        json_append(&text, root);
    inquiry->inspection->is_shown_whole &= !text.failed;

    struct slice requests = json_span_batch(is_json ? inquiry->body : buffer_slice(&text));
    for (size_t i = 0; json_span_next(&requests, &request); i++) {
        struct slice members = json_span_enter(request, '{');

        inquiry_show(inquiry, json_string_slice(json_object_get(list_item(root, i), "query")));
        inquiry_show(inquiry, SLICE("\n"));
        for (struct slice key, value; json_span_next_member(&members, &key, &value);) {
            if (json_span_is(key, "query"))
                continue;

            inquiry_show(inquiry, key);
            inquiry_show(inquiry, SLICE(": "));
            inquiry_show_json(inquiry, value);
        }
    }
}

static const char *find_key(const char *const *keys, struct slice name)
{
    while (*keys && !key_reads_as(name, *keys))
        keys++;
    return *keys;
}

/* Node's decoders leave all of a value encoded if one escape is bad, and IIS decodes %u0022. */
static bool is_well_encoded(struct slice value)
{
    while (value.size > 0) {
        char first = value.data[0];
        size_t size = value.size;

        percent_take(&value, true);
        if (!isascii(first) || (first == '%' && value.size + 1 == size))
            return false;
    }
    return true;
}

static int take_parameter(struct inquiry *inquiry, const struct query_parameter *parameter,
                          json_t *request)
{
    AUTO_BUFFER struct buffer decoded = BUFFER(parameter->name.size);
    AUTO_BUFFER struct buffer value = BUFFER(parameter->value.size);
    struct slice name = parameter_name(parameter->name, &decoded);
    const char *key = find_key(request_keys, name);
    const char *problem = NULL;

    if (find_key(document_keys, name))
        return inquiry_unreadable(inquiry, "its URL may name a document that the server keeps");
    if (!key)
        return 0;
    if (!slice_equal(parameter->name, slice_of(key)) || json_object_get(request, key))
        return inquiry_unreadable(inquiry, "a parameter is repeated, or is spelt in another way");
    if (!is_well_encoded(parameter->value))
        return inquiry_unreadable(inquiry, "a parameter is not properly percent-encoded");

    percent_append_decoded(&value, parameter->value);
    if (slice_find(buffer_slice(&value), SLICE("\0")) >= 0 || value.failed)
        return inquiry_unreadable(inquiry, "a parameter has a NUL");

    bool is_json = slice_equal(name, SLICE("extensions")) && value.size > 0;
    json_t *member = is_json      ? json_load_strictly(buffer_slice(&value), &problem)
                     : value.size ? json_stringn(value.data, value.size)
                                  : json_null();
    if (json_object_set_new(request, key, member) < 0)
        return inquiry_unreadable(inquiry, problem ?: "a parameter is not UTF-8");
    return 0;
}

/* Gathers the URL's parameters as the members of a request. */
static int read_url(struct inquiry *inquiry, json_t *request)
{
    struct slice rest = query_of(inquiry->head->target);
    int err = 0;

    if (slice_find(rest, SLICE(";")) >= 0)
        return inquiry_unreadable(inquiry, "some servers end a parameter at a semicolon");

    for (struct query_parameter parameter; err == 0 && query_next(&rest, "&", &parameter);)
        err = take_parameter(inquiry, &parameter, request);
    return err;
}

/* Clients repeat the operation's name in the URL, for the server's log. */
static bool url_agrees(const json_t *from_url, const json_t *body)
{
    const json_t *name = json_object_get(from_url, "operationName");

    return json_object_size(from_url) == 0 ||
           (json_object_size(from_url) == 1 &&
            json_equal(name, json_object_get(body, "operationName")));
}

static int read_body(struct inquiry *inquiry, const json_t *from_url, json_t **out)
{
    bool is_bare = inquiry_has_type(inquiry, "application/graphql");
    const char *problem = "the document is not UTF-8";
    struct slice body = inquiry->body;

    if (!is_bare && !inquiry_has_type(inquiry, "application/json"))
        return inquiry_unreadable(
            inquiry, "its Content-Type is not application/json or application/graphql in UTF-8");
    if (!inquiry->is_whole)
        return -EAGAIN;

    *out = is_bare ? json_pack("{ss%}", "query", body.data ?: "", body.size)
                   : json_load_strictly(body, &problem);
    if (!*out)
        return inquiry_unreadable(inquiry, problem);
    if (!url_agrees(from_url, *out))
        return inquiry_unreadable(inquiry, "it has GraphQL's parameters in both URL and body");
    return 0;
}

static int inspect_request(struct reading *reading)
{
    struct inquiry *inquiry = reading->inquiry;
    AUTO(json) json_t *from_url = json_object();
    AUTO(json) json_t *from_body = NULL;
    bool is_post = inquiry_has_method(inquiry, "POST");

    if (inquiry_has_method(inquiry, "OPTIONS") && !query_of(inquiry->head->target).data)
        return inquiry_expect_no_body(inquiry) ?: inquiry_pass(inquiry, "preflight");
    if (!is_post && !inquiry_has_method(inquiry, "GET"))
        return inquiry_unreadable(inquiry, "GraphQL does not use this HTTP method");

    int err = from_url ? read_url(inquiry, from_url) : -ENOMEM;
    if (err == 0)
        err = is_post ? read_body(inquiry, from_url, &from_body) : inquiry_expect_no_body(inquiry);
    if (err < 0)
        return err;

    const json_t *root = is_post ? from_body : from_url;
    size_t count = list_size(root);
    if (count == 0)
        return inquiry_unreadable(inquiry, "the batch is empty");
    if (count > INSPECTION_MAX_DEEDS)
        return inquiry_excessive(inquiry, "it has more than 1,024 operations");

    reading->manner.batch_size = json_array_size(root);
    for (size_t i = 0; err == 0 && i < count; i++)
        err = judge_request(reading, list_item(root, i));
    if (err == 0 && inquiry_is_for_person(inquiry))
        present(inquiry, root);
    return err;
}

static int inspect(struct inquiry *inquiry)
{
    struct slice accepted = http_fields_find(&inquiry->head->fields, SLICE("accept"));
    struct reading reading = {inquiry};

    reading.manner.accepts_response_type = slice_find(accepted, SLICE(RESPONSE_TYPE)) >= 0;
    int err = inspect_request(&reading);
    buffer_append(&inquiry->inspection->memo, SLICE_OF_OBJECT(reading.manner));
    return err;
}

static json_t *render_errors(const struct grounds *grounds, const struct manner *manner)
{
    AUTO(json) json_t *errors = NULL;

    errors = json_pack("[{ss% s{ss ss ss}}]", "message", grounds->sentence.data,
                       grounds->sentence.size, "extensions", "code", "FORBIDDEN", "reason",
                       reason_word(grounds->reason), "rule", grounds->rule);

    /* On this, Apollo's and urql's clients send the text, and from then on send it at once. */
    if (manner->lacks_document)
        json_array_insert_new(errors, 0,
                              json_pack("{ss s{ss}}", "message", "PersistedQueryNotSupported",
                                        "extensions", "code", "PERSISTED_QUERY_NOT_SUPPORTED"));
    return json_pack("{sO}", "errors", errors);
}

static bool refuse(const struct inspection *inspection, const struct grounds *grounds,
                   struct retort *retort)
{
    const struct manner *manner = (const struct manner *)inspection->memo.data;
    struct buffer *out = &retort->body;

    if (!manner)
        return false;

    AUTO(json) json_t *answer = render_errors(grounds, manner);
    retort->content_type = manner->accepts_response_type ? RESPONSE_TYPE : "application/json";
    if (manner->lacks_document)
        retort->status = HTTP_OK;

    for (size_t i = 0; i < manner->batch_size; i++) {
        buffer_append_byte(out, i == 0 ? '[' : ',');
        json_append(out, answer);
    }
    if (manner->batch_size > 0)
        buffer_append_byte(out, ']');
    else
        json_append(out, answer);
    return true;
}

const struct inspector graphql_inspector = {inspect, refuse};
