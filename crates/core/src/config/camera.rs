//! The `camera` table.
