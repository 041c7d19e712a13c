//! A model whose output cannot be right is warned of by `inspect`, `detect` and `doctor`, and a sound one is not.

use std::fs;
use std::path::Path;

use linewatch_model::graph::Tensor;
use linewatch_model::{Attribute, OnnxWriter};

use super::{linewatch, succeed};

/// A detector whose every row is this box and score.
fn detector(row: [f32; 5]) -> Vec<u8> {
    let mut writer = OnnxWriter::new("images", &[1, 3, 64, 64], 17);
    let zero = writer.constant(&Tensor::from_floats(&[], [0.0]));
    let rows = writer.constant(&Tensor::from_floats(&[1, 5, 84], row.map(|item| [item; 84]).concat()));
    let mean = writer.node("ReduceMean", &["images"], &[("keepdims", Attribute::Int(0))]);
    let nothing = writer.node("Mul", &[&mean, &zero], &[]);
    let head = writer.node("Add", &[&nothing, &rows], &[]);
    writer.output(&head, "output0");
    writer.finish()
}

/// The lines about a test picture in what `inspect`, `detect` and `doctor` say.
fn warnings(folder: &Path, row: [f32; 5]) -> [String; 3] {
    fs::write(folder.join("parts.onnx"), detector(row)).unwrap();
    let config = "[node]\nid = 'test'\nstate_dir = 'state'\n[model]\npath = 'parts.onnx'\ndevice = 'cpu'\n\
                  [[camera]]\nname = 'belt'\nsource = 'builtin:conveyor'\n";
    fs::write(folder.join("linewatch.toml"), config).unwrap();
    let inspect = succeed(linewatch(folder).args(["model", "inspect", "parts.onnx", "--device", "cpu"]));
    let arguments = ["detect", "--model", "parts.onnx", "--device", "cpu", "--frames", "0,1", "builtin:conveyor"];
    let detect = linewatch(folder).args(arguments).output().unwrap();
    assert!(detect.status.success(), "{detect:?}");
    let doctor = linewatch(folder).args(["doctor", "--config", "linewatch.toml"]).output().unwrap();
    [inspect.into_bytes(), detect.stderr, doctor.stdout].map(|bytes| {
        let text = String::from_utf8(bytes).unwrap();
        text.lines().filter(|line| line.contains("test picture")).collect::<Vec<_>>().join("\n")
    })
}

#[test]
fn each_command_warns_once_of_zero_scores_and_of_boxes_from_0_to_1() {
    let folder = tempfile::tempdir().unwrap();
    for (row, words) in [([32.0, 32.0, 16.0, 8.0, 0.0], "every score is 0"), ([0.5, 0.5, 0.2, 0.2, 0.9], "0 to 1")] {
        for line in warnings(folder.path(), row) {
            assert!(line.to_lowercase().contains("warn") && line.contains(words) && !line.contains('\n'), "{line}");
        }
    }
    assert_eq!(warnings(folder.path(), [32.0, 32.0, 16.0, 8.0, 0.01]), ["", "", ""]);
}
