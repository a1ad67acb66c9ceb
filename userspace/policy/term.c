#include <string.h>

#include "userspace/base/text.h"
#include "userspace/policy/glob.h"
#include "userspace/policy/term_kind.h"

#define STORE_MAX_SIZE (64 * 1024)

#define FULLWIDTH_FIRST 0xff01
#define FULLWIDTH_LAST 0xff5e

static const char too_intricate[] = "servers could read it in too many ways";

/* One reading, as it is and folded. Both start with a slash, as glob_match() wants. */
struct spelling {
    struct slice exact;
    struct slice folded;
};

static char ascii_twin(uint32_t code_point)
{
    static const struct {
        uint32_t code_point;
        char letter;
    } twins[] = {{0x130, 'i'}, {0x131, 'i'}, {0x17f, 's'}, {0x212a, 'k'}};

    if (code_point >= FULLWIDTH_FIRST && code_point <= FULLWIDTH_LAST)
        return (char)(code_point - FULLWIDTH_FIRST + '!');
    for (size_t i = 0; i < ARRAY_SIZE(twins); i++) {
        if (twins[i].code_point == code_point)
            return twins[i].letter;
    }
    return '\0';
}

static char take_folded(struct slice *text)
{
    uint32_t code_point = 0;
    size_t size = text_decode(*text, &code_point);
    char twin = size > 1 ? ascii_twin(code_point) : '\0';
    char byte = ascii_lower(twin ? twin : text->data[0]);

    *text = slice_skip(*text, twin ? size : 1);
    return byte;
}

void fold_case(struct buffer *out, struct slice text)
{
    while (text.size > 0)
        buffer_append_byte(out, take_folded(&text));
}

/* Gives -1 at the end. */
static int take_key_byte(struct slice *key)
{
    while (key->size > 0) {
        char byte = take_folded(key);

        if (byte != '_' && byte != '-')
            return (unsigned char)byte;
    }
    return -1;
}

bool key_reads_as(struct slice key, const char *known)
{
    struct slice other = slice_of(known);
    int byte = 0;

    while (byte >= 0) {
        byte = take_key_byte(&key);
        if (byte != take_key_byte(&other))
            return false;
    }
    return true;
}

const char *term_kind_any(const struct term_kind *kind)
{
    return kind->any;
}

const char *term_kind_what(const struct term_kind *kind)
{
    return kind->what;
}

static bool is_plain_text(struct slice text)
{
    while (text.size > 0) {
        uint32_t code_point = 0;
        size_t size = text_decode(text, &code_point);

        if (size == 0 || text_steers_terminal(code_point))
            return false;
        text = slice_skip(text, size);
    }
    return true;
}

static bool has_stars_within_segment(struct slice pattern)
{
    for (struct slice segment; pattern.size > 0;) {
        slice_cut(&pattern, '/', &segment);
        if (segment.size > 2 && slice_find(segment, SLICE("**")) >= 0)
            return true;
    }
    return false;
}

static const char *settle(const struct term_kind *kind, enum term_role role, struct slice written,
                          struct buffer *out)
{
    if (written.size == 0 && role != TERM_PREFIX)
        return "it is empty";
    if (written.size > TERM_MAX_SIZE)
        return "it is longer than 1,000 bytes";
    if (role == TERM_PATTERN && kind->has_segments && has_stars_within_segment(written))
        return "** must be a whole segment, as in a/**";

    const char *problem = kind->settle(written, role, out);
    if (!problem && out->size > TERM_MAX_SIZE)
        return "it is longer than 1,000 bytes";
    if (!problem && !is_plain_text(buffer_slice(out)))
        return "it has a control character, or is not UTF-8";
    return problem;
}

const char *term_make(struct term *term, const struct term_kind *kind, enum term_role role,
                      struct slice written, struct buffer *store)
{
    AUTO_BUFFER struct buffer readings = BUFFER(STORE_MAX_SIZE);

    *store = BUFFER(STORE_MAX_SIZE);
    const char *problem = settle(kind, role, written, store);
    if (problem)
        return problem;

    size_t size = store->size;
    buffer_append_item(&readings, buffer_string(store));
    problem = kind->read ? kind->read(buffer_slice(store), role, &readings) : NULL;
    if (problem)
        return problem;

    buffer_append_byte(store, '\0');
    for (struct slice rest = buffer_slice(&readings), reading; slice_cut(&rest, '\0', &reading);) {
        buffer_format(store, "/%.*s%c/", SLICE_ARGS(reading), '\0');
        kind->fold(store, reading);
        buffer_append_byte(store, '\0');
    }
    if (readings.failed || store->failed)
        return too_intricate;

    *term = (struct term){kind, role, store->data, slice_skip(buffer_slice(store), size + 1)};
    return NULL;
}

static bool next_spelling(struct slice *rest, struct spelling *spelling)
{
    return slice_cut(rest, '\0', &spelling->exact) && slice_cut(rest, '\0', &spelling->folded);
}

static struct spelling first_spelling(const struct term *term)
{
    struct slice rest = term->spellings;
    struct spelling first = {0};

    next_spelling(&rest, &first);
    return first;
}

static bool fits(const struct term_kind *kind, struct slice pattern, struct slice text,
                 long *budget)
{
    return kind->has_segments ? glob_match(pattern, text, false, budget)
                              : glob_match_name(pattern, text, budget);
}

static bool fits_some(const struct term *pattern, const struct spelling *spelling, bool is_folded,
                      long *budget)
{
    struct slice rest = pattern->spellings;

    for (struct spelling own; --*budget >= 0 && next_spelling(&rest, &own);) {
        if (is_folded ? fits(pattern->kind, own.folded, spelling->folded, budget)
                      : fits(pattern->kind, own.exact, spelling->exact, budget))
            return true;
    }
    return false;
}

bool term_matches(const struct term *pattern, const struct term *term, long *budget)
{
    struct slice rest = term->spellings;
    struct spelling spelling = {0};

    next_spelling(&rest, &spelling);
    if (!fits(pattern->kind, first_spelling(pattern).exact, spelling.exact, budget))
        return false;

    while (next_spelling(&rest, &spelling)) {
        if (!fits_some(pattern, &spelling, false, budget))
            return false;
    }
    return true;
}

bool term_may_match(const struct term *pattern, const struct term *term, long *budget)
{
    struct slice rest = term->spellings;

    for (struct spelling spelling; next_spelling(&rest, &spelling);) {
        if (fits_some(pattern, &spelling, true, budget))
            return true;
    }
    return false;
}

bool term_covers(const struct term *pattern, const struct term *other, long *budget)
{
    AUTO_BUFFER struct buffer narrow = BUFFER(2 * TERM_MAX_SIZE);
    struct slice wide = first_spelling(pattern).exact;

    buffer_append(&narrow, first_spelling(other).exact);
    if (other->role == TERM_PREFIX)
        buffer_append(&narrow, pattern->kind->has_segments ? SLICE("*/**") : SLICE("*"));

    return !narrow.failed &&
           (pattern->kind->has_segments ? glob_covers(wide, buffer_slice(&narrow), false, budget)
                                        : glob_match_name(wide, buffer_slice(&narrow), budget));
}

bool term_may_continue(const struct term *pattern, const struct term *prefix)
{
    struct slice rest = slice_of(pattern->text);
    struct slice start = slice_of(prefix->text);
    struct slice literal;

    bool has_star = slice_cut(&rest, '*', &literal);
    return slice_starts_with(literal, start) || (has_star && slice_starts_with(start, literal));
}
