/*
 * Both levels go back only to the latest wildcard, which is enough, because it can take up whatever
 * an earlier one could. So the work is at most the product of the lengths.
 */
#include "userspace/policy/glob.h"

#define NO_WILDCARD SIZE_MAX

static bool segment_matches(struct slice pattern, struct slice segment, bool fold_case,
                            long *budget)
{
    size_t after_star = NO_WILDCARD;
    size_t retry = 0;
    size_t at = 0;

    for (size_t offset = 0; offset < segment.size;) {
        char byte = segment.data[offset];

        if (--*budget < 0)
            return false;

        if (at < pattern.size && pattern.data[at] == '*') {
            after_star = ++at;
            retry = offset;
            if (at == pattern.size)
                return true;
        } else if (at < pattern.size &&
                   (fold_case ? ascii_lower(pattern.data[at]) == ascii_lower(byte)
                              : pattern.data[at] == byte)) {
            at++;
            offset++;
        } else if (after_star != NO_WILDCARD) {
            at = after_star;
            offset = ++retry;
        } else {
            return false;
        }
    }

    while (at < pattern.size && pattern.data[at] == '*')
        at++;
    return at == pattern.size;
}

/* Takes "/segment" off the front of `rest`, and gives the segment. */
static struct slice take_segment(struct slice *rest, long *budget)
{
    struct slice tail = slice_skip(*rest, 1);
    struct slice segment;

    slice_cut(&tail, '/', &segment);
    *rest = slice_skip(*rest, 1 + segment.size);
    *budget -= 1 + (long)(segment.size / sizeof(long));
    return segment;
}

/* If the path is a pattern, its * is a character that only a * matches, and likewise its **. */
static bool match(struct slice pattern, struct slice path, bool fold_case, bool path_is_pattern,
                  long *budget)
{
    struct slice after_stars = {0};
    struct slice retry = {0};

    while (*budget >= 0 && (pattern.size > 0 || path.size > 0)) {
        bool has_both = pattern.size > 0 && path.size > 0;
        struct slice wanted = take_segment(&pattern, budget);

        if (slice_equal(wanted, SLICE("**"))) {
            if (pattern.size == 0)
                return true;
            after_stars = pattern;
            retry = path;
            continue;
        }

        struct slice segment = take_segment(&path, budget);
        if (!has_both || (path_is_pattern && slice_equal(segment, SLICE("**"))) ||
            !segment_matches(wanted, segment, fold_case, budget)) {
            if (retry.size == 0)
                return false;
            take_segment(&retry, budget);
            pattern = after_stars;
            path = retry;
        }
    }
    return *budget >= 0;
}

bool glob_match(struct slice pattern, struct slice path, bool fold_case, long *budget)
{
    return match(pattern, path, fold_case, false, budget);
}

bool glob_covers(struct slice wide, struct slice narrow, bool fold_case, long *budget)
{
    return match(wide, narrow, fold_case, true, budget);
}

bool glob_match_name(struct slice pattern, struct slice name, long *budget)
{
    return segment_matches(pattern, name, false, budget);
}
