//! Each family's layout, holding one known object, must give that object.

use linewatch_core::config::model::{ChannelOrder, Family, Labels, Resize};
use linewatch_core::detection::{Detection, Verdict};
use linewatch_core::detector::{Detector, Output, Thresholds};
use linewatch_core::frame::{Frame, PixelFormat};
use linewatch_model::Attribute::{Int, Ints};
use linewatch_model::contract::Fit;
use linewatch_model::cpu::CpuEngine;
use linewatch_model::graph::Op;

use super::*;

/// The label, score and box of each object in a frame of 128 by 64, and the count of rows that were not finite.
fn objects(model: &Model) -> (Vec<(String, f32, [f32; 4])>, u64) {
    let mut engine = CpuEngine::new(model, Default::default()).unwrap();
    let found = engine.detect(&[Frame::packed(PixelFormat::Gray, 128, 64, &[0; 128 * 64])]).unwrap().remove(0);
    (
        found.into_iter().map(|one| (one.label.to_string(), one.score, one.bounds.into())).collect(),
        engine.non_finite_candidates(),
    )
}

#[track_caller]
fn assert_finds(bytes: &[u8], family: Family, label: &str, score: f32, bounds: [f32; 4]) -> Model {
    let model = load(bytes).unwrap();
    assert_eq!((model.family, objects(&model).0), (family, vec![(label.into(), score, bounds)]));
    model
}

fn ultralytics_head(writer: &mut OnnxWriter, rows: &[f32]) -> String {
    let table = fixed(writer, "images", &[1, CELLS, 6], rows, 0.0);
    let head = writer.node("Transpose", &[&table], &[("perm", Ints(&[0, 2, 1]))]);
    writer.describe("names", "{0: 'nut', 1: 'bolt'}");
    head
}

#[test]
fn a_raw_head_is_suppressed_by_class_clipped_and_rid_of_non_numbers() {
    let mut writer = writer("images");
    let rows = [
        [32.0, 32.0, 16.0, 8.0, 0.3, 0.9],
        [33.0, 32.0, 16.0, 8.0, 0.0, 0.8],
        [32.0, 32.0, 16.0, 8.0, 0.7, 0.0],
        [0.0, 16.0, 8.0, 8.0, 0.6, 0.0],
        [f32::NAN, 32.0, 16.0, 8.0, 0.0, 1.0],
        [32.0, 32.0, 16.0, 8.0, f32::NAN, 0.0],
        [32.0, 4.0, 4.0, 4.0, 0.5, 0.0],
    ];
    let head = ultralytics_head(&mut writer, rows.as_flattened());
    writer.output(&head, "output0");
    let middle = [48.0, 24.0, 80.0, 40.0];
    let wanted =
        vec![("bolt".into(), 0.9, middle), ("nut".into(), 0.7, middle), ("nut".into(), 0.6, [0.0, 0.0, 8.0, 8.0])];
    assert_eq!(objects(&load(&writer.finish()).unwrap()), (wanted, 2));
}

#[test]
fn a_suppression_tail_is_replaced() {
    let mut writer = writer("images");
    let head = ultralytics_head(&mut writer, &[32.0, 32.0, 16.0, 8.0, 0.0, 0.9]);
    let lengths = writer.ints(&[4, 2]);
    let [boxes, scores] = writer.node_with_outputs("Split", &[&head, &lengths], &[("axis", Int(1))]);
    let head = writer.node("Concat", &[&boxes, &scores], &[("axis", Int(1))]);
    let chosen = writer.node("NonZero", &[&head], &[]);
    writer.output(&chosen, "output0");
    assert!(assert_finds(&writer.finish(), Family::Yolov8, "bolt", 0.9, [48.0, 24.0, 80.0, 40.0]).tail_removed);
}

/// One output of six columns, whose first row is `row`, after `finish` has had its way with it.
fn six_columns(rows: usize, row: [f32; 6], finish: impl FnOnce(&mut OnnxWriter, String) -> String) -> Vec<u8> {
    let mut writer = writer("images");
    let table = fixed(&mut writer, "images", &[1, rows, 6], &row, 0.0);
    let output = finish(&mut writer, table);
    writer.output(&output, "output");
    writer.finish()
}

/// Puts the arg-max over the last two columns in place of the last.
fn choose_class(writer: &mut OnnxWriter, table: String) -> String {
    let [zero, four, five, six, axis] = [0, 4, 5, 6, 2].map(|number| writer.ints(&[number]));
    let kept = writer.node("Slice", &[&table, &zero, &five, &axis], &[]);
    let scores = writer.node("Slice", &[&table, &four, &six, &axis], &[]);
    let class = writer.node("ArgMax", &[&scores], &[("axis", Int(2))]);
    let class = writer.node("Cast", &[&class], &[("to", Int(1))]);
    writer.node("Concat", &[&kept, &class], &[("axis", Int(2))])
}

/// Adds zero times an operator's result, so that the graph holds that operator.
fn touch(writer: &mut OnnxWriter, table: &str, operator: &str, inputs: &[&str]) -> String {
    let result = writer.node(operator, inputs, &[]);
    let nothing = fixed(writer, &result, &[], &[], 0.0);
    writer.node("Add", &[table, &nothing], &[])
}

#[test]
fn the_meanings_of_six_columns_are_told_apart() {
    let centred = [32.0, 32.0, 16.0, 8.0, 0.8, 0.5];
    let corners = [24.0, 28.0, 40.0, 36.0, 0.8, 1.0];
    let middle = [48.0, 24.0, 80.0, 40.0];
    assert_finds(&six_columns(3 * CELLS, centred, |_, table| table), Family::Yolov5, "class_0", 0.4, middle);
    let decoded = six_columns(CELLS, centred, |writer, table| touch(writer, &table, "Exp", &[&table]));
    assert_finds(&decoded, Family::YoloxDecoded, "class_0", 0.4, [48.0, 56.0, 80.0, 64.0]);
    let deepstream =
        assert_finds(&six_columns(CELLS, corners, choose_class), Family::DeepstreamYolo, "class_1", 0.8, middle);
    let end_to_end =
        assert_finds(&six_columns(30, corners, choose_class), Family::YoloEndToEnd, "class_1", 0.8, middle);
    assert!(deepstream.contract.head.needs_nms && !end_to_end.contract.head.needs_nms);

    let sample = |writer: &mut OnnxWriter, table: String| {
        let grid = writer.constant(&Tensor::from_floats(&[1, 1, 1, 2], [0.0; 2]));
        touch(writer, &table, "GridSample", &["images", &grid])
    };
    let fractions = [0.5, 0.5, 0.25, 0.25, 0.7, 0.9];
    assert_finds(&six_columns(30, fractions, sample), Family::UltralyticsRtDetr, "class_1", 0.9, middle);
    let chosen = six_columns(30, fractions, |writer, table| {
        let table = sample(writer, table);
        choose_class(writer, table)
    });
    assert_finds(&chosen, Family::UltralyticsRtDetr, "class_1", 0.7, middle);
}

#[test]
fn doubt_names_the_candidates_and_the_setting_ends_it() {
    let bytes = six_columns(50, [32.0, 32.0, 16.0, 8.0, 0.8, 0.5], |_, table| table);
    let message = load(&bytes).unwrap_err().to_string();
    assert!(["yolov8", "yolov5", "yolo-end-to-end", "`family`"].iter().all(|word| message.contains(word)), "{message}");
    let config = ModelConfig {
        family: Some(Family::Yolov8),
        labels: Some(Labels::Names(vec!["a".into(), "b".into()])),
        resize: Some(Resize::Stretch),
        channels: Some(ChannelOrder::Bgr),
        ..ModelConfig::new("")
    };
    let model = Model::from_bytes(&bytes, &config).unwrap();
    assert!(model.contract.input.bgr);
    assert_eq!(objects(&model).0, [("a".into(), 0.8, [48.0, 28.0, 80.0, 36.0])]);
}

fn queries(input: &str, [boxes_name, classes_name]: [&str; 2], slots: usize, logits: &[f32]) -> Vec<u8> {
    let mut writer = writer(input);
    let boxes = fixed(&mut writer, input, &[1, 10, 4], &[0.5, 0.5, 0.25, 0.25], 0.0);
    let classes = fixed(&mut writer, input, &[1, 10, slots], logits, -30.0);
    writer.output(&boxes, boxes_name);
    writer.output(&classes, classes_name);
    writer.finish()
}

#[test]
fn rf_detr_has_sparse_coco_classes_or_a_background_slot() {
    let middle = [48.0, 24.0, 80.0, 40.0];
    let coco = queries("input", ["dets", "labels"], 91, &[&[-30.0; 90][..], &[0.0]].concat());
    assert!(assert_finds(&coco, Family::RfDetr, "toothbrush", 0.5, middle).contract.input.offset[0] < -2.0);
    assert_finds(&queries("input", ["dets", "labels"], 3, &[-30.0, 0.0, 9.0]), Family::RfDetr, "class_1", 0.5, middle);
}

#[test]
fn a_hugging_face_folder_supplies_the_family_names_and_scaling() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, contents: &[u8]| std::fs::write(folder.path().join(name), contents).unwrap();
    std::fs::create_dir(folder.path().join("onnx")).unwrap();
    write("onnx/model.onnx", &queries("pixel_values", ["pred_boxes", "logits"], 5, &[0.0, 2.0, 0.0, 0.0, 2.0]));
    let config = ModelConfig::new(folder.path());
    assert!(Model::load(&config).unwrap_err().to_string().contains("config.json"));

    write("config.json", br#"{"model_type": "detr", "id2label": {"0": "a", "1": "b", "2": "c", "3": "d"}}"#);
    write(
        "preprocessor_config.json",
        br#"{"do_normalize": true, "image_mean": [0.5, 0.5, 0.5], "image_std": [0.5, 0.5, 0.5]}"#,
    );
    let model = Model::load(&config).unwrap();
    assert_eq!(
        (model.family, model.contract.input.offset, model.contract.input.fit),
        (Family::Detr, [-1.0; 3], Fit::Stretch)
    );
    assert_eq!(objects(&model).0, [("b".into(), 0.416, [48.0, 24.0, 80.0, 40.0])]);
}

#[test]
fn a_label_file_beside_the_model_counts_if_it_fits() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("parts.onnx"), shaped(&[("output0", &[1, 6, CELLS])], &[])).unwrap();
    for (text, first) in [("nut\nbolt\n", "nut"), ("nut\nbolt\nwasher\n", "class_0")] {
        std::fs::write(folder.path().join("labels.txt"), text).unwrap();
        assert_eq!(&*Model::load(&ModelConfig::new(folder.path())).unwrap().contract.labels[0], first);
    }
}

#[test]
fn a_label_file_gives_exactly_its_names_whether_it_is_named_or_lies_beside_the_model() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("labels.txt");
    let cases: [(&str, &[&str]); 20] = [
        ("1 euro\n2 euro\n", &["1 euro", "2 euro"]),
        ("1 euro\n", &["1 euro"]),
        ("1 euro\n2 euro\n3 pack\n", &["1 euro", "2 euro", "3 pack"]),
        ("0 ohm\n47 ohm\n", &["0 ohm", "47 ohm"]),
        ("0 mm shim\n5 mm washer\n", &["0 mm shim", "5 mm washer"]),
        ("1,5 l\n2,5 l\n", &["1,5 l", "2,5 l"]),
        ("0 1 euro\n1 2 euro\n", &["1 euro", "2 euro"]),
        ("1 nut\n2 bolt\n", &["nut", "bolt"]),
        ("\"1 inch nut\"\n\"2 inch bolt\"\n", &["1 inch nut", "2 inch bolt"]),
        ("0 good\n1 good\n", &["good", "good"]),
        ("#6 screw\n#8 screw\n", &["#6 screw", "#8 screw"]),
        ("# parts\n#of line 3\nnut\n#6 screw\n", &["nut", "#6 screw"]),
        ("#2024 parts\nnut\nbolt\n", &["nut", "bolt"]),
        ("# parts\nnut\n#A1 gasket\n", &["nut", "#A1 gasket"]),
        ("#6 screw, #8 screw\n", &["#6 screw", "#8 screw"]),
        ("names:\n- #6 screw\n- nut # small\n", &["#6 screw", "nut"]),
        ("names:\n  0: nut\n  1: #6 screw\n", &["nut", "#6 screw"]),
        ("bolt, zinc\n", &["bolt, zinc"]),
        ("[A] grade\n[B] grade\n", &["[A] grade", "[B] grade"]),
        ("+ pole\n- pole\n", &["+ pole", "- pole"]),
    ];
    for (text, names) in cases {
        std::fs::write(folder.path().join("parts.onnx"), shaped(&[("output0", &[1, 4 + names.len(), CELLS])], &[]))
            .unwrap();
        std::fs::write(&file, text).unwrap();
        for labels in [None, Some(Labels::File(file.clone()))] {
            let model = Model::load(&ModelConfig { labels, ..ModelConfig::new(folder.path()) }).unwrap();
            assert_eq!(Vec::from_iter(model.contract.labels.iter().map(|name| &**name)), names, "{text}");
        }
    }
}

#[test]
fn an_operator_that_only_the_general_runtime_has_runs_on_the_cpu() {
    let model = load(&six_columns(3 * CELLS, [32.0, 32.0, 16.0, 8.0, 0.8, 0.5], |writer, table| {
        writer.node("Elu", &[&table], &[])
    }))
    .unwrap();
    assert_eq!(model.graph.nodes.last().unwrap().op, Op::Foreign { op_type: "Elu".into() });
    assert_eq!(objects(&model).0.len(), 1);
}

#[test]
fn a_classifier_gives_one_probability_whether_or_not_its_graph_has_the_softmax() {
    let config = ModelConfig { family: Some(Family::Classifier), ..ModelConfig::new("") };
    for is_ultralytics in [false, true] {
        let mut writer = writer("images");
        let mut scores = fixed(&mut writer, "images", &[1, 2], &[0.0, 3.0_f32.ln()], 0.0);
        if is_ultralytics {
            scores = writer.node("Softmax", &[&scores], &[]);
            writer.describe("task", "classify");
        }
        writer.output(&scores, "output0");
        let model = Model::from_bytes(&writer.finish(), &config).unwrap();
        assert_eq!(model.contract.input.offset[0] == 0.0, is_ultralytics);
        let frame = Frame::packed(PixelFormat::Gray, 3, 2, &[0; 6]);
        let found = CpuEngine::new(&model, config.thresholds()).unwrap().detect(&[frame]).unwrap().concat();
        assert_eq!(found, [Detection::new("class_1", 0.75, [0.0, 0.0, 3.0, 2.0].into())]);
        let infer = |score| {
            CpuEngine::new(&model, Thresholds { score, ..config.thresholds() }).unwrap().infer(&[frame]).unwrap()
        };
        assert_eq!(infer(0.7), [Output::Class(Some(Verdict { label: "class_1".into(), score: 0.75 }))]);
        assert_eq!(infer(0.8), [Output::Class(None)]);
    }
    let one_logit = Model::from_bytes(&shaped(&[("logit", &[1, 1])], &[]), &config);
    assert!(one_logit.unwrap_err().to_string().contains("two classes or more"));
}

#[test]
fn a_convolution_runs_with_every_attribute_left_to_its_default() {
    let mut writer = writer("images");
    let weights = writer.constant(&Tensor::from_floats(&[2, 3, 64, 64], vec![0.0; 2 * 3 * 64 * 64]));
    let logits = writer.node("Conv", &["images", &weights], &[]);
    writer.output(&logits, "logits");
    let config = ModelConfig { family: Some(Family::Classifier), ..ModelConfig::new("") };
    assert_eq!(objects(&Model::from_bytes(&writer.finish(), &config).unwrap()).0[0].1, 0.5);
}
