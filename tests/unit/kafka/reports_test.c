#include <criterion/criterion.h>
#include <criterion/redirect.h>

#include "exporters/kafka/reports.h"

#define BATCH_SIZE 100000

static struct destination destination = {.topics = {"audit", "lifecycle"}};
static struct shipper shipper = {.destination = &destination, .tuning.batch_size = BATCH_SIZE};

static struct lane *add_lane(const char *uid)
{
    struct lane *lane = progress_find_or_add(&shipper.backlog.progress, slice_of(uid))->lanes;

    DL_APPEND(shipper.backlog.lanes, lane);
    return lane;
}

static void refuse(struct lane *lane, size_t size)
{
    reports_take(&shipper, &(struct parcel){lane, .size = size},
                 RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE);
}

Test(kafka_reports, blame_only_an_event_that_went_alone_and_only_its_own_record,
     .init = cr_redirect_stderr)
{
    struct lane *loud = add_lane("loud");
    struct lane *quiet = add_lane("quiet");

    refuse(loud, 7000);
    refuse(quiet, 1000);
    reports_conclude(&shipper);
    cr_assert(loud->refused_size == 0 && quiet->refused_size == 0);
    cr_assert_eq(shipper.batch_limit, 2000);

    refuse(loud, 7000);
    reports_conclude(&shipper);
    cr_assert(loud->refused_size == 7000 && quiet->refused_size == 0);

    shipper.tuning.batch_size = 2000;
    refuse(loud, 6000);
    refuse(quiet, 1000);
    reports_conclude(&shipper);
    cr_assert(loud->refused_size == 6000 && quiet->refused_size == 0);
    progress_clear(&shipper.backlog.progress);
}
