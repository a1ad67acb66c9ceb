/* Who makes a request, and whether they may. These are pure decisions on its head. */
#pragma once

#include "proxy/http/head.h"
#include "userspace/api/peer.h"
#include "userspace/api/problem.h"
#include "userspace/api/routes.h"
#include "userspace/policy/loader.h"

/* It holds copies, since a request may outlast the configuration. */
struct api_caller {
    char name[NAME_MAX_SIZE + 1]; /* empty if it has proved none */
    bool is_root;
    struct token_digest digest; /* of its token, unless it is root */
};

/* Refuses a call that a browser makes, unless it is for the console that this address serves. */
enum api_problem api_caller_check_browser(const struct http_head *head, const struct api_peer *peer,
                                          struct diag *diag);

/* Refuses a name that a web page could have pointed here. `is_plain_tcp`: neither Unix nor TLS. */
enum api_problem api_caller_check_host(const struct http_head *head, bool is_plain_tcp,
                                       struct diag *diag);

enum api_problem api_caller_identify(const struct config *config, const struct api_peer *peer,
                                     const struct http_head *head, struct api_caller *caller,
                                     struct diag *diag);

/* Ask again after a reload: the token may have gone, or lost its scope. */
enum api_problem api_caller_authorize(const struct config *config, const struct api_caller *caller,
                                      const struct api_route *route, struct diag *diag);
