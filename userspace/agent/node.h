/* The agent's core: the kernel programs, the gateway and the two helpers, and sandboxes on them. */
#pragma once

#include "userspace/agent/gateway.h"
#include "userspace/agent/helper.h"
#include "userspace/agent/sandbox.h"

struct node {
    struct helper proxy;
    struct helper exporter;
    struct programs *programs;
    struct gateway gateway;
    uint32_t last_id;
    helper_notice *on_notice;
    void *context;
};

struct node_settings {
    const struct netns *edge; /* holds the sandboxes' host-side interfaces */
    unsigned capacity;
    struct slice roots; /* PEM */
    int audit;          /* or -1 */
};

/* `on_notice` gets the first of each distinct denial or failure, and each gap. */
void node_init(struct node *node, helper_notice *on_notice, void *context);

/* A step of its own, so that the helpers can start up while the caller does other work. */
MUST_CHECK int node_start_helpers(struct node *node, struct diag *diag);

MUST_CHECK int node_open(struct node *node, const struct node_settings *settings,
                         struct diag *diag);

/* Call it after any failure too. Interfaces that are still attached stay closed. */
void node_close(struct node *node);

/*
 * On success the policy is in force, the sensors are watching and the interface is up. Call
 * node_detach() whenever the sandbox has an id afterwards, even if this failed.
 */
MUST_CHECK int node_attach(struct node *node, struct sandbox *sandbox, struct diag *diag);

/* Stops the sensors, so that they do not report the runtime's own leaving. */
void node_unwatch(struct node *node, const struct sandbox *sandbox);

/* Closes the interface: no packet passes from here on. */
void node_cut_off(struct node *node, const struct sandbox *sandbox);

/* Closes the interface and completes the record. It fails if the record is not whole. */
MUST_CHECK int node_detach(struct node *node, const struct sandbox *sandbox,
                           const struct sandbox_ending *ending, struct sandbox_summary *summary,
                           struct diag *diag);
