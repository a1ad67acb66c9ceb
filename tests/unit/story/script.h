/* Made-up records for the story's tests, and what is told of them. */
#pragma once

#include <criterion/criterion.h>

#include "userspace/base/member.h"
#include "userspace/story/story.h"

struct script {
    struct story *story;
    const char *id; /* of the sandbox that the next events are of, which is also its name */
    unsigned sequence;
    struct buffer last; /* the latest line */

    json_t *document;
    struct buffer text;
};

extern struct script script;

void script_open(void);
void script_close(void);

/* An event with these further members, which are JSON with ' for ". `pid` is 0 for no process. */
PRINTF_LIKE(3) void script_event(const char *code, unsigned pid, const char *format, ...);

PRINTF_LIKE(3) void script_exec(unsigned pid, unsigned parent, const char *format, ...);
void script_exit(unsigned pid, unsigned parent, unsigned status);
PRINTF_LIKE(2) void script_create(unsigned pid, const char *format, ...);
PRINTF_LIKE(3) void script_lookup(unsigned pid, bool is_denied, const char *format, ...);

/* Ends the story, and gives its text. */
const char *script_tell(void);

size_t script_count(const char *words);
uint64_t script_left_out(const char *cause);

#define expect_told(words, times) \
    cr_expect_eq(script_count(words), times, "%s in:\n%.6000s", words, buffer_string(&script.text))
