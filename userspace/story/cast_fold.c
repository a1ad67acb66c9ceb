#include <string.h>
#include <sys/param.h>

#include "userspace/story/cast.h"

#define FEWEST_TO_FOLD 4

static void keep_example(struct cast *cast, struct role *into, struct role *from)
{
    if (!into->command || !from->command || strcmp(into->command, from->command) == 0)
        return;

    for (size_t i = 0; i < CAST_MAX_EXAMPLES; i++) {
        if (into->examples[i] && strcmp(into->examples[i], from->command) == 0)
            return;
        if (into->examples[i])
            continue;

        /* It is paid for out of what `from` is about to give back. */
        into->examples[i] = MOVE(from->command);
        into->cost += STORY_TEXT_MAX_SIZE;
        cast->purse.spent += STORY_TEXT_MAX_SIZE;
        return;
    }
}

static void merge(struct cast *cast, struct role *into, struct role *from)
{
    into->runs += from->runs;
    into->began = MIN(into->began, from->began);
    into->ended = MAX(into->ended, from->ended);
    keep_example(cast, into, from);
    chronicle_merge(&into->chronicle, &from->chronicle, &cast->purse);
    cast_move_children(from, into);
    cast_remove(cast, from);
}

static int compare_likeness(const struct role *left, const struct role *right)
{
    return (left->likeness > right->likeness) - (left->likeness < right->likeness);
}

static bool is_alike(const struct role *first, const struct role *role)
{
    return role && role->is_over && role->likeness == first->likeness;
}

/* The sort is stable, so the earliest run stands for the rest. */
static void merge_children(struct cast *cast, struct role *parent)
{
    DL_SORT(parent->children, compare_likeness);

    for (struct role *first = parent->children; first; first = first->next) {
        uint64_t runs = 0;

        for (const struct role *each = first; is_alike(first, each) && runs < FEWEST_TO_FOLD;
             each = each->next)
            runs += each->runs;
        if (runs < FEWEST_TO_FOLD || !is_alike(first, first->next))
            continue;

        while (is_alike(first, first->next))
            merge(cast, first, first->next);
        merge_children(cast, first);
    }
}

/* Makes all its descendants its children. */
static void flatten(struct cast *cast, struct role *parent)
{
    for (struct role *role = parent->children; role; role = role->next)
        cast->too_deep += cast_move_children(role, parent);
}

static bool is_idle_fork(const struct role *role)
{
    return role->origin == ROLE_FORK && role->has_status && role->status == 0 && !role->children &&
           !role->chronicle.themes;
}

/* Runs are alike only if they ended alike and the same notable things happened under them. */
static void assess(struct role *role)
{
    const struct role *child;

    role->notable = role->chronicle.notable;
    role->is_over = role->has_ended;
    DL_FOREACH(role->children, child) {
        role->notable += child->notable;
        role->is_over &= child->is_over;
    }

    const uint64_t traits[] = {role->origin, role->status, role->notable, role->is_over};
    role->likeness = story_digest(role->program, SLICE_OF_OBJECT(traits));
}

static void fold_below(struct cast *cast, struct role *parent, size_t depth)
{
    struct role *role;
    struct role *next;

    if (depth == CAST_MAX_DEPTH)
        flatten(cast, parent);

    DL_FOREACH_SAFE(parent->children, role, next) {
        fold_below(cast, role, depth + 1);
        if (is_idle_fork(role) && !cast->purse.folds_nothing) {
            cast->idle_forks += role->runs;
            cast_remove(cast, role);
        }
    }
    if (!cast->purse.folds_nothing)
        merge_children(cast, parent);
    assess(parent);
}

void cast_fold(struct cast *cast)
{
    fold_below(cast, &cast->top, 1);
}
