/*
 * The exporter's word that the record is being kept: the one row of the map `assurance`. It lapses
 * unless it is renewed, so an exporter that hangs need not say so. A node that refuses unrecorded
 * egress lets none begin without it.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "bpf/shared.h"

#define ASSURANCE_SECONDS 5

/* X(name, the word that users see, a short phrase) */
#define RECORD_TROUBLES(X) \
    X(NONE, "ok", "the record is being kept") \
    X(SPOOL_UNWRITABLE, "spool_unwritable", "the spool cannot be written") \
    X(SPOOL_FULL, "spool_full", "the spool is full of events that a sink has yet to get") \
    X(EXPORTER_DOWN, "exporter_down", "the exporter is down")

enum record_trouble {
#define X(name, word, phrase) TROUBLE_##name,
    RECORD_TROUBLES(X)
#undef X
    TROUBLE_COUNT
};

const char *record_trouble_word(enum record_trouble trouble);
const char *record_trouble_phrase(enum record_trouble trouble);

/* Any bytes will do. One that has lapsed without a cause is the exporter's silence. */
enum record_trouble assurance_judge(const struct assurance *assurance, uint64_t now);

/* Likewise, for the map's row now. A map that cannot be read assures nothing. */
enum record_trouble assurance_check(int map);

/* For the agent, when its exporter has died. */
void assurance_withdraw(int map);
