#include "userspace/api/target.h"

#include <openssl/crypto.h>
#include <string.h>

#include "userspace/approvals/desk.h"
#include "userspace/policy/loader.h"

/* The next byte with any %XX decoded, or -1. */
static int take_byte(struct slice *text)
{
    struct slice escape = slice_head(*text, strlen("%XX"));

    if (escape.data[0] != '%') {
        *text = slice_skip(*text, 1);
        return (unsigned char)escape.data[0];
    }

    *text = slice_skip(*text, escape.size);
    if (escape.size < strlen("%XX"))
        return -1;

    int high = OPENSSL_hexchar2int((unsigned char)escape.data[1]);
    int low = OPENSSL_hexchar2int((unsigned char)escape.data[2]);
    return high < 0 || low < 0 ? -1 : high << 4 | low;
}

int api_target_read_reference(struct slice encoded, struct api_task *task, struct diag *diag)
{
    char decoded[sizeof(task->reference)] = "";

    if (encoded.size == 0)
        return diag_fail(diag, -EINVAL, "the sandbox's name is empty");

    for (size_t size = 0; encoded.size > 0; size++) {
        int byte = take_byte(&encoded);

        if (byte <= ' ' || byte > '~')
            return diag_fail(diag, -EINVAL,
                             "the sandbox's name holds a space, a NUL, a stray %% or another "
                             "character that no name has");
        if (size == API_MAX_REFERENCE)
            return diag_fail(diag, -EINVAL, "the sandbox's name is too long");
        decoded[size] = (char)byte;
    }

    memcpy(task->reference, decoded, sizeof(decoded));
    return 0;
}

/* Python writes True. */
static int read_flag(struct slice value, const char *name, bool *flag, struct diag *diag)
{
    *flag = slice_equal_nocase(value, SLICE("true"));
    if (!*flag && !slice_equal_nocase(value, SLICE("false")))
        return diag_fail(diag, -EINVAL, "write %s=true or %s=false", name, name);
    return 0;
}

static int read_follow(struct slice value, struct api_task *task, struct diag *diag)
{
    return read_flag(value, "follow", &task->follow, diag);
}

static int read_release(struct slice value, struct api_task *task, struct diag *diag)
{
    return read_flag(value, "release", &task->release, diag);
}

static int read_all(struct slice value, struct api_task *task, struct diag *diag)
{
    return read_flag(value, "all", &task->all, diag);
}

static int read_word(struct slice value, const char *name, char word[API_MAX_WORD + 1],
                     struct diag *diag)
{
    if (value.size == 0 || value.size > API_MAX_WORD || !text_has_only(value, ""))
        return diag_fail(diag, -EINVAL, "invalid `%s` %s", name, quote(value).text);

    memcpy(word, value.data, value.size);
    return 0;
}

static int read_state(struct slice value, struct api_task *task, struct diag *diag)
{
    return read_word(value, "state", task->filter.state, diag);
}

static int read_kind(struct slice value, struct api_task *task, struct diag *diag)
{
    return read_word(value, "kind", task->filter.kind, diag);
}

static int read_after(struct slice value, struct api_task *task, struct diag *diag)
{
    return read_word(value, "after", task->filter.after, diag);
}

static int read_limit(struct slice value, struct api_task *task, struct diag *diag)
{
    if (!slice_to_number(value, DESK_MAX_LISTED, &task->filter.limit) || task->filter.limit == 0)
        return diag_fail(diag, -EINVAL, "`limit` must be from 1 to %d", DESK_MAX_LISTED);
    return 0;
}

static int read_newest(struct slice value, struct api_task *task, struct diag *diag)
{
    return read_flag(value, "newest", &task->filter.is_newest_first, diag);
}

static const struct parameter {
    enum api_parameter bit;
    const char *name;
    int (*read)(struct slice value, struct api_task *task, struct diag *diag);
} parameters[] = {
    {API_PARAMETER_SANDBOX, "sandbox", api_target_read_reference},
    {API_PARAMETER_FOLLOW, "follow", read_follow},
    {API_PARAMETER_RELEASE, "release", read_release},
    {API_PARAMETER_ALL, "all", read_all},
    {API_PARAMETER_FILTER, "state", read_state},
    {API_PARAMETER_FILTER, "kind", read_kind},
    {API_PARAMETER_FILTER, "after", read_after},
    {API_PARAMETER_FILTER, "limit", read_limit},
    {API_PARAMETER_FILTER, "newest", read_newest},
};

static const struct parameter *find_parameter(const struct api_route *route, struct slice name,
                                              struct diag *diag)
{
    const char *before = "; this call takes ";

    diag_set(diag, "unknown query parameter %s", quote(name).text);
    for (size_t i = 0; i < ARRAY_SIZE(parameters); i++) {
        if (!(route->parameters & parameters[i].bit))
            continue;
        if (slice_equal(slice_of(parameters[i].name), name))
            return &parameters[i];

        diag_append(diag, "%s%s", before, parameters[i].name);
        before = ", ";
    }
    return NULL;
}

int api_target_read_query(struct slice query, const struct api_route *route, struct api_task *task,
                          struct diag *diag)
{
    unsigned seen = 0;

    while (query.size > 0) {
        struct slice value;
        struct slice name;

        slice_cut(&query, '&', &value);
        slice_cut(&value, '=', &name);

        const struct parameter *parameter = find_parameter(route, name, diag);
        if (!parameter)
            return -EINVAL;

        unsigned bit = 1u << (parameter - parameters);
        if (seen & bit)
            return diag_fail(diag, -EINVAL, "`%s` is given twice", parameter->name);
        if (parameter->read(value, task, diag) < 0)
            return -EINVAL;

        seen |= bit;
    }
    return 0;
}
