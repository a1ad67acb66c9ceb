#include "proxy/hold/digest.h"

#include <endian.h>

void digester_add(struct digester *digester, struct slice bytes)
{
    if (!digester->context && !digester->failed) {
        digester->context = EVP_MD_CTX_new();
        digester->failed =
            !digester->context || !EVP_DigestInit_ex(digester->context, EVP_sha256(), NULL);
    }
    if (!digester->failed)
        digester->failed = !EVP_DigestUpdate(digester->context, bytes.data, bytes.size);
}

void digester_add_number(struct digester *digester, uint64_t number)
{
    uint64_t portable = htole64(number);

    digester_add(digester, SLICE_OF_OBJECT(portable));
}

void digester_add_text(struct digester *digester, struct slice text)
{
    digester_add_number(digester, text.size);
    digester_add(digester, text);
}

bool digester_finish(struct digester *digester, struct digest *digest)
{
    digester_add(digester, SLICE(""));
    bool is_made = !digester->failed && EVP_DigestFinal_ex(digester->context, digest->bytes, NULL);

    digester_release(digester);
    return is_made;
}

void digester_release(struct digester *digester)
{
    EVP_MD_CTX_free(MOVE(digester->context));
}
