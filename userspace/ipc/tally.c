#include "userspace/ipc/tally.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "userspace/base/clock.h"

#define SEALS (F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_SEAL)

#define MICROSECONDS(count) (1000ull * (count))
#define MILLISECONDS(count) (NANOSECONDS_PER_MILLISECOND * (count))
#define SECONDS(count) (NANOSECONDS_PER_SECOND * (count))

const uint64_t histogram_bounds[HISTOGRAM_BOUND_COUNT] = {
    MICROSECONDS(50),  MICROSECONDS(100),  MICROSECONDS(250),  MICROSECONDS(500),
    MILLISECONDS(1),   MICROSECONDS(2500), MILLISECONDS(5),    MILLISECONDS(10),
    MILLISECONDS(25),  MILLISECONDS(50),   MILLISECONDS(100),  MILLISECONDS(250),
    MILLISECONDS(500), SECONDS(1),         MILLISECONDS(2500), SECONDS(5),
    SECONDS(10),       SECONDS(30),        SECONDS(60),        SECONDS(300),
    SECONDS(3600),     SECONDS(4 * 3600),  SECONDS(24 * 3600),
};

static struct tally private_tally;
struct tally *tally = &private_tally;

void histogram_observe(struct histogram *histogram, uint64_t nanoseconds)
{
    size_t bucket = 0;

    while (bucket < HISTOGRAM_BOUND_COUNT && nanoseconds > histogram_bounds[bucket])
        bucket++;

    histogram->counts[bucket]++;
    histogram->microseconds += (nanoseconds + MICROSECONDS(1) / 2) / MICROSECONDS(1);
}

static void count_credential(struct proxy_tally *counts, struct slice name)
{
    char padded[TALLY_NAME_SIZE] = {0};

    name = slice_head(name, sizeof(padded));
    memcpy(padded, name.data, name.size);

    for (size_t i = 0; i < TALLY_MAX_CREDENTIALS; i++) {
        struct credential_tally *slot = &counts->credentials[i];

        if (slot->uses == 0)
            memcpy(slot->name, padded, sizeof(padded));
        if (memcmp(slot->name, padded, sizeof(padded)) == 0) {
            __atomic_store_n(&slot->uses, slot->uses + 1, __ATOMIC_RELEASE);
            return;
        }
    }
    counts->other_credential_uses++;
}

void tally_count_event(struct proxy_tally *counts, const struct audit_event *event)
{
    const struct event_facts *facts = &event->facts;
    struct slice credential = event->text[EVENT_CREDENTIAL];

    counts->events[facts->kind][facts->action][facts->reason]++;
    if (facts->kind == EVENT_HTTP && facts->action != EVENT_HELD && credential.size > 0)
        count_credential(counts, credential);
}

int tally_create(const struct tally **view)
{
    AUTO_FD int fd = memfd_create("tally", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0 || ftruncate(fd, sizeof(struct tally)) < 0 || fcntl(fd, F_ADD_SEALS, SEALS) < 0)
        return -errno;

    void *memory = mmap(NULL, sizeof(struct tally), PROT_READ, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED)
        return -errno;

    *view = memory;
    return MOVE_FD(fd);
}

void tally_unmap(const struct tally *view)
{
    munmap((void *)view, sizeof(*view));
}

void tally_adopt(int fd)
{
    struct stat status;
    int seals = fcntl(fd, F_GET_SEALS);

    if (seals < 0 || (seals & SEALS) != SEALS || fstat(fd, &status) < 0 ||
        status.st_size != sizeof(struct tally))
        return;

    void *memory = mmap(NULL, sizeof(struct tally), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (memory != MAP_FAILED)
        tally = memory;
    close(fd);
}
