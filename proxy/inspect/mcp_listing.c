/*
 * Takes out of a list what the rules could never let pass. A resumed stream brings answers to
 * requests that came by another exchange, so a list is known by its shape and not by its id.
 */
#include "proxy/inspect/json_span.h"
#include "proxy/inspect/mcp.h"

#define LISTING_BUDGET (4 * DEEDS_BUDGET)
#define NAME_MAX_SPAN (8 * TERM_MAX_SIZE)

static const struct listing {
    const char *key;
    const char *item_key;
    enum verb verb;
    bool has_templates;
} listings[] = {
    {"tools", "name", VERB_TOOL},
    {"prompts", "name", VERB_PROMPT},
    {"resources", "uri", VERB_RESOURCE},
    {"resourceTemplates", "uriTemplate", VERB_RESOURCE, true},
};

struct edit {
    const struct rule_list *list;
    const struct egress_entry *entry;
    long budget;
    struct buffer *out;
    const char *copied; /* how far the text has been dealt with */
};

/* Copies what precedes the span and leaves that out, for the caller to append what replaces it. */
static void cut(struct edit *edit, struct slice span)
{
    buffer_append(edit->out, (struct slice){edit->copied, (size_t)(span.data - edit->copied)});
    edit->copied = span.data + span.size;
}

static bool is_visible(struct edit *edit, const struct listing *listing, struct slice item)
{
    AUTO(json) json_t *name = NULL;
    AUTO_DEED struct deed deed = {listing->verb};

    name = json_span_load_scalar(json_span_member(item, listing->item_key), NAME_MAX_SPAN);
    struct slice term = json_string_slice(name);
    enum term_role role = listing->has_templates ? mcp_template_start(&term) : TERM_WHOLE;

    if (edit->budget < 0)
        return false;

    const char *problem = deed_add_term(&deed, role, term);
    edit->budget -= (long)(problem ? TERM_MAX_SIZE : deed.terms[0].spellings.size);
    return !problem &&
           rule_list_survey(edit->list, edit->entry, &deed, &edit->budget, NULL).action ==
               ACTION_ALLOW;
}

static void filter_items(struct edit *edit, const struct listing *listing, struct slice array)
{
    struct slice rest = json_span_enter(array, '[');
    bool is_first = true;

    cut(edit, array);
    buffer_append_byte(edit->out, '[');
    for (struct slice item; json_span_next(&rest, &item);) {
        if (!is_visible(edit, listing, item))
            continue;

        buffer_append(edit->out, is_first ? SLICE("") : SLICE(","));
        buffer_append(edit->out, item);
        is_first = false;
    }
    buffer_append_byte(edit->out, ']');
}

static const struct listing *find_listing(struct slice key, struct slice value)
{
    for (size_t i = 0; i < ARRAY_SIZE(listings) && value.data[0] == '['; i++) {
        if (json_span_is(key, listings[i].key))
            return &listings[i];
    }
    return NULL;
}

static bool has_listing(struct slice members)
{
    for (struct slice key, value; json_span_next_member(&members, &key, &value);) {
        if (find_listing(key, value))
            return true;
    }
    return false;
}

static void filter_message(struct edit *edit, struct slice message)
{
    struct slice members = json_span_enter(json_span_member(message, "result"), '{');

    if (!has_listing(members))
        return;

    for (struct slice key, value; json_span_next_member(&members, &key, &value);) {
        const struct listing *listing = find_listing(key, value);

        if (listing) {
            filter_items(edit, listing, value);
        } else if (json_span_is(key, "cacheScope")) {
            cut(edit, value);
            buffer_append(edit->out, SLICE("\"private\""));
        }
    }
}

bool mcp_filter_listing(const struct rule_list *list, const struct egress_entry *entry,
                        struct slice text, struct buffer *out)
{
    struct edit edit = {list, entry, LISTING_BUDGET, out, text.data};
    struct slice messages = slice_skip(text, slice_starts_with(text, UTF8_BOM) ? UTF8_BOM.size : 0);
    struct slice batch = json_span_enter(messages, '[');

    filter_message(&edit, messages);
    for (struct slice message; json_span_next(&batch, &message);)
        filter_message(&edit, message);
    if (edit.copied == text.data)
        return false;

    cut(&edit, (struct slice){text.data + text.size, 0});
    return true;
}
