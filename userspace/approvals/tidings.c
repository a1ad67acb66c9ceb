#include "userspace/approvals/tidings.h"

#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <string.h>

#include "userspace/base/json.h"
#include "userspace/base/text.h"
#include "userspace/ipc/message.h"

#define SLACK_TEXT_SIZE 3000 /* of a block */
#define SLACK_FIELD_SIZE 400
#define SIGNATURE_VERSION "v1,"

static const char *const headlines[MINUTE_KIND_COUNT] = {
    [MINUTE_APPROVAL_REQUEST] = "Approval needed",
    [MINUTE_APPROVAL_APPROVE] = "Approved",
    [MINUTE_APPROVAL_DENY] = "Denied",
    [MINUTE_APPROVAL_EXPIRE] = "Expired with no decision",
    [MINUTE_APPROVAL_LAPSE] = "Approval lapsed unused",
    [MINUTE_APPROVAL_CANCEL] = "Approval cancelled",
    [MINUTE_REVIEW_REQUEST] = "Review needed",
    [MINUTE_REVIEW_APPROVE] = "Reviewed and accepted",
    [MINUTE_REVIEW_DENY] = "Reviewed and rejected",
    [MINUTE_REVIEW_EXPIRE] = "Never reviewed",
    [MINUTE_REVIEW_CANCEL] = "Review cancelled",
    [MINUTE_REVIEW_OVERDUE] = "Review overdue",
    [MINUTE_REVIEW_REJECTED] = "Finding: review rejected",
    [MINUTE_GRANT_CREATE] = "Rule granted",
    [MINUTE_GRANT_REVOKE] = "Grant revoked",
    [MINUTE_GRANT_END] = "Grant ended",
};

static void append_escaped(struct buffer *out, struct slice text)
{
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] == '&')
            buffer_append(out, SLICE("&amp;"));
        else if (text.data[i] == '<')
            buffer_append(out, SLICE("&lt;"));
        else if (text.data[i] == '>')
            buffer_append(out, SLICE("&gt;"));
        else
            buffer_append_byte(out, text.data[i]);
    }
}

/* Someone else's text, on a line of its own, and cut between characters. */
static void append_field(struct buffer *out, const char *label, const char *text)
{
    AUTO_BUFFER struct buffer line = BUFFER(sizeof("\\xff") * MESSAGE_MAX_SIZE);
    size_t end = out->size + SLACK_FIELD_SIZE;
    uint32_t unused;

    if (!text || !text[0])
        return;

    text_escape(&line, slice_of(text));
    buffer_format(out, "%s%s: ", out->size > 0 ? "\n" : "", label);

    struct slice rest = buffer_slice(&line);
    for (size_t step; out->size < end && (step = text_decode(rest, &unused)) > 0;) {
        append_escaped(out, slice_head(rest, step));
        rest = slice_skip(rest, step);
    }
    buffer_append(out, rest.size > 0 ? SLICE("...") : SLICE(""));
}

/* Only the node's own words are markup. */
static void append_headline(struct buffer *out, const struct tidings *tidings)
{
    const char *url = json_get_text(tidings->approval, "url");

    buffer_format(out, "*%s*: ", headlines[tidings->kind]);
    if (!url[0]) {
        buffer_format(out, "`keyweir approvals %s`", tidings->approval_id);
        return;
    }

    buffer_append_byte(out, '<');
    append_escaped(out, slice_of(url));
    buffer_format(out, "|%s>", tidings->approval_id);
}

/*
 * Slack makes links of bare names even between backquotes, so all other text is in a plain_text
 * block. A service that knows no blocks shows only the headline.
 */
static json_t *render_slack(const struct tidings *tidings)
{
    AUTO_BUFFER struct buffer headline = BUFFER(SLACK_TEXT_SIZE);
    AUTO_BUFFER struct buffer fields = BUFFER(SLACK_TEXT_SIZE);
    const json_t *approval = tidings->approval;
    const json_t *rule = json_array_get(json_object_get(approval, "rules"), 0);

    append_headline(&headline, tidings);
    append_field(&fields, "Request", json_get_text(approval, "summary"));
    append_field(&fields, "Sandbox", json_get_text(json_object_get(approval, "sandbox"), "name"));
    append_field(&fields, "Rule", json_get_text(rule, "id"));
    append_field(&fields, "For", json_get_text(rule, "approver"));
    append_field(&fields, "By", tidings->person);
    append_field(&fields, "Reason", tidings->reason);
    if (headline.failed || fields.failed)
        return NULL;

    return json_pack("{s:s, s:b, s:[{s:s, s:{s:s, s:s, s:b}}, {s:s, s:{s:s, s:s, s:b}}]}", "text",
                     headline.data, "unfurl_links", false, "blocks", "type", "section", "text",
                     "type", "mrkdwn", "text", headline.data, "verbatim", true, "type", "section",
                     "text", "type", "plain_text", "text", buffer_string(&fields), "emoji", false);
}

char *tidings_render(const struct tidings *tidings, enum webhook_format format, uint64_t now)
{
    if (!tidings->approval)
        return NULL;
    if (format == WEBHOOK_SLACK)
        return json_text_new(render_slack(tidings));

    return json_text_new(json_pack("{s:s, s:o, s:O}", "type", minute_codes[tidings->kind],
                                   "timestamp", json_time(now), "data", tidings->approval));
}

struct webhook_signature tidings_sign(const struct secret *key, struct slice id,
                                      struct slice timestamp, struct slice body)
{
    AUTO_BUFFER struct buffer content = BUFFER(MESSAGE_MAX_SIZE);
    struct webhook_signature signature = {SIGNATURE_VERSION};
    struct slice bytes = secret_expose(key);
    unsigned char digest[EVP_MAX_MD_SIZE];
    unsigned size = 0;

    buffer_format(&content, "%.*s.%.*s.", SLICE_ARGS(id), SLICE_ARGS(timestamp));
    buffer_append(&content, body);
    if (content.failed || !HMAC(EVP_sha256(), bytes.data, (int)bytes.size,
                                (const unsigned char *)content.data, content.size, digest, &size))
        return (struct webhook_signature){""};

    EVP_EncodeBlock((unsigned char *)signature.text + strlen(SIGNATURE_VERSION), digest, (int)size);
    return signature;
}
