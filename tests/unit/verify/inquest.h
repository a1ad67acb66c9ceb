/* The cabinet's audit file as a list of lines to tamper with, and a verifier's word on them. */
#pragma once

#include "tests/unit/exporters/cabinet.h"
#include "userspace/verify/verifier.h"

#define INQUEST_MAX_LINES 8192

struct inquest {
    struct buffer text;
    struct slice lines[INQUEST_MAX_LINES]; /* without their ends */
    size_t count;
    struct verifier_options options;
    struct verifier *verifier; /* the last */
};

extern struct inquest inquest;

/* Its tests start with no exporter. Each that they open signs. */
#define INQUEST_SUITE(name) TestSuite(name, .init = inquest_start, .fini = inquest_stop)

void inquest_start(void);
void inquest_stop(void);

/* Detaches the desk's sandbox, stops the agent, and loads the lines. */
void inquest_finish(void);

/*
 * Starts with a node's finished record, and a sandbox's with five requests. Gives the index of the
 * sandbox's first audit event.
 */
size_t inquest_start_finished(void);

/* Reads the lines from the file, which undoes any tampering. */
void inquest_load(void);

/* The index of the first line whose `metadata.uid` is this. */
size_t inquest_find(const char *uid);

void inquest_remove(size_t index, size_t count);
void inquest_insert(size_t index, struct slice line);

/* Removes each line that holds the text. */
void inquest_remove_all(const char *text);

/* These keep what they make until the next load. */
void inquest_replace(size_t index, const char *old, const char *new);
void inquest_strip(size_t index);

/* Gives a line its hash again and no signature, to follow from the line at `previous`. */
void inquest_rehash(size_t index, size_t previous);

/* Verifies with the options, and with the exporter's key as the only trusted one. */
bool inquest_passes(void);

/* The first problem, as "KIND LINE RECORD:LOG:SEQUENCE+COUNT"; or "none". */
const char *inquest_verdict(void);

#define assert_verdict(...) \
    do { \
        char expected[256]; \
        snprintf(expected, sizeof(expected), __VA_ARGS__); \
        const char *verdict = inquest_verdict(); \
        cr_assert_str_eq(verdict, expected, "\"%s\" is not \"%s\"", verdict, expected); \
    } while (0)
