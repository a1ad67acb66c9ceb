/* A real desk on a node with no kernel or helpers: the tests hold the helpers' ends. */
#pragma once

#include "tests/unit/config/support.h"
#include "userspace/approvals/desk.h"
#include "userspace/ipc/petition.h"

#define OFFICE_SANDBOXES 3
#define OFFICE_POLICY(approver) \
    "{version: 1, egress: [{host: api.test, http: [{approve: POST /pay" approver "}, " \
    "{approve: POST /drop}, {review: POST /note}]}]}"

/* The rules of that policy, as bits. */
enum {
    PAY = 1 << 0,
    DROP = 1 << 1,
    NOTE = 1 << 2,
};

struct office {
    struct config *config;
    struct node node;
    struct sandbox sandboxes[OFFICE_SANDBOXES]; /* the last is the second worker's */
    struct desk *desk;
    uint64_t last_ticket;
};

extern struct office office;
extern const struct author office_root;

/* In the current folder. A suite's .fini is office_close(), and its .init config_folder_enter(). */
void office_open(const char *config);
void office_reopen(void);
void office_close(void);

void office_set_policy(size_t sandbox, const char *text);

/* Requests with the same `what` are identical. */
struct petition office_draft(size_t sandbox, unsigned rules, unsigned what);

/* Lets the desk take what has been sent to it. */
void office_work(void);

/* The next answer for the first worker; it fails the test if there is none. */
struct petition_answer office_answer(void);
bool office_is_silent(void);

/* Sends it, and gives the answer. */
struct petition_answer office_send(const struct petition *petition);
struct petition_answer office_ask(size_t sandbox, unsigned rules, unsigned what);

/* As the exporter would. */
void office_take_minutes(void);

void office_withdraw(uint64_t ticket);
void office_approve(const char *id, const char *terms);

/* A text at a dotted path in the approval, good until the next call. */
const char *office_read(const char *id, const char *path);
size_t office_count(const char *state);
