/* What `run` tells the person at the terminal: each distinct denial, and a summary. */
#pragma once

#include "userspace/base/buffer.h"
#include "userspace/ipc/audit_event.h"
#include "userspace/ipc/calls.h"

struct report {
    bool quiet;
    struct buffer waiting; /* lines, each followed by a NUL */
    size_t printed;        /* bytes of those */
    size_t dropped;
};

struct report report_new(bool quiet);

/* A helper_notice for a struct report. The line waits to be printed. */
void report_notice(void *report, const struct audit_event *event);

/* Likewise for a limit that was hit, which is told even when quiet. */
void report_limit(struct report *report, const char *key, const char *amount, const char *detail);

/* Likewise for any other line. */
void report_line(struct report *report, const char *line);

/* The caller chooses when lines go, so as neither to draw over a full screen nor to block. */
bool report_is_waiting(const struct report *report);
void report_print_one(struct report *report);
void report_flush(struct report *report);

/* `audit` is the record's file, or NULL. */
void report_summary(const struct report *report, const struct sandbox_summary *summary,
                    const char *audit);
void report_free(struct report *report);
