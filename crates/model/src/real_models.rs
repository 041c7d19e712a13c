//! The lowering and the probe, on real exports.

use std::io::Write;
use std::path::PathBuf;

use half::f16;
use linewatch_core::config::model::ModelConfig;

use crate::Model;
use crate::cpu::{CpuEngine, preprocess};
use crate::graph::{DataType, Node, Op, Tensor, evaluate_op};
use crate::probe::{ProbePicture, Reference, agreement, compare, compare_quantised};
use crate::quantise::Quantiser;
use crate::runtime::Runtime;

/// A model under `LINEWATCH_TEST_DATA`, with the probe picture as its input and rten's outputs for that.
struct Case {
    model: Model,
    input: Tensor,
    reference: Vec<Tensor>,
}

impl Case {
    fn new(name: &str, input_size: Option<[usize; 2]>) -> Option<Self> {
        let Some(root) = std::env::var_os("LINEWATCH_TEST_DATA").map(PathBuf::from).filter(|root| root.exists()) else {
            writeln!(std::io::stderr(), "SKIPPED {name}: LINEWATCH_TEST_DATA is not set").unwrap();
            return None;
        };
        let config = ModelConfig { input_size, ..ModelConfig::new(root.join(name)) };
        let model = Model::load(&config).unwrap();
        let picture = ProbePicture::new(&model.contract.input);
        let reference = CpuEngine::new(&model, config.thresholds()).unwrap().outputs(&picture.frame()).unwrap();
        Some(Self { input: preprocess(&picture.frame(), &model.contract.input).unwrap(), model, reference })
    }

    /// Evaluates the graph as an engine would that stores each node's result as `store` says.
    fn evaluate(&self, store: impl Fn(usize, &Node, Tensor) -> Tensor) -> Vec<Tensor> {
        let graph = &self.model.graph;
        let mut known: Vec<_> = graph.values.iter().map(|value| value.constant.clone()).collect();
        known[graph.input.0] = Some(self.input.clone());
        for (index, node) in graph.nodes.iter().enumerate() {
            let inputs: Vec<_> = node.inputs.iter().map(|input| known[input.0].clone().unwrap()).collect();
            let first = &graph[node.outputs[0]];
            let results = evaluate_op(&node.op, &inputs, &first.shape, first.data_type).unwrap();
            for (output, result) in node.outputs.iter().zip(results) {
                known[output.0] = Some(store(index, node, result));
            }
        }
        graph.outputs.iter().map(|output| known[output.0].clone().unwrap()).collect()
    }

    fn check_lowering(&self) {
        let outputs = self.model.graph.evaluate(&self.input).unwrap();
        let (share, median_error) = agreement(&self.model.contract, &self.reference, &outputs).unwrap();
        println!("FP32: {share:.3} agree, median error {median_error:.4}");
        assert!(share > 0.98 && median_error < 0.01);
    }

    fn check_probe(&mut self) {
        let graph = &mut self.model.graph;
        for node in graph.nodes.iter().filter(|node| matches!(node.op, Op::Conv { .. } | Op::MatMul)) {
            let weights = &mut graph.values[node.inputs[1].0].constant;
            *weights = weights.take().map(to_half);
        }
        let contract = &self.model.contract;
        let rounded = self.evaluate(|_, _, result| to_half(result));
        println!("FP16: {:?}", agreement(contract, &self.reference, &rounded));
        assert_eq!(compare(contract, &self.reference, &rounded), Ok(()));

        let nodes = self.model.graph.nodes.iter().enumerate();
        let convolutions: Vec<usize> =
            nodes.filter(|(_, node)| matches!(node.op, Op::Conv { .. })).map(|(index, _)| index).collect();
        for wrong in [convolutions[1], convolutions[convolutions.len() / 3]] {
            // A kernel that reads its neighbour's pixel.
            let outputs = self.evaluate(|index, _, result| {
                let mut data = result.to_floats().to_vec();
                data.rotate_left(1);
                if index == wrong { Tensor::from_floats(&result.shape, data) } else { result }
            });
            println!("node {wrong} wrong: {:?}", agreement(contract, &self.reference, &outputs));
            assert!(compare(contract, &self.reference, &outputs).is_err());
        }
    }
}

/// The same for the model's INT8 copy, with a sound engine that only rounds its input to FP16.
fn check_int8_probe(name: &str, input_size: Option<[usize; 2]>) {
    let Some(case) = Case::new(name, input_size) else { return };
    let path = PathBuf::from(std::env::var_os("LINEWATCH_TEST_DATA").unwrap()).join(name);
    let file = Quantiser::open(&case.model, &path).unwrap().quantise(std::slice::from_ref(&case.input), false).unwrap();
    let model = Model::from_bytes(&file.onnx, &ModelConfig { input_size, ..ModelConfig::new("") }).unwrap();
    let reference = Reference::new(&model).unwrap();
    let outputs_with = |wrong: Option<usize>| {
        let mut changed = crate::onnx::parse(model.onnx()).unwrap();
        let attributes = changed.graph.as_mut().unwrap().node.iter_mut().flat_map(|node| &mut node.attribute);
        let mut pads: Vec<_> =
            attributes.filter(|it| it.name.as_deref() == Some("pads") && it.ints == [1; 4]).collect();
        if let Some(wrong) = wrong {
            // A kernel that reads its neighbour's pixel.
            let place = 1 + wrong * (pads.len() - 1) / 4;
            pads[place].ints = vec![1, 0, 1, 2];
        }
        let runtime = Runtime::load(&changed.write_buf().unwrap(), &model.precomputed, true).unwrap();
        let run = |frame| runtime.run(Some(&to_half(preprocess(&frame, &model.contract.input).unwrap()))).unwrap();
        reference
            .frames()
            .map(|frame| run(frame).into_iter().map(|(output, _)| output).collect())
            .collect::<Vec<Vec<_>>>()
    };
    for wrong in [None, Some(0), Some(1), Some(2)] {
        let outputs = outputs_with(wrong);
        let calibrated = agreement(&model.contract, &case.reference, &outputs[0]);
        println!("INT8, {wrong:?} wrong: {:?}, and against FP32 {calibrated:?}", reference.measure(&outputs));
        assert_eq!(reference.judge(&outputs).is_ok(), wrong.is_none());
        assert!(wrong.is_none() || compare_quantised(&model.contract, &case.reference, &outputs[0]).is_err());
    }
}

#[test]
fn the_probe_tells_the_noise_of_int8_from_a_wrong_kernel() {
    check_int8_probe("models/yolo11n-dynamic.onnx", Some([160, 96]));
}

#[test]
#[ignore = "takes minutes"]
fn so_it_does_for_other_real_models() {
    for name in ["yolo26n-end2end.onnx", "yolox-nano.onnx", "yolov8n.onnx"] {
        println!("{name}");
        check_int8_probe(&format!("models/{name}"), None);
    }
}

fn to_half(tensor: Tensor) -> Tensor {
    if tensor.data_type() == DataType::Int {
        return tensor;
    }
    let rounded =
        tensor.to_floats().iter().map(|&x| f16::from_f32(x.clamp(-65504.0, 65504.0)).to_f32()).collect::<Vec<_>>();
    Tensor::from_floats(&tensor.shape, rounded)
}

#[test]
fn a_small_real_model_lowers_exactly_and_the_probe_tells_rounding_from_a_wrong_kernel() {
    let Some(mut case) = Case::new("models/yolo11n-dynamic.onnx", Some([160, 96])) else { return };
    case.check_lowering();
    case.check_probe();
}

#[test]
#[ignore = "takes a minute"]
fn so_does_every_model_of_shapes() {
    for name in ["yolov8-seg", "yolo26-seg", "yolo11-pose", "yolo26-pose", "yolo11-obb", "yolo26-obb"] {
        println!("{name}");
        let Some(mut case) = Case::new(&format!("shapes/models/{name}.onnx"), None) else { return };
        case.check_lowering();
        case.check_probe();
    }
}

#[test]
#[ignore = "takes minutes"]
fn so_does_every_real_model() {
    for name in ["dfine-n", "yolo26n-end2end.onnx", "yolox-nano.onnx", "yolov8n.onnx"] {
        println!("{name}");
        let Some(mut case) = Case::new(&format!("models/{name}"), None) else { return };
        case.check_lowering();
        case.check_probe();
    }
}
