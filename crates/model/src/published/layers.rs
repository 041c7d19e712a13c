//! The layers that published networks share, each written with its weights under PyTorch's names.

use super::WeightsError;
use super::weights::Weights;
use crate::graph::Tensor;
use crate::{Attribute::*, OnnxWriter};

/// The name of a value in the ONNX graph.
pub(super) type NodeResult = Result<String, WeightsError>;

pub(super) struct Layers<'a> {
    pub weights: &'a Weights<'a>,
    pub onnx: &'a mut OnnxWriter,
}

impl Layers<'_> {
    pub fn node(&mut self, operator: &str, inputs: &[&str]) -> String {
        self.onnx.node(operator, inputs, &[])
    }

    pub fn stored(&mut self, layer: &str, part: &str, rank: usize) -> NodeResult {
        Ok(self.onnx.constant(&self.weights.get(&format!("{layer}.{part}"), rank)?))
    }

    pub fn floats(&mut self, shape: &[usize], number: impl Fn(usize) -> f32) -> String {
        self.onnx.constant(&Tensor::from_floats(shape, (0..shape.iter().product()).map(number).collect::<Vec<_>>()))
    }

    pub fn reshape(&mut self, value: &str, shape: &[i64]) -> String {
        let shape = self.onnx.ints(shape);
        self.node("Reshape", &[value, &shape])
    }

    pub fn transpose(&mut self, value: &str, order: &[i64]) -> String {
        self.onnx.node("Transpose", &[value], &[("perm", Ints(order))])
    }

    /// A map `[1, channels, height, width]` as `[1, height * width, channels]`.
    pub fn tokens(&mut self, map: &str) -> String {
        let flat = self.reshape(map, &[1, 0, -1]);
        self.transpose(&flat, &[0, 2, 1])
    }

    pub fn normalised_convolution(&mut self, [convolution, norm]: [&str; 2], input: &str, stride: i64) -> NodeResult {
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

    /// A ResNet's first layers, which leave a quarter of each side.
    pub fn stem(&mut self, names: [&str; 2], picture: &str) -> NodeResult {
        let stem = self.normalised_convolution(names, picture, 2)?;
        let stem = self.node("Relu", &[&stem]);
        let window = [("kernel_shape", Ints(&[3; 2])), ("strides", Ints(&[2; 2])), ("pads", Ints(&[1; 4]))];
        Ok(self.onnx.node("MaxPool", &[&stem], &window))
    }

    /// A ResNet's block: one convolution for each of `strides`, and a shortcut, which is projected if it `widens`.
    pub fn residual_block(&mut self, name: &str, input: &str, strides: &[i64], widens: bool) -> NodeResult {
        let mut map = input.to_owned();
        let mut shortcut = input.to_owned();
        if widens {
            let names = [0, 1].map(|step| format!("{name}.downsample.{step}"));
            shortcut = self.normalised_convolution([&names[0], &names[1]], input, strides.iter().product())?;
        }
        for (step, &stride) in (1..).zip(strides) {
            let names = ["conv", "bn"].map(|kind| format!("{name}.{kind}{step}"));
            map = self.normalised_convolution([&names[0], &names[1]], &map, stride)?;
            if step == strides.len() {
                map = self.node("Add", &[&map, &shortcut]);
            }
            map = self.node("Relu", &[&map]);
        }
        Ok(map)
    }

    pub fn linear(&mut self, name: &str, input: &str) -> NodeResult {
        self.flattened_linear(name, 2, input)
    }

    /// A linear layer whose weights have `rank` axes, all but the first of which run over the input.
    pub fn flattened_linear(&mut self, name: &str, rank: usize, input: &str) -> NodeResult {
        let stored = self.weights.get(&format!("{name}.weight"), rank)?;
        let outputs = stored.shape[0];
        let inputs = stored.shape[1..].iter().product();
        let numbers = stored.to_floats();
        let weights = self.floats(&[inputs, outputs], |at| numbers[at % outputs * inputs + at / outputs]);
        let product = self.node("MatMul", &[input, &weights]);
        let bias = self.stored(name, "bias", 1)?;
        Ok(self.node("Add", &[&product, &bias]))
    }

    pub fn layer_norm(&mut self, name: &str, input: &str, epsilon: f32) -> NodeResult {
        let scale = self.stored(name, "weight", 1)?;
        let bias = self.stored(name, "bias", 1)?;
        Ok(self.onnx.node("LayerNormalization", &[input, &scale, &bias], &[("epsilon", Float(epsilon))]))
    }

    /// Attention of `[heads, depth]` over projected queries, keys and values, each `[1, tokens, heads * depth]`.
    pub fn attention(&mut self, [queries, keys, values]: [&str; 3], [heads, depth]: [i64; 2]) -> String {
        let mut by_head = |tokens: &str, order: &[i64]| {
            let split = self.reshape(tokens, &[1, -1, heads, depth]);
            self.transpose(&split, order)
        };
        let queries = by_head(queries, &[0, 2, 1, 3]);
        let keys = by_head(keys, &[0, 2, 3, 1]);
        let values = by_head(values, &[0, 2, 1, 3]);
        let scale = self.floats(&[], |_| (depth as f32).sqrt().recip());
        let queries = self.node("Mul", &[&queries, &scale]);
        let logits = self.node("MatMul", &[&queries, &keys]);
        let attention = self.onnx.node("Softmax", &[&logits], &[("axis", Int(-1))]);
        let mixed = self.node("MatMul", &[&attention, &values]);
        let mixed = self.transpose(&mixed, &[0, 2, 1, 3]);
        self.reshape(&mixed, &[1, -1, heads * depth])
    }
}
