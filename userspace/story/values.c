#include "userspace/story/values.h"

#include <string.h>
#include <sys/param.h>

#include "userspace/base/member.h"
#include "userspace/base/random.h"
#include "userspace/base/table.h"
#include "userspace/base/text.h"

#define LAST_TIME 253402300799999 /* the end of the year 9999 */

struct step {
    json_t *value;
    uint64_t time;
    size_t place;
};

uint64_t story_time_of(const json_t *event)
{
    uint64_t time = member_count(event, "time");

    return MIN(time, LAST_TIME);
}

char *story_text_copy(struct slice text)
{
    char copy[STORY_TEXT_MAX_SIZE + sizeof("\\x00…")];
    char *end = copy;

    while (text.size > 0 && end < copy + STORY_TEXT_MAX_SIZE) {
        uint32_t character = 0;
        size_t size = text_decode(text, &character);
        struct slice shown = size == 0 ? SLICE("?") : slice_head(text, size);

        if (size > 0 && character == 0)
            shown = SLICE("\\x00");
        end = mempcpy(end, shown.data, shown.size);
        text = slice_skip(text, size ?: 1);
    }
    if (text.size > 0)
        end = mempcpy(end, "…", strlen("…"));
    return slice_copy((struct slice){copy, (size_t)(end - copy)});
}

json_t *story_text_json(struct slice text)
{
    AUTO_FREE char *copy = text.size > 0 ? story_text_copy(text) : NULL;

    return json_string(copy);
}

uint64_t story_digest(uint64_t digest, struct slice text)
{
    static uint64_t secret;

    if (secret == 0)
        random_fill(&secret, sizeof(secret));
    return table_hash_with((uint64_t[]){secret, digest}, text.data ?: "", text.size);
}

static int compare_steps(const void *first, const void *second)
{
    const struct step *left = first;
    const struct step *right = second;

    if (left->time != right->time)
        return left->time < right->time ? -1 : 1;
    return (left->place > right->place) - (left->place < right->place);
}

json_t *story_sort_by_time(const json_t *values)
{
    size_t count = json_array_size(values);
    AUTO_FREE struct step *steps = calloc(count + 1, sizeof(*steps));
    json_t *sorted = steps ? json_array() : NULL;

    if (!sorted)
        return NULL;

    for (size_t i = 0; i < count; i++) {
        json_t *value = json_array_get(values, i);

        steps[i] = (struct step){value, member_count(value, "time"), i};
    }
    qsort(steps, count, sizeof(*steps), compare_steps);
    for (size_t i = 0; i < count; i++)
        json_array_append(sorted, steps[i].value);
    return sorted;
}
