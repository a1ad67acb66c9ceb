/* Refusals in the forms that git prints. */
#pragma once

#include "proxy/inspect/git_push.h"
#include "proxy/inspect/inquiry.h"

/* Notes the refs of a push, and how its client wants to be told of them. */
void git_note_push(struct inspection *inspection, const struct push *push);

/* Notes that git shows no body of an error here, but an ERR packet in a 200. */
void git_note_fetch(struct inspection *inspection);

bool git_refuse(const struct inspection *inspection, const struct grounds *grounds,
                struct retort *retort);
