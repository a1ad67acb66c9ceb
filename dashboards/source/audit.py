from dashboards.source.parts import (
    ANY_IS_BAD,
    ANY_IS_NOTABLE,
    FILLING,
    dashboard,
    graph,
    occurrences,
    quantiles,
    rate,
    stat,
    steps_of,
    total,
)

BACKLOG = "keyweir_kafka_lag_bytes{@} / keyweir_spool_limit_bytes{@}"


def worst(query: str) -> dict[str, str]:
    return {"{{instance}}": f"topk(10, {query})"}


DASHBOARD = dashboard(
    "audit",
    "Audit pipeline",
    "Is the record whole, and how far behind is it? From the kernel to the spool, the audit file "
    "and Kafka.",
    [
        stat("Events", "Stored in the spools.", rate("keyweir_events_stored_total{@}"), "ops"),
        stat(
            "Events lost",
            "Never recorded, or dropped from a spool before a sink had them, in the chosen range "
            "of time.",
            total("keyweir_events_lost_total{@}")
            + " + "
            + total("keyweir_events_undelivered_total{@}"),
            steps=ANY_IS_BAD,
        ),
        stat(
            "Gaps",
            "Gap events in the chosen range of time. Some are of unknown size.",
            total("keyweir_gaps_total{@}"),
            steps=ANY_IS_NOTABLE,
        ),
        stat(
            "Nodes that cannot write",
            "Their spool or audit file fails, or they refuse egress for want of a record.",
            "sum(clamp_max(keyweir_spool_failing{@} + keyweir_audit_file_failing{@} + "
            "keyweir_egress_refused{@}, 1))",
            steps=ANY_IS_BAD,
        ),
        stat(
            "Kafka lag",
            "The age of the oldest event that Kafka lacks, on any node.",
            "max(keyweir_kafka_lag_seconds{@})",
            "s",
            {None: "green", 60: "orange", 300: "red"},
        ),
        stat(
            "Spool used by backlog",
            "On the worst node. At 100% it drops events that Kafka lacks, or refuses egress.",
            f"max({BACKLOG})",
            "percentunit",
            FILLING,
        ),
    ],
    "Flow and loss",
    [
        graph(
            "Stored and delivered",
            "With Kafka on every node, the two should lie on each other.",
            "ops",
            {
                "stored": rate("keyweir_events_stored_total{@}"),
                "acknowledged by Kafka": rate("keyweir_kafka_delivered_events_total{@}"),
            },
        ),
        occurrences(
            "Lost",
            "By cause. `quota` is a sandbox's own flood, and costs no other its events.",
            {
                "{{cause}}": steps_of("keyweir_events_lost_total{@}", "cause"),
                "never reached {{sink}}": steps_of("keyweir_events_undelivered_total{@}", "sink"),
            },
        ),
        occurrences(
            "Gap events",
            "By cause. A helper's death shows only here, for nobody knows what it cost.",
            {"{{cause}}": steps_of("keyweir_gaps_total{@}", "cause")},
        ),
    ],
    "On the nodes",
    [
        graph(
            "The kernel's ring",
            "Records that the exporter has yet to read. File records are dropped from 62%.",
            "percentunit",
            worst("keyweir_bpf_ring_bytes{@} / keyweir_bpf_ring_limit_bytes{@}"),
        ),
        graph(
            "Spool size",
            "A spool keeps history up to its limit, so a full one is usual.",
            "bytes",
            {**worst("keyweir_spool_bytes{@}"), "limit": "min(keyweir_spool_limit_bytes{@})"},
        ),
        graph(
            "History in the spool",
            "The age of its oldest event, on the ten nodes with the least. A full spool can "
            "outlast an outage of about this long.",
            "s",
            {"{{instance}}": "bottomk(10, keyweir_spool_age_seconds{@})"},
        ),
        graph(
            "Audit file lag",
            "Stored events that the file has yet to get.",
            "short",
            worst("keyweir_audit_file_lag_events{@}"),
        ),
    ],
    "Kafka",
    [
        graph(
            "Lag in events",
            "Stored, and not yet acknowledged.",
            "short",
            worst("keyweir_kafka_lag_events{@}"),
        ),
        graph(
            "Lag in time",
            "The age of the oldest such event.",
            "s",
            worst("keyweir_kafka_lag_seconds{@}"),
        ),
        graph(
            "Connected nodes",
            "Of those that have Kafka in their configuration.",
            "short",
            {
                "configured": "sum(keyweir_kafka_enabled{@})",
                "connected": "sum(keyweir_kafka_connected{@})",
            },
        ),
    ],
    [
        graph(
            "Throughput",
            "Acknowledged events' size, before compression.",
            "Bps",
            {"acknowledged": rate("keyweir_kafka_delivered_bytes_total{@}")},
        ),
        graph(
            "Time to acknowledge",
            "From the producer to the brokers and back.",
            "s",
            quantiles("keyweir_kafka_delivery_duration_seconds"),
        ),
        occurrences(
            "Trouble",
            "Neither loses an event: it stays in the spool until it is acknowledged.",
            {
                "failed deliveries": steps_of("keyweir_kafka_delivery_failures_total{@}"),
                "producers replaced": steps_of("keyweir_kafka_producer_restarts_total{@}"),
            },
        ),
    ],
)
