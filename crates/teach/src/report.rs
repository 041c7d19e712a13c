//! What teaching tells of its work and of its result.

use serde::Serialize;

/// How far teaching is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct Progress {
    /// What it is doing.
    pub stage: Stage,
    /// The steps of this stage that are done.
    pub done: usize,
    /// All its steps.
    pub total: usize,
}

/// The stages of teaching, in order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    /// The backbone runs on each picture.
    Learning,
    /// The patches to keep are chosen, if there are too many.
    Choosing,
    /// Each picture is scored against the other parts.
    Scoring,
}

/// What was taught, and how the pictures fare under the limit.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Report {
    /// The kind of backbone.
    pub backbone: &'static str,
    /// The engine that ran it.
    pub engine: &'static str,
    /// The width and height at which it sees a picture.
    pub size: [usize; 2],
    /// How many different parts were taught.
    pub parts: usize,
    /// The patches that they had.
    pub patches: usize,
    /// The patches that the model keeps.
    pub memory: usize,
    /// The score that the limit would have under the usual one, so 0.5 unless it was moved.
    pub limit: f32,
    /// Each taught picture, scored against the other parts. The worst is first.
    pub good: Vec<Scored>,
    /// The pictures that the usual limit rejects although they were given as good. The worst is first.
    pub odd: Vec<String>,
    /// Whether their parts were left out of the model.
    pub odd_dropped: bool,
    /// The pictures that were left out because they repeat another exactly.
    pub repeated: Vec<String>,
    /// Each known defect. The worst is first.
    pub defects: Vec<Scored>,
}

/// A picture's judgement.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Scored {
    /// Its name.
    pub picture: String,
    /// From 0 to 1.
    pub score: f32,
    /// Whether that is under 0.5.
    pub ok: bool,
}
