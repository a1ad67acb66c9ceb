#include "proxy/http/h1_head.h"

#include <string.h>

#include "proxy/http/websocket.h"
#include "userspace/base/hex.h"

/* What the fields that describe the connection and the framing said. */
struct controls {
    struct slice options[H1_MAX_CONNECTION_OPTIONS];
    size_t option_count;
    struct slice host;
    size_t host_count;
    bool is_1_0;
};

static struct slice take_line(struct slice *text)
{
    struct slice line;

    slice_cut(text, '\n', &line);
    if (slice_ends_with(line, SLICE("\r")))
        line.size--;
    return line;
}

static const char *parse_fields(struct slice text, bool in_response, struct http_fields *fields)
{
    for (struct slice line = take_line(&text); line.size > 0; line = take_line(&text)) {
        struct slice name;

        if (line.data[0] == ' ' || line.data[0] == '\t')
            return "a field is folded over two lines";
        if (!http_is_field_value(line))
            return "a field holds a control character";
        if (!slice_cut(&line, ':', &name))
            return "a field has no colon";

        /* RFC 9112 section 5.1: space before the colon is an error only in a request. */
        if (in_response)
            name = slice_trim(name);
        if (!http_is_token(name))
            return "a field's name is not a token";

        fields->items[fields->count++] = (struct http_field){name, slice_trim(line)};
    }
    return NULL;
}

static bool list_has(struct slice list, struct slice wanted)
{
    for (struct slice item; http_list_next(&list, &item);) {
        struct slice name;

        slice_cut(&item, '/', &name);
        if (slice_equal_nocase(name, wanted))
            return true;
    }
    return false;
}

static bool has_option(const struct controls *controls, struct slice name)
{
    for (size_t i = 0; i < controls->option_count; i++) {
        if (slice_equal_nocase(controls->options[i], name))
            return true;
    }
    return false;
}

static const char *note_options(struct slice list, struct controls *controls)
{
    for (struct slice item; http_list_next(&list, &item);) {
        if (controls->option_count == H1_MAX_CONNECTION_OPTIONS)
            return "Connection has too many options";
        controls->options[controls->option_count++] = item;
    }
    return NULL;
}

static const char *note_length(struct slice value, struct http_head *head)
{
    uint64_t length = 0;

    if (!slice_to_number(value, INT64_MAX, &length))
        return "Content-Length is not a number";

    bool harmless_repeat = head->status != 0 && head->length == (int64_t)length;
    if (head->length != HTTP_NO_LENGTH && !harmless_repeat)
        return "there is more than one Content-Length";

    head->length = (int64_t)length;
    return NULL;
}

static const char *note_coding(struct slice value, struct h1_head *out)
{
    if (out->is_1_0)
        return "HTTP/1.0 has no Transfer-Encoding";
    if (out->chunked || !slice_equal_nocase(value, SLICE("chunked")))
        return "Transfer-Encoding is not exactly one chunked";

    out->chunked = true;
    return NULL;
}

static void note_idle_time(struct slice list, struct h1_head *out)
{
    for (struct slice item; http_list_next(&list, &item);) {
        struct slice name;
        uint64_t seconds = 0;

        slice_cut(&item, '=', &name);
        if (slice_equal_nocase(name, SLICE("timeout")) &&
            slice_to_number(item, INT32_MAX, &seconds))
            out->idle_seconds = (int64_t)seconds;
    }
}

static const char *note_field(const struct http_field *field, struct controls *controls,
                              struct h1_head *out)
{
    if (slice_equal_nocase(field->name, SLICE("content-length")))
        return note_length(field->value, &out->head);
    if (slice_equal_nocase(field->name, SLICE("transfer-encoding")))
        return note_coding(field->value, out);
    if (slice_equal_nocase(field->name, SLICE("connection")))
        return note_options(field->value, controls);

    if (slice_equal_nocase(field->name, SLICE("host"))) {
        controls->host = field->value;
        controls->host_count++;
    } else if (slice_equal_nocase(field->name, SLICE("upgrade"))) {
        out->head.wants_websocket |= list_has(field->value, SLICE("websocket"));
    } else if (slice_equal_nocase(field->name, SLICE("te"))) {
        out->head.accepts_trailers |= list_has(field->value, SLICE("trailers"));
    } else if (slice_equal_nocase(field->name, SLICE("keep-alive"))) {
        note_idle_time(field->value, out);
    }
    return NULL;
}

static bool is_hop_field(struct slice name, const void *context)
{
    const struct controls *controls = context;

    /* An HTTP/1.0 client cannot be sent the 100 that it would seem to be asking for. */
    return http_name_is_hop(name) || has_option(controls, name) ||
           (controls->is_1_0 && slice_equal_nocase(name, SLICE("expect")));
}

static const char *parse_head_fields(struct slice text, struct controls *controls,
                                     struct h1_head *out)
{
    struct http_head *head = &out->head;

    head->length = HTTP_NO_LENGTH;
    out->idle_seconds = -1;

    const char *problem = parse_fields(text, head->status != 0, &head->fields);
    for (size_t i = 0; !problem && i < head->fields.count; i++)
        problem = note_field(&head->fields.items[i], controls, out);
    if (problem)
        return problem;
    if (out->chunked && head->length != HTTP_NO_LENGTH)
        return "there is both a Content-Length and a Transfer-Encoding";

    out->keep_alive = !has_option(controls, SLICE("close")) &&
                      (!out->is_1_0 || has_option(controls, SLICE("keep-alive")));
    controls->is_1_0 = out->is_1_0;
    http_fields_remove(&head->fields, is_hop_field, controls);
    return NULL;
}

static bool parse_version(struct slice text, struct h1_head *out)
{
    const struct slice major = SLICE("HTTP/1.");
    uint64_t minor = 0;

    if (text.size != major.size + 1 || !slice_starts_with(text, major) ||
        !slice_to_number(slice_skip(text, major.size), UINT8_MAX, &minor))
        return false;

    out->is_1_0 = minor == 0;
    out->head.version = out->is_1_0 ? SLICE("1.0") : SLICE("1.1");
    return true;
}

static const char *parse_absolute_target(char *text, size_t size, struct http_head *head)
{
    struct slice rest = {text, size};
    struct slice scheme;

    slice_cut(&rest, ':', &scheme);
    if (!http_is_token(scheme) || !slice_starts_with(rest, SLICE("//")))
        return "the target is neither a path nor a URL";

    char *authority = text + scheme.size + strlen("://");
    char *end = text + size;
    char *path = authority;
    while (path < end && *path != '/' && *path != '?')
        path++;
    if (path == authority)
        return "the target's URL has no host";

    /* An empty path has to be spelt out. The authority steps back over a slash to make room. */
    if (path == end || *path == '?') {
        bool whole_server = path == end && slice_equal(head->method, SLICE("OPTIONS"));

        memmove(authority - 1, authority, (size_t)(path - authority));
        authority--;
        *--path = whole_server ? '*' : '/';
    }

    head->scheme = scheme;
    head->authority = (struct slice){authority, (size_t)(path - authority)};
    head->target = (struct slice){path, (size_t)(end - path)};
    return NULL;
}

static const char *parse_request_line(char *text, struct slice line, struct h1_head *out)
{
    struct http_head *head = &out->head;
    struct slice method;
    struct slice target;

    if (!slice_cut(&line, ' ', &method) || !slice_cut(&line, ' ', &target) ||
        !http_is_token(method))
        return "the first line is not METHOD TARGET VERSION";
    if (!parse_version(line, out))
        return "the version is not HTTP/1.0 or HTTP/1.1";
    if (!http_target_is_clean(target))
        return "the target is empty, or holds a control character or a fragment";

    head->method = method;
    if (target.data[0] == '/' || slice_equal(method, SLICE("CONNECT")) ||
        (slice_equal(method, SLICE("OPTIONS")) && slice_equal(target, SLICE("*")))) {
        head->target = target;
        return NULL;
    }
    return parse_absolute_target(text + method.size + 1, target.size, head);
}

const char *h1_parse_request(char *text, size_t size, struct h1_head *out)
{
    struct http_head *head = &out->head;
    struct controls controls = {0};
    struct slice rest = {text, size};

    const char *problem = parse_request_line(text, take_line(&rest), out);
    if (!problem)
        problem = parse_head_fields(rest, &controls, out);
    if (problem)
        return problem;

    if (controls.host_count > 1)
        return "there is more than one Host";
    if (controls.host.size == 0 && !out->is_1_0)
        return "there is no Host";
    if (head->authority.size == 0)
        head->authority = controls.host;

    /* What follows these may be another protocol's bytes, sent in hope. */
    if (head->wants_websocket || slice_equal(head->method, SLICE("CONNECT")))
        out->keep_alive = false;

    head->has_body = out->chunked || head->length > 0;
    return head->wants_websocket ? websocket_check_request(head) : NULL;
}

static bool parse_status_line(struct slice line, struct h1_head *out)
{
    struct slice version;
    struct slice digits;

    slice_cut(&line, ' ', &version);
    slice_cut(&line, ' ', &digits);
    if (!parse_version(version, out) || !http_parse_status(digits, &out->head.status))
        return false;

    out->head.phrase = line;
    return http_is_field_value(line);
}

const char *h1_parse_response(struct slice text, bool answers_head, struct h1_head *out)
{
    struct http_head *head = &out->head;
    struct controls controls = {0};

    if (!parse_status_line(take_line(&text), out))
        return "the first line is not an HTTP/1 status line";

    const char *problem = parse_head_fields(text, &controls, out);
    if (problem)
        return problem;

    head->wants_websocket &=
        head->status == HTTP_SWITCHING_PROTOCOLS && has_option(&controls, SLICE("upgrade"));
    if (head->status == HTTP_SWITCHING_PROTOCOLS) {
        out->chunked = false;
        head->length = HTTP_NO_LENGTH;
    }

    bool never_has_body = http_is_interim(head) || head->status == HTTP_NO_CONTENT;
    if (never_has_body) {
        /* An origin that announces a body here may send it, and it would pass for a response. */
        out->keep_alive &= !out->chunked && head->length <= 0;
        head->length = HTTP_NO_LENGTH;
    }

    head->has_body =
        !never_has_body && !answers_head && head->status != HTTP_NOT_MODIFIED && head->length != 0;
    if (head->has_body && !out->chunked && head->length == HTTP_NO_LENGTH)
        out->keep_alive = false;
    return NULL;
}

const char *h1_parse_trailers(struct slice text, struct http_fields *out)
{
    const char *problem = parse_fields(text, false, out);

    http_trailers_clean(out);
    return problem;
}

bool h1_parse_chunk_size(struct slice line, uint64_t *size)
{
    size_t digits = 0;

    *size = 0;
    for (; digits < line.size && hex_value(line.data[digits]) >= 0; digits++) {
        if (*size > INT64_MAX / 16)
            return false;
        *size = *size * 16 + (uint64_t)hex_value(line.data[digits]);
    }

    struct slice extensions = slice_trim(slice_skip(line, digits));
    return digits > 0 && http_is_field_value(line) &&
           (extensions.size == 0 || extensions.data[0] == ';');
}
