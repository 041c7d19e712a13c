//! DETR with a ResNet-50 (Carion and others, arXiv 2005.12872), from its published weights to an ONNX file.

use std::f32::consts::{FRAC_PI_2, TAU};

use super::WeightsError;
use super::layers::{Layers, NodeResult};
use super::weights::Weights;
use crate::contract::coco_names_by_id;
use crate::graph::Tensor;
use crate::{Attribute::*, OnnxWriter};

const INPUT: &str = "pixel_values";
/// Height and width unless the user sets others: the smallest height it was trained on, shaped like a camera's picture.
const USUAL_SIZE: &str = "[480, 800]";
const BACKBONE: &str = "model.backbone.conv_encoder.model";
const BLOCKS_PER_STAGE: [usize; 4] = [3, 4, 6, 3];
const LAYERS: usize = 6;
const HEADS: i64 = 8;
/// The numbers in one token.
const WIDTH: usize = 256;
const EPSILON: f32 = 1e-5;

/// Builds the network around the weights in a safetensors file. Its height and width are left free.
pub fn to_onnx(safetensors: &[u8]) -> Result<Vec<u8>, WeightsError> {
    let weights = Weights::new(safetensors)?;
    let mut onnx = OnnxWriter::new(INPUT, &[1, 3, 0, 0], 17);
    let mut detr = Detr { net: Layers { weights: &weights, onnx: &mut onnx } };
    let features = detr.backbone()?;
    let positions = detr.positions(&features);
    let memory = detr.encoder(&features, &positions)?;
    let queries = detr.decoder(&memory, &positions)?;
    let logits = detr.net.linear("class_labels_classifier", &queries)?;
    let mut boxes = queries;
    for (layer, activation) in ["Relu", "Relu", "Sigmoid"].into_iter().enumerate() {
        let raw = detr.net.linear(&format!("bbox_predictor.layers.{layer}"), &boxes)?;
        boxes = detr.net.node(activation, &[&raw]);
    }
    onnx.output(&logits, "logits");
    onnx.output(&boxes, "pred_boxes");
    onnx.describe("imgsz", USUAL_SIZE);
    onnx.describe("names", &format!("{:?}", coco_names_by_id()));
    onnx.describe("license", "Apache-2.0");
    Ok(onnx.finish())
}

struct Detr<'a> {
    net: Layers<'a>,
}

impl Detr<'_> {
    /// The picture to a map with one token for every 32 by 32 pixels.
    fn backbone(&mut self) -> NodeResult {
        let mut map = self.net.stem([&format!("{BACKBONE}.conv1"), &format!("{BACKBONE}.bn1")], INPUT)?;
        for (stage, blocks) in (1..).zip(BLOCKS_PER_STAGE) {
            for block in 0..blocks {
                let stride = if stage > 1 && block == 0 { 2 } else { 1 };
                let name = format!("{BACKBONE}.layer{stage}.{block}");
                map = self.net.residual_block(&name, &map, &[1, stride, 1], block == 0)?;
            }
        }
        let [weights, bias] =
            [("weight", 4), ("bias", 1)].map(|(part, rank)| self.net.stored("model.input_projection", part, rank));
        Ok(self.net.onnx.node("Conv", &[&map, &weights?, &bias?], &[("kernel_shape", Ints(&[1; 2]))]))
    }

    /// Each token's place as sines and cosines: of its line in the first half, and of its column in the second.
    fn positions(&mut self, map: &str) -> String {
        let shape = self.net.node("Shape", &[map]);
        let shape = self.net.onnx.node("Cast", &[&shape], &[("to", Int(1))]);
        let zero = self.net.floats(&[], |_| 0.0);
        let one = self.net.floats(&[], |_| 1.0);
        let mut angles = self.net.floats(&[WIDTH], |item| (item % 2) as f32 * FRAC_PI_2);
        for (half, spread) in [&[-1, 1, 1][..], &[-1, 1]].into_iter().enumerate() {
            let axis = self.net.onnx.constant(&Tensor::from_ints(&[], [2 + half as i64]));
            let size = self.net.node("Gather", &[&shape, &axis]);
            let indices = self.net.node("Range", &[&zero, &size, &one]);
            let counts = self.net.node("Add", &[&indices, &one]);
            let fractions = self.net.node("Div", &[&counts, &size]);
            let fractions = self.net.reshape(&fractions, spread);
            let frequencies = self.net.floats(&[WIDTH], |item| match (item / (WIDTH / 2), item % (WIDTH / 2)) {
                (own, within) if own == half => TAU / 10_000_f32.powf((within / 2) as f32 / (WIDTH / 4) as f32),
                _ => 0.0,
            });
            let phases = self.net.node("Mul", &[&fractions, &frequencies]);
            angles = self.net.node("Add", &[&angles, &phases]);
        }
        let waves = self.net.node("Sin", &[&angles]);
        self.net.reshape(&waves, &[1, -1, WIDTH as i64])
    }

    fn encoder(&mut self, map: &str, positions: &str) -> NodeResult {
        let mut tokens = self.net.tokens(map);
        for layer in (0..LAYERS).map(|layer| format!("model.encoder.layers.{layer}")) {
            tokens = self.attention(&format!("{layer}.self_attn"), [&tokens, positions], [&tokens, positions])?;
            tokens = self.feed_forward(&layer, &tokens)?;
        }
        Ok(tokens)
    }

    fn decoder(&mut self, memory: &str, positions: &str) -> NodeResult {
        let learned = self.net.weights.get("model.query_position_embeddings.weight", 2)?;
        let mut queries = self.net.floats(&[1, learned.shape[0], WIDTH], |_| 0.0);
        let learned = self.net.onnx.constant(&learned);
        for layer in (0..LAYERS).map(|layer| format!("model.decoder.layers.{layer}")) {
            queries = self.attention(&format!("{layer}.self_attn"), [&queries, &learned], [&queries, &learned])?;
            queries = self.attention(&format!("{layer}.encoder_attn"), [&queries, &learned], [memory, positions])?;
            queries = self.feed_forward(&layer, &queries)?;
        }
        self.net.layer_norm("model.decoder.layernorm", &queries, EPSILON)
    }

    /// Each side is tokens and their positions, which steer the attention but are not part of the values.
    fn attention(&mut self, name: &str, targets: [&str; 2], sources: [&str; 2]) -> NodeResult {
        let query_input = self.net.node("Add", &targets);
        let key_input = self.net.node("Add", &sources);
        let [queries, keys, values] = [("q", query_input.as_str()), ("k", key_input.as_str()), ("v", sources[0])]
            .map(|(part, tokens)| self.net.linear(&format!("{name}.{part}_proj"), tokens));
        let joined = self.net.attention([&queries?, &keys?, &values?], [HEADS, WIDTH as i64 / HEADS]);
        let change = self.net.linear(&format!("{name}.out_proj"), &joined)?;
        let sum = self.net.node("Add", &[targets[0], &change]);
        self.net.layer_norm(&format!("{name}_layer_norm"), &sum, EPSILON)
    }

    fn feed_forward(&mut self, layer: &str, tokens: &str) -> NodeResult {
        let wide = self.net.linear(&format!("{layer}.fc1"), tokens)?;
        let wide = self.net.node("Relu", &[&wide]);
        let change = self.net.linear(&format!("{layer}.fc2"), &wide)?;
        let sum = self.net.node("Add", &[tokens, &change]);
        self.net.layer_norm(&format!("{layer}.final_layer_norm"), &sum, EPSILON)
    }
}
