//! Networks that describe each patch of a picture, for models that are built around them.

use super::layers::Layers;
use super::weights::Weights;
use super::{WeightsError, dinov2, resnet};
use crate::OnnxWriter;
use crate::contract::IMAGENET;

#[derive(Clone, Copy)]
enum Kind {
    Dinov2,
    ResNet,
}

/// The weights of a DINOv2, or of a ResNet-18 or 34.
pub struct Backbone<'a> {
    weights: Weights<'a>,
    kind: Kind,
}

impl<'a> Backbone<'a> {
    /// Tells the kind by the names in a safetensors file.
    pub fn new(safetensors: &'a [u8]) -> Result<Self, WeightsError> {
        let weights = Weights::new(safetensors)?;
        let kind = if weights.has(dinov2::CLASS_TOKEN) && !weights.has("embeddings.register_tokens") {
            Kind::Dinov2
        } else if weights.has(resnet::LAST_STAGE) && !weights.has(resnet::BOTTLENECK) {
            Kind::ResNet
        } else {
            return Err(WeightsError::NoBackbone);
        };
        Ok(Self { weights, kind })
    }

    /// The kind of network, for people.
    pub fn name(&self) -> &'static str {
        match self.kind {
            Kind::Dinov2 => "DINOv2",
            Kind::ResNet => "ResNet",
        }
    }

    /// The pixels along each side of a patch.
    pub fn patch_side(&self) -> usize {
        match self.kind {
            Kind::Dinov2 => dinov2::PATCH_SIDE,
            Kind::ResNet => resnet::PATCH_SIDE,
        }
    }

    /// Adds the network to a model of opset 17, behind an RGB `picture` from 0 to 1 with `grid` columns and rows of
    /// patches. Gives two values of `[1, patches, channels]`: from the middle of the network, and from deeper in it.
    pub fn write(&self, onnx: &mut OnnxWriter, picture: &str, grid: [usize; 2]) -> Result<[String; 2], WeightsError> {
        let mut net = Layers { weights: &self.weights, onnx };
        let [mean, deviation] = IMAGENET.map(|each| net.floats(&[1, 3, 1, 1], |channel| each[channel]));
        let centred = net.node("Sub", &[picture, &mean]);
        let standard = net.node("Div", &[&centred, &deviation]);
        match self.kind {
            Kind::Dinov2 => dinov2::features(&mut net, &standard, grid),
            Kind::ResNet => resnet::features(&mut net, &standard),
        }
    }
}
