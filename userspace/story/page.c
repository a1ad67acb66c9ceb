/* The story as one page: the console's own view of it, with the document and the style inside. */
#include <openssl/evp.h>
#include <openssl/sha.h>

#include "userspace/base/member.h"
#include "userspace/base/text.h"
#include "userspace/console/assets.h"
#include "userspace/story/story.h"

#define ASSETS_SIZE (1024 * 1024)
#define FALLBACK_SIZE (1024 * 1024) /* of the text for a browser without JavaScript */

/* Each comes after those that it imports, and no two declare the same name. */
static const char *const modules[] = {
    "dom.js", "words.js", "coverage.js", "timeline.js", "tree.js", "story.js", "page.js", NULL,
};
static const char *const styles[] = {"base.css", "story.css", NULL};

static void join_assets(const char *const *names, struct buffer *out)
{
    for (; *names; names++) {
        const struct asset *asset = asset_find(slice_of(*names));
        struct slice rest = asset ? asset_bytes(asset) : SLICE("");
        bool is_import = false;

        out->failed |= !asset;
        for (struct slice line; slice_cut(&rest, '\n', &line);) {
            is_import |= slice_starts_with(line, SLICE("import "));
            if (!is_import)
                buffer_format(out, "%.*s\n", SLICE_ARGS(line));
            is_import &= !slice_ends_with(line, SLICE(";"));
        }
    }
}

static void allow_by_hash(struct buffer *out, const char *directive, const struct buffer *source)
{
    unsigned char digest[SHA256_DIGEST_LENGTH];
    unsigned char encoded[2 * SHA256_DIGEST_LENGTH];

    SHA256((const unsigned char *)buffer_string(source), source->size, digest);
    EVP_EncodeBlock(encoded, digest, sizeof(digest));
    buffer_format(out, "%s 'sha256-%s'; ", directive, encoded);
    out->failed |= source->failed;
}

static void append_as_text(struct buffer *out, struct slice text)
{
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] == '<' || text.data[i] == '>' || text.data[i] == '&')
            buffer_format(out, "&#%d;", text.data[i]);
        else
            buffer_append_byte(out, text.data[i]);
    }
}

/* With no "<" in it, nothing can end the element or start a comment. */
static int append_as_data(const char *bytes, size_t size, void *out)
{
    for (size_t i = 0; i < size; i++) {
        if (bytes[i] == '<' || bytes[i] == '>' || bytes[i] == '&')
            buffer_format(out, "\\u%04x", bytes[i]);
        else
            buffer_append_byte(out, bytes[i]);
    }
    return 0;
}

static void write_head(const json_t *document, const struct buffer *script, struct buffer *out)
{
    AUTO_BUFFER struct buffer style = BUFFER(ASSETS_SIZE);
    AUTO_BUFFER struct buffer name = BUFFER(ASSETS_SIZE);

    join_assets(styles, &style);
    text_escape(&name, member_text(document, "name"));

    buffer_append(out, SLICE("<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
                             "<meta http-equiv=\"Content-Security-Policy\" content=\""));
    allow_by_hash(out, "script-src", script);
    allow_by_hash(out, "style-src", &style);
    buffer_append(out, SLICE(ASSETS_POLICY
                             "\">\n"
                             "<meta name=\"viewport\" content=\"width=device-width\">\n<title>"));
    append_as_text(out, buffer_slice(&name));
    buffer_format(out, " · keyweir story</title>\n<style>%s</style>\n", buffer_string(&style));
}

void story_write_page(const json_t *document, struct buffer *out)
{
    AUTO_BUFFER struct buffer script = BUFFER(ASSETS_SIZE);
    AUTO_BUFFER struct buffer text = BUFFER(FALLBACK_SIZE);

    join_assets(modules, &script);
    write_head(document, &script, out);

    story_write_text(document, false, &text);
    buffer_append(out, SLICE("<main class=\"page\"></main>\n<noscript><pre>"));
    append_as_text(out, buffer_slice(&text));
    if (text.failed)
        buffer_append(out, SLICE("\n\nThe rest needs JavaScript."));

    buffer_append(out, SLICE("</pre></noscript>\n<script type=\"application/json\" id=\"story\">"));
    if (json_dump_callback(document, append_as_data, out, JSON_COMPACT | JSON_ENSURE_ASCII) < 0)
        out->failed = true;
    buffer_format(out, "</script>\n<script type=\"module\">%s</script>\n</html>\n",
                  buffer_string(&script));
}
