/* Following the caller's paths as root, without being steered by what an earlier sandbox left. */
#pragma once

#include "userspace/run/plan.h"

struct survey {
    struct plan *plan;
    struct diag *diag;
    struct buffer links;    /* that paths have led through, each followed by a NUL */
    struct buffer writable; /* the host's paths that a run like this one can change, likewise */
};

/* A path from the caller, as it was meant and as it is. */
struct place {
    struct path given;
    struct resolution real;
};

struct survey survey_new(struct plan *plan, struct diag *diag);
void survey_free(struct survey *survey);

void survey_note_writable(struct survey *survey, const char *path);

/* Refuses the links that have been followed since the last call, if a sandbox could have made one.
 */
MUST_CHECK int survey_check_links(struct survey *survey);

/* Explains the result of a change to the view, and returns it. */
MUST_CHECK int survey_changed(struct survey *survey, int err, const char *path);

/* `what` names it in errors. */
MUST_CHECK int place_find(struct survey *survey, const char *what, const char *text,
                          struct place *place);

/* For what root will open: it checks the links too, and refuses a pipe that a sandbox could have
 * made. */
MUST_CHECK int place_find_trusted(struct survey *survey, const char *what, const char *text,
                                  struct place *place);
