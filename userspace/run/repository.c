#include "userspace/run/repository.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "userspace/base/file.h"
#include "userspace/base/text.h"
#include "userspace/run/guard.h"

#define FOLDER_MODE 0755

/* It sends git to other hooks and configuration. git makes one only in a worktree's own folder. */
#define REDIRECTION "commondir"

static const struct {
    const char *name;
    bool is_folder;
    bool made; /* if it is missing; an empty one of the others would stop git or be litter */
} controls[] = {
    {"hooks", true, true},
    {"config", false, true},
    {"config.worktree"},
    {REDIRECTION},
};

static bool exists(const char *path)
{
    struct stat status;

    return lstat(path, &status) == 0;
}

static bool holds(const char *folder, const char *name)
{
    struct path path;

    return path_format(&path, "%s/%s", folder, name) == 0 && exists(path.text);
}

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

    err = guard_freeze(&plan->view, path, "it steers git");
    return err < 0 ? diag_error(diag, err, "cannot protect %s", path) : 0;
}

static int guard_controls(struct plan *plan, const char *git, struct diag *diag)
{
    for (size_t i = 0; i < ARRAY_SIZE(controls); i++) {
        struct path control;

        int err = path_format(&control, "%s/%s", git, controls[i].name);
        if (err < 0)
            return diag_error(diag, err, "cannot protect %s", git);

        bool wanted = controls[i].made || exists(control.text);
        err = wanted ? freeze(plan, control.text, diag) : 0;
        if (err < 0)
            return err;
    }

    if (holds(git, REDIRECTION))
        return diag_fail(diag, -EPERM,
                         "%s/" REDIRECTION
                         " sends git to other hooks, and a run that was killed may "
                         "have left it; look at it and remove it",
                         git);

    buffer_append_item(&plan->repositories, git);
    return plan->repositories.failed ? diag_error(diag, -ENOMEM, "cannot protect %s", git) : 0;
}

/* The file is the sandbox's to have written, so this only advises. */
static void advise_on_pointer(const struct plan *plan, const char *folder, const char *pointer)
{
    AUTO_BUFFER struct buffer text = BUFFER(PATH_MAX);
    const struct slice keyword = SLICE("gitdir: ");
    struct resolution inside;
    struct path git;

    AUTO_FD int fd = path_open(AT_FDCWD, pointer, O_RDONLY | O_NONBLOCK, 0);
    if (fd < 0 || fd_read_all(fd, &text) < 0 || !slice_starts_with(buffer_slice(&text), keyword))
        return;

    buffer_truncate(&text, slice_trim(buffer_slice(&text)).size);
    if (path_absolute(&git, text.data + keyword.size, folder, "~") < 0 ||
        view_resolve(&plan->view, git.text, &inside, NULL) < 0 || !inside.missing)
        return;

    const char *top = strstr(git.text, "/.git/");
    if (top && exists(git.text))
        say("git will not work in %s, whose repository is hidden; add --write %.*s/.git", folder,
            (int)(top - git.text), git.text);
}

int repository_guard(struct plan *plan, const char *folder, struct diag *diag)
{
    struct path git;
    struct stat status;

    bool is_git_folder = slice_ends_with(slice_of(folder), SLICE("/.git"));
    if (path_format(&git, "%s%s", folder, is_git_folder ? "" : "/.git") < 0 ||
        !guard_is_open(&plan->view, git.text))
        return 0;

    if (lstat(git.text, &status) < 0) {
        if (strcmp(folder, plan->workspace.text) == 0)
            plan->absent_repository = git;
        return 0;
    }
    if (S_ISDIR(status.st_mode))
        return guard_controls(plan, git.text, diag);

    /* In a worktree or a submodule, .git is a file that says where the rest is. */
    advise_on_pointer(plan, folder, git.text);
    return freeze(plan, git.text, diag);
}

int repositories_prepare(const struct plan *plan, struct diag *diag)
{
    struct slice rest = buffer_slice(&plan->repositories);

    for (struct slice git; slice_cut(&rest, '\0', &git);) {
        AUTO_FD int folder = path_open(AT_FDCWD, git.data, O_PATH | O_DIRECTORY, 0);
        if (folder < 0)
            return diag_error(diag, folder, "cannot open %s", git.data);

        for (size_t i = 0; i < ARRAY_SIZE(controls) && controls[i].made; i++) {
            struct path_maker maker = {controls[i].is_folder, FOLDER_MODE, (uid_t)-1};
            AUTO_FD int made = path_make(folder, controls[i].name, &maker);

            if (made < 0 && made != -ELOOP)
                return diag_error(diag, made, "cannot make %s/%s", git.data, controls[i].name);
        }
    }
    return 0;
}

static void set_aside(const struct plan *plan, const char *git, const char *name)
{
    struct path found;
    struct path renamed;

    if (path_format(&found, "%s/%s", git, name) < 0 || !exists(found.text) ||
        !guard_is_open(&plan->view, found.text) ||
        path_format(&renamed, "%s.%s", name, plan->sandbox.uid) < 0)
        return;

    AUTO_FD int folder = path_open(AT_FDCWD, git, O_PATH | O_DIRECTORY, 0);
    if (folder >= 0 && renameat(folder, name, folder, renamed.text) == 0)
        say("the run made %s, which could choose what git runs; it is now named %s", found.text,
            renamed.text);
    else
        say("the run made %s, which can choose what git runs; remove it before you use git",
            found.text);
}

void repositories_inspect(const struct plan *plan)
{
    struct slice rest = buffer_slice(&plan->repositories);

    for (struct slice git; slice_cut(&rest, '\0', &git);) {
        for (size_t i = 0; i < ARRAY_SIZE(controls); i++) {
            if (!controls[i].made)
                set_aside(plan, git.data, controls[i].name);
        }
    }

    if (plan->absent_repository.text[0] && exists(plan->absent_repository.text))
        say("the run made %s; read its config and hooks before you use git there",
            plan->absent_repository.text);
}
