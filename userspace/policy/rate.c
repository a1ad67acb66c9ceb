#include "userspace/policy/rate.h"

#include <ctype.h>
#include <stdio.h>

#define RATE_MIN_PERIOD 1000ull
#define RATE_MAX_DAYS 31
#define RATE_MAX_AMOUNT (1ull << 50)

/* A unit alone means one of it. */
static int parse_period(struct slice text, uint64_t *period, struct diag *diag)
{
    struct quantity_text whole;
    bool has_number = text.size > 0 && isdigit((unsigned char)text.data[0]);

    int size =
        snprintf(whole.text, sizeof(whole.text), "%s%.*s", has_number ? "" : "1", SLICE_ARGS(text));
    if (size < 0 || (size_t)size >= sizeof(whole.text))
        return diag_fail(diag, -EINVAL, "the period is not a duration; write it like h or 10m");

    int err = quantity_parse(QUANTITY_DURATION, slice_of(whole.text), period, diag);
    if (err < 0)
        return err;
    if (*period < RATE_MIN_PERIOD || *period > RATE_MAX_DAYS * MILLISECONDS_PER_DAY)
        return diag_fail(diag, -EINVAL, "the period must be from 1s to %dd", RATE_MAX_DAYS);
    return 0;
}

int rate_parse(enum quantity_kind kind, struct slice text, struct rate *rate, struct diag *diag)
{
    struct slice amount;

    if (!slice_cut(&text, '/', &amount))
        return diag_fail(diag, -EINVAL, "it has no period; write it like %s",
                         kind == QUANTITY_SIZE ? "50Mi/h or 1Gi/d" : "10/h or 5/10m");

    int err = quantity_parse(kind, slice_trim(amount), &rate->amount, diag);
    if (err < 0)
        return err;
    if (rate->amount == 0)
        return diag_fail(diag, -EINVAL, "it lets nothing pass; deny the requests instead");
    if (rate->amount > RATE_MAX_AMOUNT)
        return diag_fail(diag, -EINVAL, "it is too large to be a limit; remove it");
    return parse_period(slice_trim(text), &rate->period, diag);
}

struct rate_text rate_format(enum quantity_kind kind, struct rate rate)
{
    struct quantity_text period = quantity_format(QUANTITY_DURATION, rate.period);
    bool is_one_unit =
        period.text[0] == '1' && isalpha((unsigned char)period.text[1]) && period.text[2] == '\0';
    struct rate_text out;

    snprintf(out.text, sizeof(out.text), "%s/%s", quantity_format(kind, rate.amount).text,
             period.text + is_one_unit);
    return out;
}
