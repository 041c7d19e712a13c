//! DETR with a ResNet-50 (Carion and others, arXiv 2005.12872), from its published weights to an ONNX file.

use std::f32::consts::{FRAC_PI_2, TAU};

use super::WeightsError;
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

/// The name of a value in the ONNX graph.
type NodeResult = Result<String, WeightsError>;

/// Builds the network around the weights in a safetensors file. Its height and width are left free.
pub fn to_onnx(safetensors: &[u8]) -> Result<Vec<u8>, WeightsError> {
    let mut detr = Detr { weights: Weights::new(safetensors)?, onnx: OnnxWriter::new(INPUT, &[1, 3, 0, 0], 17) };
    let features = detr.backbone()?;
    let positions = detr.positions(&features);
    let memory = detr.encoder(&features, &positions)?;
    let queries = detr.decoder(&memory, &positions)?;
    let logits = detr.linear("class_labels_classifier", &queries)?;
    let mut boxes = queries;
    for (layer, activation) in ["Relu", "Relu", "Sigmoid"].into_iter().enumerate() {
        let raw = detr.linear(&format!("bbox_predictor.layers.{layer}"), &boxes)?;
        boxes = detr.node(activation, &[&raw]);
    }
    let mut onnx = detr.onnx;
    onnx.output(&logits, "logits");
    onnx.output(&boxes, "pred_boxes");
    onnx.describe("imgsz", USUAL_SIZE);
    onnx.describe("names", &format!("{:?}", coco_names_by_id()));
    onnx.describe("license", "Apache-2.0");
    Ok(onnx.finish())
}

struct Detr<'a> {
    weights: Weights<'a>,
    onnx: OnnxWriter,
}

impl Detr<'_> {
    fn node(&mut self, operator: &str, inputs: &[&str]) -> String {
        self.onnx.node(operator, inputs, &[])
    }

    fn stored(&mut self, layer: &str, part: &str, rank: usize) -> NodeResult {
        Ok(self.onnx.constant(&self.weights.get(&format!("{layer}.{part}"), rank)?))
    }

    fn floats(&mut self, shape: &[usize], number: impl Fn(usize) -> f32) -> String {
        self.onnx.constant(&Tensor::from_floats(shape, (0..shape.iter().product()).map(number).collect::<Vec<_>>()))
    }

    fn reshape(&mut self, value: &str, shape: &[i64]) -> String {
        let shape = self.onnx.ints(shape);
        self.node("Reshape", &[value, &shape])
    }

    fn normalised_convolution(&mut self, [convolution, norm]: [&str; 2], input: &str, stride: i64) -> NodeResult {
        let weights = self.weights.get(&format!("{convolution}.weight"), 4)?;
        let side = weights.shape[3] as i64;
        let weights = self.onnx.constant(&weights);
        let window =
            [("kernel_shape", Ints(&[side; 2])), ("strides", Ints(&[stride; 2])), ("pads", Ints(&[side / 2; 4]))];
        let raw = self.onnx.node("Conv", &[input, &weights], &window);
        let [scale, bias, mean, variance] =
            ["weight", "bias", "running_mean", "running_var"].map(|part| self.stored(norm, part, 1));
        Ok(self.node("BatchNormalization", &[&raw, &scale?, &bias?, &mean?, &variance?]))
    }

    /// The picture to a map with one token for every 32 by 32 pixels.
    fn backbone(&mut self) -> NodeResult {
        let stem = self.normalised_convolution([&format!("{BACKBONE}.conv1"), &format!("{BACKBONE}.bn1")], INPUT, 2)?;
        let stem = self.node("Relu", &[&stem]);
        let window = [("kernel_shape", Ints(&[3; 2])), ("strides", Ints(&[2; 2])), ("pads", Ints(&[1; 4]))];
        let mut map = self.onnx.node("MaxPool", &[&stem], &window);
        for (stage, blocks) in (1..).zip(BLOCKS_PER_STAGE) {
            for block in 0..blocks {
                let stride = if stage > 1 && block == 0 { 2 } else { 1 };
                map = self.bottleneck(&format!("{BACKBONE}.layer{stage}.{block}"), &map, stride, block == 0)?;
            }
        }
        let [weights, bias] =
            [("weight", 4), ("bias", 1)].map(|(part, rank)| self.stored("model.input_projection", part, rank));
        Ok(self.onnx.node("Conv", &[&map, &weights?, &bias?], &[("kernel_shape", Ints(&[1; 2]))]))
    }

    fn bottleneck(&mut self, name: &str, input: &str, stride: i64, widens: bool) -> NodeResult {
        let mut map = input.to_owned();
        let mut shortcut = input.to_owned();
        if widens {
            shortcut = self.normalised_convolution(
                [&format!("{name}.downsample.0"), &format!("{name}.downsample.1")],
                input,
                stride,
            )?;
        }
        for (step, stride) in [(1, 1), (2, stride), (3, 1)] {
            map = self.normalised_convolution(
                [&format!("{name}.conv{step}"), &format!("{name}.bn{step}")],
                &map,
                stride,
            )?;
            if step == 3 {
                map = self.node("Add", &[&map, &shortcut]);
            }
            map = self.node("Relu", &[&map]);
        }
        Ok(map)
    }

    /// Each token's place as sines and cosines: of its line in the first half, and of its column in the second.
    fn positions(&mut self, map: &str) -> String {
        let shape = self.node("Shape", &[map]);
        let shape = self.onnx.node("Cast", &[&shape], &[("to", Int(1))]);
        let zero = self.floats(&[], |_| 0.0);
        let one = self.floats(&[], |_| 1.0);
        let mut angles = self.floats(&[WIDTH], |item| (item % 2) as f32 * FRAC_PI_2);
        for (half, spread) in [&[-1, 1, 1][..], &[-1, 1]].into_iter().enumerate() {
            let axis = self.onnx.constant(&Tensor::from_ints(&[], [2 + half as i64]));
            let size = self.node("Gather", &[&shape, &axis]);
            let indices = self.node("Range", &[&zero, &size, &one]);
            let counts = self.node("Add", &[&indices, &one]);
            let fractions = self.node("Div", &[&counts, &size]);
            let fractions = self.reshape(&fractions, spread);
            let frequencies = self.floats(&[WIDTH], |item| match (item / (WIDTH / 2), item % (WIDTH / 2)) {
                (own, within) if own == half => TAU / 10_000_f32.powf((within / 2) as f32 / (WIDTH / 4) as f32),
                _ => 0.0,
            });
            let phases = self.node("Mul", &[&fractions, &frequencies]);
            angles = self.node("Add", &[&angles, &phases]);
        }
        let waves = self.node("Sin", &[&angles]);
        self.reshape(&waves, &[1, -1, WIDTH as i64])
    }

    fn encoder(&mut self, map: &str, positions: &str) -> NodeResult {
        let flat = self.reshape(map, &[1, WIDTH as i64, -1]);
        let mut tokens = self.onnx.node("Transpose", &[&flat], &[("perm", Ints(&[0, 2, 1]))]);
        for layer in (0..LAYERS).map(|layer| format!("model.encoder.layers.{layer}")) {
            tokens = self.attention(&format!("{layer}.self_attn"), [&tokens, positions], [&tokens, positions])?;
            tokens = self.feed_forward(&layer, &tokens)?;
        }
        Ok(tokens)
    }

    fn decoder(&mut self, memory: &str, positions: &str) -> NodeResult {
        let learned = self.weights.get("model.query_position_embeddings.weight", 2)?;
        let mut queries = self.floats(&[1, learned.shape[0], WIDTH], |_| 0.0);
        let learned = self.onnx.constant(&learned);
        for layer in (0..LAYERS).map(|layer| format!("model.decoder.layers.{layer}")) {
            queries = self.attention(&format!("{layer}.self_attn"), [&queries, &learned], [&queries, &learned])?;
            queries = self.attention(&format!("{layer}.encoder_attn"), [&queries, &learned], [memory, positions])?;
            queries = self.feed_forward(&layer, &queries)?;
        }
        self.layer_norm("model.decoder.layernorm", &queries)
    }

    /// Each side is tokens and their positions, which steer the attention but are not part of the values.
    fn attention(&mut self, name: &str, targets: [&str; 2], sources: [&str; 2]) -> NodeResult {
        let depth = WIDTH as i64 / HEADS;
        let query_input = self.node("Add", &targets);
        let key_input = self.node("Add", &sources);
        let mut by_head = |part: &str, tokens: &str, order: &[i64]| -> NodeResult {
            let projected = self.linear(&format!("{name}.{part}_proj"), tokens)?;
            let split = self.reshape(&projected, &[1, -1, HEADS, depth]);
            Ok(self.onnx.node("Transpose", &[&split], &[("perm", Ints(order))]))
        };
        let queries = by_head("q", &query_input, &[0, 2, 1, 3])?;
        let keys = by_head("k", &key_input, &[0, 2, 3, 1])?;
        let values = by_head("v", sources[0], &[0, 2, 1, 3])?;
        let scale = self.floats(&[], |_| (depth as f32).sqrt().recip());
        let queries = self.node("Mul", &[&queries, &scale]);
        let logits = self.node("MatMul", &[&queries, &keys]);
        let attention = self.onnx.node("Softmax", &[&logits], &[("axis", Int(-1))]);
        let mixed = self.node("MatMul", &[&attention, &values]);
        let mixed = self.onnx.node("Transpose", &[&mixed], &[("perm", Ints(&[0, 2, 1, 3]))]);
        let joined = self.reshape(&mixed, &[1, -1, WIDTH as i64]);
        let change = self.linear(&format!("{name}.out_proj"), &joined)?;
        let sum = self.node("Add", &[targets[0], &change]);
        self.layer_norm(&format!("{name}_layer_norm"), &sum)
    }

    fn feed_forward(&mut self, layer: &str, tokens: &str) -> NodeResult {
        let wide = self.linear(&format!("{layer}.fc1"), tokens)?;
        let wide = self.node("Relu", &[&wide]);
        let change = self.linear(&format!("{layer}.fc2"), &wide)?;
        let sum = self.node("Add", &[tokens, &change]);
        self.layer_norm(&format!("{layer}.final_layer_norm"), &sum)
    }

    fn linear(&mut self, name: &str, input: &str) -> NodeResult {
        let stored = self.weights.get(&format!("{name}.weight"), 2)?;
        let outputs = stored.shape[0];
        let inputs = stored.shape[1];
        let numbers = stored.to_floats();
        let weights = self.floats(&[inputs, outputs], |at| numbers[at % outputs * inputs + at / outputs]);
        let product = self.node("MatMul", &[input, &weights]);
        let bias = self.stored(name, "bias", 1)?;
        Ok(self.node("Add", &[&product, &bias]))
    }

    fn layer_norm(&mut self, name: &str, input: &str) -> NodeResult {
        let scale = self.stored(name, "weight", 1)?;
        let bias = self.stored(name, "bias", 1)?;
        Ok(self.node("LayerNormalization", &[input, &scale, &bias]))
    }
}
