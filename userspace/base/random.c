#include "userspace/base/random.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

void random_fill(void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = getrandom((char *)bytes + done, size - done, 0);

        if (got < 0 && errno != EINTR)
            abort();
        if (got > 0)
            done += (size_t)got;
    }
}

void random_string(char *out, size_t length, const char *alphabet)
{
    size_t choices = strlen(alphabet);
    size_t unbiased = (UCHAR_MAX + 1) / choices * choices;

    for (size_t done = 0; done < length;) {
        unsigned char draws[64];

        random_fill(draws, sizeof(draws));
        for (size_t i = 0; i < sizeof(draws) && done < length; i++) {
            if (draws[i] < unbiased)
                out[done++] = alphabet[draws[i] % choices];
        }
    }
    out[length] = '\0';
}
