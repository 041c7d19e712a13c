//! Events and counters on disk: the outbox.
