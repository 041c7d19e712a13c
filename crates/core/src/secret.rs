//! Passwords and where they come from.
