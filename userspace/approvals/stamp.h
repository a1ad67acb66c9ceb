/*
 * A rule's stamp stands for what it matches, its tier, its approver and the credential that its
 * host lends. A decision is bound to stamps, so it outlasts only updates that leave those alone.
 */
#pragma once

#include "userspace/ipc/petition.h"
#include "userspace/policy/policy.h"

/* Puts the stamp and the id of the policy's own rule in a worker's duty. False if it has none. */
bool stamp_duty(const struct policy *policy, struct petition_duty *duty);

bool stamp_is_in_force(const struct policy *policy, uint64_t stamp);
