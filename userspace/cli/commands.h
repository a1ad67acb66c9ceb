/* Each command takes the arguments from its own name on, and returns the exit status. */
#pragma once

#define EXIT_NEGATIVE 1 /* invalid, denied, not ready */
#define EXIT_USAGE 2

int command_doctor(int argc, char **argv);
int command_policy(int argc, char **argv);
int command_run(int argc, char **argv);
