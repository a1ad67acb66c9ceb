#include <stdio.h>

#include "userspace/agent/shipping.h"
#include "userspace/base/text.h"
#include "userspace/cli/commands.h"
#include "userspace/cli/flags.h"
#include "userspace/config/config.h"
#include "userspace/service/service.h"

#define COMMON_USAGE \
    "  --config FILE    the node's configuration (" CONFIG_DEFAULT_PATH ", if it exists)\n" \
    "  --audit FILE     append the record to this file; - is standard output\n" \
    "  --state-dir DIR  keyweir's state (KEYWEIR_STATE_DIR, or /var/lib/keyweir)\n"

static const char agent_usage[] =
    "Usage: keyweir agent [OPTIONS]\n"
    "\n"
    "Guards the containers and VMs that are attached to it, and serves the control API. SIGHUP "
    "reads\n"
    "the configuration and opens the audit file again. When it stops, its sandboxes stay closed "
    "until\n"
    "the next agent adopts them. It needs root.\n"
    "\n" COMMON_USAGE "  --check          only check the configuration\n";

static const char uninstall_usage[] =
    "Usage: keyweir uninstall [OPTIONS]\n"
    "\n"
    "Ends every sandbox's record, takes keyweir off every interface and cgroup, and removes the "
    "agent's\n"
    "state, its recent events included. Stop the agent first. It needs root.\n"
    "\n" COMMON_USAGE
    "  --release        go on even if that opens the network of sandboxes that are alive\n";

struct invocation {
    struct service_options options;
    bool wants_help;
};

/* `own` is the one flag that the two commands do not share. */
static bool parse(char **argv, struct flag own, struct invocation *invocation)
{
    struct service_options *options = &invocation->options;
    const struct flag flags[] = {
        {"--config", &options->config},
        {"--audit", &options->audit},
        {"--state-dir", &options->state_dir},
        {"--help", .present = &invocation->wants_help},
        {"-h", .present = &invocation->wants_help},
        own,
        {0},
    };
    struct option_list operands = {0};
    struct diag diag;

    int err = flags_parse(flags, NULL, argv + 1, &operands, &diag);
    if (err == 0 && operands.count > 0)
        err = diag_fail(&diag, -EINVAL, "unexpected argument %s", operands.items[0]);
    if (err < 0)
        say("%s (see `keyweir %s --help`)", diag.text, argv[0]);
    return err == 0;
}

static int conclude(int err, const struct diag *diag)
{
    if (err < 0)
        say("%s", diag->text);
    return err < 0 ? EXIT_NEGATIVE : EXIT_SUCCESS;
}

static int check_config(const char *path, struct diag *diag)
{
    AUTO(config) struct config *config = NULL;

    int err = config_load(path, &config, diag) ?: shipping_check(config, diag);
    if (err == 0)
        puts("the configuration is valid");
    return err;
}

int command_agent(int argc, char **argv)
{
    struct invocation invocation = {0};
    bool only_checks = false;
    struct diag diag;

    if (!parse(argv, (struct flag){"--check", .present = &only_checks}, &invocation))
        return EXIT_USAGE;
    if (invocation.wants_help) {
        fputs(agent_usage, stdout);
        return EXIT_SUCCESS;
    }

    return conclude(only_checks ? check_config(invocation.options.config, &diag)
                                : service_serve(&invocation.options, &diag),
                    &diag);
}

int command_uninstall(int argc, char **argv)
{
    struct invocation invocation = {0};
    bool release = false;
    struct diag diag;

    if (!parse(argv, (struct flag){"--release", .present = &release}, &invocation))
        return EXIT_USAGE;
    if (invocation.wants_help) {
        fputs(uninstall_usage, stdout);
        return EXIT_SUCCESS;
    }

    return conclude(service_uninstall(&invocation.options, release, &diag), &diag);
}
