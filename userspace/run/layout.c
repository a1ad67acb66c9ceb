#include "userspace/run/layout.h"

#include <string.h>
#include <sys/stat.h>

#include "userspace/agent/lease.h"
#include "userspace/agent/roots.h"
#include "userspace/run/guard.h"
#include "userspace/run/repository.h"
#include "userspace/run/system.h"

#define PATHS_LIMIT (VIEW_MAX_MOUNTS * PATH_MAX)

struct layout {
    struct plan *plan;
    struct diag *diag;
    struct buffer links;    /* that the caller's paths led through, each followed by a NUL */
    struct buffer writable; /* the host's folders that were granted, likewise */
};

/* A path from the caller, as it was meant and as it is. */
struct place {
    struct path given;
    struct resolution real;
};

static int find_place(struct layout *layout, const char *what, const char *text,
                      struct place *place)
{
    struct plan *plan = layout->plan;

    if (text[0] == '\0')
        return diag_fail(layout->diag, -EINVAL, "%s is empty; give it a path", what);

    int err = path_absolute(&place->given, text, plan->workspace.text, plan->caller.home)
                  ?: view_resolve(NULL, place->given.text, &place->real, &layout->links);
    return err < 0 ? diag_error(layout->diag, err, "%s %s", what, text) : 0;
}

static int changed(struct layout *layout, int err, const char *path)
{
    if (err == -E2BIG)
        return diag_fail(layout->diag, err,
                         "a sandbox can have %d mounts; grant a few folders rather than many paths",
                         VIEW_MAX_MOUNTS);
    return err < 0 ? diag_error(layout->diag, err, "cannot lay out %s", path) : 0;
}

static void note_writable(struct layout *layout, const char *path)
{
    buffer_append(&layout->writable, (struct slice){path, strlen(path) + 1});
}

static int grant_workspace(struct layout *layout)
{
    struct plan *plan = layout->plan;
    const char *path = plan->workspace.text;

    if (!getcwd(plan->workspace.text, sizeof(plan->workspace.text)))
        return diag_errno(layout->diag, "cannot find the current folder, which is the workspace");

    bool holds_home = path_below(plan->caller.home, path) && path[1];
    if (holds_home || system_folder_is_reserved(path) || system_folder_is_shared(path))
        return diag_fail(layout->diag, -EPERM,
                         "the current folder is the workspace, and %s would hand the sandbox %s; "
                         "run keyweir from a project's own folder",
                         path, holds_home ? "your whole home" : "files that the system shares");

    note_writable(layout, path);
    struct view_mount mount = {MOUNT_WRITE, path, path, "workspace", .granted = true};
    return changed(layout, view_add(&plan->view, &mount), path);
}

static int refuse_reserved(struct layout *layout, const char *what, const struct place *place)
{
    if (!system_folder_is_reserved(place->real.path.text))
        return 0;
    return diag_fail(layout->diag, -EPERM,
                     "%s %s: the sandbox has its own /, /run, /proc and /dev; name a narrower path",
                     what, place->real.path.text);
}

static int grant_home(struct layout *layout)
{
    struct plan *plan = layout->plan;
    struct place place;
    struct stat status;

    int err = find_place(layout, "--home", plan->options->home, &place)
                  ?: refuse_reserved(layout, "--home", &place);
    if (err < 0)
        return err;

    const char *path = place.real.path.text;
    if (strstr(path, "/../") || (stat(path, &status) == 0 && !S_ISDIR(status.st_mode)))
        return diag_error(layout->diag, -ENOTDIR, "--home %s", path);

    plan->kept_home = place.real.path;
    struct view_mount mount = {MOUNT_WRITE, plan->caller.home, path, "kept home", .granted = true};
    return changed(layout, view_add(&plan->view, &mount), path);
}

static int grant_paths(struct layout *layout, enum mount_kind kind, const char *what,
                       const char *const *paths, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct place place;

        int err =
            find_place(layout, what, paths[i], &place) ?: refuse_reserved(layout, what, &place);
        if (err < 0)
            return err;

        const char *real = place.real.path.text;
        if (place.real.missing)
            return diag_fail(layout->diag, -ENOENT, "%s %s: %s does not exist; create it first",
                             what, paths[i], real);

        if (kind == MOUNT_WRITE)
            note_writable(layout, real);
        err = changed(layout, view_grant(&layout->plan->view, kind, place.given.text, real), real);
        if (err < 0)
            return err;
    }
    return 0;
}

static int grant_all(struct layout *layout)
{
    const struct run_options *options = layout->plan->options;
    const struct policy *policy = layout->plan->sandbox.policy;

    int err = changed(layout, system_show(&layout->plan->view, layout->plan->caller.home), "/");
    if (err == 0)
        err = grant_workspace(layout);
    if (err == 0 && options->home)
        err = grant_home(layout);
    if (err == 0)
        err = grant_paths(layout, MOUNT_READ, "files.read", policy->read.paths, policy->read.count);
    if (err == 0)
        err = grant_paths(layout, MOUNT_WRITE, "files.write", policy->write.paths,
                          policy->write.count);
    if (err == 0)
        err = grant_paths(layout, MOUNT_READ, "--read", options->read.items, options->read.count);
    if (err == 0)
        err =
            grant_paths(layout, MOUNT_WRITE, "--write", options->write.items, options->write.count);
    return err;
}

/* An earlier run could have planted such a link, to have root read or expose another file. */
static int refuse_open_links(struct layout *layout)
{
    if (layout->links.failed || layout->writable.failed)
        return diag_error(layout->diag, -ENOMEM, "cannot lay out the sandbox's files");

    for (struct slice rest = buffer_slice(&layout->links), link; slice_cut(&rest, '\0', &link);) {
        if (guard_is_open(&layout->plan->view, link.data))
            return diag_fail(layout->diag, -ELOOP,
                             "%s is a symbolic link that a sandbox could have changed; give the "
                             "path that it should lead to instead",
                             link.data);
    }
    buffer_truncate(&layout->links, 0);
    return 0;
}

static int find_trusted(struct layout *layout, const char *what, const char *text,
                        struct place *place)
{
    return find_place(layout, what, text, place) ?: refuse_open_links(layout);
}

static int freeze_file(struct layout *layout, const char *what, const char *text,
                       struct place *place)
{
    int err = find_trusted(layout, what, text, place);
    if (err < 0 || place->real.missing)
        return err;

    const char *path = place->real.path.text;
    return changed(layout, guard_freeze(&layout->plan->view, path, what), path);
}

static int hide_file(struct layout *layout, const char *what, const struct place *place)
{
    const char *path = place->real.path.text;
    struct stat status;

    if (stat(path, &status) == 0 && S_ISREG(status.st_mode) && status.st_nlink > 1)
        return diag_fail(layout->diag, -EMLINK,
                         "%s %s has other hard links, which keyweir cannot hide; use a copy", what,
                         path);
    return changed(layout, guard_hide(&layout->plan->view, path, false, what), path);
}

static int open_loan(struct layout *layout, const struct credential *credential)
{
    struct sandbox *sandbox = &layout->plan->sandbox;
    struct place place = {0};
    int err = 0;

    if (credential->source == SOURCE_FILE) {
        err = find_trusted(layout, "the secret file", credential->location, &place);
        if (err == 0 && !place.real.missing)
            err = hide_file(layout, "the secret file", &place);
    }
    if (err < 0)
        return err;

    /* A pipe such as /dev/fd/3 has no real path. */
    const char *path = place.real.missing ? place.given.text : place.real.path.text;
    return loan_open(&sandbox->loans[sandbox->loan_count++], credential, path, layout->diag);
}

static int hide_audit(struct layout *layout)
{
    const char *text = layout->plan->options->audit;
    struct place place;

    if (strcmp(text, "-") == 0)
        return diag_fail(layout->diag, -EINVAL,
                         "--audit needs a file, because the standard streams are the command's");

    int err = find_place(layout, "--audit", text, &place);
    if (err < 0)
        return err;
    if (layout->links.size > 0)
        return diag_fail(layout->diag, -ELOOP,
                         "--audit %s leads through the symbolic link %s, and the record is never "
                         "written through one; give a path with no link in it",
                         text, layout->links.data);

    layout->plan->audit = place.real.path;
    return hide_file(layout, "the audit file", &place);
}

static int hide_state(struct layout *layout)
{
    const char *const folders[] = {state_dir_choose(layout->plan->options->state_dir),
                                   STATE_DIR_DEFAULT};

    for (size_t i = 0; i < ARRAY_SIZE(folders); i++) {
        struct place place;
        const char *path = place.real.path.text;

        /* The chosen folder is made before the mounts are. */
        int err = find_trusted(layout, "the state folder", folders[i], &place);
        if (err == 0 && (i == 0 || !place.real.missing))
            err = changed(layout, guard_hide(&layout->plan->view, path, true, "keyweir's state"),
                          path);
        if (err < 0)
            return err;
    }
    return 0;
}

static int guard_all(struct layout *layout)
{
    struct plan *plan = layout->plan;
    const struct policy *policy = plan->sandbox.policy;
    const char *policy_file = plan->options->policy;
    struct place binary;
    struct place place;

    int err = freeze_file(layout, "keyweir itself", "/proc/self/exe", &binary);
    if (err == 0 && policy_file && strcmp(policy_file, "-") != 0)
        err = freeze_file(layout, "the policy", policy_file, &place);
    if (err == 0 && roots_file())
        err = freeze_file(layout, "the root certificates", roots_file(), &place);

    struct slice rest = buffer_slice(&layout->writable);
    for (struct slice folder; err == 0 && slice_cut(&rest, '\0', &folder);)
        err = repository_guard(plan, folder.data, layout->diag);

    if (err == 0)
        err = hide_state(layout);
    if (err == 0 && plan->options->audit)
        err = hide_audit(layout);
    for (size_t i = 0; err == 0 && i < policy->credential_count; i++)
        err = open_loan(layout, &policy->credentials[i]);

    return err ?: system_furnish(plan, binary.real.path.text, layout->diag);
}

int layout_plan(struct plan *plan, struct diag *diag)
{
    struct layout layout = {plan, diag, BUFFER(PATHS_LIMIT), BUFFER(PATHS_LIMIT)};

    int err = grant_all(&layout) ?: refuse_open_links(&layout) ?: guard_all(&layout);

    buffer_free(&layout.links);
    buffer_free(&layout.writable);
    return err;
}
