#include <criterion/criterion.h>

#include "userspace/base/auto.h"
#include "userspace/base/hostname.h"

Test(hostname, has_one_canonical_form)
{
    const char *const pairs[][2] = {
        {"OK.test.", "ok.test"},
        {"_srv.a-b.test", "_srv.a-b.test"},
        {"198.51.100.7", "198.51.100.7"},
        {"[2001:DB8:0::1]", "2001:db8::1"},
        {"[::ffff:198.51.100.7]", "198.51.100.7"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(pairs); i++) {
        struct hostname hostname;

        cr_assert(hostname_parse(slice_of(pairs[i][0]), &hostname), "%s", pairs[i][0]);
        cr_assert_str_eq(hostname.text, pairs[i][1]);
    }
}

Test(hostname, refuses_what_another_parser_could_read_differently)
{
    const struct slice refused[] = {
        SLICE(""),          SLICE("."),           SLICE("ok.test.."),
        SLICE(".ok.test"),  SLICE("[ok.test]"),   SLICE("bad.test\0.ok.test"),
        SLICE("a b.test"),  SLICE("2130706433"),  SLICE("0x7f.0x1"),
        SLICE("127.1"),     SLICE("0177.0.0.1"),  SLICE("[198.51.100.7]"),
        SLICE("ok.test%2"), SLICE("2001:db8::1"), SLICE("user@ok.test"),
    };

    for (size_t i = 0; i < ARRAY_SIZE(refused); i++) {
        struct hostname hostname;

        cr_assert_not(hostname_parse(refused[i], &hostname), "%s", refused[i].data);
    }
}

Test(hostname, takes_the_port_of_an_authority)
{
    struct hostname hostname;
    uint16_t port = 443;

    cr_assert(hostname_parse_authority(SLICE("[2001:db8::1]"), &hostname, &port));
    cr_assert_eq(port, 443);
    cr_assert(hostname_parse_authority(SLICE("ok.test:8443"), &hostname, &port));
    cr_assert_eq(port, 8443);
    cr_assert_not(hostname_parse_authority(SLICE("ok.test:0"), &hostname, &port));
    cr_assert_not(hostname_parse_authority(SLICE("ok.test:65536"), &hostname, &port));
}

Test(address, ranges_hold_only_their_own_version)
{
    struct address_range range;
    struct address inside = address_from_v4(0x0a14ff01);
    struct address outside = address_from_v4(0x0a150001);

    cr_assert(address_range_parse(SLICE("10.20.1.2/16"), &range));
    struct address_text text = address_range_format(&range);
    cr_assert_str_eq(text.text, "10.20.0.0/16");
    cr_assert(address_range_contains(&range, &inside));
    cr_assert_not(address_range_contains(&range, &outside));

    cr_assert(address_range_parse(SLICE("::/0"), &range));
    cr_assert_not(address_range_contains(&range, &inside));
    cr_assert_not(address_range_parse(SLICE("10.0.0.0/33"), &range));
}
