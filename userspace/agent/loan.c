#include "userspace/agent/loan.h"

#include <fcntl.h>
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

static int read_variable(const struct credential *credential, struct slice *text, struct diag *diag)
{
    const char *name = credential->location;

    *text = slice_of(getenv(name));
    if (!text->data)
        return diag_fail(diag, -ENOENT,
                         "%s is not set; export it, and keep it through sudo with `sudo -E` or "
                         "`sudo --preserve-env=%s`",
                         name, name);
    return 0;
}

static int read_file(const char *path, struct scratch *scratch, struct diag *diag)
{
    AUTO_FD int fd = open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC);
    ssize_t size = fd < 0 ? -1 : 1;

    while (size > 0 && scratch->size < sizeof(scratch->bytes)) {
        size = read(fd, scratch->bytes + scratch->size, sizeof(scratch->bytes) - scratch->size);
        scratch->size += size > 0 ? (size_t)size : 0;
    }
    return size < 0 ? diag_errno(diag, "cannot read %s", path) : 0;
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

static int read_value(struct loan *loan, const char *path, struct diag *diag)
{
    __attribute__((cleanup(scratch_wipe))) struct scratch scratch = {.size = 0};
    bool in_file = loan->credential->source == SOURCE_FILE;
    const char *source = in_file ? path : loan->credential->location;
    struct slice text = {0};

    int err =
        in_file ? read_file(path, &scratch, diag) : read_variable(loan->credential, &text, diag);
    if (err < 0)
        return err;

    if (in_file) {
        narrow_utf16(&scratch);
        text = (struct slice){scratch.bytes, scratch.size};
    }
    if (text.size > SECRET_MAX_SIZE)
        return diag_fail(diag, -EFBIG, "%s is longer than %d bytes", source, SECRET_MAX_SIZE);

    if (slice_starts_with(text, SLICE("\xef\xbb\xbf")))
        text = slice_skip(text, 3);
    text = slice_trim(text);

    const char *fault = value_fault(text);
    if (fault)
        return diag_fail(diag, -EINVAL, "%s %s", source, fault);

    loan->value = secret_new(text);
    return loan->value ? 0 : diag_error(diag, -ENOMEM, "cannot hold %s", source);
}

int loan_open(struct loan *loan, const struct credential *credential, const char *path,
              struct diag *diag)
{
    size_t prefix_size = strlen(credential->placeholder_prefix);

    *loan = (struct loan){.credential = credential};
    memcpy(loan->placeholder, credential->placeholder_prefix, prefix_size);
    random_string(loan->placeholder + prefix_size, credential->placeholder_length - prefix_size,
                  PLACEHOLDER_ALPHABET);

    int err = read_value(loan, path, diag);
    if (err < 0)
        diag_prefix(diag, "credential %s", credential->name);
    return err;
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
