//! Numbers as the values of options.

use std::ops::RangeInclusive;
use std::str::FromStr;

/// Why an option's value was refused.
#[derive(Debug, thiserror::Error)]
pub enum ValueError {
    #[error("{0:?} is not a number of the right kind")]
    NotANumber(String),
    #[error("expected {0} numbers")]
    WrongCount(usize),
    /// In the words that the configuration's own check has for it.
    #[error("{0}")]
    OutOfRange(String),
}

pub fn number<T: FromStr>(text: &str) -> Result<T, ValueError> {
    text.trim().parse().map_err(|_| ValueError::NotANumber(text.into()))
}

/// `COUNT` numbers, or one that stands for all.
pub fn numbers<T: FromStr + Copy, const COUNT: usize>(text: &str) -> Result<[T; COUNT], ValueError> {
    match text.split([',', 'x', 'X']).map(number).collect::<Result<Vec<T>, _>>()?[..] {
        [all] => Ok([all; COUNT]),
        ref list => list.try_into().map_err(|_| ValueError::WrongCount(COUNT)),
    }
}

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
