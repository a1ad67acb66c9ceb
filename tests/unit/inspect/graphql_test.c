#include <string.h>

#include "tests/unit/inspect/asking.h"

#define JSON "Content-Type: application/json"
#define BARE "Content-Type: application/graphql"
#define HASH_OF_A "460c3a93211614ac783c0f1d1bbbcb45a6da87d6421b5c0771772588f1015ff8"
#define PERSISTED(hash) "'extensions':{'persistedQuery':{'version':1,'sha256Hash':'" hash "'}}"

static struct policy *policy;

static void set_up(void)
{
    policy = load(ENTRY "graphql: [deny: query __schema, allow: query *, approve: mutation pay]");
}

static void tear_down(void)
{
    policy_free(policy);
}

TestSuite(graphql, .init = set_up, .fini = tear_down);

static void expect_documents(const char *const (*cases)[2], size_t count)
{
    for (size_t i = 0; i < count; i++)
        expect_summary(policy, &(struct question){"POST /", BARE, requoted(cases[i][0])},
                       cases[i][1]);
}

Test(graphql, root_fields_are_found_however_they_are_written)
{
    static const char *const cases[][2] = {
        {"{a b{c}}", "allow: query a, query b"},
        {"\xef\xbb\xbf query Q($a:[Int!]!=[1 -2.5e3]@x)@y{a(b:{c:$a d:'\\u{1F600}\\n'})}",
         "allow: query a"},
        {"{query mutation:on fragment}", "allow: query query, query on, query fragment"},
        {"{a:__schema{types{name}} __typename}", "deny: query __schema, __typename"},
        {"mutation{pay:drop}", "deny: mutation drop"},
        {"mutation{a:pay b:pay}", "approve: mutation pay, mutation pay"},
        {"mutation{...A} fragment A on M{...on M{...@skip(if:true){...B}}} fragment B on "
         "Query{drop}",
         "deny: mutation drop"},
        {"{a{...F}} fragment F on A{__schema}", "allow: query a"},
        {"# query {\r\nmutation{drop} # }", "deny: mutation drop"},
        {"mutation{pay(a:'}#') drop}", "deny: mutation pay, mutation drop"},
        {"mutation{pay(a:''' ') drop(a:' ''' b:['''c'''])}", "approve: mutation pay"},
        {"mutation{pay(a:'\\\\') drop(a:'')}", "deny: mutation pay, mutation drop"},
        {"'query' mutation{drop}", "deny: mutation drop"},
        {"subscription{a}", "deny: subscription a"},
    };

    expect_documents(cases, ARRAY_SIZE(cases));
}

Test(graphql, a_document_that_is_not_sure_is_denied)
{
    static const char *const cases[][2] = {
        {"", "unreadable: every server"},
        {"{}", "unreadable: every server"},
        {"{a", "unreadable: every server"},
        {"{a(b:'\\u{110000}')}", "unreadable: every server"},
        {"{a(b:01)}", "unreadable: every server"},
        {"{a(b:1c:2)}", "unreadable: every server"},
        {"{a(b:'\\x')}", "unreadable: every server"},
        {"{a(b:'\n')}", "unreadable: every server"},
        {"\\u006dutation{drop}", "unreadable: every server"},
        {"MUTATION{drop}", "unreadable: every server"},
        {"{a} extend type Query{b:Int}", "unreadable: every server"},
        {"{a #\u2028 __schema\n}", "unreadable: every server"},
        {"{a #\r(b:'\n__schema #')\n}", "unreadable: every server"},
        {"{a(b:'''\\\\''') __schema(b:''')}", "unreadable: every server"},
        {"{a(b:['''x'''' '])}", "unreadable: every server"},
        {"mutation{pay(a:'''x\\''''') drop(b:1 #'''\n)}", "unreadable: every server"},
        {"mutation{pay(a:'''\\''') drop(a:''')}", "unreadable: every server"},
        {"mutation{pay(a:['''x']) drop(b:['y'''])}", "unreadable: in a variable"},
        {"{a #\f__schema\n}", "unreadable: control character"},
        {"{a} mutation{drop}", "unreadable: one name"},
        {"query A{a} mutation B{drop}", "unreadable: several operations"},
        {"{...A} fragment A on Q{a} fragment A on Q{__schema}", "unreadable: one name"},
        {"{...A}", "unreadable: does not define"},
        {"{...A} fragment A on Q{...B} fragment B on Q{...A}", "unreadable: circle"},
        {"fragment A on Q{a}", "unreadable: no such operation"},
    };

    expect_documents(cases, ARRAY_SIZE(cases));
}

Test(graphql, the_work_is_bounded)
{
    enum {
        LEVELS = 60,
        MANY = 2000,
        VERY_MANY = 60000
    };
    AUTO_BUFFER struct buffer text = BUFFER(INSPECTION_MAX_BODY);
    static const struct {
        const char *part;
        size_t count;
        const char *summary;
    } cases[] = {
        {"a{", MANY, "unreadable: nested"},
        {"a ", MANY, "too_many: 1,024"},
        {"a:a ", VERY_MANY, "unreadable: tokens"},
        {"a}{", MANY, "unreadable: definitions"},
    };

    buffer_format(&text, "{...F0} fragment F%d on Q{a}", LEVELS);
    for (int i = 0; i < LEVELS; i++)
        buffer_format(&text, "fragment F%d on Q{...F%d ...F%d}", i, i + 1, i + 1);
    expect_summary(policy, &(struct question){"POST /", BARE, buffer_slice(&text)},
                   "allow: query a");

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        buffer_truncate(&text, 1);
        for (size_t j = 0; j < cases[i].count; j++)
            buffer_append(&text, slice_of(cases[i].part));
        buffer_append_byte(&text, '}');
        expect_summary(policy, &(struct question){"POST /", BARE, buffer_slice(&text)},
                       cases[i].summary);
    }
}

Test(graphql, a_mutation_cannot_pass_as_a_query)
{
    static const char *const cases[][4] = {
        {"POST /", JSON, "{'query':'query A{a} mutation B{b}','operationName':'A'}",
         "allow: query a"},
        {"POST /", JSON, "{'query':'query A{a} mutation B{b}','operationName':'B'}",
         "deny: mutation b"},
        {"POST /", JSON, "{'query':'query A{a} mutation A{b}','operationName':'A'}",
         "unreadable: one name"},
        {"POST /", JSON, "{'query':'query A{a} mutation{b}','operationName':'A'}",
         "unreadable: several"},
        {"POST /", JSON, "{'query':'{a}','operationName':'B'}", "unreadable: no such"},
        {"POST /", JSON, "{'query':'{a}','operationName':null,'variables':null}", "allow: query a"},
        {"POST /", JSON, "[{'query':'{a}'},{'query':'\\u006dutation{b}'}]",
         "deny: query a, mutation b"},
        {"POST /", JSON, "{'query':'mutation{b}','query':'{a}'}", "unreadable: twice"},
        {"POST /", JSON, "{'query':'{a}','Query':'mutation{b}'}", "unreadable: beside"},
        {"POST /", JSON, "{'query':'{a}','documentId':'7'}", "unreadable: beside"},
        {"POST /", JSON, "{'query':'{a}','extensions':{'operationId':'7'}}",
         "unreadable: extension"},
        {"POST /", JSON, "{" PERSISTED(HASH_OF_A) "}", "unreadable: with its text"},
        {"POST /", JSON, "{'query':'{b}'," PERSISTED(HASH_OF_A) "}", "unreadable: hash"},
        {"POST /", JSON, "{'query':'{a}'," PERSISTED(HASH_OF_A) "}", "allow: query a"},
        {"POST /?query=mutation{b}", JSON, "{'query':'{a}'}", "unreadable: both"},
        {"POST /?operationName=B", JSON, "{'query':'query A{a} mutation B{b}','operationName':'A'}",
         "unreadable: both"},
        {"POST /?operationName=A&key=1", JSON, "{'query':'query A{a}','operationName':'A'}",
         "allow: query a"},
        {"POST /?doc_id=7", JSON, "{'query':'{a}'}", "unreadable: server keeps"},
        {"POST /", "Content-Type: application/x-www-form-urlencoded", "{'query':'{a}'}",
         "unreadable: Content-Type"},
        {"POST /", "Content-Type: multipart/form-data; boundary=a", "", "unreadable: Content-Type"},
        {"GET /?query=query+A%7Ba%7D&operationName=&variables=%7B%7D", "", "", "allow: query a"},
        {"GET /?query=mutation{pay}", "", "", "unreadable: with POST"},
        {"GET /?query={a}&%71uery=mutation{b}", "", "", "unreadable: repeated"},
        {"GET /?query={a}&query[]=mutation{b}", "", "", "unreadable: repeated"},
        {"GET /?query={a}&x=1;query=mutation{b}", "", "", "unreadable: semicolon"},
        {"GET /?query={a(b:%22%25%C3%A9%22)}&key=%", "", "", "allow: query a"},
        {"GET /?query={a(b:\"%22)}%23%ZZ\")__schema{a}}", "", "", "unreadable: percent"},
        {"GET /?query={a(b:\"%u0022)__schema(b:%u0022\")}", "", "", "unreadable: percent"},
        {"GET /?query={a(b:\"%22)}%23%C3\xa9\")__schema{a}}", "", "", "unreadable: percent"},
        {"GET /?query={a}%23%2", "", "", "unreadable: percent"},
        {"GET /?query={a}", JSON, "{'query':'mutation{b}'}", "unreadable: only a POST"},
        {"GET /", "", "", "unreadable: missing"},
        {"PUT /", JSON, "{'query':'{a}'}", "unreadable: HTTP method"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        expect_summary(policy, &(struct question){cases[i][0], cases[i][1], requoted(cases[i][2])},
                       cases[i][3]);
}

Test(graphql, a_refusal_has_errors_for_each_request)
{
#define ERRORS \
    "{'errors':[{'extensions':{'code':'FORBIDDEN','reason':'no_rule_matched','rule':" \
    "'egress[0].graphql'},'message':'No.'}]}"
    struct slice batch = requoted("[{'query':'{a}'},{'query':'mutation{b}'}]");
    struct slice hash = requoted("{" PERSISTED(HASH_OF_A) "}");

    cr_expect_str_eq(refusal_of(policy, &(struct question){"POST /", JSON, batch}),
                     requoted("403 [" ERRORS "," ERRORS "]").data);
    cr_expect(strstr(refusal_of(policy, &(struct question){"POST /", JSON, hash}),
                     "200 {\"errors\":[{\"extensions\":{\"code\":\"PERSISTED_QUERY_NOT_SUPPORTED"));
}

Test(graphql, an_approver_sees_the_document_and_its_variables)
{
    AUTO_INSPECTION struct inspection inspection;
    struct slice body = requoted("{'query':'mutation($a:A){pay(a:$a)}',"
                                 "'variables':{'a':[0.10000000000000001,'\\u00e9',{}]}}");

    cr_assert_eq(ask(policy, &(struct question){"POST /", JSON, body}, &inspection), 0);
    cr_expect_str_eq(inspection.shown.data,
                     requoted("mutation($a:A){pay(a:$a)}\n'variables': {\n  'a': [\n"
                              "    0.10000000000000001,\n    '\u00e9',\n    {}\n  ]\n}\n")
                         .data);
}
