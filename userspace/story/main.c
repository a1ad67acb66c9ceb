#include "userspace/story/main.h"

#include <sys/resource.h>

#include "userspace/base/confine.h"
#include "userspace/base/file.h"
#include "userspace/base/json.h"
#include "userspace/base/text.h"
#include "userspace/story/story.h"

#define NICENESS 10

static int tell(struct diag *diag)
{
    AUTO(story) struct story *story = story_new(NULL, false);
    json_t *document = NULL;

    if (!story)
        return diag_error(diag, -ENOMEM, "cannot start");

    int is_whole = story_read(story, STDIN_FILENO, diag);
    if (is_whole <= 0)
        return is_whole;

    int err = story_tell(story, &document, diag);
    if (err < 0 && err != -ENOENT)
        return err;

    AUTO_FREE char *text = json_text_new(document ?: json_object());
    if (!text)
        return diag_error(diag, -ENOMEM, "cannot write it");

    /* A reader that has left is no fault. */
    if (fd_write_all(STDOUT_FILENO, slice_of(text)) == 0)
        fd_write_all(STDOUT_FILENO, SLICE("\n\n"));
    return 0;
}

int story_main(int argc, char **argv)
{
    struct diag diag;

    /* The proxy's work comes first. */
    setpriority(PRIO_PROCESS, 0, NICENESS);

    /* Left to itself, jansson would look for its seed in /dev. */
    json_object_seed(0);

    int err = confine_process(NULL, 0, &diag) ?: tell(&diag);
    if (err < 0)
        say("a story: %s", diag.text);

    confine_prepare_exit();
    return err < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
