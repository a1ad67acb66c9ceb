/* The desk, with an agent's exporter: a spool in a temporary folder feeds its audit file. */
#pragma once

#include "tests/unit/exporters/desk.h"

struct cabinet {
    char folder[sizeof("/tmp/keyweir-spool-XXXXXX")];
    struct spool_limits limits;
    int64_t agent;
    const char *boot;
    bool had_spool;
    struct slice key; /* the node's; without one, events have no chain */
};

extern struct cabinet cabinet;

/* Its tests start with no exporter. */
#define CABINET_SUITE(name) TestSuite(name, .init = cabinet_start, .fini = cabinet_stop)

void cabinet_start(void);
void cabinet_stop(void);

/* Starts an exporter, and gives the result of opening its spool. */
int cabinet_open(void);

/* Also gives it the desk's file and sandbox, and makes it ready. */
void cabinet_resume(void);
void cabinet_close(void);

/* Does this in a process of its own, which then dies with nothing freed or flushed. */
void cabinet_crash_after(void (*work)(void));

/* Each gives the call's result. The descriptors stay the caller's. */
int cabinet_reopen(int file);
int cabinet_add_run(uint32_t sandbox, const char *uid, int notices, int file);
int cabinet_note(uint32_t sandbox, enum note_kind kind, const char *actor, const char *details);

void cabinet_send_requests(uint32_t sandbox, size_t count);

/* Delivers and syncs all that there is. The second also packs every sealed segment. */
void cabinet_settle(void);
void cabinet_pack(void);

struct spool *cabinet_spool(void);

/* In the spool's folder. */
size_t cabinet_count_files(const char *pattern);
void cabinet_remove_files(const char *pattern);

/* The path of the newest segment. Good until the next call. */
const char *cabinet_newest_segment(void);

/* Asserts that each record and log counts from 1, with no hole and no repeat. */
void cabinet_check_sequences(json_t *events);

uint64_t cabinet_number(json_t *event, const char *path);
json_t *cabinet_last(json_t *events);

/* The last in the desk's file that this record has with this cause, or NULL. */
json_t *cabinet_find_gap(const char *uid, const char *cause);
