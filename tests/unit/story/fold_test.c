#include "tests/unit/story/script.h"

TestSuite(story_fold, .init = script_open, .fini = script_close);

static void compile(unsigned number)
{
    unsigned driver = 2 * number + 100;

    script_exec(driver, 2, "cc -c src/unit%u.c", number);
    script_exec(driver + 1, driver, "as -o out/unit%u.o", number);
    script_create(driver + 1, "/work/out/unit%u.o", number);
    script_exit(driver + 1, driver, 0);
    script_exit(driver, 2, 0);
}

Test(story_fold, a_few_files_keep_their_lines_and_a_thousand_share_one)
{
    for (unsigned i = 0; i < 1000; i++)
        script_create(2, "/work/out/%u", i);
    for (unsigned i = 0; i < 5; i++)
        script_create(2, "/work/%u", i);
    script_tell();

    expect_told("created /work/out/…  ×1000, such as /work/out/0, ", 1);
    expect_told("created ", 6);
}

Test(story_fold, a_deep_tree_of_files_does_not_hide_a_lone_one)
{
    for (unsigned i = 0; i < 2000; i++)
        script_create(2, "/work/node_modules/package%u/lib/%u.js", i / 4, i);
    script_create(2, "/home/me/.ssh/authorized_keys");
    script_tell();

    expect_told("created /work/node_modules/…  ×2000", 1);
    expect_told("created /home/me/.ssh/authorized_keys\n", 1);
}

Test(story_fold, the_same_deed_again_is_counted)
{
    for (unsigned i = 0; i < 40; i++)
        script_lookup(2, false, "api.test");
    script_tell();

    expect_told("looked up", 1);
    expect_told("looked up api.test  ×40\n", 1);
}

Test(story_fold, alike_runs_fold_with_all_below_them)
{
    for (unsigned i = 0; i < 500; i++)
        compile(i);
    script_tell();

    expect_told("cc -c src/unit0.c  ×500, such as cc -c src/unit1.c", 1);
    expect_told("as -o out/unit0.o  ×500", 1);
    expect_told("created /work/out/…  ×500", 1);
}

Test(story_fold, a_run_with_a_denial_below_it_or_another_status_stands_apart)
{
    for (unsigned i = 0; i < 20; i++)
        compile(i);
    script_lookup(2 * 7 + 101, true, "evil.test");
    script_exit(2 * 9 + 100, 2, 1);
    script_tell();

    expect_told("cc -c src/unit0.c  ×18", 1);
    expect_told("─ cc -c src/unit7.c\n", 1);
    expect_told("cc -c src/unit9.c  (exit 1)\n", 1);
    expect_told("DENIED looked up evil.test", 1);
}

Test(story_fold, other_commands_of_one_program_and_runs_that_go_on_do_not_fold)
{
    const char *verbs[] = {"status", "diff", "commit", "push", "log"};

    for (unsigned i = 0; i < ARRAY_SIZE(verbs); i++) {
        script_exec(10 + i, 2, "git %s", verbs[i]);
        script_exit(10 + i, 2, 0);
        script_exec(20 + i, 2, "sleep 9");
    }
    script_tell();

    expect_told("─ git ", 5);
    expect_told("─ sleep 9\n", 5);
}

Test(story_fold, a_flood_of_denials_is_counted_and_hides_no_other)
{
    for (unsigned i = 0; i < 3000; i++)
        script_lookup(2, true, "n%u.flood.test", i);
    script_lookup(2, true, "the.other.test");
    script_tell();

    expect_told("DENIED looked up n", 50);
    expect_told("looked up flood.test … — no rule allows this host  ×2950", 2);
    expect_told("looked up the.other.test", 2);
}

Test(story_fold, nothing_is_folded_on_request)
{
    story_free(script.story);
    script.story = story_new(NULL, true);
    for (unsigned i = 0; i < 30; i++) {
        compile(i);
        script_create(2, "/work/%u", i);
    }
    script_tell();

    expect_told("─ cc -c ", 30);
    expect_told("created /work/", 60);
    expect_told("×", 0);
}

Test(story_fold, more_runs_than_fit_in_memory_are_folded_on_the_way)
{
    for (unsigned i = 0; i < 24000; i++) {
        script_exec(100 + i, 2, "true");
        script_exit(100 + i, 2, 0);
    }
    script_tell();

    expect_told("─ true  ×24000\n", 1);
    cr_expect_eq(script_left_out("tree_full"), 0);
}

Test(story_fold, a_full_tree_says_so_and_keeps_room_for_a_denial)
{
    for (unsigned i = 0; i < 24000; i++)
        script_exec(100 + i, 2, "sleep");
    script_lookup(99, true, "evil.test");
    script_tell();

    cr_expect_gt(script_left_out("tree_full"), 0);
    cr_expect_eq(script_count("─ sleep\n") + script_left_out("tree_full"), 24000);
    expect_told("DENIED looked up evil.test", 1);
}

Test(story_fold, long_texts_fill_the_tree_sooner_and_the_page_holds_them_once)
{
    AUTO_BUFFER struct buffer page = BUFFER(18 * 1024 * 1024);

    for (unsigned i = 0; i < 10000; i++)
        script_event("process.exec", 0,
                     "'process':{'pid':%u,'name':'%0512d','cmd_line':'%0512d',"
                     "'file':{'path':'/%0511d'}}",
                     100 + i, 1, 2, 3);
    script_tell();
    story_write_page(script.document, &page);

    cr_expect_gt(script_left_out("tree_full"), 0);
    cr_assert_not(page.failed);
    cr_expect_geq(slice_find(buffer_slice(&page), SLICE("The rest needs JavaScript.")), 0);
}

Test(story_fold, a_text_that_many_lines_repeat_is_paid_for_by_each)
{
    for (unsigned i = 0; i < 3000; i++)
        script_event("http.request", 0,
                     "'action_id':2,'http_request':{'http_method':'%0512u','url':{'path':'/%u'}}",
                     i / 50, i);
    script_tell();

    size_t lines = json_array_size(member_at(script.document, "summary.denials"));
    cr_expect_leq(lines * 512, 1024 * 1024);
    cr_expect_gt(script_left_out("denials"), 0);
}
