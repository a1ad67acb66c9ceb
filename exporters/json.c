#include "exporters/json.h"

#include "userspace/base/text.h"

#define BLOCK_SIZE 16

/* Signed, so that every byte past ASCII is below the space. */
typedef signed char byte_block __attribute__((vector_size(BLOCK_SIZE)));
typedef uint64_t word_block __attribute__((vector_size(BLOCK_SIZE)));

static bool is_plain(char byte)
{
    return byte >= ' ' && byte <= '~' && byte != '"' && byte != '\\';
}

/* With the whole block that has the odd spaces in it. */
static bool is_unprintable(uint32_t code_point)
{
    return text_is_unseen(code_point) || (code_point >= 0x2000 && code_point <= 0x206f);
}

/* Past the first plane, JSON spells it as UTF-16 does. */
static void put_code_point(struct buffer *out, uint32_t code_point)
{
    const uint32_t past_first_plane = code_point - 0x10000;

    if (code_point <= UINT16_MAX)
        buffer_format(out, "\\u%04x", code_point);
    else
        buffer_format(out, "\\u%04x\\u%04x", 0xd800 + (past_first_plane >> 10),
                      0xdc00 + (past_first_plane & 0x3ff));
}

/* Writes the first character, which is not plain, and returns its size. */
static size_t put_special(struct buffer *out, struct slice text)
{
    static const char originals[] = "\"\\\n\r\t";
    static const char letters[] = "\"\\nrt";
    const char *original = memchr(originals, text.data[0], sizeof(originals) - 1);
    uint32_t code_point = 0;
    size_t size = text_decode(text, &code_point);

    if (size == 0) {
        buffer_format(out, "\\\\x%02x", (unsigned char)text.data[0]);
        return 1;
    }

    if (original) {
        buffer_append_byte(out, '\\');
        buffer_append_byte(out, letters[original - originals]);
    } else if (is_unprintable(code_point)) {
        put_code_point(out, code_point);
    } else {
        buffer_append(out, slice_head(text, size));
    }
    return size;
}

static bool is_plain_block(byte_block bytes)
{
    word_block special =
        (word_block)((bytes < ' ') | (bytes > '~') | (bytes == '"') | (bytes == '\\'));

    return (special[0] | special[1]) == 0;
}

/* The last block overlaps the one before, and a short text's two halves each other. */
static size_t measure_plain(struct slice text)
{
    uint64_t first;
    uint64_t last;
    byte_block block;
    size_t size = 0;

    while (text.size >= BLOCK_SIZE && size < text.size) {
        size_t start = size < text.size - BLOCK_SIZE ? size : text.size - BLOCK_SIZE;

        memcpy(&block, text.data + start, BLOCK_SIZE);
        if (!is_plain_block(block))
            break;
        size = start + BLOCK_SIZE;
    }

    if (text.size >= sizeof(first) && text.size < BLOCK_SIZE) {
        memcpy(&first, text.data, sizeof(first));
        memcpy(&last, text.data + text.size - sizeof(last), sizeof(last));
        if (is_plain_block((byte_block)(word_block){first, last}))
            return text.size;
    }

    while (size < text.size && is_plain(text.data[size]))
        size++;
    return size;
}

void json_append_escaped(struct buffer *out, struct slice text)
{
    while (text.size > 0) {
        size_t size = measure_plain(text);
        char *end = json_reserve(out, size);
        if (!end)
            return;

        json_commit(out, mempcpy(end, text.data, size));
        if (size == text.size)
            return;

        text = slice_skip(text, size);
        text = slice_skip(text, put_special(out, text));
    }
}

/* The two digits of each number below 100. */
#define TEN_PAIRS(tens) \
    tens "0" tens "1" tens "2" tens "3" tens "4" tens "5" tens "6" tens "7" tens "8" tens "9"
static const char digit_pairs[] = TEN_PAIRS("0") TEN_PAIRS("1") TEN_PAIRS("2") TEN_PAIRS("3")
    TEN_PAIRS("4") TEN_PAIRS("5") TEN_PAIRS("6") TEN_PAIRS("7") TEN_PAIRS("8") TEN_PAIRS("9");

static size_t count_digits(uint64_t number)
{
    size_t count = 1;

    for (; number >= 10000; number /= 10000)
        count += 4;
    return count + (number >= 10) + (number >= 100) + (number >= 1000);
}

void json_append_digits(struct buffer *out, uint64_t number)
{
    size_t count = count_digits(number);
    char *start = json_reserve(out, count);
    if (!start)
        return;

    for (char *pair = start + count; number >= 10; number /= 100) {
        pair -= 2;
        memcpy(pair, &digit_pairs[number % 100 * 2], 2);
    }
    if (count % 2)
        *start = (char)('0' + number);
    json_commit(out, start + count);
}
