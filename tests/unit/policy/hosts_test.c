#include "tests/unit/policy/support.h"

static void assert_rule(const struct policy *policy, const char *url, enum reason reason,
                        const char *rule)
{
    struct verdict verdict = judge(policy, "GET", url);

    cr_expect_eq(verdict.reason, reason, "%s: %s", url, reason_word(verdict.reason));
    cr_expect_str_eq(verdict.rule, rule, "%s: %s", url, verdict.rule);
}

Test(policy_hosts, a_version_alone_denies_everything)
{
    AUTO(policy) struct policy *policy = load("version: 1");

    assert_rule(policy, "api.test", REASON_HOST_NOT_ALLOWED, RULE_DEFAULT);
    cr_assert_eq(judge_name(policy, "api.test").action, ACTION_DENY);
    cr_assert_eq(policy->port_count, 0);
}

Test(policy_hosts, the_most_specific_entry_applies_in_any_order)
{
    AUTO(policy)
    struct policy *policy = load(EGRESS "- host: '**.ok.test'\n"
                                        "- host: a.b.ok.test\n"
                                        "- host: '**.b.ok.test'\n"
                                        "- host: '*.b.ok.test'\n"
                                        "- host: '*.one.test'\n");

    assert_rule(policy, "a.b.ok.test", REASON_ALLOWED, "egress[1]");
    assert_rule(policy, "c.b.ok.test", REASON_ALLOWED, "egress[3]");
    assert_rule(policy, "x.c.b.ok.test", REASON_ALLOWED, "egress[2]");
    assert_rule(policy, "b.ok.test", REASON_ALLOWED, "egress[0]");
    assert_rule(policy, "ok.test", REASON_HOST_NOT_ALLOWED, RULE_DEFAULT);
    assert_rule(policy, "a.notok.test", REASON_HOST_NOT_ALLOWED, RULE_DEFAULT);
    assert_rule(policy, "a.b.one.test", REASON_HOST_NOT_ALLOWED, RULE_DEFAULT);
}

Test(policy_hosts, are_chosen_for_each_port)
{
    AUTO(policy)
    struct policy *policy = load(EGRESS "- {host: api.test, protocol: http}\n"
                                        "- {host: '*.test', ports: [8443, 80, 443, 8443]}\n");

    assert_rule(policy, "http://api.test", REASON_ALLOWED, "egress[0]");
    assert_rule(policy, "https://api.test:80", REASON_PROTOCOL_NOT_ALLOWED, "egress[0]");
    assert_rule(policy, "https://api.test:8443", REASON_ALLOWED, "egress[1]");
    assert_rule(policy, "https://api.test:9", REASON_PORT_NOT_ALLOWED, RULE_DEFAULT);

    cr_assert_eq(policy->port_count, 3);
    cr_assert_arr_eq(policy->ports, ((uint16_t[]){80, 443, 8443}), 3 * sizeof(uint16_t));
    cr_assert(policy_port_speaks(policy, 80, PROTOCOL_HTTP));
    cr_assert(policy_port_speaks(policy, 80, PROTOCOL_HTTPS));
    cr_assert_not(policy_port_speaks(policy, 443, PROTOCOL_HTTP));
}

Test(policy_hosts, a_denial_without_ports_closes_every_port_and_the_name)
{
    AUTO(policy)
    struct policy *policy = load(EGRESS "- {host: '*.test', ports: [443, 8443]}\n"
                                        "- {host: '*.test', protocol: http}\n"
                                        "- {host: 'https://bad.test/', action: deny}\n");

    assert_rule(policy, "https://bad.test:8443", REASON_DENIED_BY_RULE, "egress[2]");
    assert_rule(policy, "http://bad.test", REASON_DENIED_BY_RULE, "egress[2]");
    cr_assert_eq(judge_name(policy, "bad.test").reason, REASON_DENIED_BY_RULE);
}

Test(policy_hosts, a_name_resolves_only_while_some_port_is_open)
{
    AUTO(policy)
    struct policy *policy = load(EGRESS "- {host: '*.test', ports: [443, 8443]}\n"
                                        "- {host: half.test, action: deny, ports: [443, 9]}\n"
                                        "- {host: shut.test, action: deny, ports: [443, 8443]}\n");

    cr_assert_eq(judge_name(policy, "half.test").action, ACTION_ALLOW);
    cr_assert_eq(judge_name(policy, "shut.test").action, ACTION_DENY);
    cr_assert_eq(policy->port_count, 2);
}

Test(policy_hosts, a_tie_is_refused)
{
    assert_refused(SLICE(EGRESS "- host: a.test\n- host: A.test.\n"), "p.yaml:4:3: a.test already");
    assert_refused(SLICE(EGRESS "- host: a.test:9\n- {host: a.test, action: deny}"), "egress[0]");
    assert_refused(SLICE(EGRESS "- {host: a.test, action: deny}\n- host: a.test:9"), "egress[0]");
}

Test(policy_hosts, no_wildcard_covers_keyweirs_own_name)
{
    AUTO(policy) struct policy *policy = load(EGRESS "- host: '**.internal'\n");

    assert_rule(policy, HOSTNAME_INTERNAL, REASON_HOST_NOT_ALLOWED, RULE_DEFAULT);
}

Test(policy_hosts, are_found_among_thousands_and_under_the_deepest_name)
{
    AUTO_BUFFER struct buffer text = BUFFER(POLICY_MAX_SIZE);
    AUTO_BUFFER struct buffer name = BUFFER(HOSTNAME_MAX_SIZE);

    buffer_format(&text, EGRESS);
    for (int i = 0; i < 2000; i++)
        buffer_format(&text, "- host: h%d.test\n", i);
    for (buffer_format(&name, "a"); name.size < HOSTNAME_MAX_SIZE; buffer_format(&name, ".a"))
        buffer_format(&text, "- host: '**.%s'\n- host: '*.%s'\n", name.data, name.data);

    AUTO(policy) struct policy *policy = load(text.data);
    assert_rule(policy, "h1999.test", REASON_ALLOWED, "egress[1999]");
    assert_rule(policy, name.data, REASON_ALLOWED, "egress[2251]");
}
