#include "proxy/inspect/git_report.h"

#define BAND_DATA "\1"
#define BAND_MESSAGE "\2"
#define FLUSH SLICE("0000")
#define PAYLOAD_MAX_SIZE (PACKET_MAX_SIZE - PACKET_HEADER_SIZE - 1)
#define REF_MAX_SIZE 4096
#define REASON_MAX_SIZE 512

/* The first byte of the memo. For a push, its refs follow as items. */
enum form {
    FORM_TEXT = '\0',
    FORM_ERROR_PACKET = 'e',
    FORM_TEXT_AFTER_PACK = 't',
    FORM_REPORT = 'r',
    FORM_BANDED_REPORT = 'b',
};

void git_note_push(struct inspection *inspection, const struct push *push)
{
    struct slice commands = push->commands;
    enum form form = push_has_capability(push, "side-band-64k") ? FORM_BANDED_REPORT : FORM_REPORT;
    bool wants_report =
        push_has_capability(push, "report-status") || push_has_capability(push, "report-status-v2");

    buffer_append_byte(&inspection->memo,
                       (char)(wants_report && commands.size > 0 ? form : FORM_TEXT_AFTER_PACK));
    for (struct push_command command; push_next_command(&commands, &command);)
        buffer_format(&inspection->memo, "%.*s%c",
                      SLICE_ARGS(slice_head(command.ref, REF_MAX_SIZE)), '\0');
}

void git_note_fetch(struct inspection *inspection)
{
    buffer_append_byte(&inspection->memo, FORM_ERROR_PACKET);
}

static void append_packets(struct buffer *out, const char *opening, struct slice payload)
{
    for (; payload.size > 0; payload = slice_skip(payload, PAYLOAD_MAX_SIZE)) {
        struct slice part = slice_head(payload, PAYLOAD_MAX_SIZE);

        buffer_format(out, "%04zx%s", PACKET_HEADER_SIZE + slice_of(opening).size + part.size,
                      opening);
        buffer_append(out, part);
    }
}

/* A push is refused whole, so a ref that the rules allow is told of the one that they do not. */
static void explain_ref(const struct inspection *inspection, size_t index,
                        const struct grounds *grounds, struct buffer *out)
{
    const struct judged_deed *deed =
        index < inspection->deed_count ? &inspection->deeds[index] : NULL;

    if (deed && deed->tier == TIER_DENY)
        buffer_format(out, "keyweir: %s: %s", deed->rule, reason_phrase(deed->reason));
    else if (deed && inspection->verdict.action == ACTION_DENY)
        buffer_format(out, "keyweir: another ref of this push is refused");
    else
        buffer_format(out, "keyweir: %s", reason_phrase(grounds->reason));
}

static void write_report(const struct inspection *inspection, const struct grounds *grounds,
                         struct buffer *out)
{
    struct slice refs = slice_skip(buffer_slice(&inspection->memo), 1);
    struct slice ref;

    append_packets(out, "", SLICE("unpack ok\n"));
    for (size_t i = 0; slice_cut(&refs, '\0', &ref); i++) {
        AUTO_BUFFER struct buffer line = BUFFER(REF_MAX_SIZE + REASON_MAX_SIZE);

        buffer_format(&line, "ng %.*s ", SLICE_ARGS(ref));
        explain_ref(inspection, i, grounds, &line);
        buffer_append_byte(&line, '\n');
        append_packets(out, "", buffer_slice(&line));
        out->failed |= line.failed;
    }
    buffer_append(out, FLUSH);
}

bool git_refuse(const struct inspection *inspection, const struct grounds *grounds,
                struct retort *retort)
{
    AUTO_BUFFER struct buffer report = BUFFER(retort->body.limit);
    AUTO_BUFFER struct buffer line = BUFFER(PAYLOAD_MAX_SIZE / 2);
    enum form form = (unsigned char)buffer_string(&inspection->memo)[0];
    struct buffer *out = &retort->body;

    buffer_format(&line, "%.*s\n", SLICE_ARGS(grounds->sentence));
    retort->follows_request = form != FORM_TEXT;
    if (form == FORM_TEXT || form == FORM_TEXT_AFTER_PACK) {
        retort->content_type = "text/plain; charset=utf-8";
        buffer_append(out, buffer_slice(&line));
        return true;
    }

    retort->status = HTTP_OK;
    if (form == FORM_ERROR_PACKET) {
        retort->content_type = "application/x-git-upload-pack-result";
        append_packets(out, "ERR ", buffer_slice(&line));
        return true;
    }

    retort->content_type = "application/x-git-receive-pack-result";
    write_report(inspection, grounds, form == FORM_REPORT ? out : &report);
    if (form == FORM_BANDED_REPORT) {
        append_packets(out, BAND_MESSAGE, buffer_slice(&line));
        append_packets(out, BAND_DATA, buffer_slice(&report));
        buffer_append(out, FLUSH);
    }
    return !report.failed;
}
