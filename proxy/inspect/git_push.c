#include "proxy/inspect/git_push.h"

#include <ctype.h>
#include <string.h>

#define SHA1_DIGITS 40
#define SHA256_DIGITS 64
#define HEXADECIMAL 16
#define LAST_SPECIAL_PACKET 2

struct reader {
    struct push *push;
    struct slice rest;
    const char *start; /* of the packet that was taken last */
    struct slice line; /* its payload without the line feed; the data is NULL for a flush */
    bool had_line_feed;
};

static bool is_hex(struct slice text)
{
    for (size_t i = 0; i < text.size; i++) {
        if (!isxdigit((unsigned char)text.data[i]))
            return false;
    }
    return true;
}

int packet_take(struct slice *rest, struct slice *payload)
{
    char digits[PACKET_HEADER_SIZE + 1] = "";

    if (!is_hex(slice_head(*rest, PACKET_HEADER_SIZE)))
        return -EBADMSG;
    if (rest->size < PACKET_HEADER_SIZE)
        return -EAGAIN;

    memcpy(digits, rest->data, PACKET_HEADER_SIZE);
    size_t size = strtoul(digits, NULL, HEXADECIMAL);
    if (size <= LAST_SPECIAL_PACKET) {
        *payload = (struct slice){0};
        *rest = slice_skip(*rest, PACKET_HEADER_SIZE);
        return size == 0 ? 0 : -ENOMSG;
    }
    if (size < PACKET_HEADER_SIZE || size > PACKET_MAX_SIZE)
        return -EBADMSG;
    if (rest->size < size)
        return -EAGAIN;

    *payload = (struct slice){rest->data + PACKET_HEADER_SIZE, size - PACKET_HEADER_SIZE};
    *rest = slice_skip(*rest, size);
    return 0;
}

static int refuse(struct reader *reader, const char *problem)
{
    reader->push->problem = problem;
    return -EBADMSG;
}

/* git joins the lines of a certificate and cuts them anew, so each packet must be one line. */
static int advance(struct reader *reader)
{
    struct slice *line = &reader->line;

    reader->start = reader->rest.data;
    int err = packet_take(&reader->rest, line);
    if (err < 0)
        return err == -EAGAIN ? err : refuse(reader, "it is not made of git's pkt-lines");

    reader->had_line_feed = slice_ends_with(*line, SLICE("\n"));
    line->size -= reader->had_line_feed;
    return slice_find(*line, SLICE("\n")) < 0 ? 0 : refuse(reader, "a packet has several lines");
}

static bool is_id(struct slice text)
{
    return (text.size == SHA1_DIGITS || text.size == SHA256_DIGITS) && is_hex(text);
}

static bool parse_command(struct slice line, struct push_command *command)
{
    slice_cut(&line, ' ', &command->old_id);
    slice_cut(&line, ' ', &command->new_id);
    command->ref = line;
    return is_id(command->old_id) && is_id(command->new_id) &&
           command->old_id.size == command->new_id.size && line.size > 0;
}

static bool has_nul(struct slice line)
{
    return slice_find(line, SLICE("\0")) >= 0;
}

static int take_command(struct reader *reader)
{
    struct slice *commands = &reader->push->commands;
    struct push_command command;

    if (!parse_command(reader->line, &command) || has_nul(reader->line))
        return refuse(reader, "a command is not two object ids and a ref");

    commands->data = commands->data ?: reader->start;
    commands->size = (size_t)(reader->rest.data - commands->data);
    return 0;
}

static int read_commands(struct reader *reader)
{
    int err = 0;

    while (err == 0 && reader->line.data)
        err = take_command(reader) ?: advance(reader);
    return err;
}

static int advance_in_certificate(struct reader *reader)
{
    int err = advance(reader);

    if (err == 0 && (!reader->had_line_feed || has_nul(reader->line)))
        return refuse(reader, "the push certificate is malformed");
    return err;
}

static bool opens_signature(struct slice line)
{
    return slice_starts_with(line, SLICE("-----BEGIN "));
}

/* git takes for commands all that lies between the first empty line and the last signature. */
static int read_certificate(struct reader *reader)
{
    struct push_command command;

    int err = advance_in_certificate(reader);
    if (err == 0 && !slice_equal(reader->line, SLICE("certificate version 0.1")))
        return refuse(reader, "the push certificate has an unknown version");

    while (err == 0 && reader->line.size > 0) {
        if (parse_command(reader->line, &command) || opens_signature(reader->line) ||
            slice_starts_with(reader->line, SLICE("push-cert-end")))
            return refuse(reader, "the push certificate is malformed");
        err = advance_in_certificate(reader);
    }

    err = err ?: advance_in_certificate(reader);
    while (err == 0 && !opens_signature(reader->line))
        err = take_command(reader) ?: advance_in_certificate(reader);

    while (err == 0 && !slice_equal(reader->line, SLICE("push-cert-end"))) {
        err = advance_in_certificate(reader);
        if (err == 0 && (opens_signature(reader->line) || parse_command(reader->line, &command)))
            return refuse(reader, "the push certificate has more after its signature");
    }

    err = err ?: advance(reader);
    return err == 0 && reader->line.data ? refuse(reader, "a command follows the certificate")
                                         : err;
}

static int read_options(struct reader *reader)
{
    const char *first = reader->rest.data;
    int err = 0;

    do {
        err = advance(reader);
    } while (err == 0 && reader->line.data);

    reader->push->options = (struct slice){first, (size_t)(reader->start - first)};
    return err;
}

int push_parse(struct slice body, struct push *push)
{
    struct reader reader = {push, slice_head(body, PUSH_MAX_COMMANDS_SIZE)};
    const struct slice shallow = SLICE("shallow ");

    *push = (struct push){0};
    int err = advance(&reader);
    while (err == 0 && slice_starts_with(reader.line, shallow) &&
           is_id(slice_skip(reader.line, shallow.size)))
        err = advance(&reader);

    if (err == 0 && reader.line.data) {
        push->capabilities = reader.line;
        slice_cut(&push->capabilities, '\0', &reader.line);

        /* git would end the last of them there, and so could find one that is not found here. */
        if (has_nul(push->capabilities))
            return refuse(&reader, "its capabilities have a NUL");

        err = slice_equal(reader.line, SLICE("push-cert")) ? read_certificate(&reader)
                                                           : read_commands(&reader);
    }
    if (err == 0 && push_has_capability(push, "push-options"))
        err = read_options(&reader);

    if (err == -EAGAIN && body.size >= PUSH_MAX_COMMANDS_SIZE)
        return refuse(&reader, "its commands take more than 1 MiB");
    return err;
}

bool push_next_command(struct slice *commands, struct push_command *command)
{
    struct slice payload;
    struct slice line;

    if (packet_take(commands, &payload) < 0)
        return false;

    payload.size -= slice_ends_with(payload, SLICE("\n"));
    slice_cut(&payload, '\0', &line);
    return parse_command(line, command);
}

/* As git does, it takes any blank between two, and a value after one. */
bool push_has_capability(const struct push *push, const char *name)
{
    for (struct slice rest = push->capabilities, word; rest.size > 0;) {
        size_t size = 0;

        while (size < rest.size && !isspace((unsigned char)rest.data[size]))
            size++;

        struct slice item = slice_head(rest, size);
        slice_cut(&item, '=', &word);
        if (slice_equal(word, slice_of(name)))
            return true;
        rest = slice_skip(rest, size + 1);
    }
    return false;
}

bool push_command_deletes(const struct push_command *command)
{
    for (size_t i = 0; i < command->new_id.size; i++) {
        if (command->new_id.data[i] != '0')
            return false;
    }
    return true;
}
