//! An open GPIO line or I/O block.

use std::{fmt, io};

use linewatch_core::config::wiring::{OutputConfig, SafeLevel};

use super::device::{Device, Place};
use super::gpio::{GpioError, Line};
use crate::modbus::client::{Client, ClientError};

/// Why a wire cannot be driven or read.
#[derive(Debug, thiserror::Error)]
pub enum PortError {
    /// It is a GPIO line's.
    #[error(transparent)]
    Gpio(#[from] GpioError),
    /// It is an I/O block's.
    #[error(transparent)]
    Block(#[from] ClientError),
}

impl PortError {
    /// Whether the device's other wires still work.
    pub(super) fn is_of_one_wire(&self) -> bool {
        matches!(self, Self::Block(ClientError::Refused(_)))
    }

    pub(super) fn describe(&self, subject: impl fmt::Display) -> String {
        format!("{subject}: {self}")
    }
}

pub enum Port {
    Gpio(Line),
    Block(Client),
}

impl Port {
    /// A GPIO output begins at its safe level.
    pub fn open(device: &Device) -> Result<Self, PortError> {
        Ok(match (&device.place, device.outputs.first()) {
            (Place::Gpio(line), Some(output)) => {
                Self::Gpio(Line::output(line, is_high(output, output.safe == SafeLevel::On))?)
            }
            (Place::Gpio(line), None) => Self::Gpio(Line::input(line)?),
            (Place::Block(block), _) => {
                let address = block.socket_address().ok_or(ClientError::Connection(io::ErrorKind::InvalidInput.into()));
                Self::Block(Client::connect(address?, block.unit)?)
            }
        })
    }

    pub fn write(&mut self, output: &OutputConfig, is_on: bool) -> Result<(), PortError> {
        match self {
            Self::Gpio(line) => line.set(is_high(output, is_on))?,
            Self::Block(client) => client.write_coil(output.coil.unwrap_or_default(), is_high(output, is_on))?,
        }
        Ok(())
    }

    pub fn write_safe(&mut self, output: &OutputConfig) -> Result<(), PortError> {
        self.write(output, output.safe == SafeLevel::On)
    }

    pub fn is_high(&mut self, address: u16) -> Result<bool, PortError> {
        Ok(match self {
            Self::Gpio(line) => line.is_high()?,
            Self::Block(client) => client.read_input(address)?,
        })
    }
}

fn is_high(output: &OutputConfig, is_on: bool) -> bool {
    is_on != output.active_low
}
