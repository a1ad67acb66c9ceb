/* What each process of one sandbox runs, and who started it. */
#pragma once

#include "bpf/shared.h"
#include "userspace/base/slice.h"

/* Past a limit it forgets first those that have ended, then those that were quiet for longest. */
#define PROCESS_TABLE_MAX_COUNT 32768
#define PROCESS_TABLE_MAX_ENDED 8192
#define PROCESS_TABLE_MAX_TEXT_SIZE (16 * 1024 * 1024)

#define PROGRAM_COMMAND_LINE_SIZE 512

struct program {
    struct slice name;
    struct slice path;
    struct slice script;       /* empty unless `path` is its interpreter */
    struct slice command_line; /* redacted */
    bool command_line_cut;
    bool path_cut;
    bool unlinked;
};

struct process {
    struct actor actor;
    const struct program *program; /* NULL if it is not known */
};

/* Its programs are good until the table next changes. */
struct lineage {
    struct process self;
    struct process parent; /* zero if it is not known */
};

struct process_entry;

/* Zero is an empty table. */
struct process_table {
    struct process_entry *by_key;
    struct process_entry *running;
    struct process_entry *ended;
    size_t ended_count;
    size_t text_size;
    struct process_key latest; /* no entry started later, or then and has run more programs */
    uint64_t additions;        /* while this stays, a program's address means the same program */
};

/* Without memory these remember nothing, and events fall back on their struct actor. */
void process_table_fork(struct process_table *table, const struct actor *child,
                        const struct actor *parent);

/* Copies the program, with the first PROGRAM_COMMAND_LINE_SIZE bytes of its command line. */
void process_table_exec(struct process_table *table, const struct actor *actor,
                        const struct actor *parent, const struct program *program);

/* It stays known for a while, because the proxy's events may come later. */
void process_table_exit(struct process_table *table, const struct actor *actor);

struct lineage process_table_find(struct process_table *table, const struct actor *actor);

/* What the process ran before the exec that gave it this key, or NULL. */
const struct program *process_table_find_replaced(struct process_table *table,
                                                  const struct actor *actor);

/* About how many bytes it holds. */
size_t process_table_size(const struct process_table *table);

/* Forgets processes, as past a limit, until it holds no more than `size`. */
void process_table_shrink(struct process_table *table, size_t size);

void process_table_clear(struct process_table *table);
