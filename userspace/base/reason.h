/* The columns of bpf/reasons.h. Each takes a value below REASON_COUNT. */
#pragma once

#include "bpf/reasons.h"

const char *reason_word(enum reason reason);
const char *reason_phrase(enum reason reason);
int reason_http_status(enum reason reason);
