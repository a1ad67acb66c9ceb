/* What a rule does with a request that it matches. */
#pragma once

/* From the mildest to the strictest. */
enum tier {
    TIER_ALLOW,
    TIER_REVIEW,  /* it goes now, and a person checks it later */
    TIER_APPROVE, /* it is held until a person decides */
    TIER_DENY,
    TIER_COUNT,
};
