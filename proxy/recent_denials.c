#include "proxy/recent_denials.h"

#include <string.h>

#include "userspace/base/address.h"
#include "userspace/base/reason.h"
#include "userspace/base/text.h"

#define WORD_SIZE 32
#define NAME_SIZE 256
#define HINT_SIZE 512
#define ESCAPED_BYTE_SIZE 4

DEFINE_AUTO(json, json_t *, json_decref)

static void set_text(json_t *object, const char *key, struct slice text, size_t limit)
{
    AUTO_BUFFER struct buffer escaped = BUFFER(limit * ESCAPED_BYTE_SIZE);

    text_escape(&escaped, slice_head(text, limit));
    if (escaped.size > 0)
        json_object_set_new(object, key, json_stringn(escaped.data, escaped.size));
}

static struct slice path_of(struct slice target)
{
    struct slice path;

    slice_cut(&target, '?', &path);
    target = path;
    slice_cut(&target, '#', &path);
    return path;
}

static void describe_connection(json_t *object, const struct audit_event *event)
{
    const struct event_facts *facts = &event->facts;
    bool has_address = !address_equal(&facts->destination, &(struct address){0});

    /* Where there is a name the address decides nothing, and would only split one denial up. */
    if (event->text[EVENT_HOST].size == 0 && has_address)
        json_object_set_new(object, "address",
                            json_string(address_format(&facts->destination).text));
    if (facts->port != 0)
        json_object_set_new(object, "port", json_integer(facts->port));
    if (facts->protocol == IPPROTO_TCP || facts->protocol == IPPROTO_UDP)
        json_object_set_new(object, "protocol",
                            json_string(facts->protocol == IPPROTO_TCP ? "tcp" : "udp"));

    set_text(object, "method", event->text[EVENT_METHOD], WORD_SIZE);
    set_text(object, "path", path_of(event->text[EVENT_TARGET]), NAME_SIZE);
    set_text(object, "operation", event->text[EVENT_OPERATION_NAME], NAME_SIZE);
}

static const char *kind_word(enum event_kind kind)
{
    if (kind == EVENT_DNS)
        return "dns";
    return kind == EVENT_CONNECT ? "connect" : "http";
}

static json_t *describe(const struct audit_event *event)
{
    json_t *object = json_pack("{ss}", "kind", kind_word(event->facts.kind));
    if (!object)
        return NULL;

    set_text(object, "host", event->text[EVENT_HOST], NAME_SIZE);
    if (event->facts.kind != EVENT_DNS)
        describe_connection(object, event);

    json_object_set_new(object, "reason", json_string(reason_word(event->facts.reason)));
    json_object_set_new(object, "message", json_string(reason_phrase(event->facts.reason)));
    set_text(object, "rule", event->text[EVENT_RULE], NAME_SIZE);

    /* That hint would tell the sandbox an address inside the node's network. */
    if (event->facts.reason != REASON_INTERNAL_ADDRESS)
        set_text(object, "hint", event->text[EVENT_HINT], HINT_SIZE);
    return object;
}

void recent_denials_add(struct recent_denials *denials, const struct audit_event *event)
{
    struct recent_denial *items = denials->items;
    struct recent_denial latest = {describe(event), 1};
    size_t place = 0;

    if (!latest.description)
        return;

    while (place < denials->count && !json_equal(items[place].description, latest.description))
        place++;

    if (place < denials->count) {
        latest.count += items[place].count;
        json_decref(items[place].description);
    } else if (denials->count == RECENT_DENIALS_MAX) {
        json_decref(items[--place].description);
    } else {
        denials->count++;
    }

    memmove(items + 1, items, place * sizeof(*items));
    items[0] = latest;
}

static int append_piece(const char *piece, size_t size, void *out)
{
    buffer_append(out, (struct slice){piece, size});
    return 0;
}

void recent_denials_list(const struct recent_denials *denials, struct buffer *out)
{
    AUTO(json) json_t *list = json_array();

    for (size_t i = 0; i < denials->count; i++) {
        json_t *item = json_copy(denials->items[i].description);

        json_object_set_new(item, "count", json_integer((json_int_t)denials->items[i].count));
        json_array_append_new(list, item);
    }

    if (json_dump_callback(list, append_piece, out, JSON_INDENT(2)) < 0)
        out->failed = true;
    buffer_append_byte(out, '\n');
}

void recent_denials_clear(struct recent_denials *denials)
{
    while (denials->count > 0)
        json_decref(denials->items[--denials->count].description);
}
