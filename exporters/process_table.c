#include "exporters/process_table.h"

#include "userspace/base/auto.h"
#include "userspace/base/table.h"

#define RECENT_COUNT 3

/* Shared by a process, its forks, and the children that name it as their parent. */
struct shared_program {
    struct program program;
    size_t references;
    size_t text_size;
    char text[];
};

struct process_entry {
    struct process_key key;
    struct shared_program *program;
    struct actor parent;
    struct shared_program *parent_program;
    bool has_ended;
    struct process_entry *prev, *next;
    UT_hash_handle hh;
};

static struct slice keep_text(struct shared_program *shared, struct slice text)
{
    char *copy = shared->text + shared->text_size;

    if (text.size > 0)
        memcpy(copy, text.data, text.size);
    shared->text_size += text.size;
    return (struct slice){copy, text.size};
}

static struct shared_program *program_new(struct process_table *table,
                                          const struct program *program)
{
    struct slice command_line = slice_head(program->command_line, PROGRAM_COMMAND_LINE_SIZE);
    size_t size =
        program->name.size + program->path.size + program->script.size + command_line.size;
    struct shared_program *shared = calloc(1, sizeof(*shared) + size);
    if (!shared)
        return NULL;

    shared->references = 1;
    shared->program = *program;
    shared->program.name = keep_text(shared, program->name);
    shared->program.path = keep_text(shared, program->path);
    shared->program.script = keep_text(shared, program->script);
    shared->program.command_line = keep_text(shared, command_line);
    shared->program.command_line_cut |= command_line.size < program->command_line.size;
    table->text_size += size;
    return shared;
}

static void program_release(struct process_table *table, struct shared_program *shared)
{
    if (!shared || --shared->references > 0)
        return;

    table->text_size -= shared->text_size;
    free(shared);
}

static bool is_after_all(const struct process_table *table, const struct process_key *key)
{
    return key->started > table->latest.started ||
           (key->started == table->latest.started && key->generation > table->latest.generation);
}

/* A large table is slow to search, and most keys are new, or have just been used. */
static struct process_entry *find_entry(struct process_table *table, const struct process_key *key)
{
    struct process_entry *entry = table->running;

    if (is_after_all(table, key))
        return NULL;

    for (int i = 0; entry && i < RECENT_COUNT; i++) {
        entry = entry->prev;
        if (memcmp(&entry->key, key, sizeof(*key)) == 0)
            return entry;
    }

    HASH_FIND(hh, table->by_key, key, sizeof(*key), entry);
    return entry;
}

static struct shared_program *share_program(struct process_table *table, const struct actor *actor)
{
    struct process_entry *entry = find_entry(table, &actor->key);
    if (!entry || !entry->program)
        return NULL;

    entry->program->references++;
    return entry->program;
}

static void unlist(struct process_table *table, struct process_entry *entry)
{
    struct process_entry **list = entry->has_ended ? &table->ended : &table->running;

    DL_DELETE(*list, entry);
    table->ended_count -= entry->has_ended;
}

static void list_as_newest(struct process_table *table, struct process_entry *entry)
{
    struct process_entry **list = entry->has_ended ? &table->ended : &table->running;

    DL_APPEND(*list, entry);
    table->ended_count += entry->has_ended;
}

static void forget(struct process_table *table, struct process_entry *entry)
{
    unlist(table, entry);
    HASH_DELETE(hh, table->by_key, entry);
    program_release(table, entry->program);
    program_release(table, entry->parent_program);
    free(entry);
}

static void trim(struct process_table *table)
{
    while (table->by_key && (HASH_COUNT(table->by_key) > PROCESS_TABLE_MAX_COUNT ||
                             table->ended_count > PROCESS_TABLE_MAX_ENDED ||
                             table->text_size > PROCESS_TABLE_MAX_TEXT_SIZE))
        forget(table, table->ended ? table->ended : table->running);
}

/* Takes over the reference to `program`. */
static void add(struct process_table *table, const struct actor *actor, const struct actor *parent,
                struct shared_program *program)
{
    struct process_entry *earlier = find_entry(table, &actor->key);
    if (earlier)
        forget(table, earlier);

    struct process_entry *entry = calloc(1, sizeof(*entry));
    if (!entry) {
        program_release(table, program);
        return;
    }

    if (is_after_all(table, &actor->key))
        table->latest = actor->key;
    table->additions++;
    entry->key = actor->key;
    entry->program = program;
    entry->parent = *parent;
    entry->parent_program = share_program(table, parent);
    HASH_ADD(hh, table->by_key, key, sizeof(entry->key), entry);
    list_as_newest(table, entry);
    trim(table);
}

static struct process_entry *find_replaced(struct process_table *table, const struct actor *actor)
{
    struct process_key key = actor->key;

    key.generation--;
    return find_entry(table, &key);
}

static void mark_ended(struct process_table *table, struct process_entry *entry)
{
    if (!entry)
        return;

    unlist(table, entry);
    entry->has_ended = true;
    list_as_newest(table, entry);
    trim(table);
}

void process_table_fork(struct process_table *table, const struct actor *child,
                        const struct actor *parent)
{
    add(table, child, parent, share_program(table, parent));
}

void process_table_exec(struct process_table *table, const struct actor *actor,
                        const struct actor *parent, const struct program *program)
{
    mark_ended(table, find_replaced(table, actor));
    add(table, actor, parent, program_new(table, program));
}

void process_table_exit(struct process_table *table, const struct actor *actor)
{
    mark_ended(table, find_entry(table, &actor->key));
}

struct lineage process_table_find(struct process_table *table, const struct actor *actor)
{
    struct lineage lineage = {.self.actor = *actor};
    struct process_entry *entry = find_entry(table, &actor->key);
    if (!entry)
        return lineage;

    unlist(table, entry);
    list_as_newest(table, entry);

    lineage.self.program = entry->program ? &entry->program->program : NULL;
    lineage.parent.actor = entry->parent;
    lineage.parent.program = entry->parent_program ? &entry->parent_program->program : NULL;
    return lineage;
}

const struct program *process_table_find_replaced(struct process_table *table,
                                                  const struct actor *actor)
{
    const struct process_entry *entry = find_replaced(table, actor);

    return entry && entry->program ? &entry->program->program : NULL;
}

size_t process_table_size(const struct process_table *table)
{
    return table->text_size + HASH_COUNT(table->by_key) *
                                  (sizeof(struct process_entry) + sizeof(struct shared_program));
}

void process_table_shrink(struct process_table *table, size_t size)
{
    while (table->by_key && process_table_size(table) > size)
        forget(table, table->ended ? table->ended : table->running);
}

void process_table_clear(struct process_table *table)
{
    while (table->by_key)
        forget(table, table->by_key);
}
