//! The `http` table.
