//! The shape of the source: which crate may use which, and that no folders import each other in a circle.

#![allow(clippy::unwrap_used, reason = "a test helper fails by panicking")]

mod floors;
mod imports;
