#include "tests/unit/policy/support.h"

#include <stdio.h>
#include <string.h>

#include "userspace/base/file.h"
#include "userspace/policy/endpoint.h"

#define MOST_FLAGS 8

static struct policy *checked(int err, struct policy *policy, struct diag *diag)
{
    AUTO(policy) struct policy *again = NULL;

    cr_assert_eq(err, 0, "%s", diag->text);
    cr_assert_eq(policy_parse_canonical(slice_of(policy->json), &again, diag), 0, "%s", diag->text);
    cr_assert_str_eq(again->json, policy->json);
    cr_assert_str_eq(again->hash, policy->hash);
    return policy;
}

struct policy *load(const char *text)
{
    struct policy *policy = NULL;
    struct diag diag = {""};
    int err = policy_parse(slice_of(text), "p.yaml", &policy, &diag);

    return checked(err, policy, &diag);
}

int try_flags(const char *file, const char *const *flags, struct policy **out, struct diag *diag)
{
    const char *allow[MOST_FLAGS];
    const char *secrets[MOST_FLAGS];
    char path[sizeof("/proc/self/fd/2147483647")];
    struct policy_sources sources = {file ? path : NULL, allow, 0, secrets, 0};
    AUTO_FD int fd = file_in_memory("policy", slice_of(file));

    snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
    for (; *flags; flags += 2) {
        if (strcmp(flags[0], "--allow") == 0)
            allow[sources.allow_count++] = flags[1];
        else
            secrets[sources.secret_count++] = flags[1];
    }
    return policy_load(&sources, out, diag);
}

struct policy *load_flags(const char *file, const char *const *flags)
{
    struct policy *policy = NULL;
    struct diag diag = {""};
    int err = try_flags(file, flags, &policy, &diag);

    return checked(err, policy, &diag);
}

void assert_refused(struct slice text, const char *words)
{
    AUTO(policy) struct policy *policy = NULL;
    struct diag diag = {""};

    cr_expect_lt(policy_parse(text, "p.yaml", &policy, &diag), 0, "accepted: %.200s", text.data);
    cr_expect(strstr(diag.text, words), "wanted \"%s\" in: %s", words, diag.text);
}

static struct destination parse_url(const char *url, struct slice *target)
{
    struct endpoint endpoint;
    struct diag diag = {""};

    cr_assert_eq(endpoint_parse(slice_of(url), &endpoint, &diag), 0, "%s", diag.text);
    *target = endpoint.rest.size ? endpoint.rest : SLICE("/");
    return (struct destination){
        endpoint.host,
        endpoint.port ? endpoint.port : protocol_default_port(endpoint.protocol),
        endpoint.protocol,
    };
}

struct destination destination_of(const char *url)
{
    struct slice target;

    return parse_url(url, &target);
}

struct verdict judge(const struct policy *policy, const char *method, const char *url)
{
    struct slice target;
    struct destination destination = parse_url(url, &target);

    return policy_judge(policy, &(struct operation){&destination, slice_of(method), target});
}

struct verdict judge_name(const struct policy *policy, const char *name)
{
    struct destination destination = destination_of(name);

    return policy_judge_name(policy, &destination.host);
}

void assert_reason(const struct policy *policy, const char *method, const char *target,
                   enum reason reason)
{
    struct destination destination = destination_of("api.test");
    struct operation operation = {&destination, slice_of(method), slice_of(target)};
    struct verdict verdict = policy_judge(policy, &operation);

    cr_expect_eq(verdict.reason, reason, "%s %.200s: %s", method, target,
                 reason_word(verdict.reason));
    cr_expect_eq(verdict.action, reason == REASON_ALLOWED ? ACTION_ALLOW : ACTION_DENY);
}

struct address address_of(const char *text)
{
    struct address address;

    cr_assert(address_parse(slice_of(text), &address), "%s", text);
    return address;
}
