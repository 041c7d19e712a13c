//! The Modbus server, the handshake, and outputs and inputs, through the built program.

mod block;
mod gpu;
mod parts;
mod rig;
mod server;
mod station;
mod wiring;
