#include "userspace/agent/waybill.h"

#include <fcntl.h>
#include <string.h>

#include "userspace/base/file.h"
#include "userspace/base/secret.h"
#include "userspace/base/table.h"
#include "userspace/base/wipe.h"
#include "userspace/policy/words.h"

#define PROPERTIES_MAX_SIZE (MESSAGE_MAX_SIZE / 2)
#define FILE_MAX_SIZE (4 * 1024 * 1024)
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static void digest(struct waybill *waybill, struct slice bytes)
{
    waybill->digest =
        table_hash_with((const uint64_t[]){waybill->digest, 0}, bytes.data, bytes.size);
}

static int add(struct waybill *waybill, enum property_mark mark, const char *name,
               struct slice value, struct diag *diag)
{
    struct buffer *out = &waybill->properties;

    buffer_append_byte(out, (char)mark);
    buffer_append_item(out, name);
    buffer_append(out, value);
    buffer_append_byte(out, '\0');
    waybill->call.parts[SHIPPER_SETTINGS_PROPERTIES] = buffer_slice(out);
    digest(waybill, value);
    return out->failed ? diag_fail(diag, -E2BIG, "the properties are over 64 KiB in all") : 0;
}

static int add_file(struct waybill *waybill, const char *name, struct slice bytes,
                    struct diag *diag)
{
    struct message *call = &waybill->call;

    int file = call->fd_count < MESSAGE_MAX_FDS ? file_in_memory(name, bytes) : -EMFILE;
    if (file < 0)
        return diag_error(diag, file, "cannot pass it to the shipper");

    call->fds[call->fd_count++] = file;
    return add(waybill, PROPERTY_FILE, name, SLICE(""), diag);
}

/* -EISDIR for a folder. */
static int read_file(const char *path, struct buffer *out, struct diag *diag)
{
    /* A pipe with no writer must not stall the agent. */
    AUTO_FD int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0)
        return diag_errno(diag, "cannot read %s", path);
    if (!S_ISREG(status.st_mode))
        return diag_fail(diag, S_ISDIR(status.st_mode) ? -EISDIR : -EINVAL,
                         "%s is not a regular file", path);
    if (status.st_size > FILE_MAX_SIZE)
        return diag_fail(diag, -EFBIG, "%s is larger than 4 MiB; is it the right file?", path);

    *out = wiped_buffer((size_t)status.st_size + 1);
    int err = fd_read_all(fd, out);
    return err < 0 ? diag_error(diag, err, "cannot read %s", path) : 0;
}

static int add_text(struct waybill *waybill, const struct kafka_property *property,
                    struct slice text, struct diag *diag)
{
    if (slice_starts_with(text, SLICE(BYTE_ORDER_MARK)))
        text = slice_skip(text, strlen(BYTE_ORDER_MARK));
    while (slice_ends_with(text, SLICE("\n")) || slice_ends_with(text, SLICE("\r")))
        text.size--;

    if (!text.data || text.size == 0 || memchr(text.data, '\0', text.size))
        return diag_fail(diag, -EINVAL, "%s is %s", property->text,
                         text.size == 0 ? "empty" : "not plain text; save it as UTF-8");
    return add(waybill, property->is_secret ? PROPERTY_SECRET : PROPERTY_PLAIN, property->name,
               text, diag);
}

static int add_property(struct waybill *waybill, const struct kafka_property *property,
                        struct diag *diag)
{
    AUTO_WIPED_BUFFER struct buffer bytes = BUFFER(0);

    if (property->origin == KAFKA_WRITTEN)
        return add_text(waybill, property, slice_of(property->text), diag);
    if (property->origin == KAFKA_FROM_VARIABLE && !getenv(property->text))
        return diag_fail(diag, -ENOENT, "the variable %s is not set in the agent's environment",
                         property->text);
    if (property->origin == KAFKA_FROM_VARIABLE)
        return add_text(waybill, property, slice_of(getenv(property->text)), diag);

    int err = read_file(property->text, &bytes, diag);
    if (property->origin == KAFKA_FROM_FILE)
        return err ?: add_text(waybill, property, buffer_slice(&bytes), diag);

    /* The shipper looks in a folder of roots itself. */
    if (err == -EISDIR && strcmp(property->name, "ssl.ca.location") == 0)
        return add(waybill, PROPERTY_PLAIN, property->name, slice_of(property->text), diag);

    digest(waybill, buffer_slice(&bytes));
    return err ?: add_file(waybill, property->name, buffer_slice(&bytes), diag);
}

int waybill_fill(struct waybill *waybill, const struct kafka_settings *kafka, struct diag *diag)
{
    *waybill = (struct waybill){
        .call.type = MESSAGE_SHIPPER_SETTINGS,
        .call.parts[SHIPPER_SETTINGS_AUDIT_TOPIC] = slice_of(kafka->audit_topic),
        .call.parts[SHIPPER_SETTINGS_LIFECYCLE_TOPIC] = slice_of(kafka->lifecycle_topic),
        .properties = wiped_buffer(PROPERTIES_MAX_SIZE),
    };

    for (size_t i = 0; i < kafka->property_count; i++) {
        int err = add_property(waybill, &kafka->properties[i], diag);
        if (err < 0) {
            diag_prefix(diag, "`%s`", kafka->properties[i].name);
            return err;
        }
    }
    return 0;
}

int waybill_add_roots(struct waybill *waybill, const struct kafka_settings *kafka,
                      struct slice roots, struct diag *diag)
{
    const struct kafka_property *protocol = kafka_find_property(kafka, "security.protocol");
    bool has_tls = protocol && words_find(WORDS("ssl", "sasl_ssl"), protocol->text) >= 0;
    bool has_own =
        kafka_find_property(kafka, "ssl.ca.location") || kafka_find_property(kafka, "ssl.ca.pem");

    return has_tls && !has_own ? add_file(waybill, "ssl.ca.location", roots, diag) : 0;
}

void waybill_clear(struct waybill *waybill)
{
    message_close(&waybill->call);
    wiped_buffer_free(&waybill->properties);
}
