#include "tests/unit/policy/support.h"
#include "userspace/policy/rule_list.h"
#include "userspace/policy/schema.h"

#define REFUND \
    "{type: object, required: [amount], properties: {amount: {type: number, maximum: 50}}}"

static int try_schema(struct policy *policy, const char *text, const struct schema **out,
                      struct diag *diag)
{
    AUTO_DOCUMENT struct document document = {"schema", diag, POLICY_MAX_SIZE};
    struct loader loader = {policy, diag, &document};

    return document_parse(&document, slice_of(text)) ?: read_schema(&loader, document.root, out);
}

/* Under the schema as it is written, and under its canonical form. */
static enum schema_fit check(const char *text, const char *json, struct buffer *why)
{
    AUTO(policy) struct policy *policy = policy_new();
    AUTO(json) json_t *value = json_loads(json, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
    const struct schema *schema = NULL;
    const struct schema *again = NULL;
    struct diag diag;

    cr_assert(value, "%s", json);
    cr_assert_eq(try_schema(policy, text, &schema, &diag), 0, "%s", diag.text);
    cr_assert_eq(try_schema(policy, schema_text(schema), &again, &diag), 0, "%s", diag.text);
    cr_assert_str_eq(schema_text(schema), schema_text(again));

    enum schema_fit fit = schema_check(schema, value, &(long){DEEDS_BUDGET}, why);
    cr_assert_eq(schema_check(again, value, &(long){DEEDS_BUDGET}, NULL), fit);
    return fit;
}

static void assert_fits(const char *schema, enum schema_fit fit, const char *const *values)
{
    for (; *values; values++)
        cr_assert_eq(check(schema, *values, NULL), fit, "%s under %s", *values, schema);
}

Test(schema, each_keyword_takes_what_it_should_and_no_more)
{
    const char *const cases[][3] = {
        {REFUND, "{\"amount\": 50.0, \"note\": 1}", "{\"amount\": 50.01}"},
        {REFUND, "{\"amount\": -1e300}", "{}"},
        {"{type: [integer, null]}", "1e3", NULL},
        {"{type: [string, \"null\"], maxLength: 1}", "null", "\"ab\""},
        {"{enum: [1, \"2\", true, null, a b]}", "\"a b\"", NULL},
        {"{enum: [a, null]}", "null", "\"b\""},
        {"{enum: [1, \"2\"]}", "1.0", "null"},
        {"{const: 1234567890123456789}", "1234567890123456789", "1234567890123450000"},
        {"{const: \"\"}", "\"\"", "\"\\u0000\""},
        {"{const: false}", "false", "true"},
        {"{minimum: 0.1}", "0.1", "0.09"},
        {"{exclusiveMinimum: 0}", "1e-9", "0"},
        {"{exclusiveMaximum: 9007199254740993}", "9007199254740992", "9007199254740993"},
        {"{minLength: 2, maxLength: 2}", "\"\\u00e9\\ud83d\\ude00\"", "\"\\u00e9\""},
        {"{pattern: '^/docs/[a-z]+$'}", "\"/docs/a\"", "\"/docs/a\\n\""},
        {"{pattern: 'b\\u00e9'}", "\"ab\\u00e9c\"", "\"abec\""},
        {"{minItems: 1, items: {minimum: 1}}", "[1, 2]", "[1, 0]"},
        {"{maxItems: 1}", "[]", "[1, 2]"},
        {"{minProperties: 1, maxProperties: 1}", "{\"a\": 1}", "{}"},
        {"{properties: {a: true}, additionalProperties: false}", "{\"a\": 1}", "{\"b\": 1}"},
        {"{additionalProperties: {maximum: 1}}", "{\"a\": 1}", "{\"a\": 2}"},
        {"{anyOf: [{type: string}, {maximum: 1}]}", "\"a\"", NULL},
        {"{anyOf: [{maximum: 1}, {minimum: 3}]}", "3", "2"},
        {"{allOf: [{minimum: 1}, {maximum: 3}], title: x}", "2", "4"},
        {"{not: {pattern: '\\.\\.'}}", "\"a.b\"", "\"a/../b\""},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        assert_fits(cases[i][0], SCHEMA_MATCH, WORDS(cases[i][1]));
        assert_fits(cases[i][0], SCHEMA_MISMATCH, WORDS(cases[i][2]));
    }
}

Test(schema, what_a_lenient_server_could_read_either_way_is_unsure)
{
    assert_fits(REFUND, SCHEMA_UNSURE,
                WORDS("{\"amount\": \"5000\"}", "{\"amount\": [5000]}", "{\"Amount\": 5000}",
                      "{\"amount\": 5, \"AMOUNT\": 5000}", "{\"amount\": 5, \"a_mount\": 5000}"));
    assert_fits("{properties: {ask: {const: 1}}}", SCHEMA_UNSURE,
                WORDS("{\"a\\u017f\\u212a\": 2}", "{\"ask\": \"1\"}", "{\"\\uff41sk\": 2}"));
    assert_fits("{properties: {id: {const: 1}}}", SCHEMA_UNSURE, WORDS("{\"\\u0131d\": 2}"));
    assert_fits("{enum: [0, root]}", SCHEMA_UNSURE, WORDS("\"0\""));
    assert_fits("{const: 1234567890123456789}", SCHEMA_UNSURE,
                WORDS("1234567890123456789.0", "1234567890123456790"));
    assert_fits("{const: 1234567890123456768}", SCHEMA_UNSURE, WORDS("1234567890123456789.0"));
    assert_fits("{type: [number, string], maximum: 50}", SCHEMA_UNSURE, WORDS("\"5000\""));
    assert_fits("{maximum: 50}", SCHEMA_UNSURE, WORDS("\"5000\"", "null"));
    assert_fits("{not: {type: number, minimum: 50}}", SCHEMA_UNSURE, WORDS("\"5000\""));
    assert_fits("{properties: {id: true, ID: true}}", SCHEMA_MATCH, WORDS("{\"ID\": 1}"));
}

Test(schema, a_pattern_that_backtracks_runs_out_of_steps)
{
    assert_fits("{pattern: '^(a+)+$'}", SCHEMA_UNSURE,
                WORDS("\"aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa!\""));
}

Test(schema, the_failure_is_named_without_the_value)
{
    const char *const cases[][3] = {
        {REFUND, "{\"amount\": 51}", "amount fails `maximum`"},
        {REFUND, "{}", "amount fails `required`"},
        {REFUND, "[]", "the value fails `type`"},
        {"{additionalProperties: false}", "{\"loot\": 1}",
         "the value fails `additionalProperties`"},
        {"{properties: {to: {items: {const: a}}}}", "{\"to\": [\"b\"]}", "to.* fails `const`"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_BUFFER struct buffer why = BUFFER(256);

        cr_assert_neq(check(cases[i][0], cases[i][1], &why), SCHEMA_MATCH);
        cr_assert_str_eq(buffer_string(&why), cases[i][2]);
    }
}

Test(schema, what_it_does_not_check_is_refused)
{
    const char *const cases[][2] = {
        {"{format: email}", "does not check the keyword \"format\""},
        {"{$ref: '#/a'}", "does not check the keyword \"$ref\""},
        {"{items: {maxlength: 1}}", "did you mean \"maxLength\""},
        {"{oneOf: [true]}", "did you mean \"anyOf\""},
        {"{amount: {maximum: 50}}", "put it under `properties`"},
        {"{maximum: \"50\"}", "takes a number"},
        {"{maximum: 99999999999999999999}", "too large"},
        {"{maxLength: -1}", "whole number"},
        {"{type: float}", "unknown value"},
        {"{enum: []}", "is empty"},
        {"{enum: [[1]]}", "a text, a number"},
        {"{const: 'a '}", "end with a blank"},
        {"{pattern: '('}", "invalid `pattern`"},
        {"{required: true}", "lists names"},
        {"{properties: [a]}", "maps names"},
        {"{properties: {a: string}}", "a schema is a mapping"},
        {"{items: [{type: string}]}", "a schema is a mapping"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO(policy) struct policy *policy = policy_new();
        const struct schema *schema = NULL;
        struct diag diag;

        cr_assert_eq(try_schema(policy, cases[i][0], &schema, &diag), -EINVAL, "%s", cases[i][0]);
        cr_assert(strstr(diag.text, cases[i][1]), "%s", diag.text);
    }
}
