#pragma once

/*
 * `keyweir internal-story`: confines itself, reads one sandbox's stream of events on standard
 * input, and writes its story as a stream of one line. If the input was cut it writes nothing.
 */
int story_main(int argc, char **argv);
