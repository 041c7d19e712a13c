//! Tensors as ONNX stores them.

use std::cell::RefCell;
use std::error::Error;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Component, Path};

use half::{bf16, f16};
use rten_onnx::onnx::{DataLocation, DataType, GraphProto, TensorProto};
use sha2::{Digest, Sha256};

use super::{MAX_MODEL_BYTES, TensorError, checked_elements, open_limited};
use crate::LoadError;
use crate::graph::{Tensor, TensorData};

pub(crate) fn is_float(element: DataType) -> bool {
    matches!(element, DataType::FLOAT | DataType::FLOAT16 | DataType::BFLOAT16 | DataType::DOUBLE)
}

pub(crate) fn decode(proto: &TensorProto) -> Result<Tensor, TensorError> {
    let shape: Result<Vec<usize>, _> = proto.dims.iter().map(|&size| usize::try_from(size)).collect();
    let shape = shape.map_err(|_| TensorError::NegativeSize)?;
    let count = checked_elements(&shape)?;
    let element = proto.data_type.unwrap_or(DataType(0));
    let data = match &proto.raw_data {
        Some(bytes) => from_bytes(element, &bytes.borrow()),
        None => from_lists(element, proto),
    };
    let data = data.ok_or_else(|| TensorError::UnsupportedType(element.name().unwrap_or("unknown").into()))?;
    let stored = match &data {
        TensorData::Float(floats) => floats.len(),
        TensorData::Int(ints) => ints.len(),
    };
    if stored != count {
        return Err(TensorError::WrongLength { shape, stored });
    }
    Ok(Tensor { shape, data })
}

fn from_bytes(element: DataType, bytes: &[u8]) -> Option<TensorData> {
    fn each<const WIDTH: usize, T>(bytes: &[u8], convert: impl Fn([u8; WIDTH]) -> T) -> std::sync::Arc<[T]> {
        bytes.as_chunks().0.iter().map(|&chunk| convert(chunk)).collect()
    }
    use TensorData::{Float, Int};
    Some(match element {
        DataType::FLOAT => Float(each(bytes, f32::from_le_bytes)),
        DataType::FLOAT16 => Float(each(bytes, |chunk| f16::from_le_bytes(chunk).to_f32())),
        DataType::BFLOAT16 => Float(each(bytes, |chunk| bf16::from_le_bytes(chunk).to_f32())),
        DataType::DOUBLE => Float(each(bytes, |chunk| f64::from_le_bytes(chunk) as f32)),
        DataType::INT64 => Int(each(bytes, i64::from_le_bytes)),
        DataType::INT32 => Int(each(bytes, |chunk| i32::from_le_bytes(chunk).into())),
        DataType::INT8 => Int(each(bytes, |chunk| i8::from_le_bytes(chunk).into())),
        DataType::UINT8 | DataType::BOOL => Int(each(bytes, |[byte]| byte.into())),
        _ => return None,
    })
}

fn from_lists(element: DataType, proto: &TensorProto) -> Option<TensorData> {
    use TensorData::{Float, Int};
    let narrow = proto.int32_data.iter().copied();
    Some(match element {
        DataType::FLOAT => Float(proto.float_data.as_slice().into()),
        DataType::FLOAT16 => Float(narrow.map(|bits| f16::from_bits(bits as u16).to_f32()).collect()),
        DataType::DOUBLE => Float(proto.double_data.iter().map(|&double| double as f32).collect()),
        DataType::INT64 => Int(proto.int64_data.as_slice().into()),
        DataType::INT32 | DataType::INT8 | DataType::UINT8 | DataType::BOOL => Int(narrow.map(i64::from).collect()),
        _ => return None,
    })
}

/// Stores a tensor as `element` if that is one of the common types, and otherwise as 64-bit integers.
pub(crate) fn encode(name: &str, tensor: &Tensor, element: DataType) -> TensorProto {
    let ints =
        |width: usize| tensor.to_ints().iter().flat_map(|int| int.to_le_bytes().into_iter().take(width)).collect();
    let (element, bytes) = match element {
        DataType::FLOAT16 => {
            (element, tensor.to_floats().iter().flat_map(|&x| f16::from_f32(x).to_le_bytes()).collect())
        }
        _ if is_float(element) => (DataType::FLOAT, tensor.to_floats().iter().flat_map(|x| x.to_le_bytes()).collect()),
        DataType::INT8 | DataType::UINT8 | DataType::BOOL => (element, ints(1)),
        DataType::INT32 => (element, ints(4)),
        _ => (DataType::INT64, ints(8)),
    };
    TensorProto {
        name: Some(name.into()),
        dims: tensor.shape.iter().map(|&size| size as i64).collect(),
        data_type: Some(element),
        raw_data: Some(RefCell::new(bytes)),
        ..TensorProto::default()
    }
}

/// Reads the weights that lie in other files, which must be in the model's own folder.
pub(crate) struct External<'a> {
    pub model: Option<&'a Path>,
    /// The bytes of the model so far.
    pub total: u64,
    /// Their hash.
    pub digest: Sha256,
}

impl External<'_> {
    pub fn read_into(&mut self, graph: &mut GraphProto) -> Result<(), LoadError> {
        let mut tensors: Vec<&mut TensorProto> = graph.initializer.iter_mut().collect();
        for attribute in graph.node.iter_mut().flat_map(|node| &mut node.attribute) {
            tensors.extend(&mut attribute.t);
            attribute.g.iter_mut().try_for_each(|branch| self.read_into(branch))?;
        }
        for tensor in tensors.into_iter().filter(|tensor| tensor.data_location == Some(DataLocation::EXTERNAL)) {
            let entries = std::mem::take(&mut tensor.external_data);
            let entry = |key| entries.iter().find(|entry| entry.key.as_deref() == Some(key))?.value.as_deref();
            let location = Path::new(entry("location").unwrap_or_default());
            let bytes = self.read(location, entry("offset"), entry("length")).map_err(|error| {
                LoadError::Companion { path: location.into(), problem: format!("external weights: {error}") }
            })?;
            self.digest.update(&bytes);
            tensor.raw_data = Some(RefCell::new(bytes));
            tensor.data_location = None;
        }
        Ok(())
    }

    fn read(&mut self, location: &Path, offset: Option<&str>, length: Option<&str>) -> Result<Vec<u8>, Box<dyn Error>> {
        let elsewhere = "they load only from a file beside the model";
        let mut parts = location.components().filter(|part| *part != Component::CurDir);
        let (Some(model), Some(Component::Normal(name)), None) = (self.model, parts.next(), parts.next()) else {
            return Err(elsewhere.into());
        };
        let path = model.with_file_name(name);
        // A link counts as beside the model if it leads to where the model's own link does, as in Hugging Face's cache.
        if path.is_symlink() && path.canonicalize()?.parent() != model.canonicalize()?.parent() {
            return Err(elsewhere.into());
        }
        let mut file = open_limited(&path, MAX_MODEL_BYTES)?;
        let size = file.metadata()?.len();
        let offset: u64 = offset.map_or(Ok(0), str::parse)?;
        let length: u64 = length.map_or(Ok(size.saturating_sub(offset)), str::parse)?;
        if offset.saturating_add(length) > size {
            return Err("the file is truncated".into());
        }
        self.total += length;
        if self.total > MAX_MODEL_BYTES {
            return Err(format!("the model is over the limit of {} MiB", MAX_MODEL_BYTES >> 20).into());
        }
        let mut bytes = Vec::new();
        file.seek(SeekFrom::Start(offset))?;
        file.take(length).read_to_end(&mut bytes)?;
        Ok(bytes)
    }
}
