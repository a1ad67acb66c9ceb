/* Standing between the caller and the running command: signals, the terminal, and denials. */
#pragma once

#include "userspace/run/session.h"

/* Holds back the signals that are the command's, so that none ends `run` with its work half done.
 */
void supervise_block_signals(void);

/* Starts the command and returns when it has ended. If it fails, the command never ran or was
 * killed. */
MUST_CHECK int supervise(struct session *session, struct sandbox_ending *ending, struct diag *diag);

/* If the interrupt key ended the command, dies of that signal too: only that stops a shell's loop.
 */
void supervise_share_interrupt(const struct session *session, int wait_status);
