//! The privileged governor and recovery daemon.

fn main() {}
