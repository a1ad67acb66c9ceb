#include <signal.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "tests/unit/approvals/office.h"
#include "userspace/approvals/desk_state.h"
#include "userspace/base/json.h"
#include "userspace/ipc/minute.h"
#include "userspace/ipc/tally.h"

#define DEFAULTS "version: 1"

TestSuite(desk, .init = config_folder_enter, .fini = office_close);

static void give_back(size_t sandbox, const struct petition_answer *answer)
{
    cr_assert_eq(
        petition_return(office.node.workers[0].desk.theirs, office.sandboxes[sandbox].id, answer),
        0);
    office_work();
}

/* It has been asked for, approved, and used by the request that waited. */
static struct petition_answer pass_one(unsigned rules, const char *terms)
{
    office_approve(office_ask(0, rules, 0).id, terms);
    return office_answer();
}

Test(desk, a_decision_is_bound_to_its_sandbox_its_request_and_its_rules)
{
    office_open(DEFAULTS);
    struct petition first = office_draft(0, PAY, 1);
    first.text[PETITION_PINS] = SLICE("first\0date");

    struct petition_answer asked = office_send(&first);
    office_withdraw(asked.ticket);
    office_approve(asked.id, "{}");
    cr_assert(office_is_silent());

    cr_assert_eq(office_ask(1, PAY, 1).kind, ANSWER_PENDING);
    cr_assert_eq(office_ask(0, PAY, 2).kind, ANSWER_PENDING);
    cr_assert_eq(office_ask(0, PAY | DROP, 1).kind, ANSWER_PENDING);

    struct petition_answer retry = office_ask(0, PAY, 1);
    cr_assert_eq(retry.kind, ANSWER_APPROVED);
    cr_assert(slice_equal(retry.pins, first.text[PETITION_PINS]));
    cr_assert_eq(office_ask(0, PAY, 1).kind, ANSWER_PENDING);
}

Test(desk, only_the_request_that_had_an_approval_can_give_it_back_and_only_once)
{
    office_open(DEFAULTS);
    struct petition_answer passed = pass_one(PAY, "{}");
    struct petition_answer forged = passed;

    forged.ticket++;
    give_back(0, &forged);
    give_back(1, &passed);
    cr_assert_str_not_empty(office_read(passed.id, "used"));

    give_back(0, &passed);
    cr_assert_eq(office_ask(0, PAY, 0).kind, ANSWER_APPROVED);
    give_back(0, &passed);
    cr_assert_eq(office_ask(0, PAY, 0).kind, ANSWER_PENDING);
}

Test(desk, an_approval_that_comes_back_after_a_quarantine_is_cancelled)
{
    office_open(DEFAULTS);
    struct petition_answer passed = pass_one(PAY, "{}");

    office.sandboxes[0].is_quarantined = true;
    give_back(0, &passed);
    cr_assert_str_eq(office_read(passed.id, "state"), "cancelled");
    cr_assert_eq(office_ask(0, PAY, 0).kind, ANSWER_CANCELLED);
}

Test(desk, a_review_of_what_was_never_sent_is_cancelled)
{
    office_open(DEFAULTS);
    struct petition_answer queued = office_ask(0, NOTE, 0);

    cr_assert_eq(queued.kind, ANSWER_QUEUED);
    give_back(0, &queued);
    cr_assert_str_eq(office_read(queued.id, "state"), "cancelled");
}

Test(desk, reviews_of_what_is_never_sent_do_not_come_without_end)
{
    office_open("approvals: {per_sandbox: 3}");
    for (unsigned i = 0; i < 3; i++) {
        struct petition_answer queued = office_ask(0, NOTE, i);

        cr_assert_eq(queued.kind, ANSWER_QUEUED);
        give_back(0, &queued);
    }

    cr_assert_eq(office_ask(0, NOTE, 3).kind, ANSWER_FULL);
    cr_assert_eq(office_ask(0, PAY, 3).kind, ANSWER_PENDING);
    cr_assert_eq(office_ask(1, NOTE, 3).kind, ANSWER_QUEUED);

    desk_find_docket(office.desk, office.sandboxes[0].uid)->unsent_until = 0;
    cr_assert_eq(office_ask(0, NOTE, 4).kind, ANSWER_QUEUED);
}

Test(desk, a_worker_speaks_only_for_its_own_sandboxes_and_their_rules)
{
    office_open(DEFAULTS);
    struct petition foreign = office_draft(OFFICE_SANDBOXES - 1, PAY, 0);
    cr_assert_eq(petition_send(office.node.workers[0].desk.theirs, &foreign), 0);
    cr_assert(office_is_silent());

    office_set_policy(0, OFFICE_POLICY(", approver: finance"));
    struct petition easier = office_draft(0, PAY, 0);
    easier.duties[0].approver[0] = '\0';
    cr_assert_eq(office_send(&easier).kind, ANSWER_CANCELLED);
    cr_assert_eq(office_count("all"), 0);
}

Test(desk, an_update_cancels_only_what_rests_on_a_rule_that_it_changes)
{
    office_open(DEFAULTS);
    struct petition_answer pay = office_ask(0, PAY, 0);
    struct petition_answer drop = office_ask(0, DROP, 0);

    office_set_policy(0, OFFICE_POLICY(", name: renamed, rate: 5/h"));
    cr_assert(office_is_silent());

    office_set_policy(0, OFFICE_POLICY(", approver: finance"));
    struct petition_answer answer = office_answer();
    cr_assert(answer.ticket == pay.ticket && answer.kind == ANSWER_CANCELLED);
    cr_assert_str_eq(office_read(drop.id, "state"), "pending");
}

#define MIRRORED(host) \
    "{version: 1, egress: [{host: api.test, mirror: 'https://" host "', " \
    "http: [{approve: POST /pay}, {approve: POST /drop}]}]}"

Test(desk, nothing_that_was_decided_follows_a_host_to_another_mirror)
{
    office_open(DEFAULTS);
    office_set_policy(0, MIRRORED("one.test"));
    struct petition_answer granted = pass_one(PAY, "{\"for\": \"1h\"}");
    struct petition_answer asked = office_ask(0, DROP, 1);

    office_withdraw(asked.ticket);
    office_set_policy(0, MIRRORED("two.test"));
    cr_expect_str_eq(office_read(granted.id, "grant.state"), "revoked");
    cr_expect_str_eq(office_read(asked.id, "state"), "cancelled");
    cr_expect_eq(office_ask(0, PAY, 2).kind, ANSWER_PENDING);
}

#define HOST_WITH(keys) \
    "{version: 1, egress: [{host: api.test, protocol: https, " keys ", " \
    "http: [{approve: POST /pay}, {approve: POST /drop}]}]}"

Test(desk, a_grant_does_not_spread_to_a_port_that_an_update_adds)
{
    office_open(DEFAULTS);
    office_set_policy(0, HOST_WITH("ports: [443]"));
    struct petition_answer granted = pass_one(PAY, "{\"for\": \"1h\"}");

    office_set_policy(0, HOST_WITH("ports: [443, 8443]"));
    cr_expect_str_eq(office_read(granted.id, "grant.state"), "revoked");
}

Test(desk, a_grant_does_not_spread_to_addresses_that_an_update_adds)
{
    office_open(DEFAULTS);
    office_set_policy(0, HOST_WITH("addresses: [10.1.0.0/24]"));
    struct petition_answer granted = pass_one(PAY, "{\"for\": \"1h\"}");

    office_set_policy(0, HOST_WITH("addresses: [10.1.0.0/16]"));
    cr_expect_str_eq(office_read(granted.id, "grant.state"), "revoked");
}

Test(desk, a_grant_counts_each_operation_and_covers_no_other_rule_or_sandbox)
{
    office_open(DEFAULTS);
    pass_one(PAY, "{\"count\": 4}");
    struct petition batch = office_draft(0, PAY, 1);

    cr_assert_eq(office_ask(1, PAY, 2).kind, ANSWER_PENDING);
    cr_assert_eq(office_ask(0, PAY | DROP, 2).kind, ANSWER_PENDING);
    batch.duties[0].count = 4;
    cr_assert_eq(office_send(&batch).kind, ANSWER_PENDING);

    batch = office_draft(0, PAY, 3);
    batch.duties[0].count = 3;
    cr_assert(office_send(&batch).is_by_grant);
    cr_assert_eq(office_ask(0, PAY, 4).kind, ANSWER_PENDING);
    cr_assert_eq(tally->agent.grants, 0);
}

Test(desk, a_grant_spares_no_review_and_overrules_no_denial)
{
    office_open(DEFAULTS);
    json_auto_t *denied = NULL;
    struct diag diag;

    cr_assert_eq(
        desk_deny(office.desk, &office_root, office_ask(0, PAY, 9).id, NULL, &denied, &diag), 0);
    cr_assert_eq(office_answer().kind, ANSWER_DENIED);
    pass_one(PAY, "{\"for\": \"1h\"}");

    cr_assert_eq(office_ask(0, PAY, 9).kind, ANSWER_DENIED);
    cr_assert_eq(office_ask(0, PAY | NOTE, 1).kind, ANSWER_APPROVED);
    cr_assert_eq(tally->agent.desk[TALLY_REVIEWS].pending, 1);
}

Test(desk, a_grant_for_a_time_ends_then)
{
    office_open(DEFAULTS);
    struct petition_answer passed = pass_one(PAY, "{\"for\": \"1ms\"}");

    while (strcmp(office_read(passed.id, "grant.state"), "active") == 0)
        continue;
    cr_assert_eq(office_ask(0, PAY, 1).kind, ANSWER_PENDING);
}

Test(desk, a_request_that_died_with_its_worker_spends_no_approval)
{
    office_open(DEFAULTS);
    struct petition_answer asked = office_ask(0, PAY, 0);

    node_proxy(&office.node, 0)->started++;
    office_approve(asked.id, "{}");
    cr_assert(office_is_silent());
    cr_assert_eq(office_ask(0, PAY, 0).kind, ANSWER_APPROVED);
}

Test(desk, a_sandbox_has_room_for_a_thousand)
{
    office_open(DEFAULTS);
    for (unsigned i = 0; i < 1000; i++) {
        struct petition_answer answer = office_ask(0, PAY, i);

        cr_assert_eq(answer.kind, ANSWER_PENDING, "%u: %s", i, answer.reason);
        office_take_minutes();
    }

    office_reopen();
    cr_assert_eq(office_count("pending"), 1000);
}

Test(desk, no_sandbox_fills_the_nodes_queue_or_pushes_out_anothers_history)
{
    office_open("approvals: {per_node: 4}");
    struct petition_answer kept = office_ask(1, NOTE, 0);
    office_approve(kept.id, "{}");

    cr_assert_eq(office_ask(0, PAY, 1).kind, ANSWER_PENDING);
    cr_assert_eq(office_ask(0, PAY, 2).kind, ANSWER_PENDING);
    cr_assert_eq(office_ask(0, PAY, 3).kind, ANSWER_FULL);
    cr_assert_eq(office_ask(0, PAY, 2).kind, ANSWER_PENDING);
    cr_assert_eq(office_ask(1, PAY, 1).kind, ANSWER_PENDING);

    for (unsigned i = 0; i < 10; i++) {
        struct petition_answer queued = office_ask(0, NOTE, i);

        give_back(0, &queued);
    }
    cr_assert_eq(office_count("decided"), 4);
    cr_assert_str_eq(office_read(kept.id, "state"), "approved");
}

Test(desk, a_sandbox_cannot_swell_the_list_with_its_command_lines)
{
    static char texts[ANCESTRY_MAX_TEXTS_SIZE];
    struct actor actor = {.key.pid = 7};
    json_t *list = NULL;
    struct diag diag;

    office_open(DEFAULTS);
    struct petition_answer asked = office_ask(0, PAY, 0);
    struct message ancestry = {
        MESSAGE_ANCESTRY,
        .parts = {slice_of(asked.id), SLICE_OF_OBJECT(actor), SLICE_OF_OBJECT(texts)}};

    memset(texts, '\1', sizeof(texts));
    cr_assert_eq(message_send(office.node.minutes.theirs, &ancestry, 0), 0);
    office_work();

    json_auto_t *shown = NULL;
    cr_assert_eq(desk_show(office.desk, &office_root, asked.id, &shown, &diag), 0);
    cr_assert_eq(json_array_size(json_object_get(shown, "processes")), 1);

    cr_assert_eq(desk_list(office.desk, &office_root, &(struct desk_query){0}, &list, &diag), 0);
    AUTO_FREE char *text = json_text_new(list);
    cr_assert_lt(strlen(text), 1024, "%zu bytes", strlen(text));
}

Test(desk, what_cannot_be_stored_does_not_pass)
{
    office_open(DEFAULTS);
    struct petition_answer asked = office_ask(0, PAY, 1);
    struct rlimit before;

    office_withdraw(asked.ticket);
    office_approve(asked.id, "{\"count\": 5}");

    signal(SIGXFSZ, SIG_IGN);
    getrlimit(RLIMIT_FSIZE, &before);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){0, before.rlim_max});
    cr_expect_eq(office_ask(0, PAY, 1).kind, ANSWER_UNAVAILABLE);
    cr_expect_eq(office_ask(0, PAY, 2).kind, ANSWER_UNAVAILABLE);
    cr_expect_eq(office_ask(0, NOTE, 3).kind, ANSWER_UNAVAILABLE);

    setrlimit(RLIMIT_FSIZE, &before);
    cr_assert_eq(office_ask(0, PAY, 1).kind, ANSWER_APPROVED);
    cr_assert_eq(office_count("all"), 1);
}

Test(desk, what_cannot_be_recorded_is_neither_queued_nor_decided)
{
    office_open(DEFAULTS);
    struct petition_answer asked = office_ask(0, PAY, 1);
    static const char filler[MESSAGE_MAX_SIZE];
    json_auto_t *approval = NULL;
    struct diag diag;

    while (send(office.node.minutes.ours, filler, sizeof(filler), MSG_DONTWAIT) > 0)
        continue;
    cr_assert_eq(office_ask(0, NOTE, 2).kind, ANSWER_UNAVAILABLE);
    cr_assert_eq(desk_approve(office.desk, &office_root, asked.id, NULL, &approval, &diag),
                 -EAGAIN);

    office_take_minutes();
    office_approve(asked.id, "{}");
    cr_assert_eq(office_answer().kind, ANSWER_APPROVED);
}

Test(desk, any_bytes_are_shown_as_text_and_what_is_cut_is_said)
{
    office_open(DEFAULTS);
    static char long_url[16384];
    struct petition petition = office_draft(0, PAY, 0);

    memset(long_url, 'a', sizeof(long_url));
    petition.text[PETITION_URL] = (struct slice){long_url, sizeof(long_url)};
    petition.text[PETITION_SUMMARY] = SLICE("a\n\033[2J\xff");
    petition.text[PETITION_BODY] = SLICE("one\n\ttwo\0\r\xc3");

    struct petition_answer asked = office_send(&petition);
    cr_assert_str_eq(office_read(asked.id, "summary"), "a\\x0a\\x1b[2J\\xff");
    cr_assert_str_eq(office_read(asked.id, "details.body"), "one\n\ttwo\\x00\\x0d\\xc3");

    json_auto_t *shown = NULL;
    json_auto_t *cut = json_pack("[s]", "url");
    struct diag diag;
    cr_assert_eq(desk_show(office.desk, &office_root, asked.id, &shown, &diag), 0);
    cr_assert(json_equal(json_object_get(json_object_get(shown, "details"), "cut"), cut));
}
