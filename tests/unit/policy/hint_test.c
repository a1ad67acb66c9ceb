#include <string.h>

#include "tests/unit/policy/support.h"
#include "userspace/policy/hint.h"

#define HINT_SIZE 1024

static struct buffer hint_for(enum reason reason, const char *url, const char *rule,
                              const char *target)
{
    struct destination destination = destination_of(url);
    struct buffer hint = BUFFER(HINT_SIZE);

    policy_hint(&(struct denial){reason, &destination, SLICE("PUT"), slice_of(target), rule},
                &hint);
    return hint;
}

Test(policy_hint, names_a_flag_that_allows_the_destination)
{
    const char *const cases[][2] = {
        {"https://a.test", "a.test"},
        {"https://a.test:8443", "a.test:8443"},
        {"http://a.test", "a.test:80"},
        {"http://a.test:443", "http://a.test:443"},
        {"https://a.test:80", "https://a.test:80"},
        {"https://10.0.0.1:9", "10.0.0.1:9"},
        {"https://[2001:db8::1]", "'[2001:db8::1]'"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_BUFFER struct buffer hint = hint_for(REASON_HOST_NOT_ALLOWED, cases[i][0], NULL, NULL);
        char *position = NULL;

        cr_assert(slice_starts_with(buffer_slice(&hint), SLICE("add --allow ")));
        char *argument = strtok_r(hint.data + strlen("add --allow "), " ", &position);
        cr_assert_str_eq(argument, cases[i][1]);

        AUTO(policy)
        struct policy *policy =
            load_flags(NULL, WORDS("--allow", strtok_r(argument, "'", &position)));
        cr_assert_eq(judge(policy, "GET", cases[i][0]).action, ACTION_ALLOW);
    }
}

Test(policy_hint, names_a_rule_that_allows_the_request_and_repeats_nothing_harmful)
{
    const char *const cases[][2] = {
        {"/", "PUT /"},
        {"/a/b%2Fc?token=hunter2", "PUT /a/b%2Fc"},
        {"/a/`x`\"/\x1b[2J/b", "PUT /a/*/*/b"},
        {"/hook/0123456789abcdef0123456789", "PUT /hook/*"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_BUFFER struct buffer hint =
            hint_for(REASON_NO_RULE_MATCHED, "api.test", "egress[0]", cases[i][0]);
        AUTO_BUFFER struct buffer text = BUFFER(HINT_SIZE);

        buffer_format(&text, "add `- allow: \"%s\"` to the http rules of egress[0]", cases[i][1]);
        cr_assert_str_eq(hint.data, text.data);

        buffer_truncate(&text, 0);
        buffer_format(&text, HTTP_RULES "  - allow: \"%s\"", cases[i][1]);
        AUTO(policy) struct policy *policy = load(text.data);
        assert_reason(policy, "PUT", cases[i][0], REASON_ALLOWED);
    }
}

Test(policy_hint, is_empty_when_no_rule_could_help)
{
    struct buffer hints[] = {
        hint_for(REASON_PROTOCOL_NOT_ALLOWED, "198.51.100.1:123", RULE_DEFAULT, NULL),
        hint_for(REASON_PORT_NOT_ALLOWED, "240.0.0.1", NULL, NULL),
        hint_for(REASON_PORT_NOT_ALLOWED, "169.254.107.1:22", NULL, NULL),
        hint_for(REASON_HOST_NOT_ALLOWED, HOSTNAME_INTERNAL, NULL, NULL),
        hint_for(REASON_METHOD_REFUSED, "a.test", "egress[0]", "/"),
    };

    for (size_t i = 0; i < ARRAY_SIZE(hints); i++)
        cr_expect_eq(hints[i].size, 0, "%s", hints[i].data);
}

Test(policy_hint, names_the_internal_address_to_list)
{
    AUTO_BUFFER struct buffer hint = BUFFER(HINT_SIZE);
    struct destination destination = destination_of("a.test");
    struct address address = address_of("fd00::1");

    policy_hint(&(struct denial){REASON_INTERNAL_ADDRESS, &destination, .address = &address},
                &hint);
    cr_assert_str_eq(hint.data, "add `addresses: [\"fd00::1\"]` to the policy's entry for a.test");
}
