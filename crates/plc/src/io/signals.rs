//! The level of each output and input, for a person to look at.

use super::Io;
use super::device::{Listener, Place, Role};
use super::driver::{Wire, lock};

/// One wire.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Signal {
    /// An output's name, or what an input is used for.
    pub name: String,
    /// Where it is connected, in words.
    pub terminal: String,
    /// Otherwise it is an input.
    pub is_output: bool,
    /// Whether an output is on, or an input high. There is none while it cannot be driven or read.
    pub level: Option<bool>,
    /// How often it has gone on or high since its device was opened. It shows pulses that are too short to see.
    pub rises: u64,
}

impl Io {
    /// Every output, and every input that is in use.
    pub fn signals(&self) -> Vec<Signal> {
        let mut signals = Vec::new();
        for running in &self.running {
            let device = &running.device;
            let outputs = (device.outputs.iter().enumerate())
                .map(|(index, it)| (Wire::Output(index), it.name.clone(), "coil", it.coil.unwrap_or_default()));
            let inputs = (device.inputs.iter())
                .map(|(&address, listeners)| (Wire::Input(address), uses_of(listeners), "contact", address));
            for (wire, name, noun, address) in outputs.chain(inputs) {
                let terminal = match &device.place {
                    Place::Gpio(line) => format!("GPIO {line}"),
                    Place::Block(block) => format!("{}, {noun} {address}", block.name),
                };
                // The driver waits for this lock, so nothing is formatted under it.
                let known = {
                    let status = lock(&running.status);
                    status.levels.get(&wire).copied().filter(|_| !status.faults.contains_key(&Some(wire)))
                };
                signals.push(Signal {
                    name,
                    terminal,
                    is_output: matches!(wire, Wire::Output(_)),
                    level: known.map(|(level, _)| level),
                    rises: known.map_or(0, |(_, rises)| rises),
                });
            }
        }
        signals
    }
}

fn uses_of(listeners: &[Listener]) -> String {
    let uses = listeners.iter().map(|listener| match &listener.role {
        Role::Trigger { camera, inspection } => format!("trigger of {camera}/{inspection}"),
        Role::LineRunning => "line running".to_owned(),
    });
    uses.collect::<Vec<_>>().join(", ")
}
