//! The forms in which a file takes its picture.
//!
//! Every engine is given `[1, 3, height, width]` floats. A file that wants something else gets a few nodes in front
//! that make it of those, so no engine knows of forms.

pub(crate) mod batch;

use std::collections::HashSet;

use rten_onnx::onnx::{DataType, GraphProto, NodeProto};

use crate::graph::Tensor;
use crate::onnx::{INPUT_NAME, Port, Splice, tensor};
use crate::{Attribute, LoadError};

/// The shares of red, green and blue in grey, as OpenCV and Pillow take them when they read a training picture.
const LUMA: [f32; 3] = [0.299, 0.587, 0.114];
/// The largest fixed batch. Loading runs it once at its full size.
const MAX_FIXED_BATCH: usize = 32;

/// How the file itself takes its picture.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct InputForm {
    /// It has one channel rather than three.
    pub is_grey: bool,
    /// Its axes are `[batch, height, width, channels]`.
    pub has_channels_last: bool,
    /// Its samples are bytes from 0 to 255 rather than floats.
    pub takes_bytes: bool,
    /// The batch that it was exported for, which is 1 if that is free.
    pub batch: usize,
}

impl Default for InputForm {
    fn default() -> Self {
        Self { is_grey: false, has_channels_last: false, takes_bytes: false, batch: 1 }
    }
}

/// The input that takes the picture.
pub(crate) struct PictureInput {
    pub name: String,
    pub form: InputForm,
    /// The width and height, where they are fixed.
    pub size: [Option<usize>; 2],
    element: DataType,
}

impl PictureInput {
    /// Finds it among a graph's inputs, and gives the others too.
    pub fn find(source: &GraphProto) -> Result<(Self, Vec<Port>), LoadError> {
        let weights: HashSet<_> = source.initializer.iter().filter_map(|tensor| tensor.name.as_deref()).collect();
        let mut ports: Vec<Port> =
            source.input.iter().map(Port::new).filter(|port| !weights.contains(port.name.as_str())).collect();
        // A mask beside a colour picture looks like a grey one.
        let Some(picture) = ports.iter().filter_map(Self::new).min_by_key(|picture| picture.form.is_grey) else {
            let list: Vec<_> = ports.iter().take(6).map(Port::to_string).collect();
            return Err(LoadError::NotDetector(format!(
                "this is no detector of a known kind: none of its inputs ({}) is a picture. That is floats or unsigned \
                 bytes in 1 or 3 channels, as [batch, channels, height, width] or [batch, height, width, channels]",
                list.join(", ")
            )));
        };
        if picture.form.batch > MAX_FIXED_BATCH {
            return Err(LoadError::TooLarge(format!(
                "its fixed batch of {} is over the limit of {MAX_FIXED_BATCH}. Export it with a batch of 1, or a free one",
                picture.form.batch
            )));
        }
        ports.retain(|port| port.name != picture.name);
        Ok((picture, ports))
    }

    fn new(port: &Port) -> Option<Self> {
        let (channels, has_channels_last, size) = match port.shape[..] {
            [_, Some(channels @ (1 | 3)), height, width] => (channels, false, [width, height]),
            [_, height, width, Some(channels @ (1 | 3))] => (channels, true, [width, height]),
            [_, None, height, width] => (3, false, [width, height]),
            _ => return None,
        };
        let takes_bytes = port.element == DataType::UINT8;
        let form =
            InputForm { is_grey: channels == 1, has_channels_last, takes_bytes, batch: port.shape[0].unwrap_or(1) };
        let picture = Self { name: port.name.clone(), form, size, element: port.element };
        (takes_bytes || tensor::is_float(port.element)).then_some(picture)
    }

    /// The nodes that compute this input from the engines' own, with the picture `copies` times in its batch.
    pub fn adapter(&self, copies: usize) -> Vec<NodeProto> {
        let mut splice = Splice::new(&self.name);
        let mut value = INPUT_NAME.to_owned();
        if self.form.is_grey {
            let shares = splice.constant(&Tensor::from_floats(&[1, 3, 1, 1], LUMA));
            value = splice.node("Conv", &[&value, &shares], &[("kernel_shape", Attribute::Ints(&[1, 1]))]);
        }
        if copies > 1 {
            let shape = splice.ints(&[copies as i64, 1, 1, 1]);
            value = splice.node("Expand", &[&value, &shape], &[]);
        }
        if self.form.has_channels_last {
            value = splice.node("Transpose", &[&value], &[("perm", Attribute::Ints(&[0, 2, 3, 1]))]);
        }
        if self.form.takes_bytes {
            // The cast cuts toward zero, so this makes it round.
            let half = splice.float(0.5);
            value = splice.node("Add", &[&value, &half], &[]);
        }
        let result = splice.cast(&value, self.element);
        splice.rename(&result, &self.name);
        splice.nodes
    }
}
