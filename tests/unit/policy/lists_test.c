#include <string.h>

#include "tests/unit/policy/support.h"
#include "userspace/policy/rule_list.h"

#define ENTRY EGRESS "- host: api.test\n  "
#define SMALL \
    "{type: object, required: [amount], properties: {amount: {type: number, maximum: 50}}}"

struct ruled {
    const char *deed;
    enum tier tier;
    const char *arguments;
};

static struct verdict judge_deed(const struct policy *policy, const struct ruled *asked,
                                 struct buffer *hint)
{
    const struct egress_entry *entry = &policy->entries[0];
    json_t *arguments = asked->arguments ? json_loads(asked->arguments, 0, NULL) : NULL;
    AUTO_DEED struct deed deed = {.arguments = arguments};
    long budget = DEEDS_BUDGET;
    struct diag diag;

    cr_assert_eq(deed_parse(&deed, entry->lists->dialect, TERM_WHOLE, slice_of(asked->deed), &diag),
                 0, "%s", diag.text);
    struct verdict verdict = rule_list_judge(entry->lists, entry, &deed, &budget, hint);
    json_decref(arguments);
    return verdict;
}

static void expect_tiers(const char *text, const struct ruled *cases)
{
    AUTO(policy) struct policy *policy = load(text);

    for (; cases->deed; cases++) {
        struct verdict verdict = judge_deed(policy, cases, NULL);

        cr_expect_eq(verdict_tier(&verdict), cases->tier, "%s %s: %s", cases->deed,
                     cases->arguments ?: "", tier_words[verdict_tier(&verdict)]);
    }
}

#define EXPECT_TIERS(text, ...) expect_tiers(text, (const struct ruled[]){__VA_ARGS__, {0}})

Test(lists, the_first_rule_that_fits_the_arguments_decides)
{
    EXPECT_TIERS(ENTRY "mcp: [allow: read_*, {allow: refund, arguments: " SMALL
                       "}, approve: refund]",
                 {"read_file", TIER_ALLOW}, {"tool read_a/b c", TIER_ALLOW}, {"write", TIER_DENY},
                 {"prompt read_file", TIER_DENY}, {"refund", TIER_ALLOW, "{\"amount\":50}"},
                 {"refund", TIER_APPROVE, "{\"amount\":50.5}"}, {"refund", TIER_APPROVE},
                 {"refund", TIER_APPROVE, "{\"amount\":\"20\"}"},
                 {"refund", TIER_APPROVE, "{\"amount\":20,\"Amount\":900}"});
}

Test(lists, arguments_that_a_server_could_read_as_denied_are_denied)
{
    EXPECT_TIERS(ENTRY "mcp: [{deny: run, arguments: {required: [force]}}, allow: run]",
                 {"run", TIER_ALLOW}, {"run", TIER_DENY, "{\"force\":1}"},
                 {"run", TIER_DENY, "{\"Force\":1}"});
}

Test(lists, no_spelling_of_a_name_gets_past_a_restriction)
{
    EXPECT_TIERS(ENTRY "mcp: [deny: kill, review: PAY*, approve: pay_all, allow: \"*\"]",
                 {"KILL", TIER_DENY}, {"\u212aill", TIER_DENY}, {"k\u0131ll", TIER_DENY},
                 {"\uff4bill", TIER_DENY}, {"Pay_All", TIER_APPROVE}, {"pay_one", TIER_REVIEW},
                 {"skill", TIER_ALLOW});
    EXPECT_TIERS(ENTRY "mcp: [approve: pay, allow: read]", {"PAY", TIER_DENY}, {"READ", TIER_DENY});
}

Test(lists, a_repository_is_the_same_with_and_without_its_suffix)
{
    EXPECT_TIERS(ENTRY "git: [deny: fetch acme/secret.git, approve: fetch acme/hr, "
                       "allow: fetch acme/*, allow: fetch My%20Team/**]",
                 {"fetch acme/app", TIER_ALLOW}, {"fetch acme/app.git", TIER_ALLOW},
                 {"fetch acme/secret", TIER_DENY}, {"fetch acme/SECRET.GIT", TIER_DENY},
                 {"fetch acme/secret/.git", TIER_DENY}, {"fetch acme/%73ecret", TIER_DENY},
                 {"fetch acme/secret.g\u0131t", TIER_DENY}, {"fetch acme/HR.git", TIER_APPROVE},
                 {"fetch acme/app/sub", TIER_DENY}, {"fetch My%20Team/_git/x", TIER_ALLOW},
                 {"push acme/app refs/heads/x", TIER_DENY});
}

Test(lists, a_push_and_a_deletion_have_their_own_rules)
{
    EXPECT_TIERS(ENTRY "git: [approve: push a/b refs/heads/main, allow: push a/b, "
                       "allow: delete a/b refs/heads/agent/*]",
                 {"push a/b refs/tags/v1", TIER_ALLOW}, {"push a/b refs/heads/Main", TIER_APPROVE},
                 {"delete a/b refs/heads/agent/x", TIER_ALLOW}, {"fetch a/b", TIER_DENY},
                 {"delete a/b refs/heads/agent/x/y", TIER_DENY},
                 {"delete a/b refs/heads/main", TIER_DENY});
}

Test(lists, a_resource_is_judged_in_every_reading)
{
    EXPECT_TIERS(
        ENTRY "mcp: [deny: \"resource file:///docs/hr/**\", "
              "allow: \"resource file:///docs/**\", allow: \"resource db://x?t=a\", "
              "allow: \"resource notes://*\"]",
        {"resource file:///docs/a/b%20c.md", TIER_ALLOW},
        {"resource file:///docs/%68r/pay", TIER_DENY}, {"resource file:///docs//HR/pay", TIER_DENY},
        {"resource file:///docs/hr%2fpay", TIER_DENY}, {"resource file:///docsx", TIER_DENY},
        {"resource db://x?t=a", TIER_ALLOW}, {"resource db://x?t=b", TIER_DENY},
        {"resource notes://a", TIER_ALLOW}, {"resource notes://a%2Fb", TIER_DENY});
    EXPECT_TIERS(ENTRY "mcp: [deny: \"resource file:///etc/**\", allow: resource *]",
                 {"resource file:/etc/passwd", TIER_DENY}, {"resource urn:a:b", TIER_ALLOW},
                 {"resource FILE://localhost/etc/passwd", TIER_DENY},
                 {"resource file://etc/passwd", TIER_DENY},
                 {"resource file:////etc/passwd", TIER_DENY},
                 {"resource file:///home/a", TIER_ALLOW});
}

Test(lists, no_spelling_of_an_authority_gets_past_a_restriction)
{
    EXPECT_TIERS(ENTRY "mcp: [deny: \"resource db://hr/**\", deny: \"resource db://me@x:5/**\", "
                       "approve: \"resource https://wiki/**\", deny: \"resource http://a:80/**\", "
                       "allow: resource *]",
                 {"resource db://@hr/a", TIER_DENY}, {"resource db://:@hr:/a", TIER_DENY},
                 {"resource db://hr:?a", TIER_DENY}, {"resource db://me:@x:005/a", TIER_DENY},
                 {"resource db://you@x:5/a", TIER_ALLOW}, {"resource db://hr:80/a", TIER_ALLOW},
                 {"resource https://wiki:443/a", TIER_APPROVE},
                 {"resource HTTPS:\\\\a@b@Wiki.:0443/a", TIER_APPROVE},
                 {"resource https://wiki:80/a", TIER_ALLOW}, {"resource db://", TIER_ALLOW},
                 {"resource http://a/b", TIER_DENY});
    EXPECT_TIERS(ENTRY "mcp: [allow: \"resource https://docs:*/**\", allow: \"resource at://*\"]",
                 {"resource https://docs:8443/a", TIER_ALLOW}, {"resource at://09:00", TIER_ALLOW},
                 {"resource https://docs:1@other/a", TIER_DENY});
}

Test(lists, only_a_fetch_a_query_and_a_read_only_rule_do_not_write)
{
    static const struct {
        const char *list;
        const char *deed;
        bool writes;
    } cases[] = {
        {ENTRY "mcp: [allow: a]", "a", true},
        {ENTRY "mcp: [{allow: a, read_only: true}]", "a", false},
        {ENTRY "git: [allow: fetch a]", "fetch a", false},
        {ENTRY "git: [allow: push a]", "push a refs/heads/x", true},
        {ENTRY "graphql: [allow: query *]", "query a", false},
        {ENTRY "graphql: [allow: mutation *]", "mutation a", true},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO(policy) struct policy *policy = load(cases[i].list);

        cr_expect_eq(judge_deed(policy, &(struct ruled){cases[i].deed}, NULL).is_read_only,
                     !cases[i].writes, "%s", cases[i].list);
    }
}

Test(lists, a_hint_names_the_rule_that_would_allow_it)
{
    AUTO(policy) struct policy *policy = load(ENTRY "mcp: [{allow: pay, arguments: " SMALL "}]");
    AUTO_BUFFER struct buffer hint = BUFFER(DIAG_SIZE);

    judge_deed(policy, &(struct ruled){"pay", .arguments = "{\"amount\":51}"}, &hint);
    cr_expect_str_eq(hint.data,
                     "send arguments that fit the rule egress[0].mcp[0] (amount fails "
                     "`maximum`), or add `- allow: \"pay\"` to the mcp rules of egress[0]");

    buffer_truncate(&hint, 0);
    judge_deed(policy, &(struct ruled){"prompt $(reboot)\""}, &hint);
    cr_expect_str_eq(hint.data, "add `- allow: \"prompt *\"` to the mcp rules of egress[0]");
}

Test(lists, spellings_of_one_policy_have_one_hash)
{
    AUTO(policy)
    struct policy *plain =
        load(ENTRY "git: [allow: push a/b refs/**]\n  mcp: [allow: x]\n  endpoints: {mcp: [/m]}");
    AUTO(policy)
    struct policy *other = load(
        ENTRY "git: {allow: \"PUSH  /a/b.git\"}\n  mcp: [allow: tool x]\n  endpoints: {mcp: /m/}");

    cr_expect_str_eq(plain->hash, other->hash);
    cr_expect(entry_judges_requests(&plain->entries[0]));
}

Test(lists, what_could_not_be_enforced_is_refused)
{
    static const char *const cases[][2] = {
        {ENTRY "mcp: []\n  graphql: []", "would both cover the whole host"},
        {ENTRY "mcp: []\n  graphql: []\n  endpoints: {mcp: /a/*, graphql: /A/b}", "the same path"},
        {ENTRY "endpoints: {mcp: /mcp}", "no list of rules named"},
        {ENTRY "git: []\n  endpoints: {git: /git}", "covers its own paths"},
        {ENTRY "mcp: []\n  endpoints: /mcp", "gives a list its path"},
        {ENTRY "mcp: []\n  endpoints: {mcp: []}", "is empty"},
        {ENTRY "mcp: []\n  endpoints: {mcp: \"https://api.test/mcp\"}", "starts with /"},
        {ENTRY "mcp: []\n  endpoints: {mcp: /a%2fb}", "in several ways"},
        {ENTRY "mcp: []\n  protocol: tls", "relayed unread"},
        {ENTRY "mcp: []\n  action: deny", "would have no effect"},
        {ENTRY "mcp: [allow: tools/call]", "has no operation"},
        {ENTRY "mcp: [allow: \"a,b\"]", "has no operation"},
        {ENTRY "mcp: [allow: resource]", "needs a URI"},
        {ENTRY "mcp: [allow: \"resource a://{id}\"]", "no {parameters}"},
        {ENTRY "mcp: [allow: [a, b]]", "takes one operation"},
        {ENTRY "git: [allow: psuh a/b]", "did you mean \"push\""},
        {ENTRY "git: [allow: push a/b main]", "written in full"},
        {ENTRY "git: [allow: push a/b refs/heads/a**]", "whole segment"},
        {ENTRY "git: [allow: fetch a/b refs/heads/main]", "cannot be narrowed to refs"},
        {ENTRY "git: [allow: \"fetch https://api.test/a/b\"]", "without the scheme"},
        {ENTRY "git: [{allow: push a/b, read_only: true}]", "always writes"},
        {ENTRY "graphql: [allow: query viewer.login]", "only one root field"},
        {ENTRY "graphql: [allow: query a b]", "one word too many"},
        {ENTRY "graphql: [{allow: query a, arguments: {}}]", "only an MCP tool or prompt"},
        {"version: 1\nextends: [github: {repository: a/b}]\negress: [{host: api.github.com, "
         "graphql: []}]",
         "would never apply"},
        {"version: 1\nextends: [github: {repository: a/b}]\negress: [{host: \"*.github.com\", "
         "git: []}]",
         "would outrank"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        assert_refused(slice_of(cases[i][0]), cases[i][1]);
}

#define AT_MCP "endpoints: {mcp: /mcp}\n  "

Test(lists, rules_that_never_apply_or_reach_too_far_are_warned_of)
{
    static const char *const cases[][2] = {
        {ENTRY AT_MCP "mcp: [allow: \"*\", deny: x]", "egress[0].mcp[0] matches first; move it"},
        {ENTRY "git: [allow: push a/*, allow: push a/b refs/heads/x]", "says the same"},
        {ENTRY "endpoints: {graphql: /**}\n  graphql: [deny: mutation *]", "allow nothing"},
        {ENTRY "graphql: [allow: query *]", "to any path of the host"},
        {ENTRY "mcp: [allow: x]", "`endpoints: {mcp: /mcp}`"},
        {ENTRY "graphql: []\n  http: [allow: GET /a]", "covers the whole host"},
        {ENTRY AT_MCP "mcp: [{allow: x, arguments: " SMALL "}, approve: x]", NULL},
        {ENTRY "git: [allow: push a/*, allow: delete a/b]", NULL},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO(policy) struct policy *policy = load(cases[i][0]);

        cr_assert_eq(policy->warning_count, cases[i][1] != NULL, "%s", cases[i][0]);
        cr_expect(!cases[i][1] || strstr(policy->warnings[0], cases[i][1]), "%s", cases[i][0]);
    }
}

Test(coverage, no_spelling_of_a_covered_path_reaches_the_http_rules)
{
    AUTO(policy)
    struct policy *policy =
        load(ENTRY "graphql: []\n  git: []\n  endpoints: {graphql: /api/graphql}\n"
                   "  http: [allow: GET /api/graphql/schema, allow: \"* /**\"]");

    for (const char *const *path =
             WORDS("/api/graphql", "/api/graphql/", "/api/graphql?x=1", "/a/b.git/info/refs",
                   "/a/git-receive-pack", "/a.git/objects/ab/cdef", "/a/git-upload-archive");
         *path; path++)
        assert_reason(policy, "POST", *path, REASON_UNREADABLE_REQUEST);

    for (const char *const *path =
             WORDS("/api/GraphQL", "/api/%67raphql", "/api//graphql", "//api/graphql",
                   "/x/../api/graphql", "/api/graphql/../admin", "/api/graphql;a", "/api/graphql.",
                   "/api%2fgraphql", "/api\\graphql", "/api/graphql/x", "/api/graphql.json",
                   "/api/graphql%00x", "/api/graphql/schema/..", "/api/graphql?_method=PUT",
                   "/a/GIT-RECEIVE-PACK", "/a/git%2dreceive-pack", "/a/git-receive-pack/x",
                   "/a/git-receive-pack;x", "/a/info//refs", "/a/git-receive-pack.x",
                   "/api/graphql/schema");
         *path; path++)
        assert_reason(policy, "POST", *path, REASON_AMBIGUOUS_REQUEST);

    for (const char *const *path = WORDS("/", "/api", "/api/graphqlx", "/api/graphql/schema",
                                         "/a/b.git/info/lfs/objects/batch", "/a/b/commits/HEAD");
         *path; path++)
        assert_reason(policy, "GET", *path, REASON_ALLOWED);
    assert_reason(policy, "GET", "/api/graphql/schema?_method=POST", REASON_AMBIGUOUS_REQUEST);
}

Test(coverage, what_no_list_covers_is_denied_without_http_rules)
{
    AUTO(policy) struct policy *narrow = load(ENTRY "git: [allow: fetch **]");
    AUTO(policy) struct policy *wide = load(ENTRY "git: []\n  mcp: []");

    assert_reason(narrow, "GET", "/a/b", REASON_NO_RULE_MATCHED);
    cr_expect_eq(judge(wide, "POST", "https://api.test/a/b").list->dialect, DIALECT_MCP);
    cr_expect_eq(judge(wide, "POST", "https://api.test/a/git-upload-pack").list->dialect,
                 DIALECT_GIT);
}

Test(coverage, own_git_rules_outrank_a_presets_paths)
{
    AUTO(policy)
    struct policy *policy =
        load("version: 1\nextends: [github: {repository: a/b, access: pull-requests}]\n"
             "egress: [{host: github.com, git: [allow: push a/b refs/heads/agent/**]}]");

    struct verdict push = judge(policy, "POST", "https://github.com/a/b.git/git-receive-pack");
    cr_expect(push.action == ACTION_DENY && push.list && push.entry->credential);
    cr_expect_eq(judge(policy, "GET", "https://github.com/a/b/archive/x.zip").action, ACTION_ALLOW);
}
