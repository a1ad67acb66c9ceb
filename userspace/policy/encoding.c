#include "userspace/base/text.h"
#include "userspace/policy/syntax.h"

#define BYTE_ORDER_MARK 0xfeff
#define HIGH_SURROGATE 0xd800
#define LOW_SURROGATE 0xdc00
#define SURROGATE_BITS 10
#define FIRST_SUPPLEMENTARY 0x10000

/* The length of the character that starts `bytes`, or 0 if there is no valid one. */
typedef size_t decoder(struct slice bytes, uint32_t *code_point);

static uint32_t read_unit(struct slice bytes, size_t offset, bool big_endian)
{
    const unsigned char *pair = (const unsigned char *)bytes.data + offset;

    return big_endian ? pair[0] << 8 | pair[1] : pair[1] << 8 | pair[0];
}

static bool is_surrogate(uint32_t unit, uint32_t kind)
{
    return unit >> SURROGATE_BITS == kind >> SURROGATE_BITS;
}

static size_t decode_utf16(struct slice bytes, bool big_endian, uint32_t *code_point)
{
    if (bytes.size < 2)
        return 0;

    uint32_t first = read_unit(bytes, 0, big_endian);
    if (!is_surrogate(first, HIGH_SURROGATE)) {
        *code_point = first;
        return is_surrogate(first, LOW_SURROGATE) ? 0 : 2;
    }

    uint32_t second = bytes.size < 4 ? 0 : read_unit(bytes, 2, big_endian);
    if (!is_surrogate(second, LOW_SURROGATE))
        return 0;

    *code_point = FIRST_SUPPLEMENTARY + ((first - HIGH_SURROGATE) << SURROGATE_BITS) +
                  (second - LOW_SURROGATE);
    return 4;
}

static size_t decode_little_endian(struct slice bytes, uint32_t *code_point)
{
    return decode_utf16(bytes, false, code_point);
}

static size_t decode_big_endian(struct slice bytes, uint32_t *code_point)
{
    return decode_utf16(bytes, true, code_point);
}

/* Without a mark, a policy's first character is ASCII, so half of it is zero in UTF-16. */
static decoder *choose_decoder(struct slice bytes)
{
    if (bytes.size < 2)
        return text_decode;
    if (slice_starts_with(bytes, SLICE("\xff\xfe")) || (bytes.data[0] && !bytes.data[1]))
        return decode_little_endian;
    if (slice_starts_with(bytes, SLICE("\xfe\xff")) || (!bytes.data[0] && bytes.data[1]))
        return decode_big_endian;
    return text_decode;
}

static void append_utf8(struct buffer *out, uint32_t code_point)
{
    static const unsigned char leads[] = {0x00, 0xc0, 0xe0, 0xf0};
    int following = (code_point >= 0x80) + (code_point >= 0x800) + (code_point >= 0x10000);

    buffer_append_byte(out, (char)(leads[following] | code_point >> 6 * following));
    while (following-- > 0)
        buffer_append_byte(out, (char)(0x80 | (code_point >> 6 * following & 0x3f)));
}

static const char *character_problem(size_t size, uint32_t code_point)
{
    if (size == 0)
        return "this is not valid UTF-8 or UTF-16; save the file as UTF-8";
    if (code_point == 0)
        return "a NUL byte, so the file is binary, half-written or UTF-32; save it as UTF-8 text";
    if (code_point < ' ' && code_point != '\t' && code_point != '\n' && code_point != '\r')
        return "a control character; remove it";
    return NULL;
}

int encoding_decode(struct document *document, struct slice bytes, struct buffer *out)
{
    decoder *decode = choose_decoder(bytes);
    uint32_t previous = 0;

    while (bytes.size > 0) {
        uint32_t code_point = 0;
        size_t size = decode(bytes, &code_point);

        const char *problem = character_problem(size, code_point);
        if (problem)
            return document_fail(document, place_after(PLACE_START, buffer_slice(out)), "%s",
                                 problem);

        bool is_mark = code_point == BYTE_ORDER_MARK && out->size == 0;
        if (!is_mark && !(code_point == '\n' && previous == '\r'))
            append_utf8(out, code_point == '\r' ? '\n' : code_point);

        previous = code_point;
        bytes = slice_skip(bytes, size);
    }
    return out->failed ? -ENOMEM : 0;
}

const char *typography_problem(struct slice text)
{
    for (size_t offset = 0; offset < text.size; offset++) {
        uint32_t code_point = 0;

        text_decode(slice_skip(text, offset), &code_point);
        bool starts_word = offset == 0 || text.data[offset - 1] == ' ';
        if (starts_word && code_point >= 0x2018 && code_point <= 0x201f)
            return "curly quotes do not quote; write straight ones (\")";
        if (offset == 0 && (code_point == 0x2013 || code_point == 0x2014 || code_point == 0x2022))
            return "a long dash or a bullet does not start a list item; write a hyphen (-)";
        if (code_point == 0xa0 || code_point == 0x202f || code_point == 0x3000)
            return "a no-break or wide space; write ordinary spaces";
        if (code_point == 0x200b || code_point == BYTE_ORDER_MARK)
            return "an invisible character (a zero-width space or a stray BOM); retype the line";
    }
    return NULL;
}
