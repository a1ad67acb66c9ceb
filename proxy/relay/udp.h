/* Relayed UDP: a session for each flow, with a socket that hears only from the flow's origin. */
#pragma once

#include "proxy/relay/hatch.h"
#include "proxy/tenant.h"

/* Passes it on, after judging and recording its flow if that is new. */
void udp_relay_send(struct tenant *tenant, const struct datagram *datagram);

void udp_relay_close(struct udp_relay *relay);
