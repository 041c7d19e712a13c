//! The agent's own files in the state folder. Everything here waits for the disk.

pub mod collected;
pub mod coverage_record;
pub mod last_run;
pub mod records;
pub mod snapshots;
pub mod views;
