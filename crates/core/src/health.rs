//! The health message.
