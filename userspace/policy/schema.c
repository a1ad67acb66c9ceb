/* NOLINTBEGIN(misc-no-recursion): as deep as the schema, which DOCUMENT_MAX_DEPTH bounds. */
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "userspace/base/json.h"
#include "userspace/policy/schema_parts.h"
#include "userspace/policy/term.h"

#define BYTES_PER_STEP 16
#define PATTERN_HEAP_KIBIBYTES 1024
#define WHOLE_FROM 0x1p63L
#define ROUNDED_FROM 0x1p53L

/* Where a value is within the whole. */
struct step {
    const struct step *outer;
    const char *name;
};

struct check {
    long *budget;
    struct buffer *why; /* NULL once it is written, and where a failure decides nothing */
};

static enum schema_fit check_value(struct check *check, const struct schema *schema,
                                   const json_t *value, const struct step *at);

struct operand operand_of(const json_t *value)
{
    long double real = json_real_value(value);

    switch (json_typeof(value)) {
    case JSON_OBJECT:
        return (struct operand){TYPE_OBJECT};
    case JSON_ARRAY:
        return (struct operand){TYPE_ARRAY};
    case JSON_STRING:
        return (struct operand){TYPE_STRING, .text = json_string_value(value)};
    case JSON_INTEGER:
        return (struct operand){TYPE_INTEGER, (long double)json_integer_value(value)};
    case JSON_REAL:
        if (real >= WHOLE_FROM || real <= -WHOLE_FROM || real == (long double)(long long)real)
            return (struct operand){TYPE_INTEGER, real};
        return (struct operand){TYPE_NUMBER, real};
    case JSON_NULL:
        return (struct operand){TYPE_NULL};
    default:
        return (struct operand){TYPE_BOOLEAN, json_is_true(value)};
    }
}

static enum value_type broad_type(enum value_type type)
{
    return type == TYPE_INTEGER ? TYPE_NUMBER : type;
}

static enum schema_fit fit_if(bool condition)
{
    return condition ? SCHEMA_MATCH : SCHEMA_MISMATCH;
}

/* Servers turn "50" into 50, 1 into true and "a" into ["a"], but leave null alone. */
static enum schema_fit fit_of_wrong_type(const json_t *value)
{
    return json_is_null(value) ? SCHEMA_MISMATCH : SCHEMA_UNSURE;
}

static enum schema_fit check_type(const struct assertion *assertion, const json_t *value)
{
    enum value_type type = operand_of(value).type;

    if (assertion->types & (TYPE_BIT(type) | TYPE_BIT(broad_type(type))))
        return SCHEMA_MATCH;
    return fit_of_wrong_type(value);
}

/* Some servers round a long integer to a double, and others keep every digit of a real. */
static enum schema_fit compare_numbers(long double wanted, const json_t *value)
{
    long double given = operand_of(value).number;

    if ((double)given != (double)wanted)
        return SCHEMA_MISMATCH;

    bool is_rounded = json_is_real(value) && (given >= ROUNDED_FROM || given <= -ROUNDED_FROM);
    return given == wanted && !is_rounded ? SCHEMA_MATCH : SCHEMA_UNSURE;
}

static enum schema_fit check_enum(const struct assertion *assertion, const json_t *value)
{
    enum value_type type = broad_type(operand_of(value).type);
    enum schema_fit best = SCHEMA_MISMATCH;

    for (size_t i = 0; best != SCHEMA_MATCH && i < assertion->count; i++) {
        const struct operand *member = &assertion->operands[i];
        enum schema_fit fit = SCHEMA_MISMATCH;

        if (broad_type(member->type) == type)
            fit = type == TYPE_STRING
                      ? fit_if(slice_equal(slice_of(member->text), json_string_slice(value)))
                      : compare_numbers(member->number, value);
        else if (member->type != TYPE_NULL || assertion->count == 1)
            fit = fit_of_wrong_type(value);
        best = MAX(best, fit);
    }
    return best;
}

static long double measure(const json_t *value)
{
    struct slice text = json_string_slice(value);
    size_t size = json_array_size(value) + json_object_size(value);

    for (size_t i = 0; i < text.size; i++)
        size += (text.data[i] & 0xc0) != 0x80;
    return json_is_number(value) ? operand_of(value).number : (long double)size;
}

static enum schema_fit check_bound(const struct assertion *assertion, const json_t *value)
{
    long double amount = measure(value);
    long double bound = assertion->operands[0].number;

    if (amount == bound)
        return fit_if(!assertion->keyword->is_exclusive);
    return fit_if((amount < bound) == assertion->keyword->is_upper);
}

struct matching {
    long *budget;
    size_t position;
};

/* One item of a pattern can scan a long way. */
static int pay_for_step(pcre2_callout_block *block, void *context)
{
    struct matching *matching = context;
    size_t now = block->current_position;
    size_t moved = MAX(now, matching->position) - MIN(now, matching->position);

    matching->position = now;
    *matching->budget -= 1 + (long)(moved / BYTES_PER_STEP);
    return *matching->budget < 0 ? PCRE2_ERROR_CALLOUT : 0;
}

static enum schema_fit check_pattern(struct check *check, const struct assertion *assertion,
                                     struct slice text)
{
    pcre2_match_context *context = pcre2_match_context_create(NULL);
    pcre2_match_data *data = pcre2_match_data_create(1, NULL);
    struct matching matching = {check->budget};
    int result = PCRE2_ERROR_NOMEMORY;

    if (context && data) {
        pcre2_set_callout(context, pay_for_step, &matching);
        pcre2_set_heap_limit(context, PATTERN_HEAP_KIBIBYTES);
        result =
            pcre2_match(assertion->pattern, (PCRE2_SPTR)text.data, text.size, 0, 0, data, context);
    }
    pcre2_match_data_free(data);
    pcre2_match_context_free(context);

    return result >= 0 || result == PCRE2_ERROR_NOMATCH ? fit_if(result >= 0) : SCHEMA_UNSURE;
}

static bool is_variant(const char *key, const char *name)
{
    return strcmp(key, name) != 0 && key_reads_as(slice_of(key), name);
}

static bool lists_name(const struct assertion *assertion, const char *name)
{
    for (size_t i = 0; assertion && i < assertion->count; i++) {
        if (strcmp(assertion->operands[i].text, name) == 0)
            return true;
    }
    return false;
}

/* Has the object a key that a server could take for this name? True without the budget to tell. */
static bool has_variant(struct check *check, const struct assertion *assertion,
                        const json_t *object, const char *name)
{
    const char *key = NULL;
    json_t *member = NULL;

    json_object_foreach((json_t *)object, key, member) {
        *check->budget -= 1 + (long)(strlen(key) / BYTES_PER_STEP);
        if (*check->budget < 0 || (is_variant(key, name) && !lists_name(assertion, key)))
            return true;
    }
    return false;
}

static void write_place(const struct step *at, struct buffer *out)
{
    if (!at)
        return;

    write_place(at->outer, out);
    buffer_format(out, "%s%s", at->outer ? "." : "", at->name);
}

static void explain(struct check *check, const struct step *at, const char *problem,
                    const char *keyword)
{
    if (!check->why)
        return;

    write_place(at, check->why);
    buffer_format(check->why, "%s %s `%s`", at ? "" : "the value", problem, keyword);
    check->why = NULL;
}

static enum schema_fit check_members(struct check *check, const struct assertion *assertion,
                                     const json_t *object, const struct step *at)
{
    enum schema_fit whole = SCHEMA_MATCH;

    for (size_t i = 0; whole != SCHEMA_MISMATCH && i < assertion->count; i++) {
        const struct operand *named = &assertion->operands[i];
        const json_t *member = json_object_get(object, named->text);
        const struct step step = {at, named->text};
        enum schema_fit fit = SCHEMA_UNSURE;

        if (has_variant(check, assertion, object, named->text))
            explain(check, &step, "may be spelt in another way than in", assertion->keyword->name);
        else if (named->schema)
            fit = member ? check_value(check, named->schema, member, &step) : SCHEMA_MATCH;
        else
            fit = fit_if(member != NULL);

        if (fit != SCHEMA_MATCH)
            explain(check, &step, "fails", assertion->keyword->name);
        whole = MIN(whole, fit);
    }
    return whole;
}

static enum schema_fit check_others(struct check *check, const struct schema *schema,
                                    const struct schema *wanted, const json_t *object,
                                    const struct step *at)
{
    enum schema_fit whole = SCHEMA_MATCH;
    const char *key = NULL;
    json_t *member = NULL;

    json_object_foreach((json_t *)object, key, member) {
        *check->budget -= schema->properties ? (long)schema->properties->count : 1;
        if (*check->budget < 0)
            return MIN(whole, SCHEMA_UNSURE);

        enum schema_fit fit = lists_name(schema->properties, key)
                                  ? SCHEMA_MATCH
                                  : check_value(check, wanted, member, &(struct step){at, "*"});
        whole = MIN(whole, fit);
    }
    return whole;
}

static enum schema_fit check_items(struct check *check, const struct schema *wanted,
                                   const json_t *array, const struct step *at)
{
    enum schema_fit whole = SCHEMA_MATCH;

    for (size_t i = 0; whole != SCHEMA_MISMATCH && i < json_array_size(array); i++) {
        if (*check->budget < 0)
            return SCHEMA_UNSURE;

        enum schema_fit fit =
            check_value(check, wanted, json_array_get(array, i), &(struct step){at, "*"});
        whole = MIN(whole, fit);
    }
    return whole;
}

static enum schema_fit check_choices(struct check *check, const struct assertion *assertion,
                                     const json_t *value, const struct step *at)
{
    bool needs_all = assertion->keyword->kind == KEYWORD_ALL_OF;
    struct check quiet = {check->budget};
    enum schema_fit whole = fit_if(needs_all);

    for (size_t i = 0; i < assertion->count; i++) {
        enum schema_fit fit =
            check_value(needs_all ? check : &quiet, assertion->operands[i].schema, value, at);

        whole = needs_all ? MIN(whole, fit) : MAX(whole, fit);
    }
    return assertion->keyword->kind == KEYWORD_NOT ? SCHEMA_MATCH - whole : whole;
}

static enum schema_fit check_assertion(struct check *check, const struct schema *schema,
                                       const struct assertion *assertion, const json_t *value,
                                       const struct step *at)
{
    enum value_type subject = assertion->keyword->subject;

    /* Whatever `type` lets a number be sent as a text, the server makes a number of it again. */
    if (subject == TYPE_NUMBER && json_is_string(value))
        return SCHEMA_UNSURE;

    /* JSON Schema passes it, which an author who left out `type` would hardly expect. */
    if (subject != TYPE_NULL && subject != broad_type(operand_of(value).type))
        return schema->has_type ? SCHEMA_MATCH : SCHEMA_UNSURE;

    *check->budget -= (long)(assertion->count + json_string_length(value) / BYTES_PER_STEP);
    if (*check->budget < 0)
        return SCHEMA_UNSURE;

    switch (assertion->keyword->kind) {
    case KEYWORD_TYPE:
        return check_type(assertion, value);
    case KEYWORD_ENUM:
        return check_enum(assertion, value);
    case KEYWORD_BOUND:
        return check_bound(assertion, value);
    case KEYWORD_PATTERN:
        return check_pattern(check, assertion, json_string_slice(value));
    case KEYWORD_REQUIRED:
    case KEYWORD_PROPERTIES:
        return check_members(check, assertion, value, at);
    case KEYWORD_OTHER_PROPERTIES:
        return check_others(check, schema, assertion->operands[0].schema, value, at);
    case KEYWORD_ITEMS:
        return check_items(check, assertion->operands[0].schema, value, at);
    default:
        return check_choices(check, assertion, value, at);
    }
}

static enum schema_fit check_value(struct check *check, const struct schema *schema,
                                   const json_t *value, const struct step *at)
{
    enum schema_fit whole = fit_if(!schema->is_false);

    --*check->budget;
    for (size_t i = 0; whole != SCHEMA_MISMATCH && i < schema->count; i++) {
        const struct assertion *assertion = &schema->assertions[i];
        enum schema_fit fit = check_assertion(check, schema, assertion, value, at);

        if (fit != SCHEMA_MATCH)
            explain(check, at, *check->budget < 0 ? "is too large to check against" : "fails",
                    assertion->keyword->name);
        whole = MIN(whole, fit);
    }
    return whole;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): it is spent through `check`. */
enum schema_fit schema_check(const struct schema *schema, const json_t *value, long *budget,
                             struct buffer *why)
{
    struct check check = {budget, why};
    enum schema_fit fit = check_value(&check, schema, value, NULL);

    if (schema->is_false)
        explain(&check, NULL, "fails", "false");
    return fit;
}

const char *schema_text(const struct schema *schema)
{
    return schema->text;
}
/* NOLINTEND(misc-no-recursion) */
