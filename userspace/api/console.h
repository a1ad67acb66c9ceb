/* Serving the web console's files. They are the same on every node, so they need no token. */
#pragma once

#include "proxy/http/head.h"
#include "userspace/api/routes.h"

#define CONSOLE_FIELD_COUNT 5

/* It is in no table, and admits anyone. */
extern const struct api_route console_route;

/* What a reply to that route must carry. */
extern const struct http_field console_fields[CONSOLE_FIELD_COUNT];

/* Is the request for the console? If so, its file's name becomes the task's reference. */
bool console_claims(struct slice method, struct slice path, struct api_task *task);
