//! Objects, rules and counts, drawn on RGB pixels: for `--annotate` and for marked snapshots.

mod canvas;
mod objects;
mod rules;
mod shapes;

pub use crate::canvas::Canvas;
