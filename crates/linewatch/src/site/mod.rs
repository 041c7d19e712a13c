//! The agent's side of HTTP.
