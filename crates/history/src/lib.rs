//! What happened and when, in SQLite.
