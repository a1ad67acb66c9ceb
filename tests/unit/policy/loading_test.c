#include <string.h>

#include "tests/unit/policy/support.h"

Test(policy_loading, spellings_of_one_policy_have_one_hash)
{
    AUTO(policy)
    struct policy *plain =
        load(EGRESS "- host: xn--bcher-kva.test\n  ports: [8443]\n  http:\n  - allow: GET,PUT /a\n"
                    "files: {read: [/😀]}");
    const char *const *texts = WORDS(
        "\ufeff---\r\nversion: '1'\r\nfiles: {read: /😀}\r\negress:\r\n- host: BÜCHER.Test.\r\n"
        "  ports: '8443.0'\r\n  http: {allow: 'get, put  /a'}\r\n---\r\n",
        "{version: 1.0, files: {read: /😀}, egress: {host: 'HTTPS://bücher.test:8443/', "
        "action: Allow, http: [{allow: 'GET|PUT /a'}]}}",
        "\t{\n\t\"version\"\n:1,\"files\":{\"read\":[\"\\/\\ud83d\\ude00\"]},\"egress\":[{\"host\":"
        "\"b\\u00fccher.test:8443\",\"http\":[{\"allow\":\"GET,PUT \\/a\"}]}]}");

    for (; *texts; texts++) {
        AUTO(policy) struct policy *policy = load(*texts);

        cr_expect_str_eq(policy->json, plain->json);
        cr_expect_str_eq(policy->hash, plain->hash);
    }
}

Test(policy_loading, a_credential_has_defaults)
{
    AUTO(policy)
    struct policy *policy = load(
        "version: 1\ncredentials:\n"
        "  a: {from: 'env:TOKEN'}\n"
        "  b: {from: 'file:~/b', header: X-Key, value: 'Key {}', absent: skip, foreign: deny,\n"
        "      placeholder: {prefix: sk-live-, length: '64'}}\n");
    const struct credential *a = &policy->credentials[0];
    const struct credential *b = &policy->credentials[1];

    cr_assert(a->source == SOURCE_ENV && a->inject_when_absent && a->foreign == FOREIGN_REPLACE);
    cr_assert_str_eq(a->placeholder_env, "TOKEN");
    cr_assert_str_eq(a->placeholder_prefix, "keyweir_");
    cr_assert_eq(a->placeholder_length, 40);
    cr_assert(!a->header && !a->value);

    cr_assert(b->source == SOURCE_FILE && !b->inject_when_absent && b->foreign == FOREIGN_DENY);
    cr_assert_str_eq(b->location, "~/b");
    cr_assert_str_eq(b->value, "Key {}");
    cr_assert_null(b->placeholder_env);
    cr_assert_eq(b->placeholder_length, 64);
}

Test(policy_loading, warns_of_what_is_probably_not_meant)
{
    const char *const cases[][2] = {
        {"version: 1\ncredentials: {a: {from: 'env:A'}}", "no entry lends"},
        {HTTP_RULES "  - allow: '* /a/**'\n  - deny: GET /a/b", "never applies"},
        {EGRESS "- {host: a.test, ports: [80, 443]}", "HTTPS on port 80"},
        {EGRESS "- {host: a.test, action: deny, protocol: http}", "every protocol"},
        {HTTP_RULES "  - allow: GET /users/:id", "matches only itself"},
        {HTTP_RULES "  - deny: DELETE /**", "allow nothing"},
        {EGRESS "- host: localhost", "the sandbox itself"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO(policy) struct policy *policy = load(cases[i][0]);

        cr_assert_eq(policy->warning_count, 1, "%s", cases[i][0]);
        cr_expect(strstr(policy->warnings[0], cases[i][1]), "%s", policy->warnings[0]);
    }
}

static void assert_loads_or_is_located(const char *text)
{
    AUTO(policy) struct policy *policy = NULL;
    struct diag diag = {""};

    if (policy_parse(slice_of(text), "p.yaml", &policy, &diag) == 0)
        policy_free(load(text));
    else if (strncmp(diag.text, "p.yaml:", strlen("p.yaml:")) != 0)
        cr_assert_fail("%s gave: %s", text, diag.text);
}

Test(policy_loading, any_cut_or_changed_byte_gives_a_policy_or_a_located_error)
{
    const char replacements[] = "\"[{:*%\\\xff";
    const char *const *texts = WORDS(
        HTTP_RULES "  - {deny: 'GET /a%2f*', name: n}\n  ports: [1]\n  addresses: 10.0.0.0/8\n"
                   "credentials: {c: {from: 'env:C', placeholder: {length: 30}}}\n",
        "{\"version\": 1, \"egress\": [{\"host\": \"\\u00e9.test\", \"ports\": [1]}]}");

    for (; *texts; texts++) {
        for (size_t offset = 0; (*texts)[offset]; offset++) {
            AUTO_FREE char *text = strdup(*texts);

            /* The last replacement is the terminator, which cuts the text. */
            for (size_t i = 0; i < sizeof(replacements); i++) {
                text[offset] = replacements[i];
                assert_loads_or_is_located(text);
            }
        }
    }
}
