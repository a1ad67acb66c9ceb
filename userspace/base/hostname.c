#include "userspace/base/hostname.h"

#include <string.h>

static bool label_is_valid(struct slice label)
{
    for (size_t i = 0; i < label.size; i++) {
        char byte = ascii_lower(label.data[i]);

        if (!(byte >= 'a' && byte <= 'z') && !(byte >= '0' && byte <= '9') && byte != '-' &&
            byte != '_')
            return false;
    }
    return label.size > 0 && label.size <= HOSTNAME_MAX_LABEL;
}

static bool label_is_number(const char *label)
{
    if (strncmp(label, "0x", 2) == 0)
        return label[2 + strspn(label + 2, "0123456789abcdef")] == '\0';

    return label[strspn(label, "0123456789")] == '\0';
}

static bool parse_name(struct slice text, struct hostname *hostname)
{
    if (slice_ends_with(text, SLICE(".")))
        text.size--;
    if (text.size > HOSTNAME_MAX_SIZE)
        return false;

    struct slice rest = text;
    struct slice label;
    for (bool more = true; more;) {
        more = slice_cut(&rest, '.', &label);
        if (!label_is_valid(label))
            return false;
    }

    *hostname = (struct hostname){.size = text.size};
    for (size_t i = 0; i < text.size; i++)
        hostname->text[i] = ascii_lower(text.data[i]);

    return !label_is_number(hostname->text + text.size - label.size);
}

bool hostname_parse(struct slice text, struct hostname *hostname)
{
    bool bracketed = slice_starts_with(text, SLICE("[")) && slice_ends_with(text, SLICE("]"));
    struct slice literal = bracketed ? slice_head(slice_skip(text, 1), text.size - 2) : text;
    bool has_colon = slice_find(literal, SLICE(":")) >= 0;
    struct address address;

    if (bracketed == has_colon && address_parse(literal, &address)) {
        *hostname = hostname_from_address(&address);
        return true;
    }
    return parse_name(text, hostname);
}

bool hostname_parse_authority(struct slice text, struct hostname *hostname, uint16_t *port)
{
    const char *colon = text.size ? memrchr(text.data, ':', text.size) : NULL;

    if (!colon || slice_ends_with(text, SLICE("]")))
        return hostname_parse(text, hostname);

    size_t host_size = (size_t)(colon - text.data);
    struct slice digits = slice_skip(text, host_size + 1);
    if (digits.size > 0) {
        uint64_t number = 0;

        if (!slice_to_number(digits, UINT16_MAX, &number) || number == 0)
            return false;
        *port = (uint16_t)number;
    }
    return hostname_parse(slice_head(text, host_size), hostname);
}

struct hostname hostname_from_address(const struct address *address)
{
    struct address_text text = address_format(address);
    struct hostname hostname = {.size = strlen(text.text), .is_address = true, .address = *address};

    memcpy(hostname.text, text.text, hostname.size);
    return hostname;
}

struct slice hostname_slice(const struct hostname *hostname)
{
    return (struct slice){hostname->text, hostname->size};
}

bool hostname_equal(const struct hostname *left, const struct hostname *right)
{
    return slice_equal(hostname_slice(left), hostname_slice(right));
}
