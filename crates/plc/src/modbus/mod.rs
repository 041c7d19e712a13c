//! Modbus TCP: the node's own registers and their server, and a client for I/O blocks.

pub mod client;
mod encoding;
pub mod frame;
pub mod layout;
pub mod map;
pub mod registers;
pub mod server;
#[cfg(test)]
mod tests;

pub use self::encoding::to_shown;
