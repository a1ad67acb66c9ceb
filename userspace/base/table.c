#include "userspace/base/table.h"

#include <endian.h>
#include <string.h>

#include "userspace/base/random.h"

static uint64_t process_key[2];

__attribute__((constructor)) static void draw_key(void)
{
    random_fill(process_key, sizeof(process_key));
}

static uint64_t rotate(uint64_t word, int bits)
{
    return word << bits | word >> (64 - bits);
}

static void mix(uint64_t state[4], int rounds)
{
    while (rounds-- > 0) {
        state[0] += state[1];
        state[2] += state[3];
        state[1] = rotate(state[1], 13) ^ state[0];
        state[3] = rotate(state[3], 16) ^ state[2];
        state[0] = rotate(state[0], 32) + state[3];
        state[2] += state[1];
        state[1] = rotate(state[1], 17) ^ state[2];
        state[3] = rotate(state[3], 21) ^ state[0];
        state[2] = rotate(state[2], 32);
    }
}

static void absorb(uint64_t state[4], uint64_t word)
{
    state[3] ^= word;
    mix(state, 2);
    state[0] ^= word;
}

/* OpenSSL has SipHash too, but only behind a context that it allocates for each use. */
uint64_t table_hash_with(const uint64_t key[2], const void *bytes, size_t size)
{
    uint64_t state[4] = {key[0] ^ 0x736f6d6570736575, key[1] ^ 0x646f72616e646f6d,
                         key[0] ^ 0x6c7967656e657261, key[1] ^ 0x7465646279746573};
    uint64_t word = 0;
    size_t done = 0;

    for (; size - done >= sizeof(word); done += sizeof(word)) {
        memcpy(&word, (const char *)bytes + done, sizeof(word));
        absorb(state, le64toh(word));
    }

    word = 0;
    if (size > done)
        memcpy(&word, (const char *)bytes + done, size - done);
    absorb(state, le64toh(word) | (uint64_t)size << 56);

    state[2] ^= 0xff;
    mix(state, 4);
    return state[0] ^ state[1] ^ state[2] ^ state[3];
}

unsigned table_hash(const void *bytes, size_t size)
{
    return (unsigned)table_hash_with(process_key, bytes, size);
}
