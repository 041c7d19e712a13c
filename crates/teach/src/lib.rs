//! Pictures of good parts to an anomaly model, with no training run.
//!
//! A published backbone describes each patch of each picture at two depths. The model keeps a bounded memory of those
//! patches, and scores a picture by how far its worst patches are from their nearest in the memory. Each taught part
//! is scored against the others, and that sets the limit.
//!
//! A [`Teacher`] turns frames into [`Sample`]s, which [`Views`] and [`Crops`] pick from a video. It then gives the ONNX
//! file and a [`Report`]. Nothing here opens a source or writes a model.

mod crops;
mod error;
mod features;
mod layout;
mod limit;
mod memory;
mod network;
mod report;
mod sample;
mod scoring;
mod teacher;
mod views;

pub use linewatch_model::published::backbone::Backbone;

pub use self::crops::Crops;
pub use self::error::TeachError;
pub use self::layout::SIDES;
pub use self::limit::{ADVISED_PARTS, LEAST_PARTS, Limit};
pub use self::report::{Progress, Report, Scored, Stage};
pub use self::sample::{Part, Sample};
pub use self::teacher::{Options, Taught, Teacher};
pub use self::views::Views;
