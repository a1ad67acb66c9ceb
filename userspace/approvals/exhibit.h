/* A request and its process as people are shown them. Each gives NULL without memory. */
#pragma once

#include <jansson.h>

#include "userspace/ipc/petition.h"

/* What the record holds too. */
json_t *exhibit_request(const struct petition *petition);

/* What only those who may decide are shown. */
json_t *exhibit_details(const struct petition *petition);

/* All that is known until the exporter has answered. */
json_t *exhibit_actor(const struct actor *actor);

/* From a MESSAGE_ANCESTRY. NULL, too, if that is not well formed. */
json_t *exhibit_ancestry(const struct message *message);

/* One line, escaped, to free(). */
char *exhibit_summary(const struct petition *petition);
