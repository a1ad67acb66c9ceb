/* Refusals in MCP's own forms: a tool error that the model reads, or a JSON-RPC error. */
#include "proxy/inspect/json_span.h"
#include "proxy/inspect/mcp.h"

#define HTTP_BAD_REQUEST 400
#define ID_MAX_SIZE 256

/* JSON-RPC and MCP reserve -32768 to -32000. */
#define CODE_REFUSED (-31403)
#define CODE_HEADER_MISMATCH (-32020)

/* An item of the memo is one of these, and then the id as JSON. */
#define ITEM_TOOL 't'
#define ITEM_OTHER 'o'

/* A client of the older HTTP+SSE transport awaits its answers on another stream. */
static bool reads_answer(const struct http_head *head)
{
    for (size_t i = 0; i < head->fields.count; i++) {
        const struct http_field *field = &head->fields.items[i];

        if (slice_equal_nocase(field->name, SLICE("accept")) &&
            slice_find(field->value, SLICE("application/json")) >= 0)
            return true;
    }
    return false;
}

static void note_request(struct buffer *memo, struct slice message)
{
    struct slice method = json_span_member(message, "method");
    struct slice id = json_span_member(message, "id");
    AUTO(json) json_t *valid_id = json_span_load_scalar(id, ID_MAX_SIZE);

    if (method.size == 0 || !valid_id)
        return;

    /* A call that asks for a task expects no tool result. */
    bool is_tool = json_span_is(method, "tools/call") &&
                   json_span_member(json_span_member(message, "params"), "task").size == 0;
    buffer_format(memo, "%c%.*s%c", is_tool ? ITEM_TOOL : ITEM_OTHER, SLICE_ARGS(id), '\0');
}

void mcp_note_requests(struct inquiry *inquiry)
{
    struct buffer *memo = &inquiry->inspection->memo;
    struct slice rest = json_span_enter(inquiry->body, '[');
    enum mcp_shape shape = rest.size > 0 ? MCP_BATCH : MCP_SINGLE;
    struct slice message;

    buffer_append_byte(memo, (char)(reads_answer(inquiry->head) ? shape : MCP_UNANSWERED));
    if (shape == MCP_SINGLE)
        note_request(memo, inquiry->body);
    for (size_t i = 0; i < INSPECTION_MAX_DEEDS && json_span_next(&rest, &message); i++)
        note_request(memo, message);
}

static json_t *render_answer(struct slice item, int code, const struct grounds *grounds)
{
    json_t *id = json_span_load_scalar(slice_skip(item, 1), ID_MAX_SIZE) ?: json_null();
    json_t *data =
        json_pack("{ss ss}", "reason", reason_word(grounds->reason), "rule", grounds->rule);
    const struct slice *text = &grounds->sentence;

    if (code == CODE_REFUSED && item.data[0] == ITEM_TOOL)
        return json_pack("{ss so s{s[{ss ss%}] sb ss s{so}}}", "jsonrpc", "2.0", "id", id, "result",
                         "content", "type", "text", "text", text->data, text->size, "isError", true,
                         "resultType", "complete", "_meta", "dev.keyweir/refusal", data);
    return json_pack("{ss so s{si ss% so}}", "jsonrpc", "2.0", "id", id, "error", "code", code,
                     "message", text->data, text->size, "data", data);
}

static void append_answer(struct buffer *out, struct slice item, int code,
                          const struct grounds *grounds)
{
    AUTO(json) json_t *answer = render_answer(item, code, grounds);

    json_append(out, answer);
}

bool mcp_refuse(const struct inspection *inspection, const struct grounds *grounds,
                struct retort *retort)
{
    char shape = buffer_string(&inspection->memo)[0];
    struct slice items = slice_skip(buffer_slice(&inspection->memo), 1);
    struct buffer *out = &retort->body;
    struct slice item = SLICE("-");

    /* With any other error in a 400, a client would fall back to an older revision. */
    retort->content_type = "application/json";
    if (grounds->reason == REASON_AMBIGUOUS_REQUEST && inspection->detail) {
        if (shape != MCP_BATCH && items.size > 0)
            slice_cut(&items, '\0', &item);
        retort->status = HTTP_BAD_REQUEST;
        append_answer(out, item, CODE_HEADER_MISMATCH, grounds);
        return true;
    }

    /* This is how a server says that it ends sessions by itself. */
    if (shape == MCP_GOODBYE) {
        retort->status = HTTP_METHOD_NOT_ALLOWED;
        append_answer(out, item, CODE_REFUSED, grounds);
        return true;
    }
    if (shape == MCP_UNANSWERED || items.size == 0)
        return false;

    retort->status = HTTP_OK;
    for (size_t i = 0; slice_cut(&items, '\0', &item); i++) {
        if (shape == MCP_BATCH)
            buffer_append_byte(out, i == 0 ? '[' : ',');
        append_answer(out, item, CODE_REFUSED, grounds);
    }
    if (shape == MCP_BATCH)
        buffer_append_byte(out, ']');
    return true;
}
