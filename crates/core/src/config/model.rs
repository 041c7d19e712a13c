//! The `model` table.
