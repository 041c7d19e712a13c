//! What the command lines of `bench` and `size` share.

use std::fmt::Display;
use std::ops::RangeInclusive;

use serde::Serialize;

use crate::failure::Failure;

#[derive(Debug, thiserror::Error)]
#[error("expected a number from {} to {}", .0.start(), .0.end())]
pub struct OutOfRange(RangeInclusive<f64>);

/// A parser of a number in `range`.
pub fn number_in(range: RangeInclusive<f64>) -> impl Fn(&str) -> Result<f64, OutOfRange> + Clone {
    move |text| {
        let number = text.trim().parse().ok().filter(|number| range.contains(number));
        number.ok_or_else(|| OutOfRange(range.clone()))
    }
}

pub fn print(result: &(impl Serialize + Display), json: bool) -> Result<(), Failure> {
    let text = if json { serde_json::to_string(result).map_err(Failure::failed)? + "\n" } else { result.to_string() };
    crate::output::print(text)
}
