//! The real governor and scheduler against a model of a board's power and heat.

mod plant;
mod scenario;
mod trial;

pub use plant::{Constants, Hardware, Plant, Setting, Weather};
pub use scenario::Scenario;
pub use trial::{Outcome, Point, Policy, Trial};
