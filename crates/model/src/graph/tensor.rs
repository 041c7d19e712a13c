//! Tensors on the host.

use std::sync::Arc;

/// The kinds of number that the graph tells apart.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DataType {
    /// Any floating-point type.
    Float,
    /// Any integer type, and booleans as 0 and 1.
    Int,
}

/// Elements in row-major order. Cloning shares them.
#[derive(Debug, Clone, PartialEq)]
pub enum TensorData {
    /// Floating-point numbers, widened or narrowed to 32 bits.
    Float(Arc<[f32]>),
    /// Integers and booleans.
    Int(Arc<[i64]>),
}

/// An array with a shape.
#[derive(Debug, Clone, PartialEq)]
pub struct Tensor {
    /// The size of each axis. A scalar has none.
    pub shape: Vec<usize>,
    /// As many elements as the shape holds.
    pub data: TensorData,
}

impl Tensor {
    /// A tensor of floats.
    pub fn from_floats(shape: &[usize], data: impl Into<Arc<[f32]>>) -> Self {
        Self { shape: shape.to_vec(), data: TensorData::Float(data.into()) }
    }

    /// A tensor of integers.
    pub fn from_ints(shape: &[usize], data: impl Into<Arc<[i64]>>) -> Self {
        Self { shape: shape.to_vec(), data: TensorData::Int(data.into()) }
    }

    /// The elements as floats, converted if they are integers.
    pub fn to_floats(&self) -> Arc<[f32]> {
        match &self.data {
            TensorData::Float(floats) => floats.clone(),
            TensorData::Int(ints) => ints.iter().map(|&int| int as f32).collect(),
        }
    }

    /// The elements as integers, cut toward zero if they are floats.
    pub fn to_ints(&self) -> Arc<[i64]> {
        match &self.data {
            TensorData::Float(floats) => floats.iter().map(|&float| float as i64).collect(),
            TensorData::Int(ints) => ints.clone(),
        }
    }

    /// The kind of number.
    pub fn data_type(&self) -> DataType {
        match self.data {
            TensorData::Float(_) => DataType::Float,
            TensorData::Int(_) => DataType::Int,
        }
    }
}
