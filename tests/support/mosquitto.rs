//! A real Mosquitto on a free loopback port.
