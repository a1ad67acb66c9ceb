#include "tests/unit/policy/support.h"
#include "userspace/policy/http_rule.h"

#define ENTRY EGRESS "- host: api.test\n  "

static enum tier tier_of(const struct policy *policy, const char *method, const char *url)
{
    struct verdict verdict = judge(policy, method, url);

    return verdict_tier(&verdict);
}

Test(tiers, the_first_matching_rule_gives_the_tier)
{
    AUTO(policy)
    struct policy *policy = load(HTTP_RULES "  - allow: GET /**\n"
                                            "  - {review: POST /notes, rate: 10/h}\n"
                                            "  - {approve: POST /pay, approver: cfo}\n");

    cr_assert_eq(tier_of(policy, "GET", "https://api.test/pay"), TIER_ALLOW);
    cr_assert_eq(tier_of(policy, "POST", "https://api.test/notes"), TIER_REVIEW);
    cr_assert_eq(tier_of(policy, "PUT", "https://api.test/pay"), TIER_DENY);

    struct verdict verdict = judge(policy, "POST", "https://api.test/pay");
    cr_assert_eq(verdict_tier(&verdict), TIER_APPROVE);
    cr_assert_eq(verdict.duty_count, 1);
    cr_assert_eq(verdict.duties[0].count, 1);
    cr_assert_str_eq(verdict.duties[0].rule->approver, "cfo");
}

Test(tiers, no_spelling_of_a_path_gets_past_an_approval)
{
    AUTO(policy)
    struct policy *policy =
        load(HTTP_RULES "  - approve: GET,POST /pay\n  - allow: GET,POST,WEBSOCKET /**\n");

    for (const char *const *path = WORDS("/PAY", "/pay/", "//pay", "/x/../pay", "/pay;x"); *path;
         path++)
        assert_reason(policy, "POST", *path, REASON_AMBIGUOUS_REQUEST);
    assert_reason(policy, "GET", "/other?_method=POST", REASON_ALLOWED);
    assert_reason(policy, "WEBSOCKET", "/pay", REASON_AMBIGUOUS_REQUEST);
    assert_reason(policy, "WEBSOCKET", "/other", REASON_ALLOWED);
}

Test(tiers, no_spelling_of_a_path_gets_past_a_rate)
{
    AUTO(policy)
    struct policy *policy =
        load(HTTP_RULES "  - {allow: POST /mail, rate: 1/h}\n  - allow: POST /**\n");

    cr_assert_eq(judge(policy, "POST", "https://api.test/other").duty_count, 0);
    for (const char *const *url = WORDS("https://api.test/MAIL", "https://api.test/x/../mail/");
         *url; url++) {
        struct verdict verdict = judge(policy, "POST", *url);

        cr_assert_eq(verdict.duty_count, 1, "%s", *url);
        cr_assert_eq(verdict.duties[0].count, 1);
    }
}

Test(tiers, a_rule_with_conditions_hides_no_denial)
{
    AUTO(policy)
    struct policy *policy =
        load(HTTP_RULES "  - review: POST /A\n  - deny: POST /a\n  - review: POST /**\n");

    assert_reason(policy, "POST", "/a/", REASON_AMBIGUOUS_REQUEST);
}

Test(tiers, an_entry_s_action_is_the_least_that_its_requests_get)
{
    AUTO(policy)
    struct policy *policy = load(ENTRY "action: review\n  approver: team\n  http:\n"
                                       "  - allow: GET /**\n  - approve: POST /**\n");

    struct verdict read = judge(policy, "GET", "https://api.test/");
    cr_assert_eq(verdict_tier(&read), TIER_REVIEW);
    cr_assert_str_eq(read.rule, "egress[0]");

    struct verdict write = judge(policy, "POST", "https://api.test/");
    cr_assert_eq(verdict_tier(&write), TIER_APPROVE);
    cr_assert_str_eq(write.rule, "egress[0].http[1]");
    cr_assert_str_eq(write.duties[0].rule->approver, "team");

    cr_assert_eq(tier_of(policy, "PUT", "https://api.test/"), TIER_DENY);
    cr_assert_eq(judge_name(policy, "api.test").action, ACTION_ALLOW);
}

Test(tiers, the_duties_of_a_batch_add_up_and_are_bounded)
{
    struct rule rules[VERDICT_MAX_DUTIES + 1];
    struct verdict whole = verdict_of_rule(NULL, &(struct rule){"free", .read_only = true});

    for (size_t i = 0; i < ARRAY_SIZE(rules); i++)
        rules[i] = (struct rule){"held", .tier = TIER_APPROVE};

    struct verdict first = verdict_of_rule(NULL, &rules[0]);
    verdict_join(&whole, &first);
    verdict_join(&whole, &first);
    cr_assert_str_eq(whole.rule, "held");
    cr_assert_eq(whole.duties[0].count, 2);
    cr_assert_not(whole.is_read_only);

    for (size_t i = 1; i < ARRAY_SIZE(rules); i++) {
        struct verdict part = verdict_of_rule(NULL, &rules[i]);

        cr_assert_eq(whole.action, ACTION_ALLOW);
        verdict_join(&whole, &part);
    }
    cr_assert_eq(whole.reason, REASON_TOO_MANY_OPERATIONS);
}

Test(tiers, a_rule_s_digest_outlasts_a_move_and_a_new_name)
{
    AUTO(policy) struct policy *before = load(HTTP_RULES "  - {allow: POST /a, rate: 1/h}\n");
    AUTO(policy)
    struct policy *after = load(HTTP_RULES "  - allow: POST /b\n  - {review: POST /a, name: a}\n");
    const struct http_rule *rules = after->entries[0].http_rules;

    cr_assert_eq(before->entries[0].http_rules[0].rule.digest, rules[1].rule.digest);
    cr_assert_neq(rules[0].rule.digest, rules[1].rule.digest);
}

Test(tiers, rates_and_the_timeout_are_read_as_people_write_them)
{
    AUTO(policy)
    struct policy *policy =
        load(ENTRY "rate: 5 / 10 min\n  upload: 50Mi/day\napproval: {timeout: 2m}\n");
    const struct egress_entry *entry = &policy->entries[0];

    cr_assert_str_eq(rate_format(QUANTITY_COUNT, entry->own.rate).text, "5/10m");
    cr_assert_str_eq(rate_format(QUANTITY_SIZE, entry->upload).text, "50Mi/d");
    cr_assert_eq(policy->approval_timeout, 120000);
}

Test(tiers, what_would_have_no_effect_is_refused)
{
    const char *const cases[][2] = {
        {HTTP_RULES "  - {allow: GET /, approver: a}", "nobody decides on `allow`"},
        {HTTP_RULES "  - {deny: GET /, rate: 1/h}", "lets nothing pass"},
        {HTTP_RULES "  - {review: GET /, approve: GET /}", "`review` or `approve`, not both"},
        {HTTP_RULES "  - {allow: GET /, rate: 10}", "it has no period"},
        {HTTP_RULES "  - {allow: GET /, rate: 0/h}", "deny the requests instead"},
        {HTTP_RULES "  - {allow: GET /, rate: 1/ms}", "from 1s to 31d"},
        {HTTP_RULES "  - {allow: GET /, rate: 1/fortnight}", "the unit is unknown"},
        {HTTP_RULES "  - {approve: GET /, approver: a b}", "invalid name"},
        {ENTRY "protocol: tls\n  action: approve", "no requests to hold"},
        {ENTRY "protocol: tcp\n  ports: [22]\n  upload: 1Mi/h", "no requests to hold"},
        {ENTRY "action: deny\n  rate: 1/h", "`rate` would have no effect"},
        {"version: 1\napproval: {timeout: 2d}", "at most 1d"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        assert_refused(slice_of(cases[i][0]), cases[i][1]);
}

Test(tiers, a_flag_does_not_outrank_a_wildcard_that_holds_requests)
{
    AUTO(policy) struct policy *policy = NULL;
    struct diag diag;

    cr_assert_lt(try_flags(EGRESS "- {host: \"*.api.test\", action: approve}",
                           WORDS("--allow", "a.api.test"), &policy, &diag),
                 0);
    cr_assert(strstr(diag.text, "holds, counts or inspects"), "%s", diag.text);
}

Test(tiers, a_rule_has_one_digest_however_its_port_is_written)
{
    AUTO(policy) struct policy *implied = load(ENTRY "http: [{approve: POST /pay}]");
    AUTO(policy)
    struct policy *written = load(ENTRY "ports: [443]\n  http: [{approve: POST /pay}]");

    cr_assert_eq(implied->entries[0].http_rules[0].rule.digest,
                 written->entries[0].http_rules[0].rule.digest);
}
