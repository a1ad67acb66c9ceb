/*
 * A first pass checks the grammar and notes where each definition's selections start. A second
 * reads the chosen operation's again, and each fragment's at most once, so the work is linear.
 */
/* NOLINTBEGIN(misc-no-recursion): no deeper than GRAPHQL_MAX_DEPTH. */
#include "proxy/inspect/graphql_document.h"

#include <string.h>

#include "proxy/inspect/graphql_lexer.h"

enum progress {
    UNVISITED,
    VISITING,
    VISITED,
};

struct definition {
    bool is_fragment;
    struct slice name; /* empty for an anonymous operation */
    enum verb verb;
    struct slice selections; /* from the brace to the end of the document */
    enum progress progress;
};

/* Every step does nothing once `err` is set, because the token is then TOKEN_INVALID for good. */
struct parser {
    struct slice rest;
    struct token token;
    size_t tokens;
    size_t depth;
    int err;
    const char *problem;

    struct definition *definitions; /* sorted after the first pass */
    size_t count;
    const struct field_visitor *visitor;
    enum verb verb;
};

static const char bad_syntax[] = "it is not a GraphQL request that every server reads alike";

static void parse_selections(struct parser *parser, bool is_root);

static void stop(struct parser *parser, int err)
{
    parser->err = parser->err ?: err;
    parser->token = (struct token){TOKEN_INVALID};
}

static void refuse(struct parser *parser, const char *problem)
{
    if (parser->err == 0)
        parser->problem = problem;
    stop(parser, -EBADMSG);
}

static void advance(struct parser *parser)
{
    if (parser->err < 0)
        return;

    parser->token = graphql_take_token(&parser->rest);
    if (parser->token.kind == TOKEN_INVALID)
        refuse(parser, bad_syntax);
    else if (!parser->visitor && ++parser->tokens > GRAPHQL_MAX_TOKENS)
        refuse(parser, "the document has more than 100,000 tokens");
}

/* A string's text has its quotes, so it is never taken for a keyword. */
static bool sees(const struct parser *parser, const char *text)
{
    return slice_equal(parser->token.text, slice_of(text));
}

static bool accept_text(struct parser *parser, const char *text)
{
    bool is_there = sees(parser, text);

    if (is_there)
        advance(parser);
    return is_there;
}

static void expect(struct parser *parser, const char *text)
{
    if (!accept_text(parser, text))
        refuse(parser, bad_syntax);
}

static struct slice expect_name(struct parser *parser)
{
    struct slice name = parser->token.text;

    if (parser->token.kind != TOKEN_NAME)
        refuse(parser, bad_syntax);
    advance(parser);
    return name;
}

static bool goes_on_until(struct parser *parser, const char *closer)
{
    return parser->err == 0 && !accept_text(parser, closer);
}

/* The caller takes one from `depth` when it is done. */
static void descend(struct parser *parser)
{
    if (++parser->depth > GRAPHQL_MAX_DEPTH)
        refuse(parser, "the document is nested more than 100 deep");
}

static void parse_value(struct parser *parser, bool is_constant)
{
    descend(parser);
    if (accept_text(parser, "[")) {
        while (goes_on_until(parser, "]")) {
            /* Nowhere else may one string follow another. */
            if (graphql_token_may_split(parser->token.text))
                refuse(parser, "a block string in a list has a quote; send it in a variable");
            parse_value(parser, is_constant);
        }
    } else if (accept_text(parser, "{")) {
        while (goes_on_until(parser, "}")) {
            expect_name(parser);
            expect(parser, ":");
            parse_value(parser, is_constant);
        }
    } else if (parser->token.kind == TOKEN_NUMBER || parser->token.kind == TOKEN_STRING) {
        advance(parser);
    } else {
        if (!is_constant)
            accept_text(parser, "$");
        expect_name(parser);
    }
    parser->depth--;
}

static void parse_arguments(struct parser *parser, bool is_constant)
{
    if (!accept_text(parser, "("))
        return;

    do {
        expect_name(parser);
        expect(parser, ":");
        parse_value(parser, is_constant);
    } while (goes_on_until(parser, ")"));
}

static void parse_directives(struct parser *parser, bool is_constant)
{
    while (accept_text(parser, "@")) {
        expect_name(parser);
        parse_arguments(parser, is_constant);
    }
}

static void parse_type(struct parser *parser)
{
    descend(parser);
    if (accept_text(parser, "[")) {
        parse_type(parser);
        expect(parser, "]");
    } else {
        expect_name(parser);
    }
    accept_text(parser, "!");
    parser->depth--;
}

static bool accept_description(struct parser *parser)
{
    bool is_there = parser->token.kind == TOKEN_STRING;

    if (is_there)
        advance(parser);
    return is_there;
}

static void parse_variables(struct parser *parser)
{
    if (!accept_text(parser, "("))
        return;

    do {
        accept_description(parser);
        expect(parser, "$");
        expect_name(parser);
        expect(parser, ":");
        parse_type(parser);
        if (accept_text(parser, "="))
            parse_value(parser, true);
        parse_directives(parser, true);
    } while (goes_on_until(parser, ")"));
}

static int compare_definitions(const void *left_item, const void *right_item)
{
    const struct definition *left = left_item;
    const struct definition *right = right_item;

    if (left->is_fragment != right->is_fragment)
        return left->is_fragment ? 1 : -1;
    if (left->name.size != right->name.size)
        return left->name.size > right->name.size ? 1 : -1;
    return left->name.size > 0 ? memcmp(left->name.data, right->name.data, left->name.size) : 0;
}

static struct definition *find(struct parser *parser, bool is_fragment, struct slice name)
{
    return bsearch(&(struct definition){is_fragment, name}, parser->definitions, parser->count,
                   sizeof(*parser->definitions), compare_definitions);
}

static void visit_definition(struct parser *parser, struct definition *definition)
{
    struct slice rest = parser->rest;
    struct token token = parser->token;

    definition->progress = VISITING;
    parser->rest = definition->selections;
    advance(parser);
    parse_selections(parser, true);
    definition->progress = VISITED;

    if (parser->err == 0) {
        parser->rest = rest;
        parser->token = token;
    }
}

static void visit_fragment(struct parser *parser, struct slice name)
{
    struct definition *fragment = find(parser, true, name);

    if (!fragment)
        refuse(parser, "it spreads a fragment that it does not define");
    else if (fragment->progress == VISITING)
        refuse(parser, "its fragments spread each other in a circle");
    else if (fragment->progress == UNVISITED)
        visit_definition(parser, fragment);
}

static void parse_fragment_use(struct parser *parser, bool is_root)
{
    if (parser->token.kind == TOKEN_NAME && !sees(parser, "on")) {
        struct slice name = expect_name(parser);

        parse_directives(parser, false);
        if (is_root)
            visit_fragment(parser, name);
        return;
    }

    if (accept_text(parser, "on"))
        expect_name(parser);
    parse_directives(parser, false);
    parse_selections(parser, is_root);
}

static void parse_field(struct parser *parser, bool is_root)
{
    struct slice name = expect_name(parser);

    if (accept_text(parser, ":"))
        name = expect_name(parser);
    parse_arguments(parser, false);
    parse_directives(parser, false);
    if (sees(parser, "{"))
        parse_selections(parser, false);

    if (is_root && parser->err == 0) {
        int err = parser->visitor->visit(parser->visitor->context, parser->verb, name);

        if (err < 0)
            stop(parser, err);
    }
}

static void parse_selections(struct parser *parser, bool is_root)
{
    descend(parser);
    expect(parser, "{");
    do {
        if (accept_text(parser, "..."))
            parse_fragment_use(parser, is_root);
        else
            parse_field(parser, is_root);
    } while (goes_on_until(parser, "}"));
    parser->depth--;
}

static void parse_fragment_head(struct parser *parser, struct definition *definition)
{
    if (sees(parser, "on"))
        refuse(parser, bad_syntax);

    definition->is_fragment = true;
    definition->name = expect_name(parser);
    expect(parser, "on");
    expect_name(parser);
}

static void parse_operation_head(struct parser *parser, struct definition *definition)
{
    if (accept_text(parser, "mutation"))
        definition->verb = VERB_MUTATION;
    else if (accept_text(parser, "subscription"))
        definition->verb = VERB_SUBSCRIPTION;
    else
        expect(parser, "query");

    if (parser->token.kind == TOKEN_NAME)
        definition->name = expect_name(parser);
    parse_variables(parser);
}

static void parse_definition(struct parser *parser)
{
    if (parser->count == GRAPHQL_MAX_DEFINITIONS) {
        refuse(parser, "the document has more than 1,000 definitions");
        return;
    }

    struct definition *definition = &parser->definitions[parser->count++];
    *definition = (struct definition){.verb = VERB_QUERY};

    bool is_described = accept_description(parser);
    if (accept_text(parser, "fragment"))
        parse_fragment_head(parser, definition);
    else if (is_described || !sees(parser, "{"))
        parse_operation_head(parser, definition);
    parse_directives(parser, false);

    definition->selections =
        (struct slice){parser->token.text.data, parser->token.text.size + parser->rest.size};
    parse_selections(parser, false);
}

/* As the specification's GetOperation(), once the names are known to be unique. */
static struct definition *choose_operation(struct parser *parser, struct slice name)
{
    struct definition *first = parser->definitions;

    qsort(first, parser->count, sizeof(*first), compare_definitions);
    for (size_t i = 1; i < parser->count; i++) {
        if (compare_definitions(&first[i - 1], &first[i]) == 0)
            refuse(parser, "two of its definitions have one name");
    }

    bool has_several = parser->count > 1 && !first[1].is_fragment;
    if (has_several && (name.size == 0 || first->name.size == 0))
        refuse(parser, "it has several operations, so each needs a name and one must be chosen");

    struct definition *chosen = name.size > 0 ? find(parser, false, name) : first;
    if (!chosen || chosen->is_fragment)
        refuse(parser, "it has no such operation");
    return parser->err == 0 ? chosen : NULL;
}

int graphql_read(struct slice document, struct slice name, const struct field_visitor *visitor,
                 const char **problem)
{
    AUTO_FREE struct definition *definitions =
        reallocarray(NULL, GRAPHQL_MAX_DEFINITIONS, sizeof(*definitions));
    struct parser parser = {document, .definitions = definitions};

    if (!definitions)
        return -ENOMEM;
    if (!graphql_text_is_clean(document))
        refuse(&parser, "the document has a control character, or is not UTF-8");

    advance(&parser);
    do {
        parse_definition(&parser);
    } while (parser.err == 0 && parser.token.kind != TOKEN_END);

    struct definition *operation = parser.err == 0 ? choose_operation(&parser, name) : NULL;
    if (operation) {
        parser.visitor = visitor;
        parser.verb = operation->verb;
        visit_definition(&parser, operation);
    }

    *problem = parser.problem;
    return parser.err;
}
/* NOLINTEND(misc-no-recursion) */
