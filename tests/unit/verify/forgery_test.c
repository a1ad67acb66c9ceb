/* What an option lets through unsigned must not reach into what is signed. */
#include "exporters/events.h"
#include "tests/unit/verify/inquest.h"
#include "userspace/verify/line_shape.h"
#include "userspace/verify/report.h"

/* An event of the sandbox, which is detached, as a consumer would read it. */
#define METADATA \
    "{\"event_code\":\"http.request\",\"correlation_uid\":\"uid-7\",\"log_name\":\"audit\"," \
    "\"sequence\":3,\"uid\":\"uid-7:audit:3\"}"
#define EVENT "{\"time\":1,\"metadata\":" METADATA "}"

/* The index of the sandbox's first audit event. The closing checkpoint is its sixth. */
static size_t first;

static void start(void)
{
    first = inquest_start_finished();
}

TestSuite(forgery, .init = start, .fini = inquest_stop);

static bool report_has(const char *text)
{
    AUTO_BUFFER struct buffer out = BUFFER(DIAG_SIZE * 8);
    const char *file = "-";

    cr_assert(inquest_passes());
    verifier_report_text(&(struct verifier_report){inquest.verifier, true, &file, 1}, &out);
    return slice_find(buffer_slice(&out), slice_of(text)) >= 0;
}

/* Gives the node's record, which anyone can do, an unsigned tail of one event with this change. */
static void add_to_node(const char *old, const char *new)
{
    inquest_load();
    inquest_insert(inquest.count, inquest.lines[first + 2]);

    size_t last = inquest.count - 1;
    inquest_replace(last, "uid-7", "node-1");
    inquest_replace(last, "uid-7:audit", "node-1:audit");
    inquest_replace(last, old, new);
    inquest_rehash(last, inquest_find("node-1:audit:2"));
}

Test(forgery, an_open_tail_cannot_pass_for_an_event_of_another_record)
{
    const char *changes[][2] = {
        {"node-1:audit:3", "uid-7:audit:3"},
        {"node-1:audit:3", "node-1:audit:1"},
        {"\"device\":", "\"metadata\":" METADATA ",\"device\":"},
        {"\"device\":", "\"metad\\u0061ta\":" METADATA ",\"device\":"},
        {"\"device\":", "\"Metadata\":" METADATA ",\"device\":"},
        {"\"device\":", "\"metadata\" :" METADATA ",\"device\":"},
        {"\"tags\":", "\"correlation_uid\":\"uid-7\",\"tags\":"},
        {"\"tags\":", "\"uid\":\"uid-7:audit:3\",\"tags\":"},
        {"\"tags\":", "\"sequence\":1,\"tags\":"},
        {"\"device\":", "\"a\":1}" EVENT "{\"device\":"},
        {"\"device\":", "\"a\":\r" EVENT "\r,\"device\":"},
        {"\"device\":", "\"a\":\"\xe2\x80\xa8" EVENT "\xe2\x80\xa8\",\"device\":"},
        {"\"device\":", "\"a\":\xe2\x80\xa8" EVENT "\xe2\x80\xa8,\"device\":"},
        {"{\"time\":", "{\"metadata\":" METADATA ",\"time\":"},

        /* A reader that splits lines at U+2028 finds an event from there on. */
        {"\"device\":", "\"a\":[\"\xe2\x80\xa8{\",\\\"\":1,\"metadata\":" METADATA "],\"device\":"},
    };

    inquest.options.allow_open = true;
    add_to_node("api.test", "bad.test");
    assert_verdict("none");

    for (size_t i = 0; i < ARRAY_SIZE(changes); i++) {
        add_to_node(changes[i][0], changes[i][1]);
        cr_expect_not(inquest_passes(), "%s", changes[i][1]);
    }

    /* What the verifier reads is nested, and the event's own metadata comes after it. */
    add_to_node("{\"time\":", "{\"a\":{\"time\":");
    inquest_replace(inquest.count - 1, ",\"device\":", "},\"metadata\":" METADATA ",\"device\":");
    inquest_rehash(inquest.count - 1, inquest_find("node-1:audit:2"));
    cr_expect_not(inquest_passes());
}

Test(forgery, an_unfinished_line_is_one_that_no_parser_takes)
{
    const char *whole[] = {
        "{\"metadata\":" METADATA ",\"count\":99999999999999999999}",
        "{\"metadata\":" METADATA ",\"count\":NaN}",
        "{\"metadata\":" METADATA ",\"text\":\"\\ud800\"}",
        "{\"a\":\r" EVENT "\r",
    };

    inquest.options.allow_open = true;
    inquest_insert(inquest.count, SLICE(""));
    for (size_t i = 0; i < ARRAY_SIZE(whole); i++) {
        inquest.lines[inquest.count - 1] = slice_of(whole[i]);
        cr_expect_not(inquest_passes(), "%s", whole[i]);
    }
}

Test(forgery, a_line_may_be_cut_at_any_byte_whatever_its_text)
{
    inquest_replace(first, "api.test", "\\\"}}}\\\\\\u001b \xf0\x9f\x94\x91{[\\\\");
    struct slice line = inquest.lines[first];

    cr_assert_eq(line_shape_of(line), LINE_WHOLE);
    for (size_t size = 1; size < line.size; size++) {
        if (line_shape_of(slice_head(line, size)) != LINE_CUT_SHORT)
            cr_assert_fail("%.*s", (int)size, line.data);
    }
}

/* Puts a line of the delivery log first, from the sandbox's third event. */
static void add_delivery_gap(void)
{
    inquest_insert(0, inquest.lines[first++ + 2]);
    inquest_replace(0, "http.request", "finding.gap");
    inquest_replace(0, "\"audit\",\"sequence\":3", "\"delivery\"");
    inquest_replace(0, ":audit:", ":delivery:");
    inquest_strip(0);
}

Test(forgery, a_gap_in_the_delivery_is_not_covered_and_displaces_no_event)
{
    inquest.options.allow_late_start = true;
    add_delivery_gap();
    cr_expect(report_has("not covered: 1 gap"));

    inquest_replace(0, ":delivery:", ":audit:");
    cr_expect_not(inquest_passes());
}

Test(forgery, the_exporters_own_gap_in_the_delivery_is_taken_for_one)
{
    cabinet_resume();
    inquest_insert(0, slice_trim(gap_event_render_missed(&desk.exporter->outlet, "uid-7",
                                                         SLICE("box"), 1, 2)));
    inquest.options.allow_late_start = true;
    cr_assert(report_has("not covered: 1 gap"));
}

Test(forgery, an_unsigned_line_cannot_make_a_node_of_a_detached_sandbox)
{
    inquest.options = (struct verifier_options){.allow_open = true, .allow_late_start = true};
    add_delivery_gap();
    inquest_replace(0, "\"unmapped\":{\"sandbox\":\"", "\"unmapped\":{\"sandbox\":\"\",\"a\":\"");

    inquest_insert(inquest.count, inquest.lines[first + 4]);
    inquest_replace(inquest.count - 1, "\"sequence\":5", "\"sequence\":7");
    inquest_replace(inquest.count - 1, ":audit:5", ":audit:7");
    inquest_rehash(inquest.count - 1, first + 5);
    assert_verdict("unended 0 uid-7:audit:8+1");
}

Test(forgery, a_record_that_began_with_a_chain_has_no_log_without_one)
{
    inquest.options = (struct verifier_options){.allow_open = true, .allow_unchained = true};
    inquest_remove(inquest_find("uid-7:lifecycle:2"), 1);
    inquest_remove(inquest_find("uid-7:audit:6"), 1);
    assert_verdict("none");

    size_t attach = inquest_find("uid-7:lifecycle:1");
    struct slice line = inquest.lines[attach];
    inquest_strip(attach);
    cr_expect_not(inquest_passes());

    /* As under `run`, only the attach says so. */
    inquest.lines[attach] = line;
    for (size_t i = 0; i < 5; i++)
        inquest_strip(first + i);
    inquest_remove_all("\"correlation_uid\":\"node-1\"");
    cr_expect_not(inquest_passes());
}

Test(forgery, a_sandbox_that_the_nodes_record_does_not_name_is_told_of)
{
    cr_assert_not(report_has("not covered"));

    inquest.options.allow_late_start = true;
    inquest_remove(inquest_find("node-1:audit:1"), 1);
    cr_assert(report_has("not covered: 1 record that no node's record names"));
}

/* Puts an event in front of those before it, and leaves it in its place too. */
static void begin_at(size_t index)
{
    inquest.options.allow_late_start = true;
    inquest_insert(0, inquest.lines[index]);
    first++;
}

Test(forgery, what_is_redelivered_from_before_a_late_start_needs_a_signature_after_it)
{
    inquest.options.allow_open = true;
    inquest_remove(inquest_find("uid-7:lifecycle:2"), 1);
    inquest_remove(inquest_find("uid-7:audit:6"), 1);

    inquest_replace(first + 1, "api.test", "bad.test");
    for (size_t i = 1; i < 5; i++)
        inquest_rehash(first + i, first + i - 1);
    begin_at(first + 4);
    assert_verdict("reordered %zu uid-7:audit:1+1", first + 1);
}

Test(forgery, what_is_redelivered_from_before_a_late_start_has_its_signature_checked)
{
    begin_at(inquest_find("uid-7:lifecycle:2"));
    assert_verdict("none");

    size_t attach = inquest_find("uid-7:lifecycle:1");
    char *digit = (char *)inquest.lines[attach].data + inquest.lines[attach].size - 10;
    *digit = *digit == '0' ? '1' : '0';
    assert_verdict("edited %zu uid-7:lifecycle:1+1", attach + 1);
}
