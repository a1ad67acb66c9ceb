#include "userspace/run/guard.h"

#include <string.h>

/* Where `mount` shows the host's `path`. False if it does not, or if another mount covers that. */
static bool shown_at(const struct view *view, const struct view_mount *mount, const char *path,
                     struct path *target)
{
    const char *rest = mount_shows_host(mount) ? path_below(path, mount->source) : NULL;

    return rest && path_format(target, "%s%s", mount->target, rest) == 0 &&
           view_cover(view, target->text) == mount;
}

static int pin_folders(struct view *view, struct path target, const char *guarded)
{
    struct path source;
    int err = 0;

    while (err == 0 && target.text[1]) {
        path_up(&target);

        const struct view_mount *cover = view_cover(view, target.text);
        if (!cover || cover->kind != MOUNT_WRITE || strcmp(cover->target, target.text) == 0)
            continue;

        err = path_format(&source, "%s%s", cover->source, path_below(target.text, cover->target));
        if (err == 0 && path_below(guarded, source.text))
            err = view_add(view, &(struct view_mount){MOUNT_WRITE, target.text, source.text,
                                                      .granted = cover->granted});
    }
    return err;
}

static int cover_everywhere(struct view *view, struct view_mount cover)
{
    struct path target;
    int err = 0;

    /* Adding reorders the list, so it starts again until nothing is left to cover. */
    for (size_t i = 0; err == 0 && i < view->count; i++) {
        const struct view_mount *mount = &view->mounts[i];
        bool named = mount->purpose && strcmp(mount->source, cover.source) == 0;
        bool freezes = cover.kind == MOUNT_READ;
        size_t count = view->count;

        if (!shown_at(view, mount, cover.source, &target) ||
            (freezes && named && mount->kind == MOUNT_WRITE))
            continue;

        cover.target = target.text;
        cover.granted = mount->granted;
        cover.guards = true;
        if (!freezes || mount->kind == MOUNT_WRITE)
            err = view_add(view, &cover);
        if (err == 0)
            err = pin_folders(view, target, cover.source);
        if (view->count != count)
            i = (size_t)-1;
    }
    return err;
}

int guard_hide(struct view *view, const char *path, bool is_folder, const char *purpose)
{
    return cover_everywhere(view, (struct view_mount){MOUNT_HIDDEN, .source = path,
                                                      .purpose = purpose, .is_folder = is_folder});
}

int guard_hide_secret(struct view *view, const char *path, bool is_folder)
{
    const char *purpose = is_folder ? "the secret's volume" : "the secret file";

    return cover_everywhere(view,
                            (struct view_mount){MOUNT_HIDDEN, .source = path, .purpose = purpose,
                                                .is_folder = is_folder, .is_secret = true});
}

int guard_freeze(struct view *view, const char *path, const char *purpose)
{
    return cover_everywhere(view,
                            (struct view_mount){MOUNT_READ, .source = path, .purpose = purpose});
}

bool guard_is_shown(const struct view *view, const char *path)
{
    struct path target;

    for (size_t i = 0; i < view->count; i++) {
        if (shown_at(view, &view->mounts[i], path, &target))
            return true;
    }
    return false;
}

bool guard_is_granted(const struct view *view, const char *path)
{
    struct path target;

    for (size_t i = 0; i < view->count; i++) {
        if (view->mounts[i].granted && shown_at(view, &view->mounts[i], path, &target))
            return true;
    }
    return false;
}

bool guard_is_open(const struct view *view, const char *path)
{
    struct path target;

    for (size_t i = 0; i < view->count; i++) {
        if (view->mounts[i].kind == MOUNT_WRITE && shown_at(view, &view->mounts[i], path, &target))
            return true;
    }
    return false;
}
