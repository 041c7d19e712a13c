//! The ONNX files: the backbone alone, which teaching runs, and the model that it gives.

use linewatch_model::Attribute::{Int, Ints};
use linewatch_model::OnnxWriter;
use linewatch_model::contract::anomaly::{MAP_OUTPUT, SCORE_OUTPUT};
use linewatch_model::graph::Tensor;
use linewatch_model::published::WeightsError;
use linewatch_model::published::backbone::Backbone;

use crate::layout::Layout;
use crate::memory::Memory;
use crate::scoring::{self, Scoring};

const INPUT: &str = "input";
const OPSET: i64 = 17;
/// The version of a taught file's graph and metadata.
const FORMAT: &str = "1";
/// Keeps a patch of zeros from being divided by zero. FP16 still holds it.
const LEAST_LENGTH: f32 = 1e-4;

/// Gives an anomaly model's score, so that it loads and is probed as one, and then the patches of both depths.
pub fn backbone_alone(backbone: &Backbone<'_>, layout: Layout) -> Result<Vec<u8>, WeightsError> {
    let (mut onnx, [fine, coarse]) = start(backbone, Layout { oversampling: 1, ..layout })?;
    let score = onnx.node("ReduceMean", &[&fine], &[("axes", Ints(&[1, 2]))]);
    onnx.output(&score, SCORE_OUTPUT);
    onnx.output(&fine, "fine");
    onnx.output(&coarse, "coarse");
    Ok(onnx.finish())
}

/// Computes what [`Scoring`] does, in units of the `limit`.
pub fn model(
    backbone: &Backbone<'_>,
    layout: Layout,
    memories: &[Memory; 2],
    scoring: &Scoring,
    limit: f32,
) -> Result<Vec<u8>, WeightsError> {
    let (mut onnx, patches) = start(backbone, layout)?;
    let [fine, coarse] = [0, 1].map(|depth| {
        let distances = distances(&mut onnx, &patches[depth], &memories[depth], layout);
        let weight = number(&mut onnx, scoring.weights[depth] / limit);
        onnx.node("Mul", &[&distances, &weight], &[])
    });
    let blurred = [1, 0].into_iter().fold(coarse, |map, padding| {
        onnx.node("AveragePool", &[&map], &[("kernel_shape", Ints(&[2; 2])), ("pads", Ints(&[padding; 4]))])
    });
    let map = onnx.node("Add", &[&fine, &blurred], &[]);

    let row = onnx.ints(&[1, layout.patches() as i64]);
    let all = onnx.node("Reshape", &[&map, &row], &[]);
    let count = onnx.ints(&[scoring::worst_count(layout.patches()) as i64]);
    let [worst, _] = onnx.node_with_outputs("TopK", &[&all, &count], &[("axis", Int(1))]);
    let distance = onnx.node("ReduceMean", &[&worst], &[("axes", Ints(&[1])), ("keepdims", Int(0))]);
    let map_shape = [1, 1, layout.grid[1], layout.grid[0]];
    for (distance, name, shape) in [(&distance, SCORE_OUTPUT, &[1][..]), (&map, MAP_OUTPUT, &map_shape[..])] {
        let one = number(&mut onnx, 1.0);
        let square = onnx.node("Mul", &[distance, distance], &[]);
        let total = onnx.node("Add", &[&square, &one], &[]);
        let score = onnx.node("Div", &[&square, &total], &[]);
        onnx.shaped_output(&score, name, shape);
    }
    // Every score of the probe picture is near 1, so only these show an engine that computes wrongly.
    onnx.shaped_output(&map, "distances", &map_shape);
    onnx.describe("linewatch_teach", FORMAT);
    onnx.describe("backbone", backbone.name());
    Ok(onnx.finish_named())
}

/// From the input to the patches of both depths, each of length 1.
fn start(backbone: &Backbone<'_>, layout: Layout) -> Result<(OnnxWriter, [String; 2]), WeightsError> {
    let [width, height] = layout.input();
    let mut onnx = OnnxWriter::new(INPUT, &[1, 3, height, width], OPSET);
    let window = [layout.oversampling as i64; 2];
    let picture = match layout.oversampling {
        1 => INPUT.into(),
        _ => onnx.node("AveragePool", &[INPUT], &[("kernel_shape", Ints(&window)), ("strides", Ints(&window))]),
    };
    let patches = backbone.write(&mut onnx, &picture, layout.grid)?.map(|patches| {
        let least = number(&mut onnx, LEAST_LENGTH);
        let length = onnx.node("ReduceL2", &[&patches], &[("axes", Ints(&[2]))]);
        let length = onnx.node("Add", &[&length, &least], &[]);
        onnx.node("Div", &[&patches, &length], &[])
    });
    Ok((onnx, patches))
}

/// The map of each patch's distance to its nearest in the memory.
fn distances(onnx: &mut OnnxWriter, patches: &str, memory: &Memory, layout: Layout) -> String {
    let memory = onnx.constant(&memory.as_columns());
    let cosines = onnx.node("MatMul", &[patches, &memory], &[]);
    let nearest = onnx.node("ReduceMax", &[&cosines], &[("axes", Ints(&[2]))]);
    let one = number(onnx, 1.0);
    let distances = onnx.node("Sub", &[&one, &nearest], &[]);
    let shape = onnx.ints(&[1, 1, layout.grid[1] as i64, layout.grid[0] as i64]);
    onnx.node("Reshape", &[&distances, &shape], &[])
}

fn number(onnx: &mut OnnxWriter, value: f32) -> String {
    onnx.constant(&Tensor::from_floats(&[], [value]))
}
