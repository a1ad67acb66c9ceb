#include <criterion/criterion.h>

#include "exporters/kafka/destination.h"

Test(kafka_destination, scrubs_a_secret_whole_in_part_and_where_two_overlap)
{
    static const char *const cases[][2] = {
        {"beginning at: token=hunter2hunter2", "beginning at:*********************"},
        {"cut short: principal=x tok", "cut short: ***************"},
        {"abcprincipal=x.", "**************."},
        {"<abc> <ab", "<***> <ab"},
        {"keyweir-user is unknown", "keyweir-user is unknown"},
    };
    struct message call = {
        .parts = {SLICE("audit"), SLICE("lifecycle"),
                  SLICE("psasl.username\0keyweir-user\0"
                        "ssasl.password\0abc\0"
                        "sssl.key.password\0cprincip\0"
                        "ssasl.oauthbearer.config\0principal=x token=hunter2hunter2\0")},
    };
    AUTO(destination) struct destination *destination = destination_new(&call);

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct diag told;

        diag_set(&told, "%s", cases[i][0]);
        destination_scrub(destination, told.text);
        cr_assert_str_eq(told.text, cases[i][1]);
    }
}
