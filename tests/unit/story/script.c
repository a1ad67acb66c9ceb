#include "tests/unit/story/script.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define TEXT_SIZE (64 * 1024 * 1024)

#define FORMATTED(name) \
    char name[BUFSIZ]; \
    va_list arguments; \
    va_start(arguments, format); \
    vsnprintf(name, sizeof(name), format, arguments); \
    va_end(arguments)

struct script script;

void script_open(void)
{
    script = (struct script){story_new(NULL, false), "box", .last = BUFFER(TEXT_SIZE),
                             .text = BUFFER(TEXT_SIZE)};
}

void script_close(void)
{
    story_free(script.story);
    json_decref(script.document);
    buffer_free(&script.last);
    buffer_free(&script.text);
}

void script_event(const char *code, unsigned pid, const char *format, ...)
{
    struct buffer *line = &script.last;
    FORMATTED(members);

    script.sequence++;
    buffer_truncate(line, 0);
    buffer_format(line,
                  "{'time':%u,'metadata':{'event_code':'%s','correlation_uid':'%s',"
                  "'log_name':'audit','sequence':%u},",
                  script.sequence, code, script.id, script.sequence);
    if (pid != 0)
        buffer_format(line, "'actor':{'process':{'pid':%u,'name':'p%u'}},", pid, pid);
    if (!strstr(members, "'unmapped'"))
        buffer_format(line, "'unmapped':{'sandbox':'%s'},", script.id);
    buffer_format(line, "%s}", members);

    for (char *quote = line->data; (quote = strchr(quote, '\''));)
        *quote = '"';
    story_add_line(script.story, buffer_slice(line));
}

void script_exec(unsigned pid, unsigned parent, const char *format, ...)
{
    FORMATTED(command);

    script_event("process.exec", 0,
                 "'process':{'pid':%u,'cmd_line':'%s','parent_process':{'pid':%u,'name':'p%u'}}",
                 pid, command, parent, parent);
}

void script_exit(unsigned pid, unsigned parent, unsigned status)
{
    script_event("process.exit", 0,
                 "'exit_code':%u,'process':{'pid':%u,'parent_process':{'pid':%u}}", status, pid,
                 parent);
}

void script_create(unsigned pid, const char *format, ...)
{
    FORMATTED(path);

    script_event("file.create", pid, "'file':{'path':'%s'}", path);
}

void script_lookup(unsigned pid, bool is_denied, const char *format, ...)
{
    FORMATTED(name);

    script_event("dns.query", pid, "'action_id':%d,'status_code':'%s','query':{'hostname':'%s'}",
                 is_denied ? 2 : 1, is_denied ? "host_not_allowed" : "allowed", name);
}

const char *script_tell(void)
{
    struct diag diag;

    cr_assert_eq(story_tell(script.story, &script.document, &diag), 0, "%s", diag.text);
    story_write_text(script.document, false, &script.text);
    cr_assert_not(script.text.failed);
    return buffer_string(&script.text);
}

size_t script_count(const char *words)
{
    struct slice rest = buffer_slice(&script.text);
    size_t count = 0;

    for (ptrdiff_t at; (at = slice_find(rest, slice_of(words))) >= 0; count++)
        rest = slice_skip(rest, (size_t)at + 1);
    return count;
}

uint64_t script_left_out(const char *cause)
{
    size_t index;
    json_t *item;

    json_array_foreach(member_at(script.document, "left_out"), index, item) {
        if (slice_equal(member_text(item, "cause"), slice_of(cause)))
            return member_count(item, "count");
    }
    return 0;
}
