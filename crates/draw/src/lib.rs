//! Objects, rules and counts, drawn on RGB pixels: for `--annotate` and for marked snapshots.

mod canvas;
mod heat;
mod objects;
mod rules;
mod shapes;

pub use crate::canvas::Canvas;
