#include "userspace/api/console.h"

#include <stdio.h>

#include "userspace/console/assets.h"

#define FOLDER "/console/"
#define HTTP_FOUND 302

#define TEXT(literal) \
    { \
        literal, sizeof(literal) - 1 \
    }

const struct http_field console_fields[CONSOLE_FIELD_COUNT] = {
    {TEXT("Content-Security-Policy"),
     TEXT("script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
          "frame-ancestors 'none'; " ASSETS_POLICY)},
    {TEXT("X-Frame-Options"), TEXT("DENY")},
    {TEXT("Cross-Origin-Opener-Policy"), TEXT("same-origin")},
    {TEXT("Cross-Origin-Resource-Policy"), TEXT("same-origin")},
    {TEXT("Referrer-Policy"), TEXT("no-referrer")},
};

static int serve(struct api_task *task, struct diag *diag)
{
    /* Relative, so that it holds behind a proxy that adds a prefix. */
    if (!task->reference[0]) {
        task->status = HTTP_FOUND;
        task->location = "console/";
        task->content_type = "text/plain";
        return 0;
    }

    const struct asset *asset = asset_find(slice_of(task->reference));
    if (!asset)
        return diag_fail(diag, -ENOENT, "the console has no such file");

    task->content_type = asset->type;
    buffer_append(&task->text, asset_bytes(asset));
    return 0;
}

const struct api_route console_route = {"GET", FOLDER, "console", .handle = serve};

bool console_claims(struct slice method, struct slice path, struct api_task *task)
{
    struct slice name = slice_skip(path, SLICE(FOLDER).size);

    if (!slice_equal(method, SLICE("GET")) && !slice_equal(method, SLICE("HEAD")))
        return false;
    if (!slice_starts_with(path, SLICE(FOLDER)))
        return slice_equal(path, SLICE("/")) || slice_equal(path, SLICE("/console"));

    snprintf(task->reference, sizeof(task->reference), "%.*s",
             SLICE_ARGS(name.size > 0 ? name : SLICE("index.html")));
    return true;
}
