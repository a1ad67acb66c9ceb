#include "userspace/run/repository.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "userspace/base/text.h"
#include "userspace/run/guard.h"

#define FOLDER_MODE 0755
#define REDIRECTION "commondir"

static const struct {
    const char *name;
    bool is_folder;
    bool always; /* made if it is missing; git reads the others only where a repository has asked */
} controls[] = {
    {"hooks", true, true},
    {"config", false, true},
    {"config.worktree"},
    {REDIRECTION},
};

static int freeze(struct plan *plan, const char *path, struct diag *diag)
{
    struct resolution real;

    int err = view_resolve(NULL, path, &real, NULL);
    if (err < 0)
        return diag_error(diag, err, "cannot follow %s", path);

    if (strcmp(real.path.text, path) != 0 && guard_is_open(&plan->view, path)) {
        const struct view_mount *cover = view_cover(&plan->view, real.path.text);

        if (cover && cover->kind == MOUNT_WRITE && strcmp(cover->source, real.path.text) == 0)
            return 0;
        return diag_fail(diag, -ELOOP,
                         "%s is a symbolic link, which keyweir cannot keep the sandbox from "
                         "replacing; make it a real file or folder, or accept that with --write %s",
                         path, real.path.text);
    }

    err = guard_freeze(&plan->view, path, "git would run what it says");
    return err < 0 ? diag_error(diag, err, "cannot protect %s", path) : 0;
}

static bool exists(const char *path)
{
    struct stat status;

    return lstat(path, &status) == 0;
}

int repository_guard(struct plan *plan, const char *folder, struct diag *diag)
{
    struct path git;
    struct path control;
    struct stat status;

    const char *name = strrchr(folder, '/');
    bool is_git_folder = name && strcmp(name, "/.git") == 0;
    if (path_format(&git, "%s%s", folder, is_git_folder ? "" : "/.git") < 0 ||
        lstat(git.text, &status) < 0 || !guard_is_open(&plan->view, git.text))
        return 0;

    /* In a worktree or a submodule, .git is a file that says where the rest is. */
    if (!S_ISDIR(status.st_mode))
        return freeze(plan, git.text, diag);

    for (size_t i = 0; i < ARRAY_SIZE(controls); i++) {
        int err = path_format(&control, "%s/%s", git.text, controls[i].name);
        if (err < 0)
            return diag_error(diag, err, "cannot protect %s", git.text);

        err = controls[i].always || exists(control.text) ? freeze(plan, control.text, diag) : 0;
        if (err < 0)
            return err;
    }

    buffer_append(&plan->repositories, (struct slice){git.text, strlen(git.text) + 1});
    return plan->repositories.failed ? diag_error(diag, -ENOMEM, "cannot protect %s", git.text) : 0;
}

int repositories_prepare(const struct plan *plan, struct diag *diag)
{
    for (struct slice rest = buffer_slice(&plan->repositories), git;
         slice_cut(&rest, '\0', &git);) {
        AUTO_FD int folder = path_open(AT_FDCWD, git.data, O_PATH | O_DIRECTORY, 0);
        if (folder < 0)
            return diag_error(diag, folder, "cannot open %s", git.data);

        for (size_t i = 0; i < ARRAY_SIZE(controls) && controls[i].always; i++) {
            struct path_maker maker = {controls[i].is_folder, FOLDER_MODE, (uid_t)-1};
            AUTO_FD int made = path_make(folder, controls[i].name, &maker);

            if (made < 0 && made != -ELOOP)
                return diag_error(diag, made, "cannot make %s/%s", git.data, controls[i].name);
        }
    }
    return 0;
}

void repositories_inspect(const struct plan *plan)
{
    for (struct slice rest = buffer_slice(&plan->repositories), git;
         slice_cut(&rest, '\0', &git);) {
        struct path found;
        struct path renamed;

        if (path_format(&found, "%s/" REDIRECTION, git.data) < 0 || !exists(found.text) ||
            !guard_is_open(&plan->view, found.text) ||
            path_format(&renamed, REDIRECTION ".%s", plan->sandbox.uid) < 0)
            continue;

        AUTO_FD int folder = path_open(AT_FDCWD, git.data, O_PATH | O_DIRECTORY, 0);
        if (folder >= 0 && renameat(folder, REDIRECTION, folder, renamed.text) == 0)
            say("the sandbox made %s, which would have given git its hooks; it is now named %s",
                found.text, renamed.text);
        else
            say("the sandbox made %s, which gives git its hooks; remove it before you run git",
                found.text);
    }
}
