//! A tag's value and unit.

use std::borrow::Cow;

use serde::Serialize;

/// A tag's value. Each tag always has the same variant, which holds `None` when the reading cannot be had.
#[derive(Debug, Clone, PartialEq)]
pub enum Value<'a> {
    /// Yes or no.
    Flag(Option<bool>),
    /// A whole number.
    Integer(Option<u64>),
    /// A measurement. It is always finite.
    Number(Option<f64>),
    /// Text.
    Text(Option<Cow<'a, str>>),
    /// Any number of names, in order.
    Names(Vec<&'a str>),
}

impl<'a> Value<'a> {
    pub(super) fn flag(value: impl Into<Option<bool>>) -> Self {
        Self::Flag(value.into())
    }

    pub(super) fn integer(value: impl Into<Option<u64>>) -> Self {
        Self::Integer(value.into())
    }

    pub(super) fn number(value: impl Into<Option<f64>>) -> Self {
        Self::Number(value.into().filter(|value| value.is_finite()))
    }

    pub(super) fn text(value: impl Into<Option<&'a str>>) -> Self {
        Self::Text(value.into().map(Cow::Borrowed))
    }

    /// An enum's variant, spelt as in the JSON of `health`.
    pub(super) fn variant(value: impl Serialize) -> Self {
        match serde_json::to_value(value) {
            Ok(serde_json::Value::String(name)) => Self::Text(Some(name.into())),
            _ => Self::Text(None),
        }
    }
}

/// What a number is measured in.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unit {
    /// Degrees Celsius.
    Celsius,
    /// Watts.
    Watts,
    /// Joules.
    Joules,
    /// Hertz.
    Hertz,
    /// Seconds.
    Seconds,
    /// From 0 to 100.
    Percent,
    /// Frames a second.
    FramesPerSecond,
}

impl Unit {
    /// What is written after the number.
    pub fn symbol(self) -> &'static str {
        match self {
            Self::Celsius => "°C",
            Self::Watts => "W",
            Self::Joules => "J",
            Self::Hertz => "Hz",
            Self::Seconds => "s",
            Self::Percent => "%",
            Self::FramesPerSecond => "fps",
        }
    }
}
