//! Modbus TCP: a server, and a client for I/O blocks.

pub mod client;
pub mod frame;
pub mod server;
