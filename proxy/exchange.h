/* One request, from its head to the end of its response: judged, recorded, and relayed or refused.
 */
#pragma once

#include "proxy/http/stream.h"
#include "proxy/visit.h"

/*
 * Takes over the client's stream, on which `first` has been read, and closes it when it is done,
 * which may be at once. The visit must last until then.
 */
void exchange_start(struct visit *visit, struct http_stream *client,
                    const struct http_piece *first);
