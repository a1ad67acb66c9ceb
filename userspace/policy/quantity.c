#include "userspace/policy/quantity.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "userspace/policy/words.h"

#define KILO 1000ull
#define SECOND 1000ull
#define MINUTE (60 * SECOND)
#define MAX_DIGITS 18

struct unit {
    uint64_t worth;
    const char *const *names; /* the first is the one to print */
};

/* Each list is in the order in which to try them for printing, and ends with a zero. */
static const struct unit duration_units[] = {
    {MILLISECONDS_PER_DAY, WORDS("d", "day", "days")},
    {60 * MINUTE, WORDS("h", "hr", "hrs", "hour", "hours")},
    {MINUTE, WORDS("m", "min", "mins", "minute", "minutes")},
    {SECOND, WORDS("s", "sec", "secs", "second", "seconds")},
    {1, WORDS("ms")},
    {0},
};

static const struct unit core_units[] = {
    {MILLICORES_PER_CORE, WORDS("", "core", "cores")},
    {1, WORDS("m")},
    {0},
};

static const struct unit size_units[] = {
    {KIBI * KIBI * KIBI * KIBI, WORDS("Ti", "TiB", "ti", "tib")},
    {KILO * KILO * KILO * KILO, WORDS("T", "TB")},
    {KIBI * KIBI * KIBI, WORDS("Gi", "GiB", "gi", "gib")},
    {KILO * KILO * KILO, WORDS("G", "GB")},
    {KIBI * KIBI, WORDS("Mi", "MiB", "mi", "mib")},
    {KILO * KILO, WORDS("M", "MB")},
    {KIBI, WORDS("Ki", "KiB", "ki", "kib")},
    {KILO, WORDS("k", "kB", "K", "KB")},
    {1, WORDS("B", "")},
    {0},
};

static const struct unit count_units[] = {{1, WORDS("")}, {0}};

static const struct notation {
    const struct unit *units;
    const char *examples;
    const char *const *ambiguous_units;
    const char *ambiguity;
} notations[] = {
    [QUANTITY_DURATION] = {duration_units, "90s, 30m or 1h30m", WORDS("", "M"),
                           "each number needs a unit: d, h, m (minutes) or s"},
    [QUANTITY_CORES] = {core_units, "2, 0.5 or 500m", WORDS("%"),
                        "it could be a share of one core or of all of them"},
    [QUANTITY_SIZE] = {size_units, "512Mi or 4Gi (powers of 1024), or 512M or 4G (of 1000)",
                       WORDS("m", "g", "t", "kb", "mb", "gb", "tb", "Kb", "Mb", "Gb", "Tb"),
                       "tools disagree on what that unit means"},
    [QUANTITY_COUNT] = {count_units, "512"},
};

/* A number that is `digits` over `divisor`, and the word after it. */
struct term {
    uint64_t digits;
    uint64_t divisor;
    struct slice unit;
};

static struct slice take_while(struct slice *rest, int (*fits)(int byte))
{
    size_t size = 0;

    while (size < rest->size && fits((unsigned char)rest->data[size]))
        size++;

    struct slice taken = slice_head(*rest, size);
    *rest = slice_skip(*rest, size);
    return taken;
}

static int is_unit_letter(int byte)
{
    return isalpha(byte) || byte == '%';
}

static void add_digits(struct term *term, struct slice digits)
{
    for (size_t i = 0; i < digits.size; i++)
        term->digits = term->digits * 10 + (uint64_t)(digits.data[i] - '0');
}

static bool take_term(struct slice *rest, struct term *term)
{
    struct slice whole = take_while(rest, isdigit);
    struct slice fraction = {0};

    if (slice_starts_with(*rest, SLICE("."))) {
        *rest = slice_skip(*rest, 1);
        fraction = take_while(rest, isdigit);
    }
    if (whole.size + fraction.size == 0 || whole.size + fraction.size > MAX_DIGITS)
        return false;

    *term = (struct term){.divisor = 1};
    add_digits(term, whole);
    add_digits(term, fraction);
    for (size_t i = 0; i < fraction.size; i++)
        term->divisor *= 10;

    take_while(rest, isblank);
    term->unit = take_while(rest, is_unit_letter);
    take_while(rest, isblank);
    return true;
}

static bool is_among(const char *const *names, struct slice name)
{
    for (; names && *names; names++) {
        if (slice_equal(slice_of(*names), name))
            return true;
    }
    return false;
}

static const struct unit *find_unit(const struct unit *unit, struct slice name)
{
    while (unit->worth && !is_among(unit->names, name))
        unit++;
    return unit->worth ? unit : NULL;
}

static int refuse(const struct notation *notation, const char *problem, struct diag *diag)
{
    return diag_fail(diag, -EINVAL, "%s; write it like %s", problem, notation->examples);
}

int quantity_parse(enum quantity_kind kind, struct slice text, uint64_t *amount, struct diag *diag)
{
    const struct notation *notation = &notations[kind];
    const struct unit *units_left = notation->units;
    unsigned __int128 sum = 0;

    do {
        struct term term;

        if (!take_term(&text, &term) || (text.size > 0 && kind != QUANTITY_DURATION))
            return refuse(notation, "it is not a positive amount", diag);
        if (text.size > 0 && !isdigit((unsigned char)text.data[0]))
            return refuse(notation, "it is not a duration", diag);
        if (is_among(notation->ambiguous_units, term.unit))
            return refuse(notation, notation->ambiguity, diag);

        const struct unit *unit = find_unit(notation->units, term.unit);
        if (!unit)
            return refuse(notation, "the unit is unknown", diag);
        if (unit < units_left)
            return refuse(notation, "the units must go from the largest down, each once", diag);
        if (unit->worth == 1 && term.digits % term.divisor != 0)
            return refuse(notation, "that unit cannot be split", diag);

        sum += (unsigned __int128)term.digits * unit->worth / term.divisor;
        units_left = unit + 1;
    } while (text.size > 0);

    *amount = sum > UINT64_MAX ? UINT64_MAX : (uint64_t)sum;
    return 0;
}

struct quantity_text quantity_format(enum quantity_kind kind, uint64_t amount)
{
    struct quantity_text out = {"0"};
    size_t size = 0;

    if (kind == QUANTITY_DURATION && amount == 0)
        return (struct quantity_text){"0s"};

    for (const struct unit *unit = notations[kind].units; amount > 0; unit++) {
        if (amount < unit->worth || (kind != QUANTITY_DURATION && amount % unit->worth != 0))
            continue;

        snprintf(out.text + size, sizeof(out.text) - size, "%" PRIu64 "%s", amount / unit->worth,
                 unit->names[0]);
        size = strlen(out.text);
        amount %= unit->worth;
    }
    return out;
}
