#include <string.h>

#include "tests/unit/config/support.h"
#include "userspace/agent/waybill.h"

#define WITH(properties) "kafka: {properties: {bootstrap.servers: \"k.test:9092\", " properties "}}"
#define WITH_LOGIN(properties) \
    WITH("security.protocol: SASL_SSL, sasl.mechanism: PLAIN, " properties)

TestSuite(config_kafka, .init = config_folder_enter, .fini = config_folder_leave);

Test(config_kafka, has_default_topics_and_joins_lists)
{
    AUTO(config) struct config *none = config_of("version: 1");
    AUTO(config)
    struct config *config = config_of("kafka:\n"
                                      "  topics: {lifecycle: fleet-1_life}\n"
                                      "  properties:\n"
                                      "    bootstrap.servers: [a.test:9092, b.test:9092]\n"
                                      "    acks: ALL\n"
                                      "    enable.idempotence: true\n");

    cr_assert_null(none->kafka);
    cr_assert_str_eq(config->kafka->audit_topic, "keyweir.audit");
    cr_assert_str_eq(config->kafka->lifecycle_topic, "fleet-1_life");
    cr_assert_str_eq(kafka_find_property(config->kafka, "bootstrap.servers")->text,
                     "a.test:9092,b.test:9092");
}

Test(config_kafka, names_what_it_refuses)
{
    static const char *const cases[][2] = {
        {"kafka: {}", "`properties`"},
        {"kafka: {properties: {linger.ms: 5}}", "name a broker"},
        {"kafka: {brokers: k.test}", "write `properties: {bootstrap.servers: HOST:PORT}`"},
        {"kafka: {properties: {bootstrap: {servers: k.test}}}", "write each property's whole name"},
        {"kafka: {topics: {audit: a b}, properties: {}}", "invalid topic \"a b\""},
        {"kafka: {topics: {audit: ..}, properties: {}}", "invalid topic"},
        {WITH("acks: 1"), "`acks` is always all"},
        {WITH("request.required.acks: 0"), "is always all"},
        {WITH("topic.acks: 1"), "is always all"},
        {WITH("enable.idempotence: false"), "`enable.idempotence` is always true"},
        {WITH("partitioner: consistent"), "always murmur2_random"},
        {WITH("transactional.id: x"), "`transactional.id` cannot be set"},
        {WITH("plugin.library.paths: x.so"), "loads no code"},
        {WITH("sasl.kerberos.kinit.cmd: kinit"), "runs no command"},
        {WITH("test.mock.num.brokers: 1"), "librdkafka's own tests"},
        {WITH("client.id: \"file:id\""), "write the value of `client.id` here"},
        {WITH("sasl.password=" FIRST_TOKEN), "write NAME: VALUE"},
        {WITH_LOGIN("sasl.password: \"vault:a#b\""), "only from `file:` or `env:`"},
        {WITH("security.protocol: sasl_ssl"), "set `sasl.mechanism`"},
        {WITH("sasl.password: " FIRST_TOKEN),
         "no effect unless `security.protocol` is sasl_plaintext"},
        {WITH("ssl.ca.location: ca.pem"), "no effect unless `security.protocol` is ssl or"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        assert_config_refused(cases[i][0], cases[i][1]);
}

static bool lists(const char *text, enum file_mark mark, const char *name)
{
    AUTO(config) struct config *config = config_of(text);
    AUTO_BUFFER struct buffer files = BUFFER(MESSAGE_MAX_SIZE);

    config_list_files(config, &files);
    for (struct slice rest = buffer_slice(&files), item; slice_cut(&rest, '\0', &item);) {
        if (item.data[0] == (char)mark && slice_ends_with(item, slice_of(name)))
            return true;
    }
    return false;
}

Test(config_kafka, lists_the_files_that_a_sandbox_must_not_touch)
{
    cr_assert(lists(WITH_LOGIN("sasl.password: \"file:word\""), FILE_SECRET, "/word"));
    cr_assert(lists(WITH_LOGIN("ssl.key.location: k.pem"), FILE_SECRET, "/k.pem"));
    cr_assert(lists(WITH_LOGIN("ssl.ca.location: ca.pem"), FILE_TRUSTED, "/ca.pem"));
    cr_assert(lists(WITH_LOGIN("sasl.password: written"), FILE_SECRET, "/node.yaml"));
    cr_assert_not(lists(WITH_LOGIN("sasl.password: \"env:WORD\""), FILE_SECRET, "/node.yaml"));
}

static uint64_t digest_with_password(const struct config *config, const char *content)
{
    AUTO_WAYBILL struct waybill waybill = {0};
    struct diag diag;

    config_folder_write("word", content);
    if (waybill_fill(&waybill, config->kafka, &diag) < 0)
        return 0;

    cr_assert_geq(slice_find(buffer_slice(&waybill.properties), SLICE("ssasl.password\0")), 0);
    return waybill.digest;
}

Test(config_kafka, reads_a_password_as_editors_save_it)
{
    AUTO(config) struct config *config = config_of(WITH_LOGIN("sasl.password: \"file:word\""));
    uint64_t plain = digest_with_password(config, "open sesame");

    cr_assert_neq(plain, 0);
    cr_assert_eq(digest_with_password(config, "\xef\xbb\xbfopen sesame\r\n"), plain);
    cr_assert_neq(digest_with_password(config, "open barley"), plain);
    cr_assert_eq(digest_with_password(config, "\n"), 0);
}
