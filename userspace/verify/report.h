/* A verifier's conclusion, for people and for programs. The input's text stays text in both. */
#pragma once

#include "userspace/verify/verifier.h"

struct verifier_report {
    const struct verifier *verifier;
    bool is_valid;
    const char *const *files; /* by a place's `file` */
    size_t file_count;
};

void verifier_report_text(const struct verifier_report *report, struct buffer *out);

/* NULL without memory. */
json_t *verifier_report_json(const struct verifier_report *report);
