#include "tests/unit/policy/support.h"
#include "userspace/policy/glob.h"

#define AMPLE_BUDGET 100000

static void assert_all(const struct policy *policy, const char *const *targets, enum reason reason)
{
    for (; *targets; targets++)
        assert_reason(policy, "GET", *targets, reason);
}

Test(policy_paths, stars_stay_in_a_segment_and_double_stars_span_any_number)
{
    const struct {
        const char *pattern;
        const char *path;
        bool matches;
    } cases[] = {
        {"/", "/", true},
        {"/", "/a", false},
        {"/**", "/", true},
        {"/a/**", "/a", true},
        {"/a/**", "/a/b/c", true},
        {"/a/**", "/ab", false},
        {"/a/*", "/a/", true},
        {"/a/*", "/a", false},
        {"/a/*", "/a/b/c", false},
        {"/a", "/a/", false},
        {"/a/**/z", "/a/z", true},
        {"/a/**/z", "/a/z/b/z", true},
        {"/a/**/z", "/a/z/b", false},
        {"/**/a/**/**", "/x/a", true},
        {"/**/*.tar.*", "/x/y.tar.tar.gz", true},
        {"/v*a*b", "/vabab", true},
        {"/v*a*b", "/vaba", false},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        long budget = AMPLE_BUDGET;

        cr_expect_eq(
            glob_match(slice_of(cases[i].pattern), slice_of(cases[i].path), false, &budget),
            cases[i].matches, "%s on %s", cases[i].pattern, cases[i].path);
    }
}

Test(policy_paths, a_last_byte_that_some_servers_drop_is_ambiguous)
{
    AUTO(policy)
    struct policy *policy = load(HTTP_RULES "  - deny: GET /admin\n  - allow: GET /**\n");

    assert_all(policy, WORDS("/admin\x85", "/admin\xa0", "/admin\xa0?a"), REASON_AMBIGUOUS_REQUEST);
    assert_all(policy, WORDS("/admin%A0", "/\xa0/admin", "/a?\xa0"), REASON_ALLOWED);
}

Test(policy_paths, the_first_matching_rule_wins_and_no_match_denies)
{
    AUTO(policy)
    struct policy *policy = load(HTTP_RULES "  - allow: GET /a/open\n"
                                            "  - {deny: '* /a/**', name: shut}\n"
                                            "  - allow: get, head /**\n");

    cr_assert_str_eq(judge(policy, "GET", "api.test/a/open?x=/../").rule, "egress[0].http[0]");
    cr_assert_str_eq(judge(policy, "GET", "api.test/a/b").rule, "shut");
    assert_reason(policy, "GET", "/a/b", REASON_DENIED_BY_RULE);
    assert_reason(policy, "HEAD", "/b", REASON_ALLOWED);
    assert_reason(policy, "POST", "/b", REASON_NO_RULE_MATCHED);
}

Test(policy_paths, an_empty_list_denies_every_request)
{
    AUTO(policy) struct policy *policy = load(EGRESS "- {host: api.test, http: []}");

    assert_reason(policy, "GET", "/", REASON_NO_RULE_MATCHED);
}

Test(policy_paths, no_spelling_leaves_an_allowed_folder)
{
    AUTO(policy) struct policy *policy = load(HTTP_RULES "  - allow: GET /ok/**\n");

    assert_all(policy,
               WORDS("/ok/../admin", "/ok/%2e%2E/admin", "/ok/..%2fadmin", "/ok/..;/admin",
                     "/ok/..\\admin", "/ok/..%5cadmin", "/ok/%252e%252e%252fadmin",
                     "/ok/..%3b/admin", "/ok/a//../../admin", "/ok/%u002e./admin",
                     "/ok/..%20/admin", "/ok/..%00/a", "/ok/..#/a", "/ok/a%2fb/%2e%2e/%2e%2e/admin",
                     "/ok/;x/../admin", "/ok/..", "/ok/.%09./admin", "/ok/%c0%ae%c0%ae/admin",
                     "/admin/../ok/a", "/%6fk/a"),
               REASON_AMBIGUOUS_REQUEST);
    assert_all(policy,
               WORDS("/ok/a%20b", "/ok/@scope%2fpkg", "/ok/a/../b", "/ok//a;v=1", "/ok/100%",
                     "/ok/https%3A%2F%2Fa.test%2Fb%3Fc%3D%2520", "/ok/caf%C3%A9", "/ok/a..b/..."),
               REASON_ALLOWED);
    assert_all(policy, WORDS("/OK/a", "//admin", "/okay"), REASON_NO_RULE_MATCHED);
}

Test(policy_paths, no_spelling_gets_past_a_denial)
{
    AUTO(policy)
    struct policy *policy = load(HTTP_RULES "  - deny: GET /admin\n"
                                            "  - deny: GET /keys/\n"
                                            "  - deny: GET /a%2Fb\n"
                                            "  - allow: GET /**\n");

    assert_all(policy,
               WORDS("/admin/", "/ADMIN", "//admin", "/./admin", "/%61dmin", "/admin;x", "/\\admin",
                     "/admin;/x", "/admin%3fx", "/admin%20", "/admin/.", "//x/admin", "/admin.",
                     "/x/..%2F%2541dmin//", "/keys", "/a/b", "///x/admin", "/\\/x/admin"),
               REASON_AMBIGUOUS_REQUEST);
    assert_all(policy, WORDS("/admin", "/admin?x", "/a%2fb"), REASON_DENIED_BY_RULE);
    assert_all(policy, WORDS("/@scope%2fpkg", "/administrator", "/admin/x"), REASON_ALLOWED);
}

Test(policy_paths, a_rule_may_hold_escapes_without_opening_what_they_decode_to)
{
    AUTO(policy)
    struct policy *policy = load(HTTP_RULES "  - allow: GET /p/acme%2Fapp/**\n"
                                            "  - allow: GET /wiki/café\n"
                                            "  - allow: GET /open/**\n");

    assert_all(policy, WORDS("/p/acme%2fapp/a%20b", "/wiki/caf%c3%a9", "/wiki/café"),
               REASON_ALLOWED);
    assert_reason(policy, "GET", "/p/acme/app/x", REASON_NO_RULE_MATCHED);
    assert_reason(policy, "GET", "/open/../p/acme/app/x", REASON_AMBIGUOUS_REQUEST);
}

Test(policy_paths, a_host_without_rules_takes_any_path_but_no_tunnel_or_echo)
{
    AUTO(policy) struct policy *policy = load(EGRESS "- host: api.test");

    assert_all(policy, WORDS("/a/..%2f..;/\\b", "//", "*"), REASON_ALLOWED);
    assert_reason(policy, "trace", "/", REASON_METHOD_REFUSED);
    assert_reason(policy, "CONNECT", "api.test:443", REASON_METHOD_REFUSED);
    assert_reason(policy, "POST", "/?_method=TRACE", REASON_METHOD_REFUSED);
    assert_reason(policy, "GET", "a", REASON_MALFORMED_REQUEST);
}

Test(policy_paths, every_method_that_a_server_could_act_on_is_judged)
{
    AUTO(policy)
    struct policy *policy = load(HTTP_RULES "  - deny: DELETE /**\n"
                                            "  - allow: '* /**'\n");
    struct destination destination = destination_of("api.test");
    struct operation operation = {&destination, SLICE("GET"), SLICE("/a"), {SLICE("HEAD")}, 1};

    cr_assert_eq(policy_judge(policy, &operation).reason, REASON_ALLOWED);
    cr_assert_not(operation_is_write(&operation));

    operation.overrides[operation.override_count++] = SLICE("GET, delete");
    cr_assert_eq(policy_judge(policy, &operation).reason, REASON_AMBIGUOUS_REQUEST);
    cr_assert(operation_is_write(&operation));

    assert_reason(policy, "Delete", "/a", REASON_AMBIGUOUS_REQUEST);
    assert_reason(policy, "POST", "/a?x=1&%5Fmethod=DELETE", REASON_AMBIGUOUS_REQUEST);
    assert_reason(policy, "POST", "/a?_method=a,b,c,d,e,f,g,h,i", REASON_AMBIGUOUS_REQUEST);
    assert_reason(policy, "POST", "/a?x=1;_method=DELETE", REASON_AMBIGUOUS_REQUEST);
    assert_reason(policy, "POST", "/a?+%20_method=DELETE", REASON_AMBIGUOUS_REQUEST);
    assert_reason(policy, "POST", "/a?pay_method=DELETE", REASON_ALLOWED);
}

Test(policy_paths, a_request_that_costs_too_much_to_judge_is_refused)
{
    AUTO_BUFFER struct buffer text = BUFFER(POLICY_MAX_SIZE);
    AUTO_BUFFER struct buffer long_path = BUFFER(POLICY_MAX_SIZE);
    AUTO_BUFFER struct buffer deep_escape = BUFFER(POLICY_MAX_SIZE);

    buffer_format(&text, HTTP_RULES);
    for (int i = 0; i < 200; i++)
        buffer_format(&text, "  - deny: GET /**/a/**/a/**/*a*a*a/a/a/a/a/a/a/%d\n", i);
    buffer_format(&text, "  - allow: GET /**\n");
    for (int i = 0; i < 8000; i++)
        buffer_format(&long_path, "/aaa/a");
    buffer_format(&deep_escape, "/%%");
    for (int i = 0; i < 200; i++)
        buffer_format(&deep_escape, "25");

    AUTO(policy) struct policy *policy = load(text.data);
    assert_reason(policy, "GET", "/a/a/a/a/a", REASON_ALLOWED);
    assert_reason(policy, "GET", long_path.data, REASON_AMBIGUOUS_REQUEST);
    assert_reason(policy, "GET", deep_escape.data, REASON_AMBIGUOUS_REQUEST);

    AUTO(policy) struct policy *open = load(HTTP_RULES "  - allow: GET /**\n");
    assert_reason(open, "GET", deep_escape.data, REASON_ALLOWED);
}

Test(policy_paths, a_denial_that_would_match_nothing_does_not_pass_in_silence)
{
    assert_refused(SLICE(HTTP_RULES "  - deny: WRITE /**\n"), "is not a method");

    for (const char *const *path = WORDS("/a,/b", "/a|/b", "/u/[0-9]+", "/u/<id>", "/u/{id}.json");
         *path; path++) {
        AUTO_BUFFER struct buffer text = BUFFER(POLICY_MAX_SIZE);

        buffer_format(&text, HTTP_RULES "  - deny: GET %s\n  - allow: GET /**\n", *path);
        AUTO(policy) struct policy *policy = load(text.data);
        cr_expect_eq(policy->warning_count, 1, "%s", *path);
    }
}

Test(policy_paths, a_rule_has_few_methods)
{
    assert_refused(SLICE(HTTP_RULES "  - deny: A,B,C,D,E,F,G,H,I,J,K,L,M,N,O,P,Q /**\n"),
                   "more than 16 methods");
}
