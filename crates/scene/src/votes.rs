//! The class of a track, which single frames may get wrong.

use std::sync::Arc;

/// The summed weights of each class that a track has been given, the greatest first.
#[derive(Debug, Default)]
pub struct Votes(Vec<(Arc<str>, f64)>);

impl Votes {
    pub fn add(&mut self, class: &Arc<str>, weight: f32) {
        match self.0.iter_mut().find(|(known, _)| known == class) {
            Some((_, sum)) => *sum += f64::from(weight),
            None => self.0.push((class.clone(), weight.into())),
        }
        self.0.sort_by(|a, b| b.1.total_cmp(&a.1));
    }

    pub fn leader(&self) -> Option<&Arc<str>> {
        self.0.first().map(|(class, _)| class)
    }
}
