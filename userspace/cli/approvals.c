/* `keyweir approvals`, `approve`, `deny`, `grants` and `revoke`. */
#include <string.h>

#include "userspace/agent/lease.h"
#include "userspace/cli/approval_text.h"
#include "userspace/cli/commands.h"
#include "userspace/cli/output.h"
#include "userspace/cli/request.h"
#include "userspace/client/desks.h"
#include "userspace/policy/loader.h"
#include "userspace/policy/quantity.h"

#define ID_USAGE "In place of ID you may give its URL. "
#define REACH_USAGE "It asks the agent, and each `keyweir run` that has none.\n\n"

static const char approvals_usage[] =
    "Usage: keyweir approvals [ID] [--all] [--sandbox NAME] [OPTIONS]\n"
    "\n"
    "Lists the approvals and reviews that are pending, or shows one with its request.\n" ID_USAGE
        REACH_USAGE "  --all                also those that have been settled\n"
    "  --sandbox NAME       only this sandbox's\n";

static const char approve_usage[] =
    "Usage: keyweir approve ID [--for DURATION] [--count N] [--reason TEXT] [OPTIONS]\n"
    "\n"
    "Lets a held request go, or its identical retry, once; or accepts a review.\n" ID_USAGE
        REACH_USAGE
    "  --for DURATION       also let the sandbox's other requests pass that rule, for so long\n"
    "  --count N            likewise for N requests in all, this one first\n"
    "  --reason TEXT        why, for the record\n";

static const char deny_usage[] =
    "Usage: keyweir deny ID [--reason TEXT] [OPTIONS]\n"
    "\n"
    "Refuses a held request; or rejects a review, which raises a finding.\n" ID_USAGE REACH_USAGE
    "  --reason TEXT        why, for the record and for the sandbox\n";

static const char grants_usage[] = "Usage: keyweir grants [--sandbox NAME] [OPTIONS]\n"
                                   "\n"
                                   "Lists the grants that are in force. " REACH_USAGE
                                   "  --sandbox NAME       only this sandbox's\n";

static const char revoke_usage[] =
    "Usage: keyweir revoke ID [OPTIONS]\n"
    "\n"
    "Ends a grant. Its id is that of the approval that gave it.\n" ID_USAGE REACH_USAGE;

struct options {
    enum desk_call call;
    bool all;
    const char *sandbox;
    const char *duration;
    const char *count;
    const char *reason;
};

static int check(void *context, struct diag *diag)
{
    const struct options *options = context;
    const char *texts[] = {options->reason, options->sandbox};
    uint64_t amount = 0;

    for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
        json_auto_t *text = json_string(texts[i] ?: "");

        if (!text)
            return diag_fail(diag, -EINVAL, "%s is not valid UTF-8", QUOTE(texts[i]));
    }

    if (options->count && !text_to_count(options->count, UINT32_MAX, &amount))
        return diag_fail(diag, -EINVAL, "--count must be a whole number, from 1");
    if (options->duration &&
        quantity_parse(QUANTITY_DURATION, slice_of(options->duration), &amount, diag) < 0) {
        diag_prefix(diag, "invalid --for %s", QUOTE(options->duration));
        return -EINVAL;
    }
    return 0;
}

static json_t *gather_arguments(const struct options *options)
{
    const char *reason = options->reason && options->reason[0] ? options->reason : NULL;
    uint64_t count = 0;

    bool has_count = options->count && text_to_count(options->count, UINT32_MAX, &count);
    return json_pack("{s:s*, s:s*, s:s*, s:s*, s:o*}", "state", options->all ? "all" : NULL,
                     "sandbox", options->sandbox, "reason", reason, "for", options->duration,
                     "count", has_count ? json_integer((json_int_t)count) : NULL);
}

/*
 * Only the id is taken from a URL. Anyone can write one, a sandbox too, so a token never goes
 * where it points: that is for --server to say.
 */
static const char *find_id(const char *operand)
{
    const char *slash = operand && strstr(operand, "://") ? strrchr(operand, '/') : NULL;

    return slash && slash[1] ? slash + 1 : operand;
}

static void write_answer(struct buffer *out, enum desk_call call, const json_t *answer)
{
    if (call == DESK_LIST) {
        approval_text_list(out, answer);
    } else if (call == DESK_SHOW) {
        approval_text_show(out, answer);
    } else if (call == DESK_LIST_GRANTS) {
        approval_text_grants(out, answer);
    } else if (call == DESK_REVOKE) {
        bool was_revoked = slice_equal(member_text(answer, "state"), SLICE("revoked"));

        buffer_append(out, was_revoked ? SLICE("revoked\n") : SLICE("it had ended already\n"));
    } else {
        approval_text_decision(out, answer);
    }
}

static int act(const struct request *request, void *context, struct diag *diag)
{
    AUTO_BUFFER struct buffer out = BUFFER(OUTPUT_LIMIT);
    const struct options *options = context;
    const struct client_target *target = request->target;
    json_auto_t *arguments = gather_arguments(options);
    json_auto_t *answer = NULL;
    struct desk_errand errand = {options->call, find_id(request->name), arguments};

    if (!arguments)
        return diag_error(diag, -ENOMEM, "cannot write the request");
    if (errand.call == DESK_LIST && errand.id)
        errand.call = DESK_SHOW;

    int err =
        desks_ask(request->client, target->server ? NULL : state_dir_choose(target->state_dir),
                  &errand, &answer, diag);
    if ((err == -ENOENT || err == -ECONNREFUSED) && errand.id != request->name)
        diag_append(diag, "; a URL gives only the id, so name its node with --server");
    if (err < 0)
        return err;
    if (request->json)
        return output_json(MOVE(answer), EXIT_SUCCESS);

    write_answer(&out, errand.call, answer);
    return output_text(&out, EXIT_SUCCESS);
}

static int carry_out(const char *usage, const struct flag *flags, struct options *options,
                     char **argv)
{
    const struct request_command command = {
        usage,
        flags,
        .takes_name = options->call != DESK_LIST && options->call != DESK_LIST_GRANTS,
        .may_take_name = options->call == DESK_LIST,
        .operand = "the id, which `keyweir approvals` lists",
        .check = check,
        .act = act,
        .options = options,
    };

    return request_main(&command, argv);
}

int command_approvals(int argc, char **argv)
{
    struct options options = {DESK_LIST};
    const struct flag flags[] = {
        {"--all", .present = &options.all},
        {"--sandbox", &options.sandbox},
        {0},
    };

    return carry_out(approvals_usage, flags, &options, argv);
}

int command_approve(int argc, char **argv)
{
    struct options options = {DESK_APPROVE};
    const struct flag flags[] = {
        {"--for", &options.duration},
        {"--count", &options.count},
        {"--reason", &options.reason},
        {0},
    };

    return carry_out(approve_usage, flags, &options, argv);
}

int command_deny(int argc, char **argv)
{
    struct options options = {DESK_DENY};
    const struct flag flags[] = {{"--reason", &options.reason}, {0}};

    return carry_out(deny_usage, flags, &options, argv);
}

int command_grants(int argc, char **argv)
{
    struct options options = {DESK_LIST_GRANTS};
    const struct flag flags[] = {{"--sandbox", &options.sandbox}, {0}};

    return carry_out(grants_usage, flags, &options, argv);
}

int command_revoke(int argc, char **argv)
{
    return carry_out(revoke_usage, NULL, &(struct options){DESK_REVOKE}, argv);
}
