/*
 * One sandbox's events, on their way to the exporter. It never waits: what finds no room is
 * counted. Three quarters of the channel are kept for denials, findings and writes that carry a
 * credential.
 */
#pragma once

#include <event2/event.h>

#include "proxy/peer.h"
#include "userspace/base/buffer.h"
#include "userspace/ipc/audit_event.h"

/* The most that recorder_list_denials() appends. */
#define RECORDER_MAX_DENIALS_SIZE (512 * 1024)

struct recorder;

/* `channel` stays the caller's. */
struct recorder *recorder_new(struct event_base *base, int channel, uint32_t sandbox);

/* Sends the gap that is still owed, waiting a bounded time for room. */
void recorder_free(struct recorder *recorder);

/* An event with its time, sandbox, process and destination filled in. */
struct audit_event recorder_begin(enum event_kind kind, const struct peer *peer);

/* False if it was lost. A gap event follows as soon as there is room. Denials are remembered. */
bool recorder_send(struct recorder *recorder, const struct audit_event *event);

/* Adds to the next gap event what was lost before it could become an event. */
void recorder_count_lost(struct recorder *recorder, uint64_t count);

/* Remembers a denial that the kernel made, which is in the record already. */
void recorder_remember(struct recorder *recorder, const struct audit_event *event);

/* Appends the latest distinct denials as a JSON array, for keyweir.internal/denials. */
void recorder_list_denials(const struct recorder *recorder, struct buffer *out);
