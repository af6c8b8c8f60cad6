"""The audit trail: events, the sealed chain and its sinks."""
