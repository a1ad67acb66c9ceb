#include "userspace/base/member.h"

#include "userspace/base/json.h"

json_t *member_at(const json_t *object, const char *path)
{
    json_t *found = (json_t *)object;

    for (struct slice rest = slice_of(path), key; found && rest.size > 0;) {
        slice_cut(&rest, '.', &key);
        found = json_object_getn(found, key.data, key.size);
    }
    return found;
}

struct slice member_text(const json_t *object, const char *path)
{
    return json_string_slice(member_at(object, path));
}

uint64_t member_count(const json_t *object, const char *path)
{
    json_int_t value = json_integer_value(member_at(object, path));

    return value > 0 ? (uint64_t)value : 0;
}
