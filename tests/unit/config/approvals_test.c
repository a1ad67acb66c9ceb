#include "tests/unit/config/support.h"
#include "userspace/approvals/tidings.h"

#define SIGNED "webhooks: [{name: a, secret: 'file:key', url: "

TestSuite(approval_settings, .init = config_folder_enter, .fini = config_folder_leave);

Test(approval_settings, have_defaults_and_take_times_as_people_write_them)
{
    AUTO(config) struct config *config = config_of("approvals: {use_within: 90s, per_node: 5}");

    cr_assert_eq(config->approvals.use_within, 90000);
    cr_assert_eq(config->approvals.per_node, 5);
    cr_assert_eq(config->approvals.review_within, MILLISECONDS_PER_DAY);
    cr_assert_not(config->approvals.allows_self_approval);

    assert_config_refused("approvals: {keep: forever}", "invalid `keep`");
    assert_config_refused("approvals: {keep: 366d}", "up to 365d");
    assert_config_refused("approvals: {per_sandbox: 0}", "from 1");
    assert_config_refused("self_approval: true", "under `approvals`");
}

Test(approval_settings, the_outside_url_follows_listen_unless_it_is_given)
{
    static const char *const cases[][2] = {
        {"listen: 127.0.0.1:7171", "http://127.0.0.1:7171"},
        {"listen: '[::1]:7171'", "http://[::1]:7171"},
        {"{listen: '127.0.0.1:1', external_url: 'https://a.test/n1/'}", "https://a.test/n1"},
        {"version: 1", ""},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO(config) struct config *config = config_of(cases[i][0]);
        const char *url = config->external_url ?: "";

        cr_expect_str_eq(url, cases[i][1]);
    }
    assert_config_refused("external_url: http://a.test", "https://");
}

Test(approval_settings, a_webhook_is_signed_and_private_or_else_refused)
{
    config_folder_write("key", FIRST_TOKEN "\r\n");
    config_folder_write("short", "whsec_c2hvcnQ=\n");
    config_folder_write("plain", "http://a.test/" FIRST_TOKEN "\n");

    config_free(config_of(SIGNED "'http://127.0.0.1:8/x'}]"));
    assert_config_refused(SIGNED "'http://a.test/'}]", "must be https://");
    assert_config_refused(SIGNED "'file:plain'}]", "must be https://");
    assert_config_refused(SIGNED "'https://me:" FIRST_TOKEN "@a.test/'}]", "no user");
    assert_config_refused(SIGNED "'file:absent'}]", "cannot be read");
    assert_config_refused(SIGNED "'https://a.test', events: [approved]}]", "events");
    assert_config_refused("webhooks: [{name: a, url: 'https://a.test'}]", "has no `secret`");
    assert_config_refused("webhooks: [{name: a, url: 'https://a.test', secret: 'file:short'}]",
                          "at least 24 bytes");
    assert_config_refused("webhooks: [{name: a, url: 'https://a.test', secret: " FIRST_TOKEN "}]",
                          "never holds it");
    assert_config_refused("webhooks: [{name: a, format: slack, url: 'https://a.test/" FIRST_TOKEN
                          "'}]",
                          "keep it out of this file");
}

/* The value is from `openssl dgst -sha256 -hmac`. */
Test(approval_settings, a_key_signs_alike_as_it_is_and_in_base64)
{
    static const char *const forms[] = {FIRST_TOKEN,
                                        "whsec_MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3ODlhYmNkZWY="};

    for (size_t i = 0; i < ARRAY_SIZE(forms); i++) {
        config_folder_write("key", forms[i]);

        AUTO(config) struct config *config = config_of(SIGNED "'https://a.test'}]");
        struct webhook_signature signature =
            tidings_sign(config->webhooks[0].key, SLICE("id"), SLICE("1700000000"), SLICE("{}"));

        cr_expect_str_eq(signature.text, "v1,4yohBEe5IxbrCCL3ikUeLNqLPNF4YK8wMyOr41lQC+Q=");
    }
}

Test(approval_settings, a_sandbox_does_not_see_a_webhooks_files)
{
    AUTO_BUFFER struct buffer files = BUFFER(DIAG_SIZE);

    config_folder_write("key", FIRST_TOKEN);
    config_folder_write("url", "https://a.test/x");

    AUTO(config) struct config *config = config_of(SIGNED "'file:url'}]");
    config_list_files(config, &files);
    cr_assert_geq(slice_find(buffer_slice(&files), SLICE("/key\0")), 0);
    cr_assert_geq(slice_find(buffer_slice(&files), SLICE("/url\0")), 0);
}
