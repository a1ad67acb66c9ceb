/* How each kind of term is spelt, and what servers make of it. */
#include <ctype.h>
#include <string.h>

#include "userspace/policy/loader.h"
#include "userspace/policy/term_kind.h"

#define GIT_SUFFIX ".git"

static bool has_any(struct slice text, struct slice bytes)
{
    for (size_t i = 0; i < text.size; i++) {
        if (memchr(bytes.data, text.data[i], bytes.size))
            return true;
    }
    return false;
}

static const char *settle_name(struct slice written, enum term_role role, struct buffer *out)
{
    buffer_append(out, written);
    return NULL;
}

static void fold_name(struct buffer *out, struct slice reading)
{
    fold_case(out, slice_trim(reading));
}

const struct term_kind term_name = {"a name", "*", false, settle_name, NULL, fold_name};

static const char *settle_field(struct slice written, enum term_role role, struct buffer *out)
{
    if (!text_has_only(written, role == TERM_PATTERN ? "_*" : "_"))
        return "only one root field is matched, and its name has letters, digits and _";
    return settle_name(written, role, out);
}

const struct term_kind term_field = {"a field", "*", false, settle_field, NULL, fold_case};

/* "file:///", "urn:", or nothing. */
static struct slice uri_opening(struct slice uri)
{
    size_t size = 0;

    while (size < uri.size && text_has_only((struct slice){uri.data + size, 1}, "+-.*"))
        size++;
    size = size < uri.size && uri.data[size] == ':' ? size + 1 : 0;
    while (size < uri.size && uri.data[size] == '/')
        size++;
    return slice_head(uri, size);
}

static const char *settle_uri(struct slice written, enum term_role role, struct buffer *out)
{
    bool is_any = role == TERM_PATTERN && slice_equal(written, SLICE("*"));

    if (slice_trim(written).size < written.size)
        return "it starts or ends with a space";
    if (role == TERM_PATTERN && has_any(written, SLICE("{}")))
        return "a rule has no {parameters}; write * for one segment, or ** for any number";
    return settle_name(is_any ? SLICE("**") : written, role, out);
}

static bool has_dot_segment(struct slice path)
{
    for (struct slice segment; path.size > 0;) {
        slice_cut(&path, '/', &segment);
        if (slice_equal(segment, SLICE(".")) || slice_equal(segment, SLICE("..")))
            return true;
    }
    return false;
}

/* Empty but for the schemes of the web, which have an authority after any number of slashes. */
static struct slice default_port(struct slice opening)
{
    static const char *const ports[][2] = {
        {"http", "80"}, {"https", "443"}, {"ws", "80"}, {"wss", "443"}, {"ftp", "21"},
    };
    struct slice scheme;

    slice_cut(&opening, ':', &scheme);
    for (size_t i = 0; i < ARRAY_SIZE(ports); i++) {
        if (slice_equal_nocase(scheme, slice_of(ports[i][0])))
            return slice_of(ports[i][1]);
    }
    return SLICE("");
}

/* Takes the part after the last separator off `text`, with that; false if there is none. */
static bool cut_last(struct slice *text, char separator, struct slice *last)
{
    const char *found = text->data ? memrchr(text->data, separator, text->size) : NULL;
    if (!found)
        return false;

    *last = slice_skip(*text, (size_t)(found - text->data) + 1);
    text->size -= last->size + 1;
    return true;
}

/* As a WHATWG parser writes it; and on the web, without what does not change the host. */
static void append_authority(struct buffer *out, struct slice authority, struct slice usual_port)
{
    struct slice user = authority;
    struct slice host = authority;
    struct slice port = SLICE("");

    if (cut_last(&user, '@', &host) && usual_port.size == 0) {
        user.size -= slice_ends_with(user, SLICE(":"));
        buffer_format(out, "%.*s%s", SLICE_ARGS(user), user.size > 0 ? "@" : "");
    }

    if (!slice_ends_with(host, SLICE("]")))
        cut_last(&host, ':', &port);
    while (port.size > 1 && port.data[0] == '0')
        port = slice_skip(port, 1);

    host.size -= usual_port.size > 0 && slice_ends_with(host, SLICE("."));
    buffer_append(out, host);
    if (port.size > 0 && !slice_equal(port, usual_port))
        buffer_format(out, ":%.*s", SLICE_ARGS(port));
}

/* MCP's SDKs parse a URI before they look it up, so db://@hr:/a is db://hr/a. */
static void read_authority(struct slice opening, struct slice rest, struct buffer *out)
{
    AUTO_BUFFER struct buffer plain = BUFFER(rest.size);
    struct slice usual_port = default_port(opening);
    struct slice authority = slice_head(rest, 0);

    if (!rest.data || (usual_port.size == 0 && !slice_ends_with(opening, SLICE("://"))))
        return;

    while (authority.size < rest.size && !strchr("/?#", rest.data[authority.size]))
        authority.size++;

    append_authority(&plain, authority, usual_port);
    out->failed |= plain.failed;
    if (plain.size < authority.size)
        buffer_format(out, "%.*s%s%.*s%c", SLICE_ARGS(opening), buffer_string(&plain),
                      SLICE_ARGS(slice_skip(rest, authority.size)), '\0');
}

/* What a dot segment leads to depends on where the server takes the path to start. */
static const char *read_uri(struct slice text, enum term_role role, struct buffer *out)
{
    AUTO_BUFFER struct buffer path = BUFFER(text.size + 1);
    AUTO_READINGS struct readings readings = {0};
    struct slice opening = uri_opening(text);

    if (role == TERM_PREFIX)
        return NULL;

    buffer_format(&path, "/%.*s", SLICE_ARGS(slice_skip(text, opening.size)));
    if (path.failed || readings_collect(buffer_slice(&path), &readings) < 0)
        return "servers could read it in too many ways";

    for (size_t i = 0; i < readings.count; i++) {
        struct slice reading = readings.paths[i];

        if (has_dot_segment(reading) || has_any(reading, SLICE("\0")))
            return "it has a . or .. segment, or an encoded NUL";
        if (!slice_equal(reading, buffer_slice(&path)))
            buffer_format(out, "%.*s%.*s%c", SLICE_ARGS(opening),
                          SLICE_ARGS(slice_skip(reading, 1)), '\0');
        read_authority(opening, slice_skip(reading, 1), out);

        /* Servers take the a of file://a/b for a host, or for a directory. */
        if (slice_equal_nocase(opening, SLICE("file://")))
            buffer_format(out, "file://%.*s%c", SLICE_ARGS(reading), '\0');
    }
    return NULL;
}

/* file:/a, file:///a/ and file://host/a are all one file. */
static void fold_uri(struct buffer *out, struct slice reading)
{
    struct slice scheme = uri_opening(reading);
    struct slice rest = slice_skip(reading, scheme.size);
    struct slice host;

    if (slice_equal_nocase(scheme, SLICE("file://")) && !slice_starts_with(rest, SLICE("**")))
        slice_cut(&rest, '/', &host);
    while (slice_ends_with(scheme, SLICE("/")))
        scheme.size--;
    while (slice_ends_with(rest, SLICE("/")))
        rest.size--;

    fold_case(out, scheme);
    if (scheme.size > 0)
        buffer_append_byte(out, '/');
    fold_case(out, rest);
}

const struct term_kind term_uri = {"a URI", "**", true, settle_uri, read_uri, fold_uri};

static bool has_git_suffix(struct slice name)
{
    size_t size = strlen(GIT_SUFFIX);

    return name.size >= size &&
           slice_equal_nocase(slice_skip(name, name.size - size), SLICE(GIT_SUFFIX));
}

/* Servers find acme/app by that name, as acme/app.git and as acme/app/.git. */
static struct slice without_git_suffix(struct slice path)
{
    if (!has_git_suffix(path))
        return path;

    path.size -= strlen(GIT_SUFFIX);
    return slice_ends_with(path, SLICE("/")) ? slice_head(path, path.size - 1) : path;
}

static const char *append_directory(struct buffer *out, struct slice written)
{
    char bytes[TERM_MAX_SIZE];
    struct slice name = {bytes, percent_decode(written, bytes)};

    if (name.size == 0 || slice_trim(name).size < name.size || slice_ends_with(name, SLICE(".")) ||
        has_any(name, SLICE("/\\;?#%:")) || has_git_suffix(name) ||
        has_any(name, SLICE("*")) != has_any(written, SLICE("*")))
        return "it is not a plain path such as acme/app, without the scheme and the host";

    for (size_t i = 0; i < name.size; i++)
        buffer_append(out, name.data[i] == ' ' ? SLICE("%20") : (struct slice){name.data + i, 1});
    return NULL;
}

static const char *settle_repository(struct slice written, enum term_role role, struct buffer *out)
{
    struct slice rest = without_git_suffix(written);
    const char *problem = NULL;

    if (role == TERM_PATTERN && slice_starts_with(rest, SLICE("/")))
        rest = slice_skip(rest, 1);

    for (bool more = true; more && !problem;) {
        struct slice directory;

        more = slice_cut(&rest, '/', &directory);
        problem = append_directory(out, directory);
        buffer_append(out, more ? SLICE("/") : SLICE(""));
    }
    return problem;
}

/* The suffix may have been in letters that only folding makes into it. */
static void fold_repository(struct buffer *out, struct slice reading)
{
    AUTO_BUFFER struct buffer folded = BUFFER(reading.size);

    fold_case(&folded, reading);
    buffer_append(out, without_git_suffix(buffer_slice(&folded)));
    out->failed |= folded.failed;
}

const struct term_kind term_repository = {"a repository",    "**", true,
                                          settle_repository, NULL, fold_repository};

/* As git-check-ref-format(1). */
static bool is_ref_name(struct slice name, enum term_role role)
{
    const char *const *forbidden = WORDS("..", "//", "/.", ".lock/", "@{");

    for (; *forbidden; forbidden++) {
        if (slice_find(name, slice_of(*forbidden)) >= 0)
            return false;
    }
    if (has_any(name, role == TERM_PATTERN ? SLICE(" ~^:?[\\") : SLICE(" ~^:?[\\*")))
        return false;
    return role == TERM_PREFIX ||
           !(slice_ends_with(name, SLICE("/")) || slice_ends_with(name, SLICE(".")) ||
             slice_ends_with(name, SLICE(".lock")));
}

static const char *settle_ref(struct slice written, enum term_role role, struct buffer *out)
{
    if (role == TERM_PATTERN && slice_equal(written, SLICE("**")))
        written = slice_of(term_ref.any);

    if (!slice_starts_with(written, SLICE("refs/")))
        return "a ref is written in full, as in refs/heads/main or refs/tags/**";
    if (!is_ref_name(written, role))
        return "git would not accept it as the name of a ref";
    return settle_name(written, role, out);
}

const struct term_kind term_ref = {"a ref", "refs/**", true, settle_ref, NULL, fold_case};
