#include "proxy/sigv4/copy.h"

#include "proxy/http/query.h"
#include "userspace/base/buffer.h"

#define SOURCE_MAX_SIZE 8192
#define NOT_READABLE "the policy does not allow a GET of its copy source with this credential"
#define NOT_PLAIN "its copy source is not BUCKET/KEY without dot segments"

struct copy {
    const struct policy *policy;
    const struct egress_entry *entry;
    const struct destination *destination;
};

/* The copy meets those of its own entry. Nobody would be asked about the source's, or count them.
 */
static bool has_own_duties(const struct verdict *verdict, const struct egress_entry *entry)
{
    for (size_t i = 0; i < verdict->duty_count; i++) {
        if (verdict->duties[i].rule != &entry->own)
            return true;
    }
    return false;
}

static bool may_read(const struct copy *copy, struct slice host, struct slice target)
{
    struct destination destination = *copy->destination;

    if (!slice_equal(host, hostname_slice(&destination.host)) &&
        !(hostname_parse(host, &destination.host) &&
          slice_equal(host, hostname_slice(&destination.host))))
        return false;

    struct verdict verdict =
        policy_judge(copy->policy, &(struct operation){&destination, SLICE("GET"), target});
    return verdict.action == ACTION_ALLOW && !has_own_duties(&verdict, copy->entry) &&
           !verdict.entry->mirror && verdict.entry->credential == copy->entry->credential;
}

/* The host from its last label that names S3, since a bucket's name may have one too; or empty. */
static struct slice endpoint_of(struct slice host)
{
    struct slice endpoint = {0};

    for (struct slice rest = host, label; rest.size > 0; host = rest) {
        slice_cut(&rest, '.', &label);
        if (slice_equal(label, SLICE("s3")) || slice_starts_with(label, SLICE("s3-")) ||
            slice_starts_with(label, SLICE("s3express-")))
            endpoint = host;
    }
    return endpoint;
}

/* An object is at BUCKET.ENDPOINT/KEY and at ENDPOINT/BUCKET/KEY. */
static bool may_read_object(const struct copy *copy, struct slice bucket, struct slice key)
{
    AUTO_BUFFER struct buffer name = BUFFER(SOURCE_MAX_SIZE);
    AUTO_BUFFER struct buffer path = BUFFER(SOURCE_MAX_SIZE);
    struct slice host = hostname_slice(&copy->destination->host);
    struct slice endpoint = endpoint_of(host);

    buffer_format(&name, "%.*s.", SLICE_ARGS(bucket));
    buffer_append(&name, endpoint);
    buffer_format(&path, "/%.*s/%.*s", SLICE_ARGS(bucket), SLICE_ARGS(key));
    if (name.failed || path.failed)
        return false;

    struct slice with_bucket = buffer_slice(&path);
    struct slice alone = slice_skip(with_bucket, 1 + bucket.size);
    if (endpoint.size > 0)
        return may_read(copy, buffer_slice(&name), alone) || may_read(copy, endpoint, with_bucket);
    return may_read(copy, host, slice_starts_with(host, buffer_slice(&name)) ? alone : with_bucket);
}

static bool is_bucket_byte(char byte)
{
    char lower = ascii_lower(byte);

    return (lower >= 'a' && lower <= 'z') || (byte >= '0' && byte <= '9') || byte == '.' ||
           byte == '-' || byte == '_';
}

/* A server that tidies the source would leave the bucket. */
static bool could_climb(struct slice key)
{
    AUTO_BUFFER struct buffer decoded = BUFFER(SOURCE_MAX_SIZE);

    buffer_append_byte(&decoded, '/');
    percent_append_decoded(&decoded, key);
    return decoded.failed || slice_find(buffer_slice(&decoded), SLICE("/..")) >= 0 ||
           slice_find(buffer_slice(&decoded), SLICE("\\..")) >= 0;
}

static bool take_slash(struct slice *text)
{
    struct slice rest = *text;

    if (rest.size == 0 || percent_take(&rest, false) != '/')
        return false;

    *text = rest;
    return true;
}

static const char *judge_source(const struct copy *copy, struct slice source)
{
    size_t size = 0;

    take_slash(&source);
    while (size < source.size && is_bucket_byte(source.data[size]))
        size++;

    struct slice key = slice_skip(source, size);
    if (size == 0 || source.data[0] == '.' || !take_slash(&key) || could_climb(key))
        return NOT_PLAIN;
    return may_read_object(copy, slice_head(source, size), key) ? NULL : NOT_READABLE;
}

/* Other stores have their own word for "amz". */
static bool ends_as(struct slice name, struct slice ending)
{
    return name.size > ending.size &&
           http_name_reads_as(slice_skip(name, name.size - ending.size), ending);
}

static const char *judge_field(const struct copy *copy, struct slice name, struct slice value)
{
    if (ends_as(name, SLICE("-rename-source")))
        return "a rename is not supported; copy the object and delete it";
    if (!ends_as(name, SLICE("-copy-source")))
        return NULL;
    if (copy->entry->mirror)
        return "a copy is not supported through a mirror";
    return judge_source(copy, slice_trim(value));
}

/* A presigned URL has its headers in its query. */
static const char *judge_parameter(const struct copy *copy, const struct query_parameter *parameter)
{
    AUTO_BUFFER struct buffer name = BUFFER(HTTP_MAX_HEAD_SIZE);
    AUTO_BUFFER struct buffer value = BUFFER(HTTP_MAX_HEAD_SIZE);

    percent_append_decoded(&name, parameter->name);
    percent_append_decoded(&value, parameter->value);
    if (name.failed || value.failed)
        return "the proxy is out of memory";
    return judge_field(copy, buffer_slice(&name), buffer_slice(&value));
}

const char *sigv4_judge_sources(const struct policy *policy, const struct egress_entry *entry,
                                const struct destination *destination,
                                const struct http_head *request)
{
    const struct copy copy = {policy, entry, destination};
    const struct http_fields *fields = &request->fields;
    struct slice rest = query_of(request->target);
    const char *problem = NULL;

    for (size_t i = 0; !problem && i < fields->count; i++)
        problem = judge_field(&copy, fields->items[i].name, fields->items[i].value);
    for (struct query_parameter parameter; !problem && query_next(&rest, "&", &parameter);)
        problem = judge_parameter(&copy, &parameter);
    return problem;
}
