#include "userspace/run/view.h"

#include <string.h>
#include <sys/stat.h>

#define MAX_LINKS 40

static void mount_clear(struct view_mount *mount)
{
    free((void *)mount->target);
    free((void *)mount->source);
}

int view_add(struct view *view, const struct view_mount *mount)
{
    struct view_mount copy = *mount;
    size_t size = strlen(mount->target);
    size_t place = 0;

    while (place < view->count && strlen(view->mounts[place].target) <= size &&
           strcmp(view->mounts[place].target, mount->target) != 0)
        place++;

    bool replaces = place < view->count && strcmp(view->mounts[place].target, mount->target) == 0;
    if (!replaces && view->count == VIEW_MAX_MOUNTS)
        return -E2BIG;

    copy.target = strdup(mount->target);
    copy.source = strdup(mount->source ?: "");
    if (!copy.target || !copy.source) {
        mount_clear(&copy);
        return -ENOMEM;
    }

    struct view_mount *slot = &view->mounts[place];
    if (replaces)
        mount_clear(slot);
    else
        memmove(slot + 1, slot, (view->count++ - place) * sizeof(*slot));
    *slot = copy;
    return 0;
}

int view_grant(struct view *view, enum mount_kind kind, const char *given, const char *real)
{
    struct resolution inside = {0};
    const struct view_mount *outer = view_cover(view, real);
    struct stat status;

    bool nominal = kind == MOUNT_WRITE && outer && outer->kind == MOUNT_WRITE &&
                   (outer->nominal || strcmp(outer->target, real) != 0) &&
                   strcmp(outer->source, outer->target) == 0 && stat(real, &status) == 0 &&
                   S_ISREG(status.st_mode);
    int err = view_add(view, &(struct view_mount){kind, real, real, "granted", .granted = true,
                                                  .nominal = nominal});
    if (err == 0)
        err = view_resolve(view, given, &inside, NULL);
    if (err < 0 || !inside.missing || strstr(inside.path.text, "/.."))
        return err;

    const struct view_mount *cover = view_cover(view, inside.path.text);
    if (cover && cover->kind != MOUNT_PRIVATE)
        return 0;
    return view_add(view, &(struct view_mount){MOUNT_LINK, inside.path.text, real});
}

void view_clear(struct view *view)
{
    while (view->count > 0)
        mount_clear(&view->mounts[--view->count]);
}

const struct view_mount *view_cover(const struct view *view, const char *path)
{
    for (size_t i = view->count; i-- > 0;) {
        if (path_below(path, view->mounts[i].target))
            return &view->mounts[i];
    }
    return NULL;
}

bool mount_shows_host(const struct view_mount *mount)
{
    return mount->kind == MOUNT_READ || mount->kind == MOUNT_WRITE;
}

static bool leads_to_mount(const struct view *view, const char *path)
{
    for (size_t i = 0; i < view->count; i++) {
        if (path_below(view->mounts[i].target, path))
            return true;
    }
    return false;
}

/* Looks at `out->path`, whose folders are resolved. If it is a link, `link` gets its text. */
static int inspect(const struct view *view, struct resolution *out, struct path *link)
{
    const char *path = out->path.text;
    const struct view_mount *cover = view ? view_cover(view, path) : NULL;
    struct stat status;
    int err = 0;

    out->host.text[0] = '\0';
    link->text[0] = '\0';
    if (cover && cover->kind == MOUNT_LINK)
        return path_format(link, "%s", cover->source);

    if (!view)
        out->host = out->path;
    else if (cover && mount_shows_host(cover))
        err = path_format(&out->host, "%s%s", cover->source, path_below(path, cover->target));
    if (err < 0)
        return err;

    if (lstat(out->host.text, &status) < 0) {
        out->host.text[0] = '\0';
        out->missing = !view || !leads_to_mount(view, path);
        return errno == ENOENT || errno == ENOTDIR ? 0 : -errno;
    }
    if (!S_ISLNK(status.st_mode))
        return 0;

    ssize_t size = readlink(out->host.text, link->text, sizeof(link->text) - 1);
    if (size < 0)
        return -errno;
    link->text[size] = '\0';
    return 0;
}

static int step_into(struct resolution *out, struct slice name)
{
    if (name.size == 0 || slice_equal(name, SLICE(".")))
        return 0;
    if (slice_equal(name, SLICE("..")) && !out->missing) {
        path_up(&out->path);
        return 0;
    }

    const char *folder = out->path.text[1] ? out->path.text : "";
    return path_format(&out->path, "%s/%.*s", folder, SLICE_ARGS(name));
}

int view_resolve(const struct view *view, const char *path, struct resolution *out,
                 struct buffer *links)
{
    struct path pending;
    struct path link;
    int followed = 0;

    *out = (struct resolution){.path = {"/"}};
    int err = path_format(&pending, "%s", path);

    for (struct slice rest = slice_of(err < 0 ? "" : pending.text), name; err == 0 && rest.size;) {
        slice_cut(&rest, '/', &name);
        err = step_into(out, name);
        if (err < 0 || out->missing)
            continue;

        err = inspect(view, out, &link);
        if (err < 0 || link.text[0] == '\0')
            continue;
        if (++followed > MAX_LINKS)
            return -ELOOP;

        if (links)
            buffer_append_item(links, out->path.text);
        path_up(&out->path);
        if (link.text[0] == '/')
            out->path = (struct path){"/"};

        err = path_format(&pending, "%s/%.*s", link.text, SLICE_ARGS(rest));
        rest = slice_of(pending.text);
    }
    return err;
}
