#include "userspace/run/place.h"

#include <string.h>
#include <sys/stat.h>

#define PATHS_LIMIT (VIEW_MAX_MOUNTS * PATH_MAX)

struct survey survey_new(struct plan *plan, struct diag *diag)
{
    return (struct survey){plan, diag, BUFFER(PATHS_LIMIT), BUFFER(PATHS_LIMIT)};
}

void survey_free(struct survey *survey)
{
    buffer_free(&survey->links);
    buffer_free(&survey->writable);
}

void survey_note_writable(struct survey *survey, const char *path)
{
    buffer_append_item(&survey->writable, path);
}

/* By the grants, not the view: a planted link could have made a grant that covers itself. */
static bool is_writable(const struct survey *survey, const char *path)
{
    struct slice rest = buffer_slice(&survey->writable);

    for (struct slice folder; slice_cut(&rest, '\0', &folder);) {
        if (path_below(path, folder.data))
            return true;
    }
    return false;
}

int survey_check_links(struct survey *survey)
{
    if (survey->links.failed || survey->writable.failed)
        return diag_error(survey->diag, -ENOMEM, "cannot lay out the sandbox's files");

    for (struct slice rest = buffer_slice(&survey->links), link; slice_cut(&rest, '\0', &link);) {
        if (is_writable(survey, link.data))
            return diag_fail(survey->diag, -ELOOP,
                             "%s is a symbolic link that a sandbox could have changed; give the "
                             "path that it should lead to instead",
                             link.data);
    }
    buffer_truncate(&survey->links, 0);
    return 0;
}

int survey_changed(struct survey *survey, int err, const char *path)
{
    if (err == -E2BIG)
        return diag_fail(survey->diag, err,
                         "a sandbox can have %d mounts; grant a few folders rather than many paths",
                         VIEW_MAX_MOUNTS);
    return err < 0 ? diag_error(survey->diag, err, "cannot lay out %s", path) : 0;
}

int place_find(struct survey *survey, const char *what, const char *text, struct place *place)
{
    const struct plan *plan = survey->plan;

    if (text[0] == '\0')
        return diag_fail(survey->diag, -EINVAL, "%s is empty; give it a path", what);

    int err = path_absolute(&place->given, text, plan->workspace.text, plan->caller.home)
                  ?: view_resolve(NULL, place->given.text, &place->real, &survey->links);
    return err < 0 ? diag_error(survey->diag, err, "%s %s", what, text) : 0;
}

int place_find_trusted(struct survey *survey, const char *what, const char *text,
                       struct place *place)
{
    const char *path = place->real.path.text;
    struct stat status;

    int err = place_find(survey, what, text, place) ?: survey_check_links(survey);
    if (err == 0 && stat(path, &status) == 0 && S_ISFIFO(status.st_mode) &&
        is_writable(survey, path))
        return diag_fail(survey->diag, -EINVAL,
                         "%s %s is a pipe that a sandbox could have made; use a regular file", what,
                         path);
    return err;
}
