/* A compiled schema, as read_schema.c makes it and schema.c applies it. */
#pragma once

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "userspace/policy/schema.h"

enum value_type {
    TYPE_NULL,
    TYPE_BOOLEAN,
    TYPE_INTEGER,
    TYPE_NUMBER,
    TYPE_STRING,
    TYPE_ARRAY,
    TYPE_OBJECT,
};

#define TYPE_BIT(type) (1u << (type))

enum keyword_kind {
    KEYWORD_TYPE,
    KEYWORD_ENUM, /* and `const` */
    KEYWORD_BOUND,
    KEYWORD_PATTERN,
    KEYWORD_REQUIRED,
    KEYWORD_PROPERTIES,
    KEYWORD_OTHER_PROPERTIES,
    KEYWORD_ITEMS,
    KEYWORD_ALL_OF,
    KEYWORD_ANY_OF,
    KEYWORD_NOT,
    KEYWORD_COMMENT,
};

struct keyword {
    const char *name;
    enum keyword_kind kind;
    enum value_type subject; /* what it applies to; TYPE_NULL for any value */

    /* Of a bound, which is on a number, or on the size of anything else. */
    bool is_upper;
    bool is_exclusive;
};

/* A value of `enum`, a name of `required`, a property or a subschema. */
struct operand {
    enum value_type type;
    long double number; /* 0 or 1 for a boolean */
    const char *text;
    const struct schema *schema;
};

struct assertion {
    const struct keyword *keyword;
    const struct operand *operands;
    size_t count;
    unsigned types;
    const pcre2_code *pattern;
};

struct schema {
    const char *text; /* only of the outermost */
    bool is_false;
    bool has_type;
    const struct assertion *properties; /* one of the assertions, or NULL */
    const struct assertion *assertions;
    size_t count;
};

/* A scalar, or only the type of anything else. It points into the value. */
struct operand operand_of(const json_t *value);
