/* Showing text that someone else wrote, so that it stays text. */
#pragma once

#include "userspace/base/buffer.h"

/* The length of the valid UTF-8 character that starts `text`, or 0. */
size_t text_decode(struct slice text, uint32_t *code_point);

/* Is it a control character or a direction mark? */
bool text_steers_terminal(uint32_t code_point);

/* Is it one of those, or a character without width? */
bool text_is_unseen(uint32_t code_point);

/* Appends `text` with unseen characters and invalid bytes written as \xNN. */
void text_escape(struct buffer *out, struct slice text);

/* Writes "keyweir: ", the escaped text and a line end to standard error, in one write. */
PRINTF_LIKE(1) void say(const char *format, ...);
