#include "userspace/cli/policy_operation.h"

/* No two dialects share a verb, and a text without one is a tool's name. */
static enum dialect find_dialect(struct slice text)
{
    struct slice rest = slice_trim(text);
    struct slice word;

    bool has_term = slice_cut(&rest, ' ', &word);
    for (enum verb verb = 0; has_term && verb < VERB_COUNT; verb++) {
        if (slice_equal_nocase(word, slice_of(verbs[verb].word)))
            return verbs[verb].dialect;
    }
    return DIALECT_MCP;
}

static int read_arguments(struct asked_deed *asked, const char *text, struct diag *diag)
{
    json_error_t error;

    if (!verbs[asked->deed.verb].takes_arguments)
        return diag_fail(diag, -EINVAL, "only an MCP tool or prompt has --arguments");

    asked->arguments = json_loads(text, JSON_REJECT_DUPLICATES, &error);
    asked->deed.arguments = asked->arguments;
    if (!json_is_object(asked->arguments))
        return diag_fail(diag, -EINVAL,
                         "--arguments takes a JSON object, as in '{\"amount\": 20}'%s%s",
                         asked->arguments ? "" : ": ", asked->arguments ? "" : error.text);
    return 0;
}

int asked_deed_read(struct asked_deed *asked, const struct policy_arguments *arguments,
                    struct diag *diag)
{
    struct slice text = slice_of(arguments->operation);

    if (!arguments->operation)
        return arguments->call_arguments ? diag_fail(diag, -EINVAL, "--arguments needs --operation")
                                         : 0;
    if (arguments->operands[2])
        return diag_fail(diag, -EINVAL, "--operation stands in place of the method; give only one");

    enum dialect dialect = find_dialect(text);
    int err = deed_parse(&asked->deed, dialect, TERM_WHOLE, text, diag);
    if (err < 0 && dialect == DIALECT_MCP && slice_find(text, SLICE(" ")) >= 0)
        diag_append(diag, " (git has fetch, push and delete, and GraphQL has query, mutation and "
                          "subscription)");
    if (err < 0 || !arguments->call_arguments)
        return err;
    return read_arguments(asked, arguments->call_arguments, diag);
}

void asked_deed_place(const struct asked_deed *asked, struct buffer *target)
{
    const struct deed *deed = &asked->deed;

    if (verbs[deed->verb].dialect != DIALECT_GIT)
        return;

    buffer_truncate(target, 0);
    buffer_format(target, "/%s.git/git-%s-pack", deed->terms[0].text,
                  deed->verb == VERB_FETCH ? "upload" : "receive");
}

void asked_deed_release(struct asked_deed *asked)
{
    deed_release(&asked->deed);
    json_decref(asked->arguments);
}
