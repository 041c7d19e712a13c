//! Events and counts.
