//! What the command lines of `bench` and `size` share.

use std::fmt::Display;
use std::ops::RangeInclusive;

use serde::Serialize;

use crate::failure::Failure;

/// A parser of a number in `range`.
pub fn number_in(range: RangeInclusive<f64>) -> impl Fn(&str) -> Result<f64, String> + Clone {
    move |text| {
        let number = text.trim().parse().ok().filter(|number| range.contains(number));
        number.ok_or_else(|| format!("expected a number from {} to {}", range.start(), range.end()))
    }
}

pub fn print(result: &(impl Serialize + Display), json: bool) -> Result<(), Failure> {
    let text = if json { serde_json::to_string(result).map_err(Failure::failed)? + "\n" } else { result.to_string() };
    crate::output::print(text)
}
