/*
 * Would every reader take a line for one event, and for the same one? No signature answers for the
 * tail of an open record, and a parser is too slow to be asked about each line.
 */
#pragma once

#include "userspace/base/slice.h"

enum line_shape {
    LINE_WHOLE,     /* one object with no blanks, in which what identifies the event comes once */
    LINE_CUT_SHORT, /* the start of one */
    LINE_MISSHAPEN,
};

enum line_shape line_shape_of(struct slice line);
