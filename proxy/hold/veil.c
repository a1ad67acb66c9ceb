#include "proxy/hold/veil.h"

#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "proxy/claim.h"
#include "proxy/http/head.h"
#include "userspace/base/secret_clues.h"
#include "userspace/base/text.h"

#define PLACEHOLDER_LABEL "[placeholder]"
#define LABEL_SIZE sizeof("[REDACTED: 18446744073709551615 bytes]")

/* Read past what can be shown, so that a secret is known for one even where the room ends in it. */
#define MARGIN_SIZE 4096

/* How much of a text one step shows. */
struct step {
    size_t size;
    struct slice shown;
    bool is_secret;
    char label[LABEL_SIZE];
};

static size_t room_of(const struct veil *veil)
{
    return veil->cut > 0 ? 0 : veil->text.limit - veil->text.size;
}

void veil_say(struct veil *veil, struct slice text)
{
    if (text.size <= room_of(veil))
        buffer_append(&veil->text, text);
    else
        veil->cut += text.size;
}

static bool begins_with_placeholder(const struct veil *veil, struct slice text)
{
    return veil->placeholder.size > 0 && slice_starts_with(text, veil->placeholder);
}

static void label(struct step *step, const char *what)
{
    int size = snprintf(step->label, sizeof(step->label), "[%s: %zu bytes]", what, step->size);

    step->shown = (struct slice){step->label, (size_t)size};
}

static size_t count_blanks(struct slice text)
{
    size_t size = 0;

    while (size < text.size && text.data[size] != '\0' && strchr(" \t\r\n", text.data[size]))
        size++;
    return size;
}

static void escape(struct step *step, struct slice bytes)
{
    const size_t width = sizeof("\\x00") - 1;

    *step = (struct step){bytes.size, {step->label, bytes.size * width}};
    for (size_t i = 0; i < bytes.size; i++)
        snprintf(step->label + i * width, width + 1, "\\x%02x", (unsigned char)bytes.data[i]);
}

static void show_character(struct veil *veil, struct slice text, bool keeps_lines,
                           struct step *step)
{
    uint32_t code_point = 0;
    struct slice character = slice_head(text, text_decode(text, &code_point) ?: 1);
    bool is_layout = keeps_lines && (code_point == '\n' || code_point == '\t');

    veil->is_binary |= code_point == 0;
    if (keeps_lines && slice_starts_with(text, SLICE("\r\n")))
        *step = (struct step){2, SLICE("\n")};
    else if (is_layout || !text_is_unseen(code_point))
        *step = (struct step){character.size, character};
    else
        escape(step, character);
}

/* `secret` marks the bytes of `text`. `blanks` is how many begin it, if that is to be heeded. */
static void take_step(struct veil *veil, struct slice text, const bool *secret, size_t blanks,
                      bool keeps_lines, struct step *step)
{
    if (begins_with_placeholder(veil, text)) {
        *step = (struct step){veil->placeholder.size, SLICE(PLACEHOLDER_LABEL)};
    } else if (secret[0]) {
        *step = (struct step){.size = 1, .is_secret = true};
        while (step->size < text.size && secret[step->size] &&
               !begins_with_placeholder(veil, slice_skip(text, step->size)))
            step->size++;
        label(step, "REDACTED");
    } else if (blanks > VEIL_MAX_BLANKS) {
        *step = (struct step){blanks};
        label(step, "BLANK");
    } else {
        show_character(veil, text, keeps_lines, step);
    }
}

/* Gives how many bytes it has accounted for. It stops at `most`, or within a step after that. */
static size_t show(struct veil *veil, struct slice text, const bool *secret, size_t most,
                   bool keeps_lines)
{
    size_t blanks_end = 0;
    size_t at = 0;

    while (at < most) {
        struct slice rest = slice_skip(text, at);
        size_t blanks = at < blanks_end ? 0 : count_blanks(rest);
        struct step step;

        blanks_end = MAX(blanks_end, at + blanks);
        take_step(veil, rest, secret + at, blanks, keeps_lines, &step);
        if (step.shown.size > room_of(veil))
            break;

        buffer_append(&veil->text, step.shown);
        veil->hidden += step.is_secret ? step.size : 0;
        at += step.size;
    }
    return at;
}

/* From `secret_from` on it is all a secret. */
static void add(struct veil *veil, struct slice text, enum redact_syntax syntax, size_t secret_from,
                bool keeps_lines)
{
    size_t most = MIN(text.size, room_of(veil));
    struct slice read = slice_head(text, most + MARGIN_SIZE);
    AUTO_FREE bool *secret = most > 0 ? calloc(read.size, sizeof(*secret)) : NULL;
    size_t shown = 0;

    if (secret) {
        redact_mark(read, syntax, secret);
        for (size_t i = secret_from; i < read.size; i++)
            secret[i] = true;
        shown = show(veil, read, secret, most, keeps_lines);
    }
    veil->cut += text.size - shown;
}

void veil_add(struct veil *veil, struct slice text, enum redact_syntax syntax)
{
    add(veil, text, syntax, SIZE_MAX, false);
}

void veil_add_lines(struct veil *veil, struct slice text)
{
    add(veil, text, REDACT_TEXT, SIZE_MAX, true);
}

/* Their names suggest a secret. A warning on each request would teach people to pass over them. */
static const char *const harmless_names[] = {
    "idempotency-key",
    "x-idempotency-key",
    "x-goog-gcs-idempotency-token",
    "sec-websocket-key",
    NULL,
};

void veil_add_value(struct veil *veil, struct slice name, struct slice value)
{
    AUTO_CLAIM struct claim claim = claim_read(value, veil->placeholder);
    struct slice token = value;
    struct slice scheme;

    if (claim.kind == CLAIM_PLACEHOLDER && claim.is_basic) {
        veil_say(veil, SLICE("Basic, of "));
        veil_add(veil, buffer_slice(&claim.decoded), REDACT_TEXT);
    } else if (claim.kind == CLAIM_PLACEHOLDER || !clue_names_secret(name) ||
               http_name_is_among(name, harmless_names)) {
        veil_add(veil, value, REDACT_TEXT);
    } else {
        bool has_scheme = slice_cut(&token, ' ', &scheme) && clue_is_scheme(scheme);

        add(veil, value, REDACT_TEXT, has_scheme ? scheme.size + 1 : 0, false);
    }
}
