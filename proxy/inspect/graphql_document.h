/* Finds the root fields of the operation that a server would run for a GraphQL document. */
#pragma once

#include "userspace/policy/dialect.h"

#define GRAPHQL_MAX_TOKENS 100000
#define GRAPHQL_MAX_DEFINITIONS 1000
#define GRAPHQL_MAX_DEPTH 100

struct field_visitor {
    /* A negative errno ends the reading, and is passed on. */
    int (*visit)(void *context, enum verb verb, struct slice field);
    void *context;
};

/*
 * Checks the syntax of the whole document, picks the operation by `name`, which may be empty, and
 * visits its root fields, also those in fragments and whatever their directives or type conditions
 * say. Gives -EBADMSG and a static `problem` for a document that it cannot be sure of.
 */
MUST_CHECK int graphql_read(struct slice document, struct slice name,
                            const struct field_visitor *visitor, const char **problem);
