#include "userspace/run/coverage.h"

/* A run that cannot have one of these does not start, so they are the same for every run. */
static const struct {
    const char *area;
    const char *level;
    const char *mechanism;
    const char *excludes; /* these texts go into JSON as they are */
} areas[] = {
    {"network", "enforced", "tc eBPF, seccomp",
     "Unix sockets in granted paths, the standard streams, the sandbox's own loopback"},
    {"dns", "enforced", "gateway", "names under an allowed wildcard, which can carry data"},
    {"credentials", "enforced", "proxy", "a secret that an origin sends back"},
    {"exec", "traced", "kernel tracepoints", "code that is loaded without an exec"},
    {"files", "traced", "kernel tracepoints",
     "reads, single writes to a file that is open, socket files, owners, times, extended "
     "attributes"},
    {"limits", "none", "none", "time, CPU, memory, processes, disk"},
};

void coverage_as_json(struct buffer *out)
{
    for (size_t i = 0; i < ARRAY_SIZE(areas); i++)
        buffer_format(out, "%s\"%s\":{\"level\":\"%s\",\"mechanism\":\"%s\",\"excludes\":\"%s\"}",
                      i == 0 ? "{" : ",", areas[i].area, areas[i].level, areas[i].mechanism,
                      areas[i].excludes);
    buffer_append_byte(out, '}');
}

void coverage_as_text(struct buffer *out)
{
    for (size_t i = 0; i < ARRAY_SIZE(areas); i++)
        buffer_format(out, "  %-12s %-9s %s; not covered: %s\n", areas[i].area, areas[i].level,
                      areas[i].mechanism, areas[i].excludes);
}
