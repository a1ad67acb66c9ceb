#pragma once

/* `keyweir internal-exporter`: answers the agent's calls on HELPER_CONTROL_FD until it closes. */
int exporter_main(int argc, char **argv);
