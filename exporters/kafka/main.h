#pragma once

/* `keyweir internal-shipper`: see userspace/ipc/shipper_calls.h. */
int shipper_main(int argc, char **argv);
