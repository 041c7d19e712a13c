//! The `power` table.
