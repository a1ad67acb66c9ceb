/* Each test starts with a node's finished record, and a sandbox's with five requests. */
#include <stdio.h>

#include "tests/unit/verify/inquest.h"

#define AUDIT_LOG "\"uid-7\",\"log_name\":\"audit\""
#define LIFECYCLE_LOG "\"uid-7\",\"log_name\":\"lifecycle\""

/* The index of the sandbox's first audit event. The closing checkpoint is its sixth. */
static size_t first;

static void start(void)
{
    first = inquest_start_finished();
}

TestSuite(verify, .init = start, .fini = inquest_stop);

static void allow_everything(void)
{
    inquest.options = (struct verifier_options){true, true, true};
}

static void move(size_t from, size_t to)
{
    struct slice line = inquest.lines[from];

    inquest_remove(from, 1);
    inquest_insert(to, line);
}

static void repeat(size_t from, size_t count, size_t to)
{
    for (size_t i = 0; i < count; i++)
        inquest_insert(to + i, inquest.lines[from + i]);
}

Test(verify, any_changed_byte_of_a_line_fails_it)
{
    AUTO(chainer) struct chainer *chainer = chainer_new(SLICE(""));
    const size_t indexes[] = {first, first + 5};
    struct line_claim claim;

    assert_verdict("none");
    for (size_t i = 0; i < ARRAY_SIZE(indexes); i++) {
        struct slice line = inquest.lines[indexes[i]];

        /* The second turns a hex digit into a capital. */
        for (size_t at = 0; at < 2 * line.size; at++) {
            char *byte = (char *)line.data + at / 2;
            char flip = at % 2 ? 0x20 : 0x01;

            *byte ^= flip;
            if (line_claim_read(chainer, line, &claim) && claim.state == CLAIM_INTACT &&
                (!claim.link.is_signed || chain_signature_is_right(&claim.link)))
                cr_assert_fail("byte %zu of %.*s can change", at / 2, SLICE_ARGS(line));
            *byte ^= flip;
        }
    }
}

Test(verify, any_dropped_line_and_any_cut_fails)
{
    for (size_t count = inquest.count, i = 0; i < count; i++) {
        inquest_load();
        inquest_remove(i, 1);
        cr_assert_not(inquest_passes(), "without line %zu", i + 1);

        inquest_load();
        inquest_remove(0, i + 1);
        cr_assert_not(inquest_passes(), "without the lines up to %zu", i + 1);

        inquest_load();
        inquest_remove(i, count - i);
        cr_assert_not(inquest_passes(), "without the lines from %zu", i + 1);
    }
}

Test(verify, names_an_edited_event_however_much_was_hashed_again)
{
    allow_everything();
    inquest_replace(first + 2, "api.test", "bad.test");
    assert_verdict("edited %zu uid-7:audit:3+1", first + 3);
    cr_assert_eq(inquest.verifier->problems.count, 1);

    inquest_rehash(first + 2, first + 1);
    assert_verdict("edited %zu uid-7:audit:3+2", first + 3);

    inquest_rehash(first + 3, first + 2);
    inquest_rehash(first + 4, first + 3);
    assert_verdict("edited %zu uid-7:audit:5+2", first + 5);

    inquest_rehash(first + 5, first + 4);
    assert_verdict("edited %zu uid-7:audit:6+1", first + 6);

    /* Now it is no checkpoint, but the detach says that one came here. */
    inquest_replace(first + 5, "audit.checkpoint", "http.request");
    inquest_rehash(first + 5, first + 4);
    assert_verdict("edited %zu uid-7:audit:6+1", first + 6);
}

Test(verify, tells_missing_from_reordered)
{
    allow_everything();
    inquest_remove(first + 1, 2);
    assert_verdict("missing %zu uid-7:audit:2+2", first + 2);

    inquest_load();
    move(first + 4, first + 1);
    assert_verdict("reordered %zu uid-7:audit:2+3", first + 3);
    cr_assert_eq(inquest.verifier->problems.count, 1);

    inquest_remove(first + 4, 1);
    assert_verdict("missing %zu uid-7:audit:4+1", first + 2);

    inquest_load();
    move(first + 1, first);
    assert_verdict("reordered %zu uid-7:audit:1+1", first + 2);
    inquest.options = (struct verifier_options){0};
    assert_verdict("reordered %zu uid-7:audit:1+1", first + 2);
}

Test(verify, accepts_any_redelivery_but_one_that_differs)
{
    size_t count = inquest.count;

    repeat(0, count, count);
    repeat(first, 2, first + 3);
    assert_verdict("none");
    cr_assert_eq(inquest.verifier->totals.events, count);
    cr_assert_eq(inquest.verifier->totals.duplicates, count + 2);

    inquest_replace(first + 4, "api.test", "bad.test");
    inquest_rehash(first + 4, first);
    assert_verdict("edited %zu uid-7:audit:2+1", first + 5);
}

Test(verify, an_event_from_another_record_does_not_fit)
{
    inquest.lines[first] = inquest.lines[inquest_find("node-1:audit:2")];
    inquest_replace(first, "node-1", "uid-7");
    inquest_replace(first, "\"sequence\":2", "\"sequence\":1");
    assert_verdict("edited %zu uid-7:audit:1+1", first + 1);
}

Test(verify, needs_both_logs_unless_told_of_one_topic)
{
    inquest.options.allow_open = true;
    inquest_remove_all(AUDIT_LOG);
    assert_verdict("missing %zu uid-7:audit:1+6", first + 1);
    inquest.options.may_be_absent[LOG_KIND_LIFECYCLE] = true;
    cr_assert_not(inquest_passes());

    inquest_load();
    inquest_remove_all("\"log_name\":\"lifecycle\"");
    inquest.options.allow_open = false;
    assert_verdict("none");
    inquest_remove(inquest_find("uid-7:audit:6"), 1);
    assert_verdict("unended 0 uid-7:audit:6+1");

    inquest_load();
    inquest_remove_all(LIFECYCLE_LOG);
    inquest.options = (struct verifier_options){.allow_open = true};
    assert_verdict("missing %zu uid-7:lifecycle:1+2", inquest_find("uid-7:audit:6") + 1);

    inquest_load();
    inquest_remove_all("\"log_name\":\"audit\"");
    inquest.options = (struct verifier_options){.may_be_absent[LOG_KIND_AUDIT] = true};
    assert_verdict("none");
}

Test(verify, the_order_between_logs_does_not_matter)
{
    move(inquest_find("uid-7:lifecycle:1"), 0);
    move(inquest_find("uid-7:lifecycle:2"), 1);
    move(inquest_find("node-1:audit:1"), inquest_find("node-1:audit:2") - 1);
    assert_verdict("none");
}

Test(verify, the_nodes_record_tells_of_a_sandbox_that_is_gone)
{
    inquest.options.allow_open = true;
    inquest_remove_all("\"correlation_uid\":\"uid-7\"");
    assert_verdict("missing %zu uid-7::0+0", inquest_find("node-1:audit:1") + 1);
}

Test(verify, a_stripped_chain_fails_whatever_is_allowed)
{
    allow_everything();
    inquest_strip(first);
    assert_verdict("edited %zu uid-7:audit:1+1", first + 1);

    inquest_load();
    inquest_strip(first + 5);
    assert_verdict("edited %zu uid-7:audit:6+1", first + 6);

    inquest_load();
    for (size_t i = 0; i < inquest.count; i++) {
        if (slice_find(inquest.lines[i], SLICE("\"correlation_uid\":\"uid-7\"")) >= 0)
            inquest_strip(i);
    }
    cr_assert_not(inquest_passes());

    inquest_load();
    for (size_t i = 0; i < inquest.count; i++)
        inquest_strip(i);
    assert_verdict("empty 0 ::0+0");
}

Test(verify, nothing_can_be_added_to_a_detached_sandbox)
{
    allow_everything();
    inquest_insert(inquest.count, inquest.lines[first + 4]);
    inquest_replace(inquest.count - 1, "\"sequence\":5", "\"sequence\":7");
    inquest_replace(inquest.count - 1, ":audit:5", ":audit:7");
    inquest_rehash(inquest.count - 1, first + 5);
    assert_verdict("unended 0 uid-7:audit:8+1");
}

Test(verify, a_late_start_needs_its_option_and_may_be_redelivered_from_earlier)
{
    struct slice second = inquest.lines[first + 1];

    inquest_remove(first, 2);
    assert_verdict("missing %zu uid-7:audit:1+2", first + 1);
    inquest.options.allow_late_start = true;
    assert_verdict("none");
    cr_assert_eq(inquest.verifier->totals.late_logs, 1);

    repeat(first, 1, first + 2);
    inquest_insert(first + 2, second);
    assert_verdict("none");

    inquest_replace(first + 2, "api.test", "bad.test");
    inquest_rehash(first + 2, 0);
    cr_assert_not(inquest_passes());
}

Test(verify, a_notice_of_undelivered_events_excuses_nothing)
{
    struct slice line = inquest.lines[first + 2];

    inquest_replace(first + 2, "http.request", "finding.gap");
    inquest_replace(first + 2, "\"audit\",\"sequence\":3", "\"delivery\"");
    inquest_replace(first + 2, ":audit:", ":delivery:");
    inquest_strip(first + 2);
    assert_verdict("missing %zu uid-7::0+0", first + 3);
    allow_everything();
    assert_verdict("missing %zu uid-7:audit:3+1", first + 4);

    inquest_insert(first + 3, line);
    assert_verdict("none");

    /* A reader that takes a key's last value would see another event. */
    inquest_replace(first + 2, "\"delivery\"", "\"delivery\",\"event_code\":\"http.request\"");
    assert_verdict("edited %zu ::0+0", first + 3);
}

Test(verify, a_torn_line_passes_only_before_its_whole_or_at_an_open_end)
{
    struct slice line = inquest.lines[first + 2];
    const size_t sizes[] = {400, line.size - 150, line.size - 30, line.size - 1};

    for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
        inquest_load();
        inquest.options.allow_open = true;
        inquest_insert(first + 2, slice_head(line, sizes[i]));
        assert_verdict("none");

        move(first + 2, first + 3);
        assert_verdict("edited %zu ::0+0", first + 4);

        move(first + 3, inquest.count - 1);
        assert_verdict("none");
        inquest.options.allow_open = false;
        cr_assert_not(inquest_passes());
    }

    inquest.options.allow_open = true;
    inquest.lines[inquest.count - 1] = SLICE("{\"message\":\"forged\"}");
    assert_verdict("edited %zu ::0+0", inquest.count);
}

Test(verify, more_problems_than_it_lists_still_fail)
{
    for (int i = 0; i < PROBLEMS_MAX; i++)
        inquest_insert(0, SLICE("{"));
    inquest_insert(PROBLEMS_MAX, SLICE("junk"));

    cr_assert_not(inquest_passes());
    cr_assert_eq(inquest.verifier->problems.unlisted, 1);
}
