#include "userspace/cli/policy.h"

#include <stdio.h>
#include <string.h>

#include "userspace/base/text.h"
#include "userspace/cli/commands.h"
#include "userspace/cli/flags.h"
#include "userspace/policy/quote.h"

static const char usage[] =
    "Usage: keyweir policy check [--json] FILE\n"
    "       keyweir policy explain [--json] FILE METHOD URL\n"
    "       keyweir policy explain [--json] FILE --operation TEXT [--arguments JSON] URL\n"
    "       keyweir policy explain [--json] FILE (tcp|udp|tls)://HOST:PORT\n"
    "       keyweir policy presets [--json] [NAME]\n"
    "\n"
    "  check     validate a policy and list what it allows\n"
    "  explain   give the verdict on one request or flow, and the rule that decides it\n"
    "  presets   list what `extends` can name, or print one with its parameters and rules\n"
    "  --json    print JSON\n"
    "\n"
    "An operation is written as in an `mcp`, `git` or `graphql` rule: read_file, \"query "
    "viewer\",\n"
    "\"push acme/app refs/heads/main\". --arguments gives those of a tool or a prompt.\n"
    "\n"
    "FILE is YAML or JSON, and - is standard input. None of these reads a secret or uses the\n"
    "network. The exit status is 0 for valid or allowed, 1 for invalid or denied, 2 for bad "
    "usage.\n";

static const struct subcommand {
    const char *name;
    int (*main)(const struct policy_arguments *arguments);
    size_t least_operands;
    size_t most_operands;
    const char *operands;
} subcommands[] = {
    {"check", policy_check_main, 1, 1, "FILE"},
    {"explain", policy_explain_main, 2, 3,
     "FILE METHOD URL, FILE --operation TEXT URL, or FILE tcp://HOST:PORT"},
    {"presets", policy_presets_main, 0, 1, "[NAME]"},
};

json_t *json_escaped(const char *text)
{
    AUTO_BUFFER struct buffer escaped = BUFFER(strlen(text) * sizeof("\\xff"));

    text_escape(&escaped, slice_of(text));
    return json_string(buffer_string(&escaped));
}

struct policy *policy_open(const struct policy_arguments *arguments)
{
    struct policy *policy = NULL;
    struct diag diag;

    if (policy_load(&(struct policy_sources){.file = arguments->operands[0]}, &policy, &diag) == 0)
        return policy;

    say("%s", diag.text);
    if (arguments->json)
        output_json(json_pack("{s:b, s:o}", "valid", false, "error", json_escaped(diag.text)),
                    EXIT_NEGATIVE);
    return NULL;
}

static int refuse_option(const char *argument)
{
    struct slice value = slice_of(argument);
    struct slice option;

    slice_cut(&value, '=', &option);
    if (slice_equal(option, SLICE("--process")))
        say("%.*s is not supported by this version of keyweir", SLICE_ARGS(option));
    else
        say("unknown option %s; `keyweir policy --help` lists them", quote(option).text);
    return EXIT_USAGE;
}

/* Where the value of an option of `explain` goes, or NULL. */
static const char **find_option(struct policy_arguments *arguments, const char *argument)
{
    struct slice rest = slice_of(argument);
    struct slice option;

    slice_cut(&rest, '=', &option);
    if (slice_equal(option, SLICE("--operation")))
        return &arguments->operation;
    return slice_equal(option, SLICE("--arguments")) ? &arguments->call_arguments : NULL;
}

static int run_subcommand(const struct subcommand *subcommand, int argc, char **argv)
{
    struct policy_arguments arguments = {0};
    bool options_ended = false;
    size_t count = 0;

    for (int i = 0; i < argc; i++) {
        const char **value =
            subcommand->main == policy_explain_main ? find_option(&arguments, argv[i]) : NULL;
        const char *equals = strchr(argv[i], '=');

        if (options_ended || argv[i][0] != '-' || argv[i][1] == '\0') {
            if (count++ < POLICY_MAX_OPERANDS)
                arguments.operands[count - 1] = argv[i];
        } else if (strcmp(argv[i], "--") == 0) {
            options_ended = true;
        } else if (strcmp(argv[i], "--json") == 0) {
            arguments.json = true;
        } else if (value && !*value && (equals || i + 1 < argc)) {
            *value = equals ? equals + 1 : argv[++i];
        } else if (value) {
            say("%.*s takes one value, once", (int)strcspn(argv[i], "="), argv[i]);
            return EXIT_USAGE;
        } else {
            return refuse_option(argv[i]);
        }
    }

    if (count < subcommand->least_operands || count > subcommand->most_operands) {
        say("usage: keyweir policy %s [--json] %s", subcommand->name, subcommand->operands);
        return EXIT_USAGE;
    }
    return subcommand->main(&arguments);
}

int command_policy(int argc, char **argv)
{
    if (flags_ask_for_help(argc, argv)) {
        fputs(usage, stdout);
        return EXIT_SUCCESS;
    }
    if (argc < 2) {
        fputs(usage, stderr);
        return EXIT_USAGE;
    }

    for (size_t i = 0; i < ARRAY_SIZE(subcommands); i++) {
        if (strcmp(argv[1], subcommands[i].name) == 0)
            return run_subcommand(&subcommands[i], argc - 2, argv + 2);
    }

    say("this version of keyweir has no `policy` command %s; use check, explain or presets",
        QUOTE(argv[1]));
    return EXIT_USAGE;
}
