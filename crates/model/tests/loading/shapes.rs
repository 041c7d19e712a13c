//! Each layout of masks, key points and rotated boxes, holding known objects, must give their shapes.

use std::f32::consts::{FRAC_PI_2, FRAC_PI_4, PI};

use linewatch_core::config::model::Family;
use linewatch_core::detection::Detection;
use linewatch_core::detector::Detector;
use linewatch_core::frame::{Frame, PixelFormat};
use linewatch_core::shape::Shape;
use linewatch_model::Attribute::{Int, Ints};
use linewatch_model::cpu::CpuEngine;
use linewatch_model::probe::{self, Disagreement};

use super::*;

/// It lies in the input at half its size, from line 16 to line 48.
const FRAME: [u8; 128 * 64] = [0; 128 * 64];

/// How a head is exported.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Form {
    Raw,
    WithNms,
    EndToEnd,
}

const FORMS: [Form; 3] = [Form::Raw, Form::WithNms, Form::EndToEnd];

/// An Ultralytics export of two classes. Each object is of the second: a box as centre and size, a score, and extras.
fn export(form: Form, task: &str, objects: &[([f32; 4], f32, &[f32])]) -> OnnxWriter {
    let mut writer = writer("images");
    let extras = objects[0].2.len();
    let row = |&([x, y, width, height], score, numbers): &([f32; 4], f32, &[f32])| {
        let corners = [x - width / 2.0, y - height / 2.0, x + width / 2.0, y + height / 2.0];
        match form {
            Form::EndToEnd if task != "obb" => [&corners[..], &[score, 1.0], numbers].concat(),
            Form::EndToEnd => [&[x, y, width, height, score, 1.0], numbers].concat(),
            Form::Raw | Form::WithNms => [&[x, y, width, height, 0.0, score], numbers].concat(),
        }
    };
    let numbers: Vec<f32> = objects.iter().flat_map(row).collect();
    let rows = if form == Form::EndToEnd { 5 } else { CELLS };
    let table = fixed(&mut writer, "images", &[1, rows, 6 + extras], &numbers, 0.0);
    let output = if form == Form::EndToEnd {
        let lengths = writer.ints(&[5, 1, extras as i64]);
        let [boxes, class, rest] = writer.node_with_outputs("Split", &[&table, &lengths], &[("axis", Int(2))]);
        let class = writer.node("Cast", &[&class], &[("to", Int(7))]);
        let class = writer.node("Cast", &[&class], &[("to", Int(1))]);
        writer.node("Concat", &[&boxes, &class, &rest], &[("axis", Int(2))])
    } else {
        let head = writer.node("Transpose", &[&table], &[("perm", Ints(&[0, 2, 1]))]);
        let lengths = writer.ints(&[4, 2, extras as i64]);
        let [boxes, scores, rest] = writer.node_with_outputs("Split", &[&head, &lengths], &[("axis", Int(1))]);
        let plain = writer.node("Concat", &[&boxes, &scores], &[("axis", Int(1))]);
        let head = writer.node("Concat", &[&plain, &rest], &[("axis", Int(1))]);
        if form == Form::WithNms { writer.node("NonZero", &[&head], &[]) } else { head }
    };
    writer.output(&output, "output0");
    writer.describe("task", task);
    writer.describe("names", "{0: 'nut', 1: 'bolt'}");
    writer
}

fn objects(model: &Model) -> Vec<Detection> {
    let mut engine = CpuEngine::new(model, Default::default()).unwrap();
    engine.detect(&[Frame::packed(PixelFormat::Gray, 128, 64, &FRAME)]).unwrap().remove(0)
}

/// A map of 16 by 16 that is above 0 within `radius` input pixels of a point.
fn disc([x, y]: [f32; 2], radius: f32) -> Vec<f32> {
    let centre = |cell: usize| cell as f32 * 4.0 + 2.0;
    (0..256).map(|cell| radius - (centre(cell % 16) - x).hypot(centre(cell / 16) - y)).collect()
}

fn segmenter(form: Form, objects: &[([f32; 4], f32, &[f32])]) -> Model {
    let mut writer = export(form, "segment", objects);
    let maps = [disc([20.0, 32.0], 12.0), vec![1.0; 256]].concat();
    let maps = fixed(&mut writer, "images", &[1, 2, 16, 16], &maps, 0.0);
    writer.output(&maps, "output1");
    load(&writer.finish()).unwrap()
}

#[track_caller]
fn assert_mask(object: &Detection, bounds: [f32; 4], area: f32) {
    let Some(shape @ Shape::Mask { area: found, .. }) = &object.shape else { panic!("{object:?}") };
    let edges = <[f32; 4]>::from(shape.bounds().unwrap());
    assert!(edges.iter().zip(bounds).all(|(found, wanted)| (found - wanted).abs() < 1.0), "{edges:?}");
    // Straight edges between cells cut a few percent off a disc that is five cells wide.
    assert!((found / area - 1.0).abs() < 0.04, "{found} is not {area}");
}

#[test]
fn a_mask_is_mixed_from_its_prototypes_and_ends_at_its_box_and_the_frame() {
    for form in FORMS {
        let model = segmenter(
            form,
            &[
                ([20.0, 32.0, 30.0, 30.0], 0.9, &[1.0, 0.0]),
                ([50.0, 12.0, 10.0, 16.0], 0.8, &[0.0, 1.0]),
                ([50.0, 40.0, 10.0, 10.0], 0.7, &[0.0, -1.0]),
                ([15.0, 32.0, 10.0, 24.0], 0.6, &[1.0, -2.0]),
            ],
        );
        assert_eq!(model.family, if form == Form::EndToEnd { Family::YoloEndToEnd } else { Family::Yolov8 });
        let [whole, at_the_edge, half] = &objects(&model)[..] else { panic!("{form:?}: {:?}", objects(&model)) };
        assert_eq!((&*whole.label, whole.bounds), ("bolt", [10.0, 2.0, 70.0, 62.0].into()));
        assert_mask(whole, [16.0, 8.0, 64.0, 56.0], PI * 24.0 * 24.0);
        assert_mask(at_the_edge, [90.0, 0.0, 110.0, 8.0], 160.0);
        assert_mask(half, [20.0, 12.0, 40.0, 52.0], PI * 20.0 * 20.0 / 2.0);
    }
}

fn rf_detr() -> Model {
    let mut writer = writer("input");
    let boxes = [[0.0; 4], [0.5, 0.5, 0.125, 0.125]];
    let maps = [vec![1.0; 256], disc([32.0, 32.0], 16.0)].concat();
    let outputs: [(_, &[usize], &[f32]); 3] = [
        ("dets", &[1, 5, 4], boxes.as_flattened()),
        ("labels", &[1, 5, 3], &[-9.0, -9.0, -9.0, -9.0, 3.0]),
        ("masks", &[1, 5, 16, 16], &maps),
    ];
    for (name, shape, numbers) in outputs {
        let value = fixed(&mut writer, "input", shape, numbers, -9.0);
        writer.output(&value, name);
    }
    load(&writer.finish()).unwrap()
}

#[test]
fn each_of_rf_detrs_rows_has_its_own_mask_which_its_box_does_not_crop() {
    let model = rf_detr();
    let [object] = &objects(&model)[..] else { panic!("{:?}", objects(&model)) };
    assert_eq!((model.family, &*object.label), (Family::RfDetr, "class_1"));
    assert_mask(object, [32.0, 16.0, 96.0, 48.0], PI * 32.0 * 16.0);
}

fn poser(form: Form, shape: &str, numbers: &[f32]) -> Model {
    let mut writer = export(form, "pose", &[([32.0, 32.0, 16.0, 8.0], 0.9, numbers)]);
    writer.describe("kpt_shape", shape);
    load(&writer.finish()).unwrap()
}

#[test]
fn key_points_have_two_numbers_or_three_and_stay_in_the_frame() {
    for form in FORMS {
        let shape = |model| objects(&model).remove(0).shape.unwrap();
        let scored = poser(form, "[3, 3]", &[24.0, 30.0, 0.75, 70.0, 2.0, 0.25, f32::NAN, 30.0, 1.0]);
        assert_eq!(shape(scored), Shape::Pose { keypoints: vec![[48.0, 28.0, 0.75], [128.0, 0.0, 0.25], [0.0; 3]] });
        let plain = poser(form, "(2, 2)", &[24.0, 30.0, 40.0, 34.0]);
        assert_eq!(shape(plain), Shape::Pose { keypoints: vec![[48.0, 28.0, 1.0], [80.0, 36.0, 1.0]] });
    }
}

#[test]
fn a_rotated_box_has_its_corners_inside_its_box_even_past_the_frames_edge() {
    for form in FORMS {
        // The second reaches into the frame only because it is turned.
        let bars: [(_, _, &[f32]); 3] = [
            ([32.0, 32.0, 16.0, 8.0], 0.9, &[FRAC_PI_2]),
            ([10.0, 12.0, 16.0, 2.0], 0.8, &[FRAC_PI_2]),
            ([50.0, 12.0, 2.0, 16.0], 0.7, &[FRAC_PI_2]),
        ];
        let found = objects(&load(&export(form, "obb", &bars).finish()).unwrap());
        let corners = [[72.0, 16.0], [72.0, 48.0], [56.0, 48.0], [56.0, 16.0]];
        assert_eq!(found[0].shape, Some(Shape::Rotated { corners }), "{form:?}");
        let boxes: Vec<[f32; 4]> = found.iter().map(|object| object.bounds.into()).collect();
        assert_eq!(boxes, [[56.0, 16.0, 72.0, 48.0], [18.0, -24.0, 22.0, 8.0]]);
    }
}

#[test]
fn slanted_neighbours_both_stay_and_a_double_goes_however_its_angle_is_written() {
    let bars: [(_, _, &[f32]); 5] = [
        ([32.0, 32.0, 30.0, 3.0], 0.9, &[FRAC_PI_4]),
        ([34.5, 29.5, 30.0, 3.0], 0.8, &[FRAC_PI_4]),
        ([32.0, 32.0, 30.0, 3.0], 0.7, &[-FRAC_PI_4]),
        ([33.0, 33.0, 3.0, 30.0], 0.6, &[-FRAC_PI_4]),
        ([10.0, 32.0, 8.0, 8.0], 0.5, &[f32::NAN]),
    ];
    let found = objects(&load(&export(Form::Raw, "obb", &bars).finish()).unwrap());
    assert_eq!(found.iter().map(|object| object.score).collect::<Vec<_>>(), [0.9, 0.8, 0.7]);
}

#[test]
fn the_probe_refuses_wrong_shapes_beside_right_boxes() {
    let bounds = [20.0, 32.0, 30.0, 30.0];
    let masks = segmenter(Form::Raw, &[(bounds, 0.9, &[1.0, 0.0])]);
    let rotated = load(&export(Form::Raw, "obb", &[(bounds, 0.9, &[0.5])]).finish()).unwrap();
    let pose = poser(Form::Raw, "[1, 3]", &[24.0, 30.0, 0.75]);
    // The verdict when `error` is added to one output, from the element `first` on.
    let verdict = |model: &Model, output: usize, first: usize, error: f32| {
        let mut engine = CpuEngine::new(model, Default::default()).unwrap();
        let reference = engine.outputs(&Frame::packed(PixelFormat::Gray, 128, 64, &FRAME)).unwrap();
        let mut data = reference[output].to_floats().to_vec();
        data[first..].iter_mut().for_each(|number| *number += error);
        let mut changed = reference.clone();
        changed[output] = Tensor::from_floats(&reference[output].shape, data);
        probe::compare(&model.contract, &reference, &changed)
    };
    for (model, output, first) in
        [(&masks, 0, 6 * CELLS), (&rotated, 0, 6 * CELLS), (&pose, 0, 6 * CELLS), (&rf_detr(), 2, 0)]
    {
        assert_eq!(verdict(model, output, first, 1e-7), Ok(()));
        assert!(matches!(verdict(model, output, first, 2.0), Err(Disagreement::Values { .. })), "{model:?}");
    }
    assert_eq!(verdict(&masks, 1, 256, 0.01), Ok(()));
    assert!(matches!(verdict(&masks, 1, 256, 2.0), Err(Disagreement::Prototypes(_))));
}
