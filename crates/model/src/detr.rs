//! The former place of [`crate::published::detr`].

/// [`crate::published::detr::to_onnx`], with its error in words.
#[deprecated(note = "use `published::detr::to_onnx`")]
pub fn to_onnx(safetensors: &[u8]) -> Result<Vec<u8>, String> {
    crate::published::detr::to_onnx(safetensors).map_err(|error| error.to_string())
}
