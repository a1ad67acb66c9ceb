/* The calls that the API has. openapi.json describes the same ones, and tests compare the two. */
#pragma once

#include "userspace/api/body.h"
#include "userspace/api/task.h"

enum api_parameter {
    API_PARAMETER_SANDBOX = 1 << 0,
    API_PARAMETER_FOLLOW = 1 << 1,
    API_PARAMETER_RELEASE = 1 << 2,
    API_PARAMETER_ALL = 1 << 3,
    API_PARAMETER_FILTER = 1 << 4, /* those of a struct api_filter */
};

struct api_route {
    const char *method;
    const char *path;      /* a segment of "*" is an id, or a sandbox's name */
    const char *operation; /* in the record, and the operationId */
    unsigned scopes;       /* any one of these admits the call, as `admin` always does */
    api_handler *handle;
    const struct api_field *fields; /* NULL if it takes no body */
    unsigned parameters;
};

/* NULL if there is none. `reference` is what stood for the "*", still encoded. */
const struct api_route *api_route_find(struct slice method, struct slice path,
                                       struct slice *reference);

/* Appends the methods that the path has, as an Allow header lists them. */
void api_route_list_methods(struct slice path, struct buffer *out);

bool api_route_changes(const struct api_route *route);
bool api_route_admits(const struct api_route *route, unsigned scopes);
