#include <string.h>
#include <yaml.h>

#include "userspace/policy/syntax.h"

#define QUOTE_THE_STAR "a value that starts with * needs quotes, as in \"*.example.com\""

/* libyaml's words for a problem or its context, and what usually lies behind them. */
static const struct {
    const char *words;
    const char *fix;
} fixes[] = {
    {"an alias", QUOTE_THE_STAR},
    {"tab character", "indent with spaces, not tabs"},
    {"end of stream", "close the quote; is the file half-written?"},
    {"escape", "a backslash is special in double quotes, so use single ones"},
    {"mapping values", "check the indentation, and quote a value that holds \": \""},
    {"expected ':'", "write `key: value`, with a space after the colon"},
    {"a flow", "close the bracket or add a comma, and quote a value that holds : , [ ] { or }"},
    {"cannot start any token", "quote the value"},
};

static struct place place_of(yaml_mark_t mark)
{
    return (struct place){mark.line + 1, mark.column + 1};
}

static struct slice line_at(struct slice text, yaml_mark_t mark)
{
    struct slice line = {0};

    for (size_t i = 0; i <= mark.line; i++)
        slice_cut(&text, '\n', &line);
    return line;
}

static const char *line_problem(struct slice line)
{
    struct slice comment = slice_trim(line);
    struct slice content;

    slice_cut(&comment, '#', &content);
    if (slice_starts_with(content, SLICE("```")))
        return "remove the Markdown fence";
    if (slice_starts_with(content, SLICE("//")))
        return "a comment starts with # in YAML, and JSON has none";
    for (size_t i = 0; i < line.size && strchr(" \t-", line.data[i]); i++) {
        if (line.data[i] == '\t')
            return "indent with spaces, not tabs";
    }
    return typography_problem(content);
}

static const char *likely_fix(const yaml_parser_t *parser, struct slice text)
{
    const char *fix = line_problem(line_at(text, parser->problem_mark));

    if (!fix && parser->context)
        fix = line_problem(line_at(text, parser->context_mark));

    /* A first line that is no YAML passes for text, and the error comes on a later one. */
    if (!fix)
        fix = line_problem(line_at(text, (yaml_mark_t){0}));

    for (size_t i = 0; !fix && i < ARRAY_SIZE(fixes); i++) {
        if (strstr(parser->problem, fixes[i].words) ||
            (parser->context && strstr(parser->context, fixes[i].words)))
            fix = fixes[i].fix;
    }
    return fix ? fix : "check the indentation and the quotes";
}

static int explain_failure(struct document *document, const yaml_parser_t *parser,
                           struct slice text)
{
    if (parser->error == YAML_MEMORY_ERROR)
        return -ENOMEM;
    if (parser->error == YAML_READER_ERROR)
        return document_fail(document,
                             place_after(PLACE_START, slice_head(text, parser->problem_offset)),
                             "invalid YAML: %s; remove this one", parser->problem);

    /* The scanner finds out late: where its token began is where the mistake is. */
    bool in_token = parser->error == YAML_SCANNER_ERROR && parser->context &&
                    !strstr(parser->problem, "tab character");
    return document_fail(document, place_of(in_token ? parser->context_mark : parser->problem_mark),
                         "invalid YAML: %s; %s", parser->problem, likely_fix(parser, text));
}

static int refuse_properties(struct document *document, const yaml_char_t *anchor,
                             const yaml_char_t *tag, struct place place)
{
    if (anchor)
        return document_fail(document, place,
                             "YAML anchors (&name) are not supported; write the value out in each "
                             "place");
    if (tag)
        return document_fail(document, place,
                             "YAML tags (!name) are not supported; remove the tag or quote the "
                             "value");
    return 0;
}

static int add_scalar(struct document *document, const yaml_event_t *event, struct place place)
{
    struct slice text = {(const char *)event->data.scalar.value, event->data.scalar.length};

    int err = refuse_properties(document, event->data.scalar.anchor, event->data.scalar.tag, place);
    if (err < 0)
        return err;
    if (event->data.scalar.style != YAML_PLAIN_SCALAR_STYLE)
        return document_add_scalar(document, text, true, place);

    const char *problem = typography_problem(text);
    if (problem)
        return document_fail(document, place, "%s", problem);
    if (slice_equal(text, SLICE("<<")))
        return document_fail(document, place,
                             "YAML merge keys (<<) are not supported; write the keys out");

    /* A lone ~ stays as it is: in a policy it is far more often the home than null. */
    if (slice_equal_nocase(text, SLICE("null")))
        text = SLICE("");
    if (text.size == 0 && document->depth == 0)
        return 0;
    return document_add_scalar(document, text, false, place);
}

static int add_event(struct document *document, const yaml_event_t *event)
{
    struct place place = place_of(event->start_mark);
    int err = 0;

    if (document->root && document->depth == 0 &&
        (event->type == YAML_MAPPING_START_EVENT || event->type == YAML_SEQUENCE_START_EVENT ||
         (event->type == YAML_SCALAR_EVENT && event->data.scalar.length > 0)))
        return document_fail(document, place,
                             "a second YAML document; a file holds only one, so remove the ---");

    switch (event->type) {
    case YAML_SCALAR_EVENT:
        return document->root && document->depth == 0 ? 0 : add_scalar(document, event, place);
    case YAML_MAPPING_START_EVENT:
        err = refuse_properties(document, event->data.mapping_start.anchor,
                                event->data.mapping_start.tag, place);
        return err < 0 ? err : document_open(document, JSON_OBJECT, place);
    case YAML_SEQUENCE_START_EVENT:
        err = refuse_properties(document, event->data.sequence_start.anchor,
                                event->data.sequence_start.tag, place);
        return err < 0 ? err : document_open(document, JSON_ARRAY, place);
    case YAML_MAPPING_END_EVENT:
    case YAML_SEQUENCE_END_EVENT:
        document_close(document);
        return 0;
    case YAML_ALIAS_EVENT:
        return document_fail(document, place, "YAML aliases are not supported; " QUOTE_THE_STAR);
    default:
        return 0;
    }
}

int syntax_read_yaml(struct document *document, struct slice text)
{
    yaml_parser_t parser;
    int err = 0;

    if (text.size == 0)
        return 0;
    if (!yaml_parser_initialize(&parser))
        return -ENOMEM;
    yaml_parser_set_input_string(&parser, (const unsigned char *)text.data, text.size);

    for (bool more = true; more && err == 0;) {
        yaml_event_t event;

        if (!yaml_parser_parse(&parser, &event)) {
            err = explain_failure(document, &parser, text);
            break;
        }
        more = event.type != YAML_STREAM_END_EVENT;
        err = add_event(document, &event);
        yaml_event_delete(&event);
    }

    yaml_parser_delete(&parser);
    return err;
}
