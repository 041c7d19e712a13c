//! Every kernel of the network against the reference evaluator.

use std::sync::Arc;

use linewatch_model::graph::{DataType, Graph, Op};

use super::cases;
use super::net::random;
use crate::Gpu;
use crate::lower::Precision::{self, Half, Mixed, Single};
use crate::lower::lower;
use crate::network::Network;
use crate::tiled::{Tile, Tiled};

const BATCH: usize = 3;

/// Runs `rounds` variants, each with the tiles that `choose` gives, on a batch of different inputs.
fn check(
    gpu: &Arc<Gpu>,
    name: &str,
    graph: &Graph,
    precision: Precision,
    rounds: usize,
    choose: impl FnMut(&dyn Tiled, usize) -> Option<Tile>,
) {
    let mut rng = fastrand::Rng::with_seed(3);
    let inputs: Vec<_> = (0..BATCH).map(|_| random(&mut rng, &graph[graph.input].shape, 1.0)).collect();
    let expected: Vec<_> = inputs.iter().map(|input| graph.evaluate(input).unwrap()).collect();
    let network = Network::new(gpu, lower(graph, precision).unwrap(), BATCH).unwrap();
    for variant in network.variants(&(1..=rounds).collect::<Vec<_>>(), None, choose).unwrap() {
        network.poison().unwrap();
        inputs.iter().enumerate().for_each(|(image, input)| network.write_input(image, input).unwrap());
        network.record(&variant, BATCH, None).unwrap().queue().unwrap();
        for (image, expected) in expected.iter().enumerate() {
            for (output, (got, wanted)) in network.read_outputs(image).unwrap().iter().zip(expected).enumerate() {
                let exact = graph[graph.outputs[output]].data_type == DataType::Int;
                let got = got.to_floats();
                let wanted = wanted.to_floats();
                let typical = (wanted.iter().map(|value| value * value).sum::<f32>() / wanted.len() as f32).sqrt();
                // A sum that falls between two levels may be rounded to either, and moves those that read it.
                let roughness = if graph.is_quantised() { 0.04 } else { 0.008 };
                for (at, (got, wanted)) in got.iter().zip(wanted.iter()).enumerate() {
                    let tolerance = if exact { 0.0 } else { roughness * (typical + wanted.abs()) };
                    assert!(
                        (got - wanted).abs() <= tolerance,
                        "{name}: image {image}, output {output}, element {at} is {got}, not {wanted}, with {:?}",
                        variant.tiles.iter().flatten().collect::<Vec<_>>()
                    );
                }
            }
        }
    }
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_every_operator_agrees_with_the_reference() {
    let gpu = Gpu::open(None).unwrap();
    for (name, graph) in cases::all() {
        check(&gpu, name, &graph, Half, 1, |layer, _| layer.ranked_tiles(BATCH, gpu.device()).first().copied());
    }
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_random_graphs_agree_with_the_reference() {
    let gpu = Gpu::open(None).unwrap();
    for seed in 0..6 {
        let best = |layer: &dyn Tiled, _| layer.ranked_tiles(BATCH, gpu.device()).first().copied();
        check(&gpu, &format!("seed {seed}"), &super::random::network(seed), Half, 1, best);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_layers_are_right_with_any_tile() {
    let gpu = Gpu::open(None).unwrap();
    let mut rng = fastrand::Rng::with_seed(4);
    for (name, graph) in cases::tiled() {
        check(&gpu, name, &graph, Half, 4, |layer, _| rng.choice(layer.ranked_tiles(BATCH, gpu.device())));
    }
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_every_operator_agrees_with_the_reference_in_fp32() {
    let gpu = Gpu::open(None).unwrap();
    let has_sums = |graph: &Graph| {
        graph.nodes.iter().any(|node| matches!(node.op, Op::Conv { .. } | Op::Pool { .. } | Op::MatMul))
    };
    for (name, graph) in cases::all().into_iter().filter(|(_, graph)| has_sums(graph)) {
        check(&gpu, name, &graph, Single, 1, |_, _| None);
    }
    for (name, graph) in super::transformers::layers() {
        check(&gpu, name, &graph, Mixed, 1, |layer, _| layer.ranked_tiles(BATCH, gpu.device()).first().copied());
    }
}
