/*
 * What OCSF 1.8.0 events have in common. An event is written into the outlet's line in this order:
 * ocsf_begin(), its attributes, ocsf_begin_unmapped(), the rest, ocsf_end(), trail_commit().
 */
#pragma once

#include "exporters/json.h"
#include "exporters/trail.h"

/* Of keyweir's use of OCSF. It changes when an attribute goes away or changes its meaning. */
#define EVENT_FORMAT_VERSION "1"

enum ocsf_class {
    OCSF_FILE = 1001,
    OCSF_PROCESS = 1007,
    OCSF_FINDING = 2004,
    OCSF_NETWORK = 4001,
    OCSF_HTTP = 4002,
    OCSF_DNS = 4003,
    OCSF_LIFECYCLE = 6002,
    OCSF_API = 6003,
};

enum ocsf_severity {
    OCSF_INFORMATIONAL = 1,
    OCSF_LOW,
    OCSF_MEDIUM,
    OCSF_HIGH,
};

enum api_activity {
    API_CREATE = 1,
    API_READ,
    API_UPDATE,
    API_DELETE
};

enum ocsf_file_type {
    OCSF_FILE_UNKNOWN = 0,
    OCSF_FILE_REGULAR = 1,
    OCSF_FILE_FOLDER = 2,
    OCSF_FILE_SYMLINK = 7,
};

/* In every enum of OCSF. */
#define OCSF_OTHER 99

struct ocsf_heading {
    const char *code;
    enum ocsf_class class;
    unsigned activity;
    const char *activity_name;
    enum ocsf_severity severity; /* 0 for informational */
    uint64_t time;               /* as clock_now() gives it */
    bool is_truncated;
    bool is_for_one_reader; /* it has no place in the sequence */
    bool is_checkpoint;     /* it is signed, and in the audit log whatever its class */
    bool closes_log;        /* only for one that is signed */
};

struct ocsf_heading ocsf_finding_heading(const char *code, uint64_t time);

/* Returns the line. It empties the outlet's message, which the caller fills before ocsf_end(). */
struct buffer *ocsf_begin(struct trail *trail, const struct ocsf_heading *heading);
void ocsf_begin_unmapped(struct trail *trail);
void ocsf_begin_unmapped_for(struct trail *trail, struct slice sandbox);
void ocsf_end(struct trail *trail);

/* `time` is as clock_now() gives it. */
void ocsf_put_time(struct trail *trail, const char *key, uint64_t time);

/* Begins a file object, which the caller ends. */
void ocsf_begin_file(struct buffer *out, const char *key, struct slice path,
                     enum ocsf_file_type type);

/* Begins a process object with its parent in it, which the caller ends. */
void ocsf_begin_process(struct trail *trail, const struct lineage *lineage);

/* Writes `actor`, and starts the message with the process's name. */
void ocsf_put_actor(struct trail *trail, const struct lineage *lineage);

/* Writes `actor`: the user, or without one `app`. */
void ocsf_put_user(struct buffer *out, struct slice user, const char *app);

void ocsf_put_finding(struct trail *trail, const char *title);
void ocsf_put_policy(struct trail *trail);

/* The wait status of a process or command, as `exit_code` or `signal`, and in the message. */
void ocsf_put_ending(struct trail *trail, int wait_status);
