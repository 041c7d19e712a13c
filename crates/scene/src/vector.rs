//! A place, a move or a velocity, in fractions of the picture.

use std::ops::{Add, Mul, Sub};

use linewatch_core::config::rules::Point;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Vector {
    pub x: f32,
    pub y: f32,
}

impl Vector {
    pub const ZERO: Self = Self { x: 0.0, y: 0.0 };

    /// The median along each axis.
    pub fn median(vectors: &[Self]) -> Option<Self> {
        let last = vectors.len().checked_sub(1)?;
        let median = |axis: fn(&Self) -> f32| {
            let mut values: Vec<_> = vectors.iter().map(axis).collect();
            values.sort_unstable_by(f32::total_cmp);
            values[last / 2].midpoint(values[last.div_ceil(2)])
        };
        Some(Self { x: median(|vector| vector.x), y: median(|vector| vector.y) })
    }

    pub fn dot(self, other: Self) -> f32 {
        self.x * other.x + self.y * other.y
    }

    pub fn cross(self, other: Self) -> f32 {
        self.x * other.y - self.y * other.x
    }

    pub fn length(self) -> f32 {
        self.dot(self).sqrt()
    }

    pub fn abs(self) -> Self {
        Self { x: self.x.abs(), y: self.y.abs() }
    }

    /// As a multiple of `unit` along each axis.
    pub fn in_units(self, unit: Self) -> Self {
        Self { x: self.x / unit.x, y: self.y / unit.y }
    }
}

impl From<Point> for Vector {
    fn from([x, y]: Point) -> Self {
        Self { x, y }
    }
}

impl Add for Vector {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { x: self.x + other.x, y: self.y + other.y }
    }
}

impl Sub for Vector {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self { x: self.x - other.x, y: self.y - other.y }
    }
}

impl Mul<f32> for Vector {
    type Output = Self;

    fn mul(self, factor: f32) -> Self {
        Self { x: self.x * factor, y: self.y * factor }
    }
}
