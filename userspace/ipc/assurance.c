#include "userspace/ipc/assurance.h"

#include <bpf/bpf.h>

#include "userspace/base/clock.h"

static const struct {
    const char *word;
    const char *phrase;
} troubles[TROUBLE_COUNT] = {
#define X(name, word, phrase) {word, phrase},
    RECORD_TROUBLES(X)
#undef X
};

const char *record_trouble_word(enum record_trouble trouble)
{
    return troubles[trouble].word;
}

const char *record_trouble_phrase(enum record_trouble trouble)
{
    return troubles[trouble].phrase;
}

enum record_trouble assurance_judge(const struct assurance *assurance, uint64_t now)
{
    if (now < assurance->until)
        return TROUBLE_NONE;
    return assurance->trouble > TROUBLE_NONE && assurance->trouble < TROUBLE_COUNT
               ? (enum record_trouble)assurance->trouble
               : TROUBLE_EXPORTER_DOWN;
}

static struct assurance look_up(int map)
{
    struct assurance assurance;

    return bpf_map_lookup_elem(map, &(uint32_t){0}, &assurance) < 0 ? (struct assurance){0}
                                                                    : assurance;
}

enum record_trouble assurance_check(int map)
{
    struct assurance assurance = look_up(map);

    return assurance_judge(&assurance, clock_now());
}

void assurance_withdraw(int map)
{
    struct assurance assurance = look_up(map);
    uint64_t now = clock_now();

    if (assurance.until <= now)
        return;

    assurance.until = now;
    bpf_map_update_elem(map, &(uint32_t){0}, &assurance, BPF_ANY);
}
