#include "userspace/agent/loan.h"

#include <string.h>

#include "userspace/base/random.h"

#define PLACEHOLDER_ALPHABET "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"
#define SHORTEST_SOUGHT 8

/* One more than a value may have, so that a longer file shows. */
struct scratch {
    char bytes[SECRET_MAX_SIZE + 1];
    size_t size;
};

static void scratch_wipe(struct scratch *scratch)
{
    explicit_bzero(scratch, sizeof(*scratch));
}

/* PowerShell's `>` writes UTF-16. Anything but ASCII in it is refused afterwards. */
static void narrow_utf16(struct scratch *scratch)
{
    struct slice text = {scratch->bytes, scratch->size};
    bool little = slice_starts_with(text, SLICE("\xff\xfe"));

    if (scratch->size > SECRET_MAX_SIZE || (!little && !slice_starts_with(text, SLICE("\xfe\xff"))))
        return;

    scratch->size = 0;
    for (size_t i = 2; i + 1 < text.size; i += 2) {
        char low = scratch->bytes[i + !little];
        char high = scratch->bytes[i + little];

        scratch->bytes[scratch->size++] = high ? '\x80' : low;
    }
}

/* NAME=value, as in a .env file. Base64 has '=' too, but only at its end. */
static bool is_assignment(struct slice text)
{
    struct slice name;

    if (slice_starts_with(text, SLICE("export ")))
        return true;
    if (!slice_cut(&text, '=', &name) || text.size == 0 || text.data[0] == '=')
        return false;

    for (size_t i = 0; i < name.size; i++) {
        if (!strchr("ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_", name.data[i]))
            return false;
    }
    return slice_find(name, SLICE("_")) > 0 || slice_equal(name, SLICE("TOKEN"));
}

/* What is wrong with it as a header's value, or NULL. */
static const char *value_fault(struct slice value)
{
    if (value.size == 0)
        return "is empty";

    for (size_t i = 0; i < value.size; i++) {
        unsigned char byte = (unsigned char)value.data[i];

        if (byte == '\n' || byte == '\r')
            return "has more than one line; it must hold the value alone";
        if (byte < ' ' || byte > '~')
            return "has a control or non-ASCII character, perhaps an invisible one from pasting";
    }

    char first = value.data[0];
    if ((first == '"' || first == '\'') && value.data[value.size - 1] == first)
        return "is in quotes; remove them";
    if (is_assignment(value))
        return "looks like NAME=value; it must hold the value alone";
    return NULL;
}

static int take_value(struct loan *loan, struct slice text, struct diag *diag)
{
    const struct credential *credential = loan->credential;
    size_t prefix_size = strlen(credential->placeholder_prefix);

    if (text.size > SECRET_MAX_SIZE)
        return diag_fail(diag, -EFBIG, "credential %s: %s is longer than %d bytes",
                         credential->name, credential->location, SECRET_MAX_SIZE);

    if (slice_starts_with(text, SLICE("\xef\xbb\xbf")))
        text = slice_skip(text, 3);
    text = slice_trim(text);

    const char *fault = value_fault(text);
    if (fault)
        return diag_fail(diag, -EINVAL, "credential %s: %s %s", credential->name,
                         credential->location, fault);

    memcpy(loan->placeholder, credential->placeholder_prefix, prefix_size);
    random_string(loan->placeholder + prefix_size, credential->placeholder_length - prefix_size,
                  PLACEHOLDER_ALPHABET);
    loan->value = secret_new(text);
    return loan->value ? 0 : diag_error(diag, -ENOMEM, "credential %s", credential->name);
}

int loan_from_variable(struct loan *loan, const struct credential *credential, struct diag *diag)
{
    const char *name = credential->location;
    const char *value = getenv(name);

    *loan = (struct loan){.credential = credential};
    if (!value)
        return diag_fail(diag, -ENOENT,
                         "credential %s: %s is not set; export it, and keep it through sudo with "
                         "`sudo -E` or `sudo --preserve-env=%s`",
                         credential->name, name, name);
    return take_value(loan, slice_of(value), diag);
}

int loan_from_file(struct loan *loan, const struct credential *credential, int fd,
                   struct diag *diag)
{
    __attribute__((cleanup(scratch_wipe))) struct scratch scratch = {.size = 0};
    ssize_t size = 1;

    *loan = (struct loan){.credential = credential};
    while (size > 0 && scratch.size < sizeof(scratch.bytes)) {
        size = read(fd, scratch.bytes + scratch.size, sizeof(scratch.bytes) - scratch.size);
        if (size < 0)
            return diag_errno(diag, "credential %s: cannot read %s", credential->name,
                              credential->location);
        scratch.size += (size_t)size;
    }

    narrow_utf16(&scratch);
    return take_value(loan, (struct slice){scratch.bytes, scratch.size}, diag);
}

void loan_close(struct loan *loan)
{
    secret_free(MOVE(loan->value));
}

bool loan_appears_in(const struct loan *loan, struct slice text)
{
    struct slice value = secret_expose(loan->value);

    return value.size >= SHORTEST_SOUGHT && slice_find(text, value) >= 0;
}
