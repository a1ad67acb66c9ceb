#include "userspace/agent/inheritance.h"

#include <ctype.h>
#include <fnmatch.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "userspace/agent/cgroup.h"
#include "userspace/base/file.h"

/* Each holds "max" or an amount, and `cpu.max` then the period that the amount is for. */
static const char *const ceilings[] = {
    "cpu.max",          "memory.max",       "memory.high", "memory.swap.max",
    "memory.swap.high", "memory.zswap.max", "pids.max",    "hugetlb.*.max",
};

/* Each has a line for each device or resource. */
static const char *const tables[] = {"io.max", "rdma.max", "misc.max"};

static const char *const cpusets[][2] = {
    {"cpuset.cpus.effective", "cpuset.cpus"},
    {"cpuset.mems.effective", "cpuset.mems"},
};

/* Moves to the cgroup above. */
static void climb(char *folder)
{
    *strrchr(folder, '/') = '\0';
}

static bool table_has_limit(const char *text)
{
    for (; *text; text++) {
        if ((text[0] == ' ' || text[0] == '=') && isdigit((unsigned char)text[1]))
            return true;
    }
    return false;
}

int inheritance_check(const char *own, const char *parent, struct diag *diag)
{
    char folder[PATH_MAX];

    snprintf(folder, sizeof(folder), "%s", own);
    for (; strlen(folder) > strlen(parent); climb(folder)) {
        for (size_t i = 0; i < ARRAY_SIZE(tables); i++) {
            AUTO_BUFFER struct buffer text = BUFFER(CGROUP_FILE_LIMIT);

            if (cgroup_read(folder, tables[i], &text) == 0 && table_has_limit(buffer_string(&text)))
                return diag_fail(diag, -ENOTSUP,
                                 "the sandbox would have to leave %s, and so escape its %s; set "
                                 "that limit on %s instead",
                                 folder, tables[i], parent);
        }
    }
    return 0;
}

static double ceiling_of(const struct buffer *text)
{
    struct slice rest = slice_trim(buffer_slice(text));
    struct slice first;
    uint64_t amount = 0;
    uint64_t period = 0;

    slice_cut(&rest, ' ', &first);
    if (!slice_to_number(first, UINT64_MAX, &amount))
        return INFINITY;
    return (double)amount / (slice_to_number(rest, UINT64_MAX, &period) ? (double)period : 1);
}

static int tighten(const char *folder, const char *file, const char *heir, struct diag *diag)
{
    AUTO_BUFFER struct buffer theirs = BUFFER(CGROUP_FILE_LIMIT);
    AUTO_BUFFER struct buffer ours = BUFFER(CGROUP_FILE_LIMIT);

    int err = cgroup_read(folder, file, &theirs) ?: cgroup_read(heir, file, &ours);
    if (err < 0)
        return diag_error(diag, err, "cannot copy %s/%s", folder, file);

    bool is_tighter = ceiling_of(&theirs) < ceiling_of(&ours);
    return is_tighter ? cgroup_write(heir, file, buffer_string(&theirs), diag) : 0;
}

static bool is_ceiling(const char *file)
{
    for (size_t i = 0; i < ARRAY_SIZE(ceilings); i++) {
        if (fnmatch(ceilings[i], file, 0) == 0)
            return true;
    }
    return false;
}

static int pass_ceilings(const char *folder, const char *heir, struct diag *diag)
{
    AUTO(listing) DIR *listing = opendir(folder);
    int err = listing ? 0 : diag_errno(diag, "cannot read the limits of %s", folder);

    for (struct dirent *entry; listing && err == 0 && (entry = readdir(listing));) {
        if (entry->d_type == DT_REG && is_ceiling(entry->d_name))
            err = tighten(folder, entry->d_name, heir, diag);
    }
    return err;
}

/* What is effective in a cgroup is within what those above it allow, so the innermost will do. */
static int pass_cpusets(const char *folder, const char *heir, bool *passed, struct diag *diag)
{
    for (size_t i = 0; i < ARRAY_SIZE(cpusets); i++) {
        AUTO_BUFFER struct buffer text = BUFFER(CGROUP_FILE_LIMIT);

        int err = cgroup_read(folder, cpusets[i][0], &text);
        if (err < 0)
            return err == -ENOENT ? 0 : diag_error(diag, err, "cannot read %s's cpuset", folder);

        err = cgroup_write(heir, cpusets[i][1], buffer_string(&text), diag);
        if (err < 0)
            return err;
    }

    *passed = true;
    return 0;
}

int inheritance_pass(const char *own, const char *parent, const char *heir, struct diag *diag)
{
    char folder[PATH_MAX];
    bool has_cpusets = false;
    int err = 0;

    snprintf(folder, sizeof(folder), "%s", own);
    for (; err == 0 && strlen(folder) > strlen(parent); climb(folder)) {
        err = pass_ceilings(folder, heir, diag);
        if (err == 0 && !has_cpusets)
            err = pass_cpusets(folder, heir, &has_cpusets, diag);
    }
    return err;
}
