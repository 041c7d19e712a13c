//! Small models built here, loaded as a user's would be.

#![allow(clippy::unwrap_used, reason = "a test helper fails by panicking")]

mod anomaly;
mod contracts;
mod forms;
mod operators;
mod quantise;
mod refusals;
mod shapes;
mod warnings;

use linewatch_core::config::model::ModelConfig;
use linewatch_model::graph::Tensor;
use linewatch_model::{Attribute, LoadError, Model, OnnxWriter};

/// The rows of an anchor-free head on the input of 64 by 64.
const CELLS: usize = 84;

fn writer(input: &str) -> OnnxWriter {
    OnnxWriter::new(input, &[0, 3, 64, 64], 17)
}

/// A value of this shape that depends on the picture, but always starts with `numbers` and goes on with `rest`.
fn fixed(writer: &mut OnnxWriter, input: &str, shape: &[usize], numbers: &[f32], rest: f32) -> String {
    let mut data = numbers.to_vec();
    data.resize(shape.iter().product(), rest);
    let zero = writer.constant(&Tensor::from_floats(&[], [0.0]));
    let data = writer.constant(&Tensor::from_floats(shape, data));
    let mean = writer.node("ReduceMean", &[input], &[("keepdims", Attribute::Int(0))]);
    let nothing = writer.node("Mul", &[&mean, &zero], &[]);
    writer.node("Add", &[&nothing, &data], &[])
}

/// A model whose outputs have these names and shapes.
fn shaped(outputs: &[(&str, &[usize])], metadata: &[(&str, &str)]) -> Vec<u8> {
    let mut writer = writer("images");
    for (name, shape) in outputs {
        let value = fixed(&mut writer, "images", shape, &[], 0.0);
        writer.output(&value, name);
    }
    metadata.iter().for_each(|(key, value)| writer.describe(key, value));
    writer.finish()
}

fn load(bytes: &[u8]) -> Result<Model, LoadError> {
    Model::from_bytes(bytes, &ModelConfig::new(""))
}
