//! The ways in which a tensor's numbers are held in memory.

use crate::kernel::literal;

/// The 256 numbers of a quantised tensor: a byte from -128 to 127 stands for `(byte - zero) * scale`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Levels {
    pub scale: f32,
    pub zero: i8,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Encoding {
    /// FP32. Integers are kept so too, which is exact up to 2^24.
    Float,
    Half,
    Byte(Levels),
}

impl Encoding {
    /// The size of one number.
    pub fn bytes(self) -> usize {
        match self {
            Self::Float => 4,
            Self::Half => 2,
            Self::Byte(_) => 1,
        }
    }

    /// The numbers in 16 bytes.
    pub fn per_octet(self) -> usize {
        16 / self.bytes()
    }

    /// The `Coding` of `kernels/common.cuh` for a map.
    pub fn coding(self) -> String {
        match self {
            Self::Byte(Levels { scale, zero }) => format!("(Coding{{true, {}, {zero}.0f}})", literal(scale)),
            _ => "(Coding{false, 1.0f, 0.0f})".to_owned(),
        }
    }
}
