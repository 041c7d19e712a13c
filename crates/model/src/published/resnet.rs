//! The middle stages of a ResNet-18 or 34 (He and others, arXiv 1512.03385), from weights under timm's names.

use super::WeightsError;
use super::layers::{Layers, NodeResult};
use crate::Attribute::Ints;

/// The stride of the third stage.
pub(super) const PATCH_SIDE: usize = 16;
pub(super) const LAST_STAGE: &str = "layer3.0.conv2.weight";
/// Only the deeper ResNets have a third convolution in a block.
pub(super) const BOTTLENECK: &str = "layer1.0.conv3.weight";

/// The second and third stage on the third's grid, each averaged over its neighbours as in PatchCore.
pub(super) fn features(net: &mut Layers<'_>, picture: &str) -> Result<[String; 2], WeightsError> {
    let stem = net.stem(["conv1", "bn1"], picture)?;
    let first = stage(net, "layer1", stem, 1)?;
    let second = stage(net, "layer2", first, 2)?;
    let third = stage(net, "layer3", second.clone(), 2)?;
    Ok([(second, 3, 2), (third, 2, 1)].map(|(map, side, stride)| {
        // A stride centres each output on its patch's top left corner. These windows move that to the middle.
        let window =
            [("kernel_shape", Ints(&[side; 2])), ("strides", Ints(&[stride; 2])), ("pads", Ints(&[0, 0, 1, 1]))];
        let pooled = net.onnx.node("AveragePool", &[&map], &window);
        net.tokens(&pooled)
    }))
}

fn stage(net: &mut Layers<'_>, name: &str, input: String, stride: i64) -> NodeResult {
    let blocks = (1..).take_while(|block| net.weights.has(&format!("{name}.{block}.conv1.weight"))).count();
    let first = net.residual_block(&format!("{name}.0"), &input, &[stride, 1], stride > 1)?;
    (1..=blocks).try_fold(first, |map, block| net.residual_block(&format!("{name}.{block}"), &map, &[1, 1], false))
}
