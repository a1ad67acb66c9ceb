#include "userspace/agent/sandbox.h"

#include <stdio.h>
#include <string.h>

#include "userspace/base/random.h"

#define NAME_START "abcdefghijklmnopqrstuvwxyz0123456789"

/* Each of these replaces a program's roots, so it names the bundle. */
static const char *const bundle_variables[] = {
    "SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "GIT_SSL_CAINFO",
    "PIP_CERT",      "AWS_CA_BUNDLE",  "CARGO_HTTP_CAINFO",  "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
};

/* These add to them. */
static const char *const ca_variables[] = {"NODE_EXTRA_CA_CERTS", "DENO_CERT"};

int sandbox_init(struct sandbox *sandbox, const char *name, struct diag *diag)
{
    random_string(sandbox->uid, SANDBOX_UID_SIZE, "0123456789abcdef");
    if (!name) {
        snprintf(sandbox->name, sizeof(sandbox->name), "run-%.8s", sandbox->uid);
        return 0;
    }

    size_t size = strlen(name);
    if (size > SANDBOX_NAME_MAX_SIZE || strspn(name, NAME_START) == 0 ||
        strspn(name, NAME_START "._-") != size)
        return diag_fail(
            diag, -EINVAL,
            "\"%s\" cannot name a sandbox; use up to %d of a-z, 0-9, '.', '_' and '-', "
            "starting with a letter or digit",
            name, SANDBOX_NAME_MAX_SIZE);

    memcpy(sandbox->name, name, size + 1);
    return 0;
}

void sandbox_clear(struct sandbox *sandbox)
{
    while (sandbox->loan_count > 0)
        loan_close(&sandbox->loans[--sandbox->loan_count]);
    ca_free(&sandbox->ca);
    if (sandbox->policy)
        policy_free(MOVE(sandbox->policy));
}

void sandbox_variables(const struct sandbox *sandbox, struct buffer *out)
{
    for (size_t i = 0; i < ARRAY_SIZE(bundle_variables); i++)
        buffer_format(out, "%s=" SANDBOX_BUNDLE_PATH "\n", bundle_variables[i]);
    for (size_t i = 0; i < ARRAY_SIZE(ca_variables); i++)
        buffer_format(out, "%s=" SANDBOX_CA_PATH "\n", ca_variables[i]);

    for (size_t i = 0; i < sandbox->loan_count; i++) {
        const struct loan *loan = &sandbox->loans[i];

        if (loan->credential->placeholder_env)
            buffer_format(out, "%s=%s\n", loan->credential->placeholder_env, loan->placeholder);
    }
}
