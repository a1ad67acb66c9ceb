#include "exporters/exporter.h"

#include <bpf/bpf.h>
#include <inttypes.h>

#include "exporters/events.h"
#include "exporters/traffic.h"
#include "userspace/base/clock.h"

#define MESSAGE_SIZE (64 * 1024)

#define FOR_EACH_TRAIL(exporter, trail) \
    for (struct trail *trail = (exporter)->trails; trail; trail = trail->hh.next)

/* Ignores the jitter between the two readings, which could put events out of order. */
static void follow_wall_clock(struct outlet *outlet)
{
    uint64_t boot_time = clock_nanoseconds(CLOCK_REALTIME) - clock_now();

    if (llabs((long long)(boot_time - outlet->boot_time)) > (long long)NANOSECONDS_PER_MILLISECOND)
        outlet->boot_time = boot_time;
}

struct exporter *exporter_new(struct slice hostname, struct sink *sink, int counters)
{
    AUTO(exporter) struct exporter *exporter = calloc(1, sizeof(*exporter));
    if (!exporter) {
        if (sink)
            sink->free(sink);
        fd_close(&counters);
        return NULL;
    }

    exporter->counters = counters;
    exporter->outlet = (struct outlet){
        .sink = sink,
        .hostname = slice_copy(slice_head(hostname, TRAIL_MAX_TEXT_SIZE)),
        .line = BUFFER(SINK_LINE_MAX_SIZE),
        .message = BUFFER(MESSAGE_SIZE),
    };
    follow_wall_clock(&exporter->outlet);
    return exporter->outlet.hostname ? MOVE(exporter) : NULL;
}

static struct trail *find_trail(struct exporter *exporter, uint32_t id)
{
    struct trail *trail = NULL;

    HASH_FIND(hh, exporter->trails, &id, sizeof(id), trail);
    return trail;
}

static void drop_trail(struct exporter *exporter, struct trail *trail)
{
    HASH_DELETE(hh, exporter->trails, trail);
    trail_free(trail);
}

static bool read_counters(struct exporter *exporter, struct trail *trail)
{
    struct sandbox_state state;

    if (bpf_map_lookup_elem(exporter->counters, &trail->id, &state) < 0)
        return false;

    trail_update_counters(trail, &state);
    return true;
}

static int flush(struct exporter *exporter)
{
    struct sink *sink = exporter->outlet.sink;
    int err = sink ? sink->flush(sink) : 0;
    if (err == 0)
        return 0;

    FOR_EACH_TRAIL(exporter, trail)
    {
        if (!trail->told_write_error && sink->count_waiting(sink, trail->id) > 0)
            trail_tell_write_error(trail, err);
    }
    return err;
}

void exporter_flush(struct exporter *exporter)
{
    flush(exporter);
}

void exporter_tick(struct exporter *exporter)
{
    follow_wall_clock(&exporter->outlet);
    flush(exporter);

    FOR_EACH_TRAIL(exporter, trail)
    {
        read_counters(exporter, trail);
        gap_event_write(trail);
    }
}

void exporter_free(struct exporter *exporter)
{
    struct outlet *outlet = &exporter->outlet;

    FOR_EACH_TRAIL(exporter, trail)
    {
        traffic_write_intents(trail);
    }
    exporter_tick(exporter);
    flush(exporter);

    while (exporter->trails)
        drop_trail(exporter, exporter->trails);
    if (outlet->sink)
        outlet->sink->free(outlet->sink);
    event_queue_clear(&outlet->notices);
    buffer_free(&outlet->line);
    buffer_free(&outlet->message);
    free(outlet->hostname);
    fd_close(&exporter->counters);
    free(exporter);
}

int exporter_add(struct exporter *exporter, const struct message *call, struct diag *diag)
{
    AUTO(trail) struct trail *trail = NULL;

    if (find_trail(exporter, call->sandbox))
        return diag_fail(diag, -EEXIST, "sandbox %" PRIu32 " has a record already", call->sandbox);

    int err = trail_new(&exporter->outlet, call, &trail, diag);
    if (err < 0)
        return err;

    err = lifecycle_event_write_attach(trail, call->parts[EXPORTER_ADD_COVERAGE], diag);
    if (err < 0)
        return err;

    struct trail *added = MOVE(trail);
    HASH_ADD(hh, exporter->trails, id, sizeof(added->id), added);
    return 0;
}

int exporter_note_limit(struct exporter *exporter, const struct message *call, struct diag *diag)
{
    struct trail *trail = find_trail(exporter, call->sandbox);
    if (!trail)
        return diag_fail(diag, -ENOENT, "sandbox %" PRIu32 " has no record", call->sandbox);

    if (call->type == MESSAGE_EXPORTER_WAIVER)
        limit_event_write_waiver(trail, call);
    else
        limit_event_write_hit(trail, call);
    return 0;
}

/* Fails unless the sink has delivered every line of the trail. */
static int check_delivery(struct exporter *exporter, struct trail *trail, struct diag *diag)
{
    struct sink *sink = exporter->outlet.sink;
    int err = flush(exporter);
    uint64_t missing = trail->refused + (err < 0 ? sink->count_waiting(sink, trail->id) : 0);
    if (missing == 0)
        return 0;

    return diag_error(diag, trail->write_error < 0 ? trail->write_error : err,
                      "cannot write %" PRIu64 " event%s to %s", missing, missing == 1 ? "" : "s",
                      sink->name);
}

int exporter_remove(struct exporter *exporter, const struct message *call,
                    struct sandbox_summary *summary, struct diag *diag)
{
    struct sandbox_ending ending;
    struct trail *trail = find_trail(exporter, call->sandbox);

    if (!trail)
        return diag_fail(diag, -ENOENT, "sandbox %" PRIu32 " has no record", call->sandbox);
    if (!message_read_struct(call, 0, &ending, sizeof(ending)) || ending.cause >= ENDING_COUNT)
        return diag_fail(diag, -EINVAL, "the sandbox's ending is not well formed");

    if (!read_counters(exporter, trail) && ending.cause != ENDING_NOT_STARTED)
        trail_count_loss(trail, GAP_COUNTERS_UNREADABLE, 0);

    trail->sensor_misses = ending.sensor_misses;
    if (ending.sensor_misses > 0)
        trail_count_loss(trail, GAP_SENSOR_SKIPPED, 0);

    /* A backlog that can go now leaves room for the last lines. */
    flush(exporter);
    traffic_write_intents(trail);
    gap_event_write(trail);
    lifecycle_event_write_detach(trail, &ending);

    int err = check_delivery(exporter, trail, diag);
    *summary = trail->summary;
    drop_trail(exporter, trail);
    return err;
}

void exporter_lose_proxy(struct exporter *exporter)
{
    FOR_EACH_TRAIL(exporter, trail)
    {
        traffic_write_intents(trail);
        trail_count_loss(trail, GAP_PROXY_LOST, 0);
        gap_event_write(trail);
    }
}

void exporter_take_record(struct exporter *exporter, const struct record *record)
{
    struct trail *trail = find_trail(exporter, record->header.sandbox);
    if (!trail)
        return;

    switch ((enum record_kind)record->header.kind) {
    case RECORD_FORK:
        process_table_fork(&trail->processes, &record->header.actor, &record->process.parent);
        break;
    case RECORD_EXEC:
        process_event_write_exec(trail, record);
        break;
    case RECORD_EXIT:
        process_event_write_exit(trail, record);
        break;
    case RECORD_FILE:
        file_event_write(trail, record);
        break;
    case RECORD_DENIAL:
        traffic_take_denial(trail, &record->denial);
        break;
    }
}

void exporter_take_event(struct exporter *exporter, const struct audit_event *event)
{
    struct trail *trail = find_trail(exporter, event->sandbox);

    if (trail)
        traffic_take_event(trail, event);
}

void exporter_take_malformed(struct exporter *exporter, uint32_t sandbox)
{
    FOR_EACH_TRAIL(exporter, trail)
    {
        if (sandbox == 0 || sandbox == trail->id)
            trail_count_loss(trail, GAP_MALFORMED, 1);
    }
}
