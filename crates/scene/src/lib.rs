//! Tracks, zones and lines.
