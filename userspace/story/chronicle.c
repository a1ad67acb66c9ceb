#include "userspace/story/chronicle.h"

#include <string.h>
#include <sys/param.h>

#include "userspace/base/table.h"

#define MAX_SUBJECTS 5          /* of a theme; with more it is one line */
#define MAX_NOTABLE_SUBJECTS 50 /* each is a line, and one more counts the rest */
#define MAX_FILE_THEMES 24
#define MAX_FOLDER_DEPTH 12
#define TABLE_COST (sizeof(UT_hash_table) + HASH_INITIAL_NUM_BUCKETS * sizeof(UT_hash_bucket))

struct span {
    uint64_t count;
    uint64_t first;
    uint64_t last;
};

struct subject {
    struct subject *next;
    uint64_t digest;
    struct span span;
    size_t cost;
    char *text;
    char *hint;
};

/* The deeds that are alike. */
struct theme {
    UT_hash_handle hh;
    uint64_t digest;
    enum deed_kind kind;
    enum deed_verdict verdict;
    bool is_notable;
    size_t cost;
    char *text[DEED_TEXT_COUNT]; /* but for the subject */

    struct subject *subjects;
    size_t subject_count;
    struct span rest; /* whose subjects are not kept */
};

bool purse_spend(struct purse *purse, size_t size, bool is_notable)
{
    if (purse->spent + size > (is_notable ? purse->limit : purse->limit / 3 * 2))
        return false;

    purse->spent += size;
    return true;
}

static void span_add(struct span *span, struct span more)
{
    if (more.count == 0)
        return;

    span->first = span->count > 0 ? MIN(span->first, more.first) : more.first;
    span->last = MAX(span->last, more.last);
    span->count += more.count;
}

static size_t cost_of(struct slice text)
{
    return MIN(text.size, STORY_TEXT_MAX_SIZE) + 2 * sizeof(max_align_t);
}

static void subject_free(struct subject *subject, struct purse *purse)
{
    purse->spent -= subject->cost;
    free(subject->text);
    free(subject->hint);
    free(subject);
}

static void theme_free(struct theme *theme, struct purse *purse)
{
    struct subject *subject;
    struct subject *next;

    LL_FOREACH_SAFE(theme->subjects, subject, next)
        subject_free(subject, purse);
    for (size_t i = 0; i < DEED_TEXT_COUNT; i++)
        free(theme->text[i]);
    purse->spent -= theme->cost;
    free(theme);
}

/* Counts it under the same subject if that is there, or else under the rest if the list is full. */
static bool theme_absorb(struct theme *theme, uint64_t digest, struct span span)
{
    struct subject *same = NULL;

    LL_SEARCH_SCALAR(theme->subjects, same, digest, digest);
    if (!same && theme->subject_count < (theme->is_notable ? MAX_NOTABLE_SUBJECTS : MAX_SUBJECTS))
        return false;

    span_add(same ? &same->span : &theme->rest, span);
    return true;
}

static void theme_append(struct theme *theme, struct subject *subject)
{
    LL_APPEND(theme->subjects, subject);
    theme->subject_count++;
}

/* A subject becomes a line, which repeats its theme's texts. */
static size_t cost_of_line(const struct deed *deed)
{
    size_t cost = sizeof(struct subject) + cost_of(deed->text[DEED_SUBJECT]) + cost_of(deed->hint);

    for (size_t i = DEED_VERB; i < DEED_TEXT_COUNT; i++)
        cost += MIN(deed->text[i].size, STORY_TEXT_MAX_SIZE);
    return cost;
}

static void theme_add(struct theme *theme, const struct deed *deed, uint64_t digest,
                      struct purse *purse)
{
    const struct span span = {1, deed->time, deed->time};
    size_t cost = cost_of_line(deed);

    if (theme_absorb(theme, digest, span))
        return;

    AUTO_FREE struct subject *subject = malloc(sizeof(*subject));
    if (!subject || !purse_spend(purse, cost, theme->is_notable)) {
        span_add(&theme->rest, span);
        return;
    }

    *subject = (struct subject){.digest = digest, .span = span, .cost = cost};
    subject->text = story_text_copy(deed->text[DEED_SUBJECT]);
    subject->hint = story_text_copy(deed->hint);
    theme_append(theme, MOVE(subject));
}

static struct theme *theme_new(const struct deed *deed, size_t cost, struct purse *purse)
{
    AUTO_FREE struct theme *theme = calloc(1, sizeof(*theme));

    for (size_t i = DEED_SCOPE; i < DEED_TEXT_COUNT; i++)
        cost += cost_of(deed->text[i]);
    if (!theme || !purse_spend(purse, cost, deed_is_notable(deed)))
        return NULL;

    theme->kind = deed->kind;
    theme->verdict = deed->verdict;
    theme->is_notable = deed_is_notable(deed);
    theme->cost = cost;
    for (size_t i = DEED_SCOPE; i < DEED_TEXT_COUNT; i++)
        theme->text[i] = deed->text[i].size > 0 ? story_text_copy(deed->text[i]) : NULL;
    return MOVE(theme);
}

/* Up to and with its `depth`th slash. */
static struct slice cut_folder(struct slice folder, size_t depth)
{
    for (size_t i = 0; i < folder.size; i++) {
        if (folder.data[i] == '/' && --depth == 0)
            return slice_head(folder, i + 1);
    }
    return folder;
}

static uint64_t digest_theme(const struct chronicle *chronicle, struct deed *deed)
{
    uint64_t digest = (uint64_t)deed->kind * DEED_VERDICT_COUNT + deed->verdict;

    if (deed->kind == DEED_FILE && chronicle->folder_depth > 0)
        deed->text[DEED_SCOPE] = cut_folder(deed->text[DEED_SCOPE], chronicle->folder_depth);
    for (size_t i = DEED_SCOPE; i < DEED_TEXT_COUNT; i++)
        digest = story_digest(digest, slice_head(deed->text[i], STORY_TEXT_MAX_SIZE));
    return digest;
}

static struct theme *find_theme(const struct chronicle *chronicle, uint64_t digest)
{
    struct theme *theme = NULL;

    HASH_FIND(hh, chronicle->themes, &digest, sizeof(digest), theme);
    return theme;
}

static void insert_theme(struct chronicle *chronicle, struct theme *theme, uint64_t digest)
{
    theme->digest = digest;
    chronicle->file_themes += theme->kind == DEED_FILE;
    HASH_ADD(hh, chronicle->themes, digest, sizeof(theme->digest), theme);
}

/* Takes a theme that is in no table. */
static void adopt_theme(struct chronicle *chronicle, struct theme *theme, struct purse *purse)
{
    struct deed deed = {theme->kind, theme->verdict};

    for (size_t i = DEED_SCOPE; i < DEED_TEXT_COUNT; i++)
        deed.text[i] = slice_of(theme->text[i]);

    uint64_t digest = digest_theme(chronicle, &deed);
    struct theme *same = find_theme(chronicle, digest);
    if (!same) {
        if (theme->text[DEED_SCOPE])
            theme->text[DEED_SCOPE][deed.text[DEED_SCOPE].size] = '\0';
        insert_theme(chronicle, theme, digest);
        return;
    }

    while (theme->subjects) {
        struct subject *subject = theme->subjects;

        theme->subjects = subject->next;
        if (theme_absorb(same, subject->digest, subject->span))
            subject_free(subject, purse);
        else
            theme_append(same, subject);
    }
    span_add(&same->rest, theme->rest);
    theme_free(theme, purse);
}

/* Empties the table. The themes stay linked by `hh.next`. */
static struct theme *take_themes(struct chronicle *chronicle)
{
    struct theme *first = chronicle->themes;

    HASH_CLEAR(hh, chronicle->themes);
    chronicle->file_themes = 0;
    return first;
}

static void adopt_themes(struct chronicle *chronicle, struct theme *theme, struct purse *purse)
{
    for (struct theme *next; theme; theme = next) {
        next = theme->hh.next;
        adopt_theme(chronicle, theme, purse);
    }
}

/* Deep trees give way first, so a lone write elsewhere keeps its line. */
static void widen_folders(struct chronicle *chronicle, struct purse *purse)
{
    while (!purse->folds_nothing && chronicle->file_themes > MAX_FILE_THEMES &&
           chronicle->folder_depth != 1) {
        chronicle->folder_depth = (chronicle->folder_depth ?: MAX_FOLDER_DEPTH) - 1;
        adopt_themes(chronicle, take_themes(chronicle), purse);
    }
}

bool chronicle_add(struct chronicle *chronicle, const struct deed *deed, struct purse *purse)
{
    struct deed scoped = *deed;
    uint64_t subject = story_digest(0, deed->text[DEED_SUBJECT]);
    uint64_t digest = digest_theme(chronicle, &scoped) + (purse->folds_nothing ? subject : 0);
    struct theme *theme = find_theme(chronicle, digest);

    if (!theme) {
        theme = theme_new(&scoped, sizeof(*theme) + (chronicle->themes ? 0 : TABLE_COST), purse);
        if (!theme)
            return false;
        insert_theme(chronicle, theme, digest);
    }

    size_t known = theme->subject_count;
    theme_add(theme, deed, subject, purse);
    if (theme->is_notable && theme->subject_count > known)
        chronicle->notable += story_digest(digest, deed->text[DEED_SUBJECT]);

    widen_folders(chronicle, purse);
    return true;
}

void chronicle_merge(struct chronicle *into, struct chronicle *from, struct purse *purse)
{
    adopt_themes(into, take_themes(from), purse);
    widen_folders(into, purse);
}

static json_t *tell_line(const struct theme *theme, const char *subject, struct span span)
{
    return json_pack("{s:s, s:s*, s:s*, s:s, s:s*, s:s*, s:s*, s:I, s:I, s:I}", "kind",
                     deed_kind_words[theme->kind], "verdict", deed_verdict_words[theme->verdict],
                     "verb", theme->text[DEED_VERB], "subject", subject ?: "", "outcome",
                     theme->text[DEED_OUTCOME], "credential", theme->text[DEED_LENT], "by",
                     theme->text[DEED_BY], "count", (json_int_t)span.count, "time",
                     (json_int_t)span.first, "until", (json_int_t)span.last);
}

static void tell_theme(const struct theme *theme, json_t *lines)
{
    json_auto_t *examples = json_array();
    const struct subject *subject;
    struct span folded = theme->rest;

    LL_FOREACH(theme->subjects, subject) {
        if (theme->rest.count > 0 && !theme->is_notable) {
            json_array_append_new(examples, json_string(subject->text));
            span_add(&folded, subject->span);
            continue;
        }

        json_t *line = tell_line(theme, subject->text, subject->span);
        json_object_set_new(line, "hint", story_text_json(slice_of(subject->hint)));
        json_array_append_new(lines, line);
    }

    if (folded.count > 0) {
        json_t *line = tell_line(theme, theme->text[DEED_SCOPE], folded);

        json_object_set(line, "examples", examples);
        json_array_append_new(lines, line);
    }
}

void chronicle_tell(const struct chronicle *chronicle, json_t *lines)
{
    for (const struct theme *theme = chronicle->themes; theme; theme = theme->hh.next)
        tell_theme(theme, lines);
}

void chronicle_clear(struct chronicle *chronicle, struct purse *purse)
{
    for (struct theme *theme = take_themes(chronicle), *next; theme; theme = next) {
        next = theme->hh.next;
        theme_free(theme, purse);
    }
}
