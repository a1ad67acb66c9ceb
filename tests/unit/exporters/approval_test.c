#include "tests/unit/exporters/desk.h"
#include "userspace/policy/rule.h"

DESK_SUITE(export_approval);

static struct audit_event of_approval(enum event_kind kind, enum event_action action,
                                      enum reason reason)
{
    struct audit_event event = desk_request("POST", "/mcp", reason);

    event.facts.kind = kind;
    event.facts.action = action;
    event.facts.tier = TIER_APPROVE;
    event.facts.request = 5;
    event.facts.is_write = true;
    event.facts.approval_expiry = 1000;
    event.text[EVENT_INSPECTOR] = SLICE("mcp");
    event.text[EVENT_OPERATION_NAME] = SLICE("refund");
    event.text[EVENT_ARGUMENTS] = SLICE("{\"amount\":5,\"token\":\"abc\"}");
    event.text[EVENT_APPROVAL_ID] = SLICE("id");
    event.text[EVENT_APPROVAL_STATE] = SLICE("pending");
    return event;
}

Test(export_approval, a_held_request_is_neither_allowed_nor_denied)
{
    desk_send(of_approval(EVENT_HTTP, EVENT_HELD, REASON_APPROVAL_PENDING));

    json_t *event = desk_only("http.request");
    assert_value(event, "action_id", "99");
    assert_value(event, "status_id", "absent");
    assert_value(event, "unmapped.action", "approve");
    assert_value(event, "unmapped.approval.expires", "1000");
    cr_assert_eq(desk_notice_count(), 0);
}

Test(export_approval, a_request_counts_once_with_its_hold_and_its_operations)
{
    desk_send(of_approval(EVENT_HTTP, EVENT_HELD, REASON_APPROVAL_PENDING));
    desk_send(of_approval(EVENT_OPERATION, EVENT_ALLOWED, REASON_ALLOWED));
    desk_send(of_approval(EVENT_HTTP, EVENT_ALLOWED, REASON_ALLOWED));
    desk_send(of_approval(EVENT_HTTP, EVENT_DENIED, REASON_APPROVAL_DENIED));
    desk_send(of_approval(EVENT_OPERATION, EVENT_DENIED, REASON_APPROVAL_DENIED));

    cr_assert_eq(desk_notice_count(), 1);
    cr_assert_eq(desk_remove(), 0);
    cr_assert(desk.summary.requests == 1 && desk.summary.denials == 1);
}

Test(export_approval, an_operation_has_its_arguments_without_secrets)
{
    desk_send(of_approval(EVENT_OPERATION, EVENT_ALLOWED, REASON_ALLOWED));

    json_t *event = desk_only("api.operation");
    assert_value(event, "class_uid", "6003");
    assert_value(event, "api.operation", "refund");
    assert_value(event, "unmapped.arguments", "{\"amount\":5,\"token\":\"[REDACTED]\"}");
    assert_value(event, "unmapped.request", "5");
}

Test(export_approval, no_quota_holds_back_what_went_under_an_approval)
{
    const size_t count = 50;

    desk.exporter->outlet.event_rate = 1;
    for (size_t i = 0; i < count; i++) {
        desk_send(desk_request("GET", "/", REASON_ALLOWED));
        desk_send(of_approval(EVENT_OPERATION, EVENT_ALLOWED, REASON_ALLOWED));
    }

    cr_assert_lt(json_array_size(desk_events("http.request")), count);
    cr_assert_eq(json_array_size(desk_events("api.operation")), count);
}
