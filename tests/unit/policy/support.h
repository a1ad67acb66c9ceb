/* Loading and judging in one line. Each fails the test if a step that should work does not. */
#pragma once

#include <criterion/criterion.h>

#include "userspace/policy/judge.h"
#include "userspace/policy/words.h"

#define EGRESS "version: 1\negress:\n"
#define HTTP_RULES EGRESS "- host: api.test\n  http:\n"

/* Also checks that the canonical form loads as the same policy. */
struct policy *load(const char *text);

/* `file` is a policy's text or NULL, and `flags` are pairs such as "--allow", "api.test". */
int try_flags(const char *file, const char *const *flags, struct policy **out, struct diag *diag);
struct policy *load_flags(const char *file, const char *const *flags);

/* The message must hold `words`. */
void assert_refused(struct slice text, const char *words);

struct destination destination_of(const char *url);
struct verdict judge(const struct policy *policy, const char *method, const char *url);
struct verdict judge_name(const struct policy *policy, const char *name);

/* The request goes to https://api.test. */
void assert_reason(const struct policy *policy, const char *method, const char *target,
                   enum reason reason);

struct address address_of(const char *text);
