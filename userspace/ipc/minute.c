#include "userspace/ipc/minute.h"

const char *const minute_codes[MINUTE_KIND_COUNT + 1] = {
#define X(name, code, deed) code,
    MINUTE_KINDS(X)
#undef X
};

const char *const minute_deeds[MINUTE_KIND_COUNT] = {
#define X(name, code, deed) deed,
    MINUTE_KINDS(X)
#undef X
};
