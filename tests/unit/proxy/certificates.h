/* A certificate authority like the one that the agent makes for a sandbox. */
#pragma once

#include "proxy/tls/authority.h"
#include "userspace/base/buffer.h"

struct test_ca {
    X509 *certificate;
    struct buffer pem;
    struct buffer key;
};

struct test_ca test_ca_make(const char *name);
void test_ca_release(struct test_ca *ca);

struct authority *test_ca_authority(const struct test_ca *ca);
struct leaf test_leaf(struct authority *authority, const char *host, time_t now);
