#include "exporters/kafka/destination.h"

#include <string.h>
#include <sys/param.h>

#include "userspace/base/clock.h"
#include "userspace/base/file.h"
#include "userspace/base/wipe.h"

#define WINDOW_MAX_BYTES (32ull * 1024 * 1024)
#define KILOBYTE 1024
#define LEAST_PATIENCE_MS 1000
#define SCRUBBED_PIECE_SIZE 8

DEFINE_AUTO(conf, rd_kafka_conf_t *, rdkafka.conf_destroy)

struct property {
    const char *name;
    const char *value;
    enum property_mark mark;
};

static const struct property defaults[] = {
    {"client.id", "keyweir"},
    {"compression.type", "lz4"},
    {"linger.ms", "10"},
    {"message.timeout.ms", "60000"},
    {"socket.keepalive.enable", "true"},
    {"socket.nagle.disable", "true"},
    {"topic.metadata.propagation.max.ms", "5000"},

    /* librdkafka before 2.0 does not check the broker's name unless told. */
    {"ssl.endpoint.identification.algorithm", "https"},

    /* Above any event, so that it is the broker's limit that counts. */
    {"message.max.bytes", "2097152"},

    /* A broker takes any sequence from a new producer, even one that follows a refused batch. */
    {"max.in.flight", "1"},
};

static const struct property guarantees[] = {
    {"acks", "all"},
    {"enable.idempotence", "true"},
    {"partitioner", "murmur2_random"},

    /* Nothing may overtake a message that has failed, and one that expired would be overtaken. */
    {"enable.gapless.guarantee", "true"},
    {"message.timeout.ms", "0"},

    /* The shipper's own window is the bound. */
    {"queue.buffering.max.messages", "10000000"},
    {"queue.buffering.max.kbytes", "1048576"},
};

struct destination *destination_new(struct message *call)
{
    struct slice properties = call->parts[SHIPPER_SETTINGS_PROPERTIES];

    AUTO(destination) struct destination *destination = calloc(1, sizeof(*destination));
    if (!destination)
        return NULL;

    for (; destination->file_count < call->fd_count; destination->file_count++)
        destination->files[destination->file_count] = MOVE_FD(call->fds[destination->file_count]);

    destination->topics[0] = slice_copy(call->parts[SHIPPER_SETTINGS_AUDIT_TOPIC]);
    destination->topics[1] = slice_copy(call->parts[SHIPPER_SETTINGS_LIFECYCLE_TOPIC]);
    destination->properties = wiped_buffer(properties.size);
    buffer_append(&destination->properties, properties);

    bool is_whole =
        destination->topics[0] && destination->topics[1] && !destination->properties.failed;
    return is_whole ? MOVE(destination) : NULL;
}

void destination_free(struct destination *destination)
{
    for (size_t i = 0; i < destination->file_count; i++)
        fd_close(&destination->files[i]);
    for (size_t i = 0; i < TOPIC_COUNT; i++)
        free(destination->topics[i]);
    wiped_buffer_free(&destination->properties);
    free(destination);
}

static bool take_property(struct slice *rest, struct property *property)
{
    struct slice name;
    struct slice value;

    if (!slice_cut(rest, '\0', &name) || name.size == 0 || !slice_cut(rest, '\0', &value))
        return false;

    *property = (struct property){name.data + 1, value.data, name.data[0]};
    return true;
}

/* The size of the piece of a secret that starts the text, or 0. */
static size_t measure_piece(const struct destination *destination, struct slice text)
{
    struct slice rest = buffer_slice(&destination->properties);
    size_t longest = 0;

    for (struct property property; take_property(&rest, &property);) {
        size_t size = property.mark == PROPERTY_SECRET ? strlen(property.value) : 0;
        size_t piece = MIN(size, SCRUBBED_PIECE_SIZE);

        if (piece > longest && piece <= text.size && memmem(property.value, size, text.data, piece))
            longest = piece;
    }
    return longest;
}

void destination_scrub(const struct destination *destination, char *text)
{
    size_t size = strlen(text);
    size_t hidden_until = 0;

    for (size_t i = 0; i < size; i++) {
        size_t piece = measure_piece(destination, (struct slice){text + i, size - i});

        hidden_until = MAX(hidden_until, i + piece);
        if (i < hidden_until)
            text[i] = '*';
    }
}

static int set(rd_kafka_conf_t *conf, const struct property *property, struct diag *diag)
{
    char problem[DIAG_SIZE / 2];

    if (rdkafka.conf_set(conf, property->name, property->value, problem, sizeof(problem)) ==
        RD_KAFKA_CONF_OK)
        return 0;
    return diag_fail(diag, -EINVAL, "librdkafka refuses `%s`: %s", property->name, problem);
}

static int set_all(rd_kafka_conf_t *conf, const struct property *list, size_t count,
                   struct diag *diag)
{
    int err = 0;

    for (size_t i = 0; err == 0 && i < count; i++)
        err = set(conf, &list[i], diag);
    return err;
}

static int set_given(rd_kafka_conf_t *conf, const struct destination *destination,
                     struct diag *diag)
{
    struct slice rest = buffer_slice(&destination->properties);
    size_t files = 0;
    int err = 0;

    for (struct property property; err == 0 && take_property(&rest, &property);) {
        struct fd_path path;

        if (property.mark == PROPERTY_FILE && files < destination->file_count) {
            path = fd_path(destination->files[files++]);
            property.value = path.text;
        }
        err = set(conf, &property, diag);
    }
    return err;
}

static uint64_t get_number(const rd_kafka_conf_t *conf, const char *name)
{
    char text[sizeof("18446744073709551615")] = "";
    size_t size = sizeof(text);
    uint64_t number = 0;

    rdkafka.conf_get(conf, name, text, &size);
    return slice_to_number(slice_of(text), UINT32_MAX, &number) && number > 0 ? number : UINT32_MAX;
}

static struct tuning read_tuning(const rd_kafka_conf_t *conf)
{
    char debug[DIAG_SIZE] = "";
    size_t size = sizeof(debug);

    rdkafka.conf_get(conf, "debug", debug, &size);
    return (struct tuning){
        .patience = MAX(get_number(conf, "message.timeout.ms"), LEAST_PATIENCE_MS) *
                    NANOSECONDS_PER_MILLISECOND,
        .window_bytes =
            MIN(get_number(conf, "queue.buffering.max.kbytes") * KILOBYTE, WINDOW_MAX_BYTES),
        .window_count = get_number(conf, "queue.buffering.max.messages"),
        .batch_size = get_number(conf, "batch.size"),
        .is_debugging = debug[0] != '\0',
    };
}

int destination_make_conf(const struct destination *destination, rd_kafka_conf_t **out,
                          struct tuning *tuning, struct diag *diag)
{
    AUTO(conf) rd_kafka_conf_t *conf = rdkafka.conf_new();

    int err =
        set_all(conf, defaults, ARRAY_SIZE(defaults), diag) ?: set_given(conf, destination, diag);
    if (err == 0) {
        *tuning = read_tuning(conf);
        err = set_all(conf, guarantees, ARRAY_SIZE(guarantees), diag);
    }
    if (err < 0) {
        destination_scrub(destination, diag->text);
        return err;
    }

    *out = MOVE(conf);
    return 0;
}
