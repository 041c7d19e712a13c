//! Signals to and from the line: the handshake, Modbus and GPIO.

pub mod modbus;
