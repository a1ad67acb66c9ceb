#include "userspace/verify/problem.h"

#include <string.h>

static const struct {
    const char *kind;
    const char *sentence;
} causes[] = {
#define X(name, kind, sentence) {kind, sentence},
    PROBLEM_CAUSES(X)
#undef X
};

const char *problem_kind(enum problem_cause cause)
{
    return causes[cause].kind;
}

const char *problem_sentence(enum problem_cause cause)
{
    return causes[cause].sentence;
}

static bool goes_on(const struct problem *earlier, const struct problem *later)
{
    if (earlier->cause != later->cause || earlier->record != later->record ||
        earlier->log != later->log || later->sequence == 0)
        return false;

    /* These say the same of each signature in a log. */
    return later->cause == PROBLEM_UNTRUSTED || later->cause == PROBLEM_UNSIGNED ||
           earlier->sequence + earlier->count == later->sequence;
}

void problems_add(struct problems *problems, struct problem problem)
{
    for (size_t i = 0; i < problems->count; i++) {
        struct problem *earlier = &problems->items[i];

        if (goes_on(earlier, &problem)) {
            if (earlier->sequence + earlier->count == problem.sequence)
                earlier->count += problem.count;
            return;
        }
    }

    if (problems->count < PROBLEMS_MAX)
        problems->items[problems->count++] = problem;
    else
        problems->unlisted++;
}

void problems_find_late(struct problems *problems, const struct audited_record *record,
                        enum log_kind log, uint64_t sequence)
{
    for (size_t i = 0; i < problems->count; i++) {
        struct problem *hole = &problems->items[i];

        if ((hole->cause != PROBLEM_SKIPPED && hole->cause != PROBLEM_LATE_START) ||
            hole->record != record || hole->log != log || sequence < hole->sequence ||
            sequence - hole->sequence >= hole->count)
            continue;

        if (sequence == hole->sequence) {
            hole->sequence++;
            hole->count--;
        } else if (sequence == hole->sequence + hole->count - 1) {
            hole->count--;
        } else {
            hole->found_later++;
        }
        hole->is_withdrawn = hole->found_later == hole->count;
    }
}

static enum problem_cause why_no_event(struct slice line)
{
    const struct slice gzip_magic = SLICE("\x1f\x8b");

    if (slice_starts_with(line, gzip_magic))
        return PROBLEM_COMPRESSED;
    return slice_ends_with(line, SLICE("}\r")) ? PROBLEM_CARRIAGE_RETURN : PROBLEM_NO_EVENT;
}

void problems_add_torn(struct problems *problems, struct place place, struct slice line)
{
    char *copy = problems->count < PROBLEMS_MAX ? slice_copy(line) : NULL;

    problems_add(problems, (struct problem){why_no_event(line), place, .torn = {copy, line.size}});
    problems->torn_count += copy != NULL;
}

void problems_mend(struct problems *problems, struct slice line)
{
    for (size_t i = 0; problems->torn_count > 0 && i < problems->count; i++) {
        struct problem *problem = &problems->items[i];

        if (!problem->torn.data || !slice_starts_with(line, problem->torn))
            continue;

        free((void *)problem->torn.data);
        problems->torn_count--;
        problems->count--;
        memmove(problem, problem + 1, (problems->count - i--) * sizeof(*problem));
    }
}

/* One with no place comes last. */
static bool comes_before(struct place left, struct place right)
{
    if (left.line == 0 || right.line == 0)
        return left.line != 0;
    return left.file != right.file ? left.file < right.file : left.line < right.line;
}

void problems_settle(struct problems *problems)
{
    size_t count = 0;

    for (size_t i = 0; i < problems->count; i++) {
        const struct problem problem = problems->items[i];
        size_t at = count;

        if (problem.is_withdrawn)
            continue;
        for (; at > 0 && comes_before(problem.place, problems->items[at - 1].place); at--)
            problems->items[at] = problems->items[at - 1];
        problems->items[at] = problem;
        count++;
    }
    problems->count = count;
}

void problems_clear(struct problems *problems)
{
    while (problems->count > 0)
        free((void *)problems->items[--problems->count].torn.data);
}
