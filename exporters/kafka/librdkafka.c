#include "exporters/kafka/librdkafka.h"

#include <dlfcn.h>
#include <stdbool.h>

struct librdkafka rdkafka;

int librdkafka_load(struct diag *diag)
{
    bool is_whole = true;

    void *library = dlopen("librdkafka.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return diag_fail(diag, -ENOENT, "cannot load librdkafka (Debian's librdkafka1): %s",
                         dlerror());

#define LIBRDKAFKA_FIND(name) \
    is_whole &= (rdkafka.name = dlsym(library, "rd_kafka_" #name)) != NULL;
    LIBRDKAFKA_FUNCTIONS(LIBRDKAFKA_FIND)

    return is_whole ? 0 : diag_fail(diag, -ENOTSUP, "the system's librdkafka is too old");
}
