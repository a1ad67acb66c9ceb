/* Every later keyweir must read these files. Never change their bytes. */
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>

#include "exporters/spool_reader.h"
#include "tests/unit/exporters/cabinet.h"
#include "userspace/base/file.h"

CABINET_SUITE(export_format);

static const char version_1[] =
    /* The header. */
    "4b5753504f4f4c0a0100000000000000"
    /* The node's state, with a head that stops short: its file expects event 50. */
    "97851cb858ca73300000000040000603020000000000000001000000000000000300000000000000"
    "00000000000000000000000000000000000000000000000000100000000000003200000000000000"
    "6e6f64652d31"
    /* The identity of uid-7. */
    "d1a2079d7a20520b32000000000005047569642d37626f78007368613235363a303000616e6e005b"
    "7b226e616d65223a227465616d222c2276616c7565223a22726564227d5d00"
    /* A commit, of 49 events. */
    "12fe85099a9c75370000000010000001000064a7b3b6e00d3100000000000000"
    /* A kind that version 1 does not have. */
    "30ac7c20d680ad0501000000080005c801000000000000007569642d373f"
    /* Event 50: number 45 of uid-7, and 43 of its audit log. */
    "914c140e0757e371260000002000050232000000000000002d000000000000002b00000000000000"
    "00000000000000007569642d377b226d65746164617461223a7b22756964223a227569642d373a61"
    "756469743a3433227d7d0a"
    /* The state of uid-7. */
    "e1729513dfa9dba500000000a000050300000000000000002b000000000000000200000000000000"
    "000064a7b3b6e00d0010000000000000011000000000000000000000000000000000000000000000"
    "63000000000000000300000000000000040000000000000005000000000000000600000000000000"
    "0700000000000000080000000000000009000000000000000a000000000000000b00000000000000"
    "0c000000000000000d000000000000007569642d37"
    /* A commit, of 50. */
    "7a85c0910f6ddea30000000010000001000064a7b3b6e00d3200000000000000";

/* Those frames after one of zeros, of an unknown kind, which puts event 50 across two blocks. */
static const char packed_1[] =
    /* The header and the index. */
    "4b575041434b440a0100000000000000ff0001000000000030000000000000006f01000000000000"
    "fa01000000000000"
    /* The blocks. */
    "78daedcfbf2bc4711807f08f1fe767a4cb68b8be8385aba3b8ba859d22064a86ef755714273f4ef2"
    "a32cfe0093128bc5c2a4e44f904dc92cfe099338f7b558ec7abd96e7f33cc3e7793f1373b3d35353"
    "931d0da1eebd907e4de78bc5a78feff63e0000000000000000000000000000000000000000000000"
    "00000000000000000000000000000000000000000000000000000000000000000000000000000000"
    "fc6327477d77f30f9bb9da7b3cb4343526f386a436fdf5414fbd0c276d65ad54ce0e3d5eb49eef66"
    "663aebd3547375b994cd17d776c2e6523c3c325ac8e5425ca98485bda812af96a342b4558e57a3c1"
    "683b5ea9d6da8d72293a580ce98fa3f6d3b36a3ed9f395a9747973fbd235942ccb5ded679e0faf53"
    "b5b06d2175ff13fa7bddd8f1646f77ebdcdb7affd72413528d3f11b3491df87549f5130dfd339678"
    "dacb4cd135af56ca4d2d494c492c4954b2aa562acd4c51b20291bae65689a52999255626c64ab5b5"
    "5c0f8ba60adf5f797b2903102c6060656680026d28cd0413604859be79db035e0601088f5180012b"
    "4886d2308358a0342b946683d2ec509a034a7342692e28cd0da579a0342f9406fba0aaf5c044fedc"
    "7b8b4102407730c21c6704550400a6f32133";

/* Spool 77 is synced up to position 69887 and event 51, and was closed after its agent's stop. */
static const char marks_1[] =
    "4b57504c4143450a0100000040000000b18e14e8d5b9a33f4d00000000000000ff10010000000000"
    "33000000000000000010000000000000320000000000000006000000000000006300000000000000"
    "0300000000000000";

/* In spool 77, position 4096 and event 50. */
static const char cursor_1[] =
    "4b57504c4143450a0100000018000000f4b71d22ee0e2f7d4d000000000000000010000000000000"
    "3200000000000000";

static const char version_2[] =
    /* The header. */
    "4b5753504f4f4c0a0200000000000000"
    /* The identity of uid-7. */
    "65cb53a9a905f04a15000000000005047569642d37626f78007368613235363a303000616e6e005b"
    "5d00"
    /* Its state, with both hashes and 999 events that are not signed. */
    "f2a2030ea23fce4c00000000e800050300000000000000002b000000000000000200000000000000"
    "000064a7b3b6e00d0000000000000000000000000000000000000000000000000000000000000000"
    "00000000000000000000000000000000000000000000000000000000000000000000000000000000"
    "00000000000000000000000000000000000000000000000000000000000000000000000000000000"
    "00000000000000000000000000000000aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"
    "aaaaaaaaaaaaaaaabbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb"
    "e7030000000000007569642d37"
    /* A commit, of 45 events. */
    "2b81738299cc1d400000000010000001000064a7b3b6e00d2d00000000000000";

static void write_segment(const char *name, const char *hex)
{
    char path[PATH_MAX];

    snprintf(path, sizeof(path), "%s/%s", cabinet.folder, name);
    AUTO_FD int file = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    for (; *hex; hex += 2) {
        unsigned char byte = (unsigned char)strtoul((char[]){hex[0], hex[1], '\0'}, NULL, 16);

        cr_assert_eq(write(file, &byte, 1), 1);
    }
}

Test(export_format, a_spool_of_version_1_is_delivered_and_its_records_go_on)
{
    write_segment("00000000000000004096.segment", version_1);
    cr_assert_eq(cabinet_open(), 0, "%s", desk.diag.text);

    const struct ledger *ledger = desk.exporter->archive->ledger;
    const struct state_head *state = &ledger_find(ledger, SLICE("uid-7"))->state;
    cr_assert_not(ledger->spool.was_damaged);
    cr_assert_eq(ledger->events, 50);
    cr_assert_eq(state->attach_time, 1000000000000000000);
    cr_assert_eq(state->first_position, 4096);
    cr_assert_eq(state->last_position, 4097);
    cr_assert_eq(state->agent, 99);
    cr_assert_eq(state->lost_records, 3);
    cr_assert_eq(state->dropped_packets, 4);
    cr_assert_eq(state->earlier_dropped_packets, 5);
    cr_assert_eq(state->lost, 7);
    cr_assert_eq(state->execs, 8);
    cr_assert_eq(state->file_writes, 9);
    cr_assert_eq(state->lookups, 10);
    cr_assert_eq(state->requests, 11);
    cr_assert_eq(state->credentials_lent, 12);
    cr_assert_eq(state->denials, 13);

    cr_assert_eq(cabinet_reopen(desk.file), 0);
    archive_become_ready(desk.exporter->archive);
    cr_assert_eq(cabinet_note(0, NOTE_AGENT_START, "", ""), 0);

    json_t *events = desk_events(NULL);
    cr_assert_eq(json_array_size(events), 4);
    assert_value(events, "0.metadata.uid", "uid-7:audit:43");
    assert_value(events, "1.metadata.uid", "uid-7:audit:44");
    assert_value(events, "1.unmapped.lost", "6");
    assert_value(events, "2.metadata.uid", "uid-7:lifecycle:3");
    assert_value(events, "2.metadata.tags.0.value", "red");
    assert_value(events, "2.unmapped.sandbox", "box");
    assert_value(events, "2.policy.uid", "sha256:00");
    assert_value(events, "2.actor.user.name", "ann");
    assert_value(events, "3.metadata.uid", "node-1:lifecycle:4");

    struct segment_header header;
    AUTO_FD int newest = open(cabinet_newest_segment(), O_RDONLY | O_CLOEXEC);
    cr_assert_eq(read(newest, &header, sizeof(header)), sizeof(header));
    cr_assert_eq(header.version, SPOOL_VERSION);
}

Test(export_format, the_chains_in_a_spool_of_version_2_go_on)
{
    write_segment("00000000000000004096.segment", version_2);
    cabinet.key = SLICE("0123456789abcdef0123456789abcdef");
    cabinet_resume();
    cr_assert_eq(desk_remove(), 0);

    json_t *gap = desk_only("finding.gap");
    assert_value(gap, "metadata.uid", "uid-7:audit:44");
    cr_assert_eq(strspn(desk_value(gap, "unmapped.log_chain.previous"), "a"), 64);
    assert_value(gap, "unmapped.log_chain.other_sequence", "2");

    json_t *detach = desk_only("sandbox.detach");
    cr_assert_eq(strspn(desk_value(detach, "unmapped.log_chain.previous"), "b"), 64);
}

Test(export_format, a_packed_segment_its_marks_and_a_cursor_of_version_1_are_read)
{
    struct spool_marks marks;
    struct spool_place place;
    struct frame frame;

    write_segment("00000000000000004096.packed", packed_1);
    write_segment("marks", marks_1);
    write_segment("cursor", cursor_1);
    AUTO_FD int folder = open(cabinet.folder, O_RDONLY | O_CLOEXEC);
    AUTO_FD int marks_file = segment_open_file(folder, "marks", O_RDONLY);
    AUTO_FD int cursor = segment_open_file(folder, "cursor", O_RDONLY);

    cr_assert_eq(spool_marks_read(marks_file, &marks), 0);
    cr_assert_arr_eq(
        &marks,
        (&(struct spool_marks){{77, {69887, 51}}, {4096, 50}, 6, 99, MARK_CLOSED | MARK_STOPPED}),
        sizeof(marks));
    cr_assert_eq(spool_place_read(cursor, &place), 0);
    cr_assert_arr_eq(&place, (&(struct spool_place){77, {4096, 50}}), sizeof(place));

    AUTO(spool_reader) struct spool_reader *reader = spool_reader_new(folder);
    cr_assert_eq(spool_reader_look(reader, &marks.synced), 0);
    do
        cr_assert_eq(spool_reader_read(reader, &place.at.position, &frame), 0);
    while (frame.kind != FRAME_EVENT);
    cr_assert(slice_equal(frame.text, SLICE("{\"metadata\":{\"uid\":\"uid-7:audit:43\"}}\n")));
}
