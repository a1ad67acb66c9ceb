/* The key `kafka`. Only librdkafka knows its properties, so shipping_check() judges the rest. */
#include <string.h>

#include "userspace/config/read.h"

#define TOPIC_MAX_SIZE 249
#define LIST_MAX_SIZE (4 * (size_t)DOCUMENT_MAX_SCALAR)

#define EXAMPLE "properties: {bootstrap.servers: \"kafka:9092\"}"

/* A property that keyweir does not leave to the user. */
struct reservation {
    const char *const *names;
    const char *const *harmless; /* values, or NULL */
    const char *why;
};

static const struct reservation reservations[] = {
    {WORDS("acks", "request.required.acks"), WORDS("all", "-1"),
     "an event counts as delivered only when every replica in sync has it"},
    {WORDS("enable.idempotence", "enable.gapless.guarantee"), WORDS("true"),
     "it keeps each sandbox's events in order"},
    {WORDS("queuing.strategy"), WORDS("fifo"), "it keeps each sandbox's events in order"},
    {WORDS("partitioner"), WORDS("murmur2_random"),
     "a sandbox's events go to the partition that the Java client would choose"},
    {WORDS("delivery.report.only.error"), WORDS("false"), "the cursor moves on delivery reports"},
    {WORDS("transactional.id"), NULL, "keyweir commits no transaction, so nobody would see events"},
    {WORDS("topic.blacklist"), NULL, "it could only hide keyweir's own topics"},
    {WORDS("api.version.request"), WORDS("true"), "idempotence needs it"},
    {WORDS("plugin.library.paths", "ssl.engine.location", "ssl.engine.id", "ssl.providers"), NULL,
     "the shipper loads no code"},
    {WORDS("sasl.kerberos.kinit.cmd", "sasl.kerberos.keytab", "sasl.kerberos.principal"), NULL,
     "the shipper runs no command, and so has no Kerberos"},
    {WORDS("internal.termination.signal", "enabled_events", "log.queue", "statistics.interval.ms"),
     NULL, "it is about how keyweir itself calls librdkafka"},
};

static const char *const *const secrets =
    WORDS("sasl.password", "ssl.key.password", "ssl.keystore.password", "ssl.key.pem",
          "sasl.oauthbearer.client.secret", "sasl.oauthbearer.config",
          "sasl.oauthbearer.assertion.private.key.pem",
          "sasl.oauthbearer.assertion.private.key.passphrase");
static const char *const *const fetched =
    WORDS("sasl.username", "sasl.oauthbearer.client.id", "ssl.certificate.pem", "ssl.ca.pem");
static const char *const *const secret_files = WORDS("ssl.key.location", "ssl.keystore.location",
                                                     "sasl.oauthbearer.assertion.private.key.file");
static const char *const *const public_files =
    WORDS("ssl.ca.location", "ssl.certificate.location", "ssl.crl.location", "https.ca.location");

const struct kafka_property *kafka_find_property(const struct kafka_settings *kafka,
                                                 const char *name)
{
    for (size_t i = 0; i < kafka->property_count; i++) {
        if (strcmp(kafka->properties[i].name, name) == 0)
            return &kafka->properties[i];
    }
    return NULL;
}

static int read_topic(struct loader *loader, const json_t *value, const char *key, const char **out)
{
    const char *text = NULL;

    int err = loader_read_text(loader, value, key, &text);
    if (err < 0)
        return err;

    if (!text_has_only(slice_of(text), "._-") || strlen(text) > TOPIC_MAX_SIZE ||
        words_find(WORDS(".", ".."), text) >= 0)
        return loader_fail(
            loader, value,
            "invalid topic %s; Kafka takes up to %d letters, digits, '.', '_' and '-'", QUOTE(text),
            TOPIC_MAX_SIZE);
    return loader_keep(loader, slice_of(text), out);
}

static int read_audit(struct loader *loader, const json_t *value, void *target)
{
    return read_topic(loader, value, "audit", &((struct kafka_settings *)target)->audit_topic);
}

static int read_lifecycle(struct loader *loader, const json_t *value, void *target)
{
    return read_topic(loader, value, "lifecycle",
                      &((struct kafka_settings *)target)->lifecycle_topic);
}

static int read_topics(struct loader *loader, const json_t *value, void *target)
{
    static const struct mapping mapping = {
        .what = "`topics`",
        .example = "audit: keyweir.audit",
        .fields = {{"audit", read_audit}, {"lifecycle", read_lifecycle}},
    };

    return loader_read_mapping(loader, value, &mapping, target);
}

static int check_reserved(struct loader *loader, const json_t *node, const char *name,
                          const char *text)
{
    /* librdkafka takes a topic's properties under this prefix too. */
    const char *bare =
        slice_starts_with(slice_of(name), SLICE("topic.")) ? strchr(name, '.') + 1 : name;

    if (slice_starts_with(slice_of(name), SLICE("test.")) ||
        slice_starts_with(slice_of(name), SLICE("ut_")))
        return loader_fail_key(loader, node, "`%s` is for librdkafka's own tests", name);

    for (const struct reservation *each = reservations;
         each < reservations + ARRAY_SIZE(reservations); each++) {
        if ((words_find(each->names, name) < 0 && words_find(each->names, bare) < 0) ||
            words_find(each->harmless, text) >= 0)
            continue;

        if (each->harmless)
            return loader_fail(loader, node, "`%s` is always %s: %s", name, each->harmless[0],
                               each->why);
        return loader_fail_key(loader, node, "`%s` cannot be set: %s", name, each->why);
    }
    return 0;
}

/* librdkafka's lists are written with commas. */
static int join(struct loader *loader, const json_t *node, const char *name, struct buffer *out)
{
    if (json_is_object(node) || list_size(node) == 0)
        return loader_fail(loader, node,
                           "`%s` needs a value; write each property's whole name, as in " EXAMPLE,
                           name);

    for (size_t i = 0; i < list_size(node); i++) {
        const char *text = NULL;

        int err = loader_read_text(loader, list_item(node, i), name, &text);
        if (err < 0)
            return err;
        buffer_format(out, "%s%s", i > 0 ? "," : "", text);
    }
    return out->failed ? loader_fail(loader, node, "`%s` is too long", name) : 0;
}

static int read_value(struct loader *loader, const json_t *node, struct slice text,
                      struct kafka_property *property)
{
    bool is_secret_file = words_find(secret_files, property->name) >= 0;
    bool names_file = slice_starts_with(text, SLICE("file:"));
    struct local_secret source;

    property->is_secret = is_secret_file || words_find(secrets, property->name) >= 0;
    if (is_secret_file || words_find(public_files, property->name) >= 0) {
        /* That is librdkafka's word for the system's roots. */
        if (slice_equal(text, SLICE("probe")))
            return loader_keep(loader, text, &property->text);

        property->origin = KAFKA_IS_PATH;
        return config_keep_path(loader, node, text.data + (names_file ? strlen("file:") : 0),
                                &property->text);
    }

    if (property->is_secret &&
        (slice_starts_with(text, SLICE("vault:")) || slice_starts_with(text, SLICE("secret:")) ||
         slice_starts_with(text, SLICE("k8s:"))))
        return loader_fail(loader, node, "Kafka's secrets can come only from `file:` or `env:`");
    if (!names_file && !slice_starts_with(text, SLICE("env:")))
        return loader_keep(loader, text, &property->text);
    if (!property->is_secret && words_find(fetched, property->name) < 0)
        return loader_fail(
            loader, node,
            "only passwords, keys, certificates and user names can come from `file:` "
            "or `env:`; write the value of `%s` here",
            property->name);

    int err = config_read_local_secret(loader, node, &source);
    if (err < 0)
        return err;

    property->origin = source.source == SOURCE_FILE ? KAFKA_FROM_FILE : KAFKA_FROM_VARIABLE;
    property->text = source.location;
    return 0;
}

static int read_properties(struct loader *loader, const json_t *value, void *target)
{
    struct kafka_settings *kafka = target;
    const char *name = NULL;
    json_t *item = NULL;

    if (!json_is_object(value) || json_object_size(value) > KAFKA_MAX_PROPERTIES)
        return loader_fail(
            loader, value,
            "`properties` maps up to %d of librdkafka's names to values, as in " EXAMPLE,
            KAFKA_MAX_PROPERTIES);

    json_object_foreach((json_t *)value, name, item) {
        AUTO_BUFFER struct buffer text = BUFFER(LIST_MAX_SIZE);
        struct kafka_property *property = &kafka->properties[kafka->property_count++];

        /* What follows an '=' may be a password. */
        if (!text_has_only(slice_of(name), "._") || strlen(name) > NAME_MAX_SIZE)
            return loader_fail_key(loader, item,
                                   "this is not the name of a property; write NAME: VALUE, with a "
                                   "space after the colon");

        int err = loader_keep(loader, slice_of(name), &property->name)
                      ?: join(loader, item, name, &text)
                      ?: check_reserved(loader, item, name, buffer_string(&text))
                      ?: read_value(loader, item, buffer_slice(&text), property);
        if (err < 0)
            return err;
    }
    return 0;
}

static const char *text_of(const struct kafka_settings *kafka, const char *name, const char *alias)
{
    const struct kafka_property *property =
        kafka_find_property(kafka, name) ?: kafka_find_property(kafka, alias ?: name);

    return property ? property->text : NULL;
}

/* librdkafka would only warn of these, and then connect in a way that the user did not mean. */
static int check_security(struct loader *loader, const json_t *properties,
                          const struct kafka_settings *kafka)
{
    const char *mechanism = text_of(kafka, "sasl.mechanism", "sasl.mechanisms");
    int protocol = words_find(WORDS("plaintext", "ssl", "sasl_plaintext", "sasl_ssl"),
                              text_of(kafka, "security.protocol", NULL) ?: "plaintext");
    bool has_tls = protocol % 2 == 1;
    bool has_sasl = protocol >= 2;

    if (has_sasl && (!mechanism || words_find(WORDS("GSSAPI"), mechanism) >= 0))
        return loader_fail(loader, json_object_get(properties, "security.protocol"),
                           "set `sasl.mechanism` to PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or "
                           "OAUTHBEARER; the shipper has no Kerberos");

    for (size_t i = 0; protocol >= 0 && i < kafka->property_count; i++) {
        const char *name = kafka->properties[i].name;

        if ((!has_tls && slice_starts_with(slice_of(name), SLICE("ssl."))) ||
            (!has_sasl && slice_starts_with(slice_of(name), SLICE("sasl."))))
            return loader_fail_key(
                loader, json_object_get(properties, name),
                "`%s` has no effect unless `security.protocol` is %s or sasl_ssl", name,
                name[1] == 's' ? "ssl" : "sasl_plaintext");
    }
    return 0;
}

int config_read_kafka(struct loader *loader, const json_t *value, void *target)
{
    static const struct mapping mapping = {
        .what = "`kafka`",
        .example = EXAMPLE,
        .fields = {{"topics", read_topics}, {"properties", read_properties, .required = true}},
    };
    const json_t *properties = json_object_get(value, "properties");

    struct kafka_settings *kafka = policy_allocate(loader->policy, 1, sizeof(*kafka));
    if (!kafka)
        return -ENOMEM;

    kafka->audit_topic = "keyweir.audit";
    kafka->lifecycle_topic = "keyweir.lifecycle";
    int err = loader_read_mapping(loader, value, &mapping, kafka);
    if (err < 0)
        return err;

    if (!text_of(kafka, "bootstrap.servers", "metadata.broker.list"))
        return loader_fail(loader, properties, "name a broker, as in " EXAMPLE);

    ((struct config *)target)->kafka = kafka;
    return check_security(loader, properties, kafka);
}
