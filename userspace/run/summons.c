#include "userspace/run/summons.h"

#include <inttypes.h>
#include <string.h>

#include "userspace/agent/lease.h"
#include "userspace/base/text.h"
#include "userspace/ipc/minute.h"
#include "userspace/policy/loader.h"
#include "userspace/policy/rule_walk.h"

#define LINE_LIMIT (4 * PATH_MAX)
#define MAX_UNREVIEWED_LINES 20

/* Those that are on every PATH, and on sudo's. */
static const char *const usual_places[] = {"/usr/local/bin/keyweir", "/usr/bin/keyweir"};

static void append_word(struct buffer *out, const char *word)
{
    if (text_has_only(slice_of(word), "/._-+:@")) {
        buffer_append(out, slice_of(word));
        return;
    }

    buffer_append_byte(out, '\'');
    for (; *word; word++)
        buffer_append(out, *word == '\'' ? SLICE("'\\''") : (struct slice){word, 1});
    buffer_append_byte(out, '\'');
}

static void name_program(struct buffer *out, const struct caller *caller)
{
    AUTO_FREE char *own = realpath("/proc/self/exe", NULL);
    bool is_on_path = !own;

    for (size_t i = 0; !is_on_path && i < ARRAY_SIZE(usual_places); i++) {
        AUTO_FREE char *place = realpath(usual_places[i], NULL);

        is_on_path = place && strcmp(place, own) == 0;
    }

    buffer_append(out, slice_of(caller->uid == 0 ? "" : "sudo "));
    append_word(out, is_on_path ? "keyweir" : own);
}

/* The other terminal has neither this one's folder nor its KEYWEIR_STATE_DIR. */
static void name_flags(struct buffer *out, const char *state_dir)
{
    AUTO_FREE char *folder = state_dir[0] == '/' ? NULL : realpath(state_dir, NULL);

    if (strcmp(state_dir, STATE_DIR_DEFAULT) == 0)
        return;

    buffer_append(out, SLICE(" --state-dir "));
    append_word(out, folder ?: state_dir);
}

static void tell_command(const struct summons *summons, const char *purpose, const char *verb,
                         struct slice id)
{
    AUTO_BUFFER struct buffer line = BUFFER(LINE_LIMIT);

    buffer_format(&line, "%s %s %s%s%.*s%s", purpose, buffer_string(&summons->program), verb,
                  id.size > 0 ? " " : "", SLICE_ARGS(id), buffer_string(&summons->flags));
    report_line(summons->report, buffer_string(&line));
}

void summons_init(struct summons *summons, const struct plan *plan, struct report *report)
{
    *summons = (struct summons){report, plan->uses_agent, BUFFER(LINE_LIMIT), BUFFER(LINE_LIMIT)};

    name_program(&summons->program, &plan->caller);
    name_flags(&summons->flags, state_dir_choose(plan->options->state_dir));

    if (!report->quiet && isatty(STDERR_FILENO) &&
        policy_has_tier(plan->sandbox.policy, TIER_APPROVE))
        say("some requests will wait for a person; list them in another terminal with: %s "
            "approvals%s",
            buffer_string(&summons->program), buffer_string(&summons->flags));
}

static void tell(const struct summons *summons, const char *before, const struct message *minute)
{
    AUTO_BUFFER struct buffer line = BUFFER(LINE_LIMIT);

    buffer_format(&line, "%s%.*s", before, SLICE_ARGS(minute->parts[MINUTE_PART_SUMMARY]));
    report_line(summons->report, buffer_string(&line));
}

/* Even when quiet: the command waits, and nothing else would say why. */
static void tell_held(struct summons *summons, const struct message *minute)
{
    struct slice id = minute->parts[MINUTE_PART_ID];

    tell(summons, "waiting for approval: ", minute);
    tell_command(summons, "  to see it:  ", "approvals", id);
    tell_command(summons, "  to allow it:", "approve", id);
    summons->wants_attention = true;
}

void summons_hear(void *context, const struct message *minute)
{
    struct summons *summons = context;

    switch (minute->number) {
    case MINUTE_APPROVAL_REQUEST:
        tell_held(summons, minute);
        break;
    case MINUTE_REVIEW_REQUEST:
        summons->reviews++;
        break;
    case MINUTE_REVIEW_EXPIRE:
        if (summons->unreviewed++ < MAX_UNREVIEWED_LINES)
            tell(summons, "sent, and not reviewed: ", minute);
        __attribute__((fallthrough));
    case MINUTE_REVIEW_APPROVE:
    case MINUTE_REVIEW_DENY:
    case MINUTE_REVIEW_CANCEL:
        summons->reviews -= summons->reviews > 0;
        break;
    default:
        break;
    }
}

void summons_finish(struct summons *summons)
{
    AUTO_BUFFER struct buffer line = BUFFER(LINE_LIMIT);

    if (summons->unreviewed > MAX_UNREVIEWED_LINES) {
        buffer_format(&line, "%" PRIu64 " more were sent and not reviewed",
                      summons->unreviewed - MAX_UNREVIEWED_LINES);
        report_line(summons->report, buffer_string(&line));
    } else if (summons->reviews > 0 && summons->uses_agent && !summons->report->quiet) {
        buffer_format(&line, "%" PRIu64 " to review:", summons->reviews);
        tell_command(summons, buffer_string(&line), "approvals", SLICE(""));
    }

    buffer_free(&summons->program);
    buffer_free(&summons->flags);
}
