//! Masks and key points, from a model's file to the pixels of the live view.

use std::fs;
use std::path::Path;

use linewatch_model::graph::Tensor;
use linewatch_model::{Attribute, OnnxWriter};
use linewatch_tests::appliance::Appliance;
use linewatch_tests::{http, wait};

use crate::browser::Browser;

/// The rows of a raw YOLO head at 64 pixels.
const ROWS: usize = 84;
/// A centre, a size and a score. On the conveyor's picture this box reaches from 170 to 470 across.
const BOLT: [f32; 5] = [32.0, 32.0, 30.0, 30.0, 0.9];

/// A model that always finds the bolt, with `extras` after its score.
fn write_model(file: &Path, extras: &[f32], metadata: &[(&str, &str)], prototypes: Option<Tensor>) {
    let row = [&BOLT[..], extras].concat();
    let numbers = (0..row.len() * ROWS).map(|at| if at % ROWS == 0 { row[at / ROWS] } else { 0.0 });
    let head = Tensor::from_floats(&[1, row.len(), ROWS], numbers.collect::<Vec<_>>());
    let mut writer = OnnxWriter::new("images", &[1, 3, 64, 64], 17);
    let mean = writer.node("ReduceMean", &["images"], &[("keepdims", Attribute::Int(0))]);
    let nothing = writer.node("Sub", &[&mean, &mean], &[]);
    for (index, tensor) in [head].into_iter().chain(prototypes).enumerate() {
        let table = writer.constant(&tensor);
        let output = writer.node("Add", &[&table, &nothing], &[]);
        writer.output(&output, &format!("output{index}"));
    }
    writer.describe("names", "{0: 'bolt'}");
    metadata.iter().for_each(|(key, value)| writer.describe(key, value));
    fs::write(file, writer.finish()).unwrap();
}

/// A script that says whether the first label's colour is near a point of the conveyor's picture.
fn is_marked(camera: &str, [x, y]: [u32; 2]) -> String {
    format!(
        "{{ const it = document.querySelector('[aria-label=\"Live picture of {camera}\"]');
            const {{ data }} = it.getContext('2d').getImageData({x} / 640 * it.width - 6, {y} / 360 * it.height - 6, 13, 13);
            data.some((red, at) => at % 4 == 0 && Math.hypot(red - 0x3d, data[at + 1] - 0xdc, data[at + 2] - 0x97) < 12) }}"
    )
}

#[test]
fn a_models_masks_and_key_points_are_drawn_where_they_are() {
    let folder = tempfile::tempdir().unwrap();
    let distance = |cell: usize| ((cell % 16) as f32 * 4.0 - 30.0).hypot((cell / 16) as f32 * 4.0 - 30.0);
    let disc_and_blank: Vec<_> = (0..256).map(|cell| 12.0 - distance(cell)).chain([0.0; 256]).collect();
    let prototypes = Tensor::from_floats(&[1, 2, 16, 16], disc_and_blank);
    write_model(&folder.path().join("masks.onnx"), &[1.0, 0.0], &[("task", "segment")], Some(prototypes));
    let seen_and_hidden = [26.0, 30.0, 0.9, 38.0, 30.0, 0.1];
    write_model(&folder.path().join("pose.onnx"), &seen_and_hidden, &[("task", "pose"), ("kpt_shape", "[2, 3]")], None);
    let port = wait::free_port();
    let config = format!(
        "http.listen = '127.0.0.1:{port}'\n\
         model = {{ path = 'masks.onnx', device = 'cpu' }}\n\
         models.pose = {{ path = 'pose.onnx', device = 'cpu' }}\n\
         [[camera]]\nname = 'masks'\nsource = 'builtin:conveyor'\nfps = 3\n\
         [[camera]]\nname = 'pose'\nsource = 'builtin:conveyor'\nfps = 3\nmodel = 'pose'\n"
    );
    let _appliance = Appliance::start_in(folder, &config, &[]);
    http::wait_until_serving(port);
    let Some(mut browser) = Browser::open(port) else { return };

    // The disc's edge and not its box; the key point that is seen and not the one that is hidden.
    for (camera, marked, bare) in [("masks", [405, 265], [470, 180]), ("pose", [260, 160], [380, 160])] {
        browser.wait_for(&is_marked(camera, marked));
        assert_eq!(browser.evaluate(&is_marked(camera, bare)), false, "{camera}");
    }
    browser.screenshot("shapes");
    assert!(browser.complaints.is_empty(), "{:?}", browser.complaints);
}
