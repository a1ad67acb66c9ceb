#include "userspace/api/caller.h"

#include <stdio.h>

static size_t count_fields(const struct http_head *head, struct slice name)
{
    size_t count = 0;

    for (size_t i = 0; i < head->fields.count; i++)
        count += slice_equal_nocase(head->fields.items[i].name, name);
    return count;
}

static bool names_loopback(struct slice authority)
{
    struct hostname host;
    uint16_t port = 0;

    if (!hostname_parse_authority(authority, &host, &port))
        return false;
    return host.is_address ? address_is_loopback(&host.address)
                           : slice_equal(hostname_slice(&host), SLICE("localhost"));
}

enum api_problem api_caller_check_browser(const struct http_head *head, const struct api_peer *peer,
                                          struct diag *diag)
{
    const struct slice site = SLICE("sec-fetch-site");

    if (count_fields(head, SLICE("origin")) + count_fields(head, site) == 0)
        return API_NO_PROBLEM;

    /* No script can set this field. On a forwarded Unix socket a browser would be root. */
    if (!peer->is_unix && count_fields(head, site) == 1 &&
        slice_equal(http_fields_find(&head->fields, site), SLICE("same-origin")))
        return API_NO_PROBLEM;

    return diag_fail(diag, API_BROWSER_REFUSED,
                     "the request has Origin or Sec-Fetch-Site, so it is a browser's, and it is "
                     "not the console's");
}

enum api_problem api_caller_check_host(const struct http_head *head, bool is_plain_tcp,
                                       struct diag *diag)
{
    /* A page can point its own name at loopback. Under TLS the certificate stops that. */
    if (is_plain_tcp && !names_loopback(head->authority))
        return diag_fail(diag, API_BROWSER_REFUSED,
                         "without TLS, Host must be localhost or a loopback address");
    return API_NO_PROBLEM;
}

static enum api_problem identify_by_token(const struct config *config, struct slice field,
                                          struct api_caller *caller, struct diag *diag)
{
    struct slice scheme;

    slice_cut(&field, ' ', &scheme);
    if (!slice_equal_nocase(scheme, SLICE("bearer")))
        return diag_fail(diag, API_UNAUTHENTICATED, "send `Authorization: Bearer TOKEN`");
    if (token_digest_of(slice_trim(field), &caller->digest) < 0)
        return diag_fail(diag, API_FAULT, "cannot digest the token");

    const struct token *token = config_find_token(config, &caller->digest);
    if (!token)
        return diag_fail(diag, API_UNAUTHENTICATED, "the token is not one of this node's `tokens`");

    snprintf(caller->name, sizeof(caller->name), "%s", token->name);
    return API_NO_PROBLEM;
}

enum api_problem api_caller_identify(const struct config *config, const struct api_peer *peer,
                                     const struct http_head *head, struct api_caller *caller,
                                     struct diag *diag)
{
    const struct slice name = SLICE("authorization");
    size_t count = count_fields(head, name);

    *caller = (struct api_caller){0};
    if (count > 1)
        return diag_fail(diag, API_UNAUTHENTICATED, "there is more than one Authorization");
    if (count == 1)
        return identify_by_token(config, http_fields_find(&head->fields, name), caller, diag);
    if (!peer->is_root)
        return diag_fail(diag, API_UNAUTHENTICATED, "%ssend `Authorization: Bearer TOKEN`",
                         peer->is_unix ? "call as root, from outside any container, or " : "");

    *caller = (struct api_caller){.name = "root", .is_root = true};
    return API_NO_PROBLEM;
}

enum api_problem api_caller_authorize(const struct config *config, const struct api_caller *caller,
                                      const struct api_route *route, struct diag *diag)
{
    if (caller->is_root)
        return API_NO_PROBLEM;

    const struct token *token = config_find_token(config, &caller->digest);
    if (!token)
        return diag_fail(diag, API_UNAUTHENTICATED, "the token has been revoked");
    if (api_route_admits(route, token->scopes))
        return API_NO_PROBLEM;

    diag_set(diag, "for `%s` the token %s needs the scope ", route->operation, token->name);
    for (enum scope scope = SCOPE_ADMIN + 1; scope < SCOPE_COUNT; scope++) {
        if (route->scopes & SCOPE_BIT(scope))
            diag_append(diag, "%s or ", scope_words[scope]);
    }
    diag_append(diag, "%s", scope_words[SCOPE_ADMIN]);
    return API_INSUFFICIENT_SCOPE;
}
