/* `spool`, `audit` and `unrecorded_egress`. */
#include "tests/unit/config/support.h"

TestSuite(config_record, .init = config_folder_enter, .fini = config_folder_leave);

Test(config_record, by_default_the_spool_has_a_gibibyte_and_nothing_is_rotated_or_refused)
{
    AUTO(config) struct config *config = config_of("version: 1");

    cr_expect_eq(config->settings.spool_size, 1024 * 1024 * 1024);
    cr_expect(!config->settings.refuses_unrecorded && !config->audit.file &&
              !config->audit.max_size);
}

Test(config_record, every_key_is_read)
{
    AUTO(config)
    struct config *config = config_of("spool: {size: 2Mi}\n"
                                      "audit: {file: /log/audit, max_size: 64Ki}\n"
                                      "unrecorded_egress: refuse\n");
    AUTO(config) struct config *stream = config_of("audit: {file: '-'}");

    cr_expect_eq(config->settings.spool_size, 2 * 1024 * 1024);
    cr_expect(config->settings.refuses_unrecorded);
    cr_expect_str_eq(config->audit.file, "/log/audit");
    cr_expect(config->audit.max_size == 64 * 1024 && config->audit.keep == 5);
    cr_expect_str_eq(stream->audit.file, "-");
}

Test(config_record, what_would_not_do_what_it_says_is_refused)
{
    assert_config_refused("spool: {size: 1024}", "from 1Mi to 64Gi");
    assert_config_refused("spool: {size: 65Gi}", "from 1Mi to 64Gi");
    assert_config_refused("spool: {max_size: 1Gi}", "size");
    assert_config_refused("audit: {max_size: 100}", "from 64Ki to 1Ti");
    assert_config_refused("audit: {file: a, keep: 3}", "`keep` needs `max_size`");
    assert_config_refused("audit: {max_size: 1Mi, keep: 0}", "from 1 to 1000");
    assert_config_refused("audit: {file: '-', max_size: 1Mi}", "cannot be rotated");
    assert_config_refused("unrecorded_egress: true", "refuse");
}
