//! The `mqtt` table.
