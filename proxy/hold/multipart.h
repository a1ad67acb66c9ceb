/* The boundary of a multipart body, which clients draw afresh for each try. Pure functions. */
#pragma once

#include "proxy/http/head.h"

/* It points into the one Content-Type. Empty if there is none, or if the body has a coding. */
struct slice multipart_boundary(const struct http_fields *fields);

/* The offset of the first "--" and boundary, or -1. */
ptrdiff_t multipart_find(struct slice body, struct slice boundary);

/* What that finds is this much longer than the boundary. */
#define MULTIPART_DASHES 2

/* Puts `wanted` in the place of each boundary, which has the same size. */
void multipart_swap(char *body, size_t size, struct slice boundary, struct slice wanted);
