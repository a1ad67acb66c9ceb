#include "tests/unit/verify/inquest.h"

#include <inttypes.h>
#include <stdio.h>

#include "userspace/agent/node_key.h"
#include "userspace/base/file.h"

#define TEXT_SIZE (32 * 1024 * 1024)

struct inquest inquest;

void inquest_start(void)
{
    cabinet_start();
    cabinet.key = SLICE("0123456789abcdef0123456789abcdef");

    /* All at once, so that the lines never move. */
    inquest.text = BUFFER(TEXT_SIZE);
    cr_assert_not_null(buffer_reserve(&inquest.text, TEXT_SIZE));
}

void inquest_stop(void)
{
    if (inquest.verifier)
        verifier_free(inquest.verifier);
    buffer_free(&inquest.text);
    cabinet_stop();
}

void inquest_finish(void)
{
    cr_assert_eq(desk_remove(), 0);
    cr_assert_eq(cabinet_note(0, NOTE_AGENT_STOP, "", ""), 0);
    cabinet_close();
    inquest_load();
}

size_t inquest_start_finished(void)
{
    inquest_start();
    cabinet_resume();
    cr_assert_eq(cabinet_note(0, NOTE_AGENT_START, "", ""), 0);
    cabinet_send_requests(DESK_SANDBOX, 5);
    inquest_finish();
    return inquest_find("uid-7:audit:1");
}

void inquest_load(void)
{
    if (desk.exporter)
        desk_flush();
    buffer_truncate(&inquest.text, 0);
    lseek(desk.file, 0, SEEK_SET);
    cr_assert_eq(fd_read_all(desk.file, &inquest.text), 0);

    inquest.count = 0;
    for (struct slice rest = buffer_slice(&inquest.text), line; slice_cut(&rest, '\n', &line);)
        inquest_insert(inquest.count, line);
}

size_t inquest_find(const char *uid)
{
    char member[256];
    size_t index = 0;

    snprintf(member, sizeof(member), "\"uid\":\"%s\"", uid);
    while (index < inquest.count && slice_find(inquest.lines[index], slice_of(member)) < 0)
        index++;
    cr_assert_lt(index, inquest.count, "there is no %s", uid);
    return index;
}

void inquest_remove(size_t index, size_t count)
{
    inquest.count -= count;
    memmove(&inquest.lines[index], &inquest.lines[index + count],
            (inquest.count - index) * sizeof(struct slice));
}

void inquest_insert(size_t index, struct slice line)
{
    if (inquest.count == INQUEST_MAX_LINES)
        cr_assert_fail("too many lines");
    memmove(&inquest.lines[index + 1], &inquest.lines[index],
            (inquest.count++ - index) * sizeof(line));
    inquest.lines[index] = line;
}

void inquest_remove_all(const char *text)
{
    for (size_t i = inquest.count; i-- > 0;) {
        if (slice_find(inquest.lines[i], slice_of(text)) >= 0)
            inquest_remove(i, 1);
    }
}

static void set_line(size_t index, struct slice head, struct slice middle, struct slice tail)
{
    size_t start = inquest.text.size;

    buffer_append(&inquest.text, head);
    buffer_append(&inquest.text, middle);
    buffer_append(&inquest.text, tail);
    inquest.lines[index] = slice_skip(buffer_slice(&inquest.text), start);
}

static size_t offset_of(size_t index, const char *text)
{
    ptrdiff_t offset = slice_find(inquest.lines[index], slice_of(text));

    if (offset < 0)
        cr_assert_fail("line %zu has no %s", index + 1, text);
    return (size_t)offset;
}

void inquest_replace(size_t index, const char *old, const char *new)
{
    struct slice line = inquest.lines[index];
    size_t offset = offset_of(index, old);

    set_line(index, slice_head(line, offset), slice_of(new),
             slice_skip(line, offset + strlen(old)));
}

void inquest_strip(size_t index)
{
    set_line(index, slice_head(inquest.lines[index], offset_of(index, ",\"log_chain\"")),
             SLICE("}}"), SLICE(""));
}

void inquest_rehash(size_t index, size_t previous)
{
    AUTO(chainer) struct chainer *chainer = chainer_new(SLICE(""));
    AUTO_BUFFER struct buffer line = BUFFER(SINK_LINE_MAX_SIZE);
    struct chain_link earlier;
    struct slice covered;

    if (chain_read(inquest.lines[previous], &earlier, &covered) < 0)
        cr_assert_fail("line %zu has no link", previous + 1);

    inquest_strip(index);
    buffer_append(&line, inquest.lines[index]);
    buffer_append_byte(&line, '\n');
    chain_append(chainer, &line, &(struct chain_link){earlier.hash});
    set_line(index, slice_trim(buffer_slice(&line)), SLICE(""), SLICE(""));
}

static int trust_exporter(struct signers *signers)
{
    AUTO_BUFFER struct buffer pem = BUFFER(DIAG_SIZE);
    AUTO(secret) struct secret *key = secret_new(cabinet.key);

    int err = node_key_write_public(key, &pem, &desk.diag);
    AUTO_FD int file = file_in_memory("key", buffer_slice(&pem));
    return err ?: signers_trust(signers, fd_path(file).text, &desk.diag);
}

bool inquest_passes(void)
{
    AUTO_BUFFER struct buffer text = BUFFER(TEXT_SIZE);

    for (size_t i = 0; i < inquest.count; i++) {
        buffer_append(&text, slice_head(SLICE("\n"), i));
        buffer_append(&text, inquest.lines[i]);
    }
    if (inquest.verifier)
        verifier_free(MOVE(inquest.verifier));

    AUTO_FD int file = file_in_memory("record", buffer_slice(&text));
    if (verifier_new(&inquest.options, &inquest.verifier, &desk.diag) < 0 ||
        trust_exporter(&inquest.verifier->signers) < 0 ||
        verifier_read(inquest.verifier, file, 0, &desk.diag) < 0)
        cr_assert_fail("%s", desk.diag.text);
    return verifier_conclude(inquest.verifier);
}

const char *inquest_verdict(void)
{
    static char text[512];

    if (inquest_passes())
        return "none";

    const struct problem *first = &inquest.verifier->problems.items[0];
    snprintf(text, sizeof(text), "%s %" PRIu64 " %s:%s:%" PRIu64 "+%" PRIu64,
             problem_kind(first->cause), first->place.line, first->record ? first->record->id : "",
             first->sequence > 0 ? log_names[first->log] : "", first->sequence, first->count);
    return text;
}
