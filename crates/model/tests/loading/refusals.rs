//! Files that must be refused, each with a message that says why, and never with a panic.

use std::cell::RefCell;

use fastrand::Rng;
use linewatch_model::Attribute::{Int, Ints, Text};
use rten_onnx::onnx::{DataLocation, ModelProto, NodeProto, StringStringEntryProto};

use super::*;

#[track_caller]
fn assert_refused(bytes: &[u8], words: &[&str]) {
    let message = load(bytes).unwrap_err().to_string();
    assert!(words.iter().all(|word| message.contains(word)) && !message.contains('\n'), "{message}");
}

/// A model of one node on the picture and some lists of integers.
fn single(operator: &str, lists: &[&[i64]]) -> Vec<u8> {
    let mut writer = writer("images");
    let names: Vec<String> = lists.iter().map(|list| writer.ints(list)).collect();
    let result =
        writer.node(operator, &["images"].into_iter().chain(names.iter().map(String::as_str)).collect::<Vec<_>>(), &[]);
    writer.output(&result, "output");
    writer.finish()
}

fn edited(bytes: &[u8], edit: impl FnOnce(&mut rten_onnx::onnx::GraphProto)) -> Vec<u8> {
    let mut model = ModelProto::parse_buf(bytes).unwrap();
    edit(model.graph.as_mut().unwrap());
    model.write_buf().unwrap()
}

#[test]
fn other_kinds_of_model_are_named() {
    let head: (_, &[usize]) = ("output0", &[1, 38, CELLS]);
    assert_refused(&shaped(&[head], &[("task", "semantic")]), &["semantic", "yolo export"]);
    assert_refused(&shaped(&[head], &[("task", "segment")]), &["segmentation", "[1, 38, 84]"]);
    assert_refused(&shaped(&[("masks", &[1, 21, 64, 64]), head, ("more", &[1, 1])], &[]), &["no detector", "masks"]);
    assert_refused(&shaped(&[head, ("output1", &[1, 36, 16, 16])], &[]), &["no detector", "[1, 36, 16, 16]"]);
    assert_refused(&shaped(&[head, ("output1", &[1, 1, 1025, 1024])], &[]), &["1024x1025", "limit"]);
    for shape in ["", "[17, 4]", "[0, 3]", "[99999999999999999999, 3]"] {
        assert_refused(&shaped(&[head], &[("task", "pose"), ("kpt_shape", shape)]), &["kpt_shape", "yolo export"]);
    }
    assert_refused(&shaped(&[head], &[("names", "{0: 'person'}")]), &["34 classes", "names 1", "pose"]);
    assert_refused(&shaped(&[head], &[("names", "{0: 'person'")]), &["metadata", "labels"]);
    assert_refused(&shaped(&[("logits", &[1, 1000])], &[]), &["classifier"]);
    assert_refused(&single("Relu", &[]), &["no detector", "[1, 3, 64, 64]"]);
    assert_refused(&OnnxWriter::new("tokens", &[0, 128], 17).finish(), &["no detector", "tokens"]);
    assert_refused(&OnnxWriter::new("images", &[64, 3, 64, 64], 17).finish(), &["batch of 64", "limit"]);
    assert_refused(&OnnxWriter::new("images", &[1, 3, 64, 64], 7).finish(), &["opset 7"]);
}

#[test]
fn a_bad_node_is_named_with_its_operator() {
    assert_refused(&single("Frobnicate", &[]), &["Frobnicate_0", "(Frobnicate)", "no engine"]);
    assert_refused(&single("Reshape", &[&[5, 5]]), &["Reshape_0", "[5, 5]"]);
    assert_refused(&single("Gather", &[&[9]]), &["Gather_0", "9"]);
    assert_refused(&single("NonZero", &[]), &["NonZero_0", "without NMS"]);
    assert_refused(&edited(&single("Relu", &[]), |graph| graph.node[0].input[0] = "output".into()), &["loop"]);
}

#[test]
fn sizes_over_the_limits_are_refused_before_they_are_allocated() {
    assert_refused(&OnnxWriter::new("images", &[1, 3, 100_000, 64], 17).finish(), &["limit"]);
    assert_refused(&single("Tile", &[&[1, 1, 1 << 20, 1 << 20]]), &["limit"]);
    let relu = single("Relu", &[]);
    assert_refused(&edited(&relu, |graph| graph.node.resize(60_000, NodeProto::default())), &["limit", "nodes"]);
    assert_refused(&edited(&single("Tile", &[&[1]]), |graph| graph.initializer[0].dims = vec![1 << 40]), &["limit"]);
    let huge_constant = |graph: &mut rten_onnx::onnx::GraphProto| drop(graph.node[0].input.remove(0));
    assert_refused(&edited(&single("ConstantOfShape", &[&[10_000, 10_000]]), huge_constant), &["limit"]);
    // A producer's name that claims a terabyte.
    assert_refused(b"\x08\x08\x12\x80\x80\x80\x80\x80\x20", &["truncated"]);
    let nest = |graph: &mut rten_onnx::onnx::GraphProto| {
        for _ in 0..12 {
            let inner = rten_onnx::onnx::AttributeProto { g: Some(graph.clone()), ..Default::default() };
            graph.node[0].attribute = vec![inner];
        }
    };
    assert_refused(&edited(&relu, nest), &["nesting"]);
}

#[test]
fn external_weights_load_from_beside_the_model_only() {
    let root = tempfile::tempdir().unwrap();
    let folder = root.path().join("model");
    std::fs::create_dir(&folder).unwrap();
    let whole = shaped(&[("output0", &[1, 6, CELLS])], &[]);
    let mut weights = Vec::new();
    let mut load_from = |location: &str| {
        let model = edited(&whole, |graph| {
            let tensor = &mut graph.initializer[1];
            weights = tensor.raw_data.take().map(RefCell::into_inner).unwrap();
            tensor.data_location = Some(DataLocation::EXTERNAL);
            tensor.external_data =
                vec![StringStringEntryProto { key: Some("location".into()), value: Some(location.into()) }];
        });
        [root.path(), &folder].iter().for_each(|folder| std::fs::write(folder.join("weights"), &weights).unwrap());
        std::fs::write(folder.join("model.onnx"), model).unwrap();
        Model::load(&ModelConfig::new(&folder)).map_err(|error| error.to_string())
    };
    assert_eq!(load_from("weights").unwrap().onnx(), load(&whole).unwrap().onnx());
    std::os::unix::fs::symlink("../weights", folder.join("link")).unwrap();
    for location in ["../weights", root.path().join("weights").to_str().unwrap(), "link"] {
        assert!(load_from(location).unwrap_err().contains("beside the model"), "{location}");
    }
    assert!(load_from("absent").unwrap_err().contains("absent"));
}

/// A detector of many kinds of node and few weights, so that damage mostly lands on its structure.
fn varied_detector() -> Vec<u8> {
    let mut writer = OnnxWriter::new("images", &[0, 3, 16, 16], 13);
    let weights = writer.constant(&Tensor::from_floats(&[6, 3, 1, 1], [0.1; 18]));
    let scales = writer.constant(&Tensor::from_floats(&[4], [1.0, 1.0, 2.0, 2.0]));
    let [pads, one, end, three, shape, lengths] =
        [&[0, 0, 1, 1, 0, 0, 1, 1][..], &[1], &[-1], &[3], &[0, 6, -1], &[4, 2]].map(|list| writer.ints(list));
    let map = writer.node("Conv", &["images", &weights], &[("strides", Ints(&[2, 2])), ("group", Int(1))]);
    let map = writer.node("MaxPool", &[&map], &[("kernel_shape", Ints(&[2, 2])), ("pads", Ints(&[0, 0, 1, 1]))]);
    let map = writer.node("Resize", &[&map, "", &scales], &[("mode", Text("nearest"))]);
    let map = writer.node("Pad", &[&map, &pads], &[]);
    let map = writer.node("Slice", &[&map, &one, &end, &three, &three], &[]);
    let map = writer.node("Transpose", &[&map], &[("perm", Ints(&[0, 1, 3, 2]))]);
    let table = writer.node("Reshape", &[&map, &shape], &[]);
    let [boxes, scores] = writer.node_with_outputs("Split", &[&table, &lengths], &[("axis", Int(1))]);
    let scores = writer.node("Softmax", &[&scores], &[("axis", Int(1))]);
    let head = writer.node("Concat", &[&boxes, &scores], &[("axis", Int(1))]);
    writer.output(&head, "output0");
    writer.describe("names", "{0: 'nut', 1: 'bolt'}");
    writer.describe("imgsz", "[16, 16]");
    writer.finish()
}

/// Whatever loads must also be safe to run: the engines trust the graph's shapes and the contract's offsets.
fn load_and_run(bytes: &[u8]) -> bool {
    let Ok(Model { graph, contract, .. }) = load(bytes) else { return false };
    if graph.values.iter().all(|value| value.elements() < 20_000) {
        let input = Tensor::from_floats(&graph[graph.input].shape, vec![0.5; graph[graph.input].elements()]);
        if let Ok(outputs) = graph.evaluate(&input) {
            linewatch_model::decode::decode(&contract, &outputs, Default::default());
        }
    }
    true
}

fn rounds() -> u64 {
    std::env::var("LINEWATCH_FUZZ_ROUNDS").map_or(5_000, |rounds| rounds.parse().unwrap())
}

#[test]
fn damaged_bytes_never_panic() {
    let whole = varied_detector();
    assert!(load_and_run(&whole));
    (0..whole.len()).for_each(|length| _ = load_and_run(&whole[..length]));
    for seed in 0..rounds() {
        let mut random = Rng::with_seed(seed);
        let mut bytes = whole.clone();
        for _ in 0..random.usize(1..4) {
            bytes[random.usize(..whole.len())] = if random.bool() { random.u8(..8) } else { random.u8(..) };
        }
        assert!(std::panic::catch_unwind(|| load_and_run(&bytes)).is_ok(), "seed {seed}");
    }
}

#[test]
fn scrambled_graphs_never_panic() {
    let operators = "Add ArgMax AveragePool BatchNormalization Cast Clip Concat ConstantOfShape Conv DepthToSpace Div Einsum Expand \
        Flatten Gather GatherElements GatherND Gemm GlobalAveragePool GridSample If InstanceNormalization LayerNormalization MatMul \
        MaxPool Mod NonZero Pad Pow Range ReduceMax ReduceSum Reshape Resize ScatterND Shape Slice Softmax Split Squeeze Tile TopK \
        Transpose Unsqueeze Where";
    let operators: Vec<_> = operators.split_whitespace().collect();
    let whole = varied_detector();
    let numbers = [0, 1, -1, 2, 3, -4, 7, i64::MAX, i64::MIN, 1 << 30];
    let mut loaded = 0;
    for seed in 0..rounds() {
        let mut random = Rng::with_seed(seed);
        let bytes = edited(&whole, |graph| {
            let names: Vec<String> = graph.node.iter().flat_map(|node| node.input.clone()).collect();
            let index = random.usize(..graph.node.len());
            for _ in 0..random.usize(1..5) {
                let node = &mut graph.node[index];
                let number = random.choice(numbers).unwrap();
                match random.u8(..6) {
                    0 => node.op_type = random.choice(&operators).map(|&operator| operator.into()),
                    1 => node.input.insert(random.usize(..=node.input.len()), random.choice(&names).unwrap().clone()),
                    2 => drop(node.input.pop()),
                    3 => node.attribute.iter_mut().for_each(|attribute| attribute.i = Some(number)),
                    4 => node
                        .attribute
                        .iter_mut()
                        .flat_map(|attribute| &mut attribute.ints)
                        .filter(|_| random.bool())
                        .for_each(|int| *int = number),
                    _ => {
                        let list = graph.initializer[random.usize(2..8)]
                            .raw_data
                            .as_mut()
                            .unwrap()
                            .get_mut()
                            .as_chunks_mut()
                            .0;
                        list[random.usize(..list.len())] = number.to_le_bytes();
                    }
                }
            }
        });
        loaded +=
            u64::from(std::panic::catch_unwind(|| load_and_run(&bytes)).unwrap_or_else(|_| panic!("seed {seed}")));
    }
    assert!(loaded > rounds() / 20, "only {loaded} loaded, so little was run");
}
