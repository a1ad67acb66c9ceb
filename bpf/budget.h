/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* How often one sandbox may use what all of them share: a leaky bucket, held as one time. */
#pragma once

#include "bpf/maps.h"

#define BUDGET_WHOLE 8

/*
 * False if the sandbox is more than `eighths` of a burst ahead of its pace. CPUs that spend at the
 * same instant may pay only once, which is not worth a lock.
 */
static __always_inline bool budget_spend(__u32 sandbox, enum budget budget, __u64 cost,
                                         __u64 eighths)
{
    if (is_standalone() || sandbox == CANARY_ID)
        return true;

    struct node_rules *rules = find_node_rules();
    struct sandbox_state *state = find_state(sandbox);
    if (!rules || !state || !rules->paces[budget].interval)
        return true;

    __u64 now = bpf_ktime_get_boot_ns();
    __u64 paid_until = state->paid_until[budget];
    __u64 ahead = paid_until > now ? paid_until - now : 0;
    if (ahead >= rules->paces[budget].burst / BUDGET_WHOLE * eighths)
        return false;

    state->paid_until[budget] = now + ahead + cost * rules->paces[budget].interval;
    return true;
}
