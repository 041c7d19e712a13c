//! The agent: the process that holds all state and keeps reporting.
//!
//! It owns the cameras' tracks, the store, the configuration in use and the vision worker. It starts no service and
//! names none: MQTT, the page and the watchdog's client each watch it through a [`Handle`], and change it through
//! [`Handle::execute`].
//!
//! `control` makes every decision. It is handed the time and does no I/O, so it is tested without waiting. `runtime`
//! feeds it on the tracking thread, and carries out what it decides on other threads.

mod camera;
pub mod clock;
mod command;
mod config_edit;
mod control;
mod drops;
mod error;
mod handle;
mod host;
mod inspector;
mod runtime;
mod setup;
mod state;
mod unsent_alarms;

pub use camera::{Camera, Downtime};
pub use command::{Command, CommandError, ModelOffer, Outcome, Preview, Sender};
pub use control::{CameraCounts, ModelLabels, Progress, Stop, TrackedFrame};
pub use error::Error;
pub use handle::Handle;
pub use host::{Host, HostError};
pub use inspector::{AnalysedFrame, Decision, Inspector, InspectorOutput};
pub use runtime::{Agent, StoppedAgent, this_program};
pub use setup::{StoredRevision, check_surroundings, read_in_force};
