/* From an input's bytes to its events. */
#include <string.h>

#include "userspace/verify/line_shape.h"
#include "userspace/verify/verifier.h"

#define READ_SIZE (256 * 1024)

struct reading {
    struct verifier *verifier;
    struct place place;
    bool is_too_long; /* the line that is being read */
};

/* A writer may be in the middle of an input's last line. */
static int take_line(struct reading *reading, struct slice line, bool is_last, struct diag *diag)
{
    struct verifier *verifier = reading->verifier;
    bool is_too_long = reading->is_too_long || line.size > SINK_LINE_MAX_SIZE;
    struct line_claim claim;

    reading->place.line++;
    reading->is_too_long = false;
    if (is_too_long) {
        problems_add(&verifier->problems, (struct problem){PROBLEM_TOO_LONG, reading->place});
        return 0;
    }
    if (line.size == 0)
        return 0;

    if (line_claim_read(verifier->chainer, line, &claim))
        return verifier_take(verifier, &claim, reading->place, diag);

    if (is_last && verifier->options.allow_open && line_shape_of(line) == LINE_CUT_SHORT)
        verifier->totals.torn_lines++;
    else
        problems_add_torn(&verifier->problems, reading->place, line);
    return 0;
}

/* Leaves in the buffer what follows its last line end. */
static int take_lines(struct reading *reading, struct buffer *bytes, struct diag *diag)
{
    struct slice rest = buffer_slice(bytes);
    struct slice line;

    while (slice_cut(&rest, '\n', &line)) {
        int err = take_line(reading, line, false, diag);
        if (err < 0)
            return err;
    }

    reading->is_too_long |= line.size > SINK_LINE_MAX_SIZE;
    if (reading->is_too_long)
        line.size = 0;
    if (line.size > 0)
        memmove(bytes->data, line.data, line.size);
    buffer_truncate(bytes, line.size);
    return 0;
}

int verifier_read(struct verifier *verifier, int fd, uint64_t file, struct diag *diag)
{
    AUTO_BUFFER struct buffer bytes = BUFFER(SINK_LINE_MAX_SIZE + READ_SIZE);
    struct reading reading = {verifier, {file}};

    for (;;) {
        char *room = buffer_reserve(&bytes, READ_SIZE);
        ssize_t size = room ? TEMP_FAILURE_RETRY(read(fd, room, READ_SIZE)) : -1;
        if (size < 0)
            return diag_errno(diag, "cannot read it");
        if (size == 0)
            return take_line(&reading, buffer_slice(&bytes), true, diag);

        buffer_commit(&bytes, (size_t)size);
        int err = take_lines(&reading, &bytes, diag);
        if (err < 0)
            return err;
    }
}
