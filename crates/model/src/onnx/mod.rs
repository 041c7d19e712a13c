//! The ONNX file format: reading it safely, and writing what general runtimes are given.

mod framing;
mod order;
mod runnable;
mod splice;
pub(crate) mod tensor;
pub(crate) mod writer;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

pub(crate) use order::{names_read, needed_nodes};
use rten_onnx::onnx::{DataType, ModelProto, NodeProto, OperatorSetIdProto, ValueInfoProto};
pub(crate) use runnable::{INPUT_NAME, runnable, tensor_info};
pub(crate) use splice::{Splice, rename};

use crate::LoadError;

/// The most bytes in a model, with its external weights.
pub(crate) const MAX_MODEL_BYTES: u64 = 1 << 30;
/// The most nodes in a file.
pub(crate) const MAX_NODES: usize = 50_000;
/// The most elements in one tensor.
pub(crate) const MAX_ELEMENTS: usize = 1 << 27;
/// The most axes of one tensor.
pub(crate) const MAX_RANK: usize = 8;

/// Opens a regular file of at most `limit` bytes. A pipe or device could block or never end.
pub(crate) fn open_limited(path: &Path, limit: u64) -> io::Result<File> {
    let metadata = std::fs::metadata(path)?;
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    if metadata.len() > limit {
        return Err(io::Error::other(format!(
            "its {} bytes are over the limit of {} MiB",
            metadata.len(),
            limit >> 20
        )));
    }
    File::open(path)
}

/// Reads a model file, but only the start of one that is plainly something else.
pub(crate) fn read(path: &Path) -> Result<Vec<u8>, LoadError> {
    let mut file = open_limited(path, MAX_MODEL_BYTES)?;
    let mut bytes = Vec::new();
    file.by_ref().take(256).read_to_end(&mut bytes)?;
    framing::check_start(&bytes)?;
    file.read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Decodes a file that may be anything.
pub(crate) fn parse(bytes: &[u8]) -> Result<ModelProto, LoadError> {
    framing::check_start(bytes)?;
    framing::check_fields(bytes)?;
    ModelProto::parse_buf(bytes).map_err(LoadError::damaged)
}

/// The version of the standard operators.
pub(crate) fn opset(opsets: &[OperatorSetIdProto]) -> i64 {
    opsets.iter().find(|opset| is_standard(opset.domain.as_deref())).and_then(|opset| opset.version).unwrap_or(0)
}

pub(crate) fn is_standard(domain: Option<&str>) -> bool {
    matches!(domain, None | Some("" | "ai.onnx"))
}

/// Nodes need not have names, but their outputs do.
pub(crate) fn display_name(node: &NodeProto) -> String {
    node.name.iter().chain(&node.output).find(|name| !name.is_empty()).cloned().unwrap_or_default()
}

/// Why a tensor is refused.
#[derive(Debug, thiserror::Error)]
pub(crate) enum TensorError {
    #[error("a tensor of {0} axes is over the limit of {MAX_RANK}")]
    TooManyAxes(usize),
    #[error("a tensor of shape {0:?} is over the limit of {MAX_ELEMENTS} elements")]
    TooManyElements(Vec<usize>),
    #[error("a tensor has a negative size")]
    NegativeSize,
    #[error("tensors of type {0} are not supported")]
    UnsupportedType(String),
    #[error("a tensor of shape {shape:?} holds {stored} elements")]
    WrongLength { shape: Vec<usize>, stored: usize },
}

/// The number of elements in a shape that is within the limits.
pub(crate) fn checked_elements(shape: &[usize]) -> Result<usize, TensorError> {
    // An empty axis must not hide huge ones, whose product strides still take.
    let bound = shape.iter().try_fold(1_usize, |count, &size| count.checked_mul(size.max(1)));
    if shape.len() > MAX_RANK {
        Err(TensorError::TooManyAxes(shape.len()))
    } else if bound.is_none_or(|count| count > MAX_ELEMENTS) {
        Err(TensorError::TooManyElements(shape.into()))
    } else {
        Ok(shape.iter().product())
    }
}

/// An input or output as the file declares it.
#[derive(Debug, Clone)]
pub(crate) struct Port {
    pub name: String,
    pub element: DataType,
    /// `None` for a free axis.
    pub shape: Vec<Option<usize>>,
}

impl Port {
    pub fn new(info: &ValueInfoProto) -> Self {
        let tensor = info.r#type.as_ref().and_then(|kind| kind.tensor_type.as_ref());
        let axes = tensor.and_then(|tensor| tensor.shape.as_ref()).map_or(&[][..], |shape| &shape.dim);
        Self {
            name: info.name.clone().unwrap_or_default(),
            element: tensor.and_then(|tensor| tensor.elem_type).unwrap_or(DataType::FLOAT),
            shape: axes.iter().map(|axis| usize::try_from(axis.dim_value?).ok().filter(|&size| size > 0)).collect(),
        }
    }
}

impl std::fmt::Display for Port {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let axes: Vec<_> = self.shape.iter().map(|size| size.map_or("?".into(), |size| size.to_string())).collect();
        write!(formatter, "{:?} [{}]", self.name, axes.join(", "))
    }
}
