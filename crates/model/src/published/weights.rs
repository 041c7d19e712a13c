//! The tensors of a safetensors file.

use safetensors::{Dtype, SafeTensors};

use crate::graph::Tensor;
use crate::onnx::checked_elements;

/// Why a file does not hold a network's weights.
#[derive(Debug, thiserror::Error)]
pub enum WeightsError {
    /// The file is truncated, or is something else.
    #[error("the weights are not a whole safetensors file: {0}")]
    Damaged(#[source] Box<dyn std::error::Error + Send + Sync>),
    /// The tensor of this name is absent, is not FP32 or has another rank.
    #[error("the weights {0} are missing or of another form")]
    Missing(String),
    /// The names in the file are those of no backbone that is known.
    #[error("the weights are neither a DINOv2 as Transformers saves it, nor a ResNet-18 or 34 as timm does")]
    NoBackbone,
}

pub(super) struct Weights<'a>(SafeTensors<'a>);

impl<'a> Weights<'a> {
    pub fn new(file: &'a [u8]) -> Result<Self, WeightsError> {
        SafeTensors::deserialize(file).map(Self).map_err(|error| WeightsError::Damaged(error.into()))
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.tensor(name).is_ok()
    }

    pub fn get(&self, name: &str, rank: usize) -> Result<Tensor, WeightsError> {
        let view = self.0.tensor(name).ok().filter(|view| {
            view.dtype() == Dtype::F32 && view.shape().len() == rank && checked_elements(view.shape()).is_ok()
        });
        let view = view.ok_or_else(|| WeightsError::Missing(name.into()))?;
        let numbers: Vec<f32> = view.data().as_chunks().0.iter().copied().map(f32::from_le_bytes).collect();
        Ok(Tensor::from_floats(view.shape(), numbers))
    }
}

#[cfg(test)]
mod tests {
    use safetensors::tensor::TensorView;

    use super::*;

    #[test]
    fn a_tensor_is_given_only_whole_and_in_the_form_asked_for() {
        let bytes = [1.5_f32, -2.0].map(f32::to_le_bytes);
        let view = |dtype| TensorView::new(dtype, vec![1, 2], bytes.as_flattened()).unwrap();
        let file = safetensors::serialize([("floats", view(Dtype::F32)), ("ints", view(Dtype::I32))], None).unwrap();
        let weights = Weights::new(&file).unwrap();
        assert_eq!(weights.get("floats", 2).unwrap().to_floats()[..], [1.5, -2.0]);
        for (name, rank) in [("floats", 1), ("ints", 2), ("absent", 2)] {
            assert!(matches!(weights.get(name, rank), Err(WeightsError::Missing(missing)) if missing == name));
        }
        for length in 0..file.len() {
            assert!(matches!(Weights::new(&file[..length]), Err(WeightsError::Damaged(_))), "{length}");
        }
    }
}
