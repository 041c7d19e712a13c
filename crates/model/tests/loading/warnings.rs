//! Outputs that cannot be right.

use linewatch_core::config::model::BoxFormat;
use linewatch_model::Warning::{self, *};

use super::*;

/// The warnings for a model whose every row is this box and score.
fn warnings(row: [f32; 5], box_format: Option<BoxFormat>) -> Vec<Warning> {
    let mut writer = writer("images");
    let head = fixed(&mut writer, "images", &[1, 5, CELLS], &row.map(|item| [item; CELLS]).concat(), 0.0);
    writer.output(&head, "output0");
    Model::from_bytes(&writer.finish(), &ModelConfig { box_format, ..ModelConfig::new("") }).unwrap().warnings()
}

#[test]
fn scores_of_zero_are_warned_of_and_low_ones_are_not() {
    assert_eq!(warnings([32.0, 32.0, 16.0, 8.0, 0.0], None), [ZeroScores]);
    assert_eq!(warnings([32.0, 32.0, 16.0, 8.0, 1e-6], None), []);
    assert_eq!(warnings([0.0; 5], None), [ZeroScores]);
    assert_eq!(warnings([32.0, 32.0, 16.0, 8.0, f32::NAN], None), [NotFinite]);
}

#[test]
fn boxes_that_are_read_in_the_wrong_format_are_warned_of_until_the_setting_is_right() {
    let fractions = [0.5, 0.5, 1.1, 0.25, 0.9];
    let pixels = [32.0, 32.0, 16.0, 8.0, 0.9];
    assert_eq!(warnings(fractions, None), [TinyBoxes]);
    assert_eq!(warnings(fractions, Some(BoxFormat::CxcywhNormalized)), []);
    assert_eq!(warnings(pixels, Some(BoxFormat::CxcywhNormalized)), [BoxesOutside]);
    assert_eq!(warnings(pixels, Some(BoxFormat::Xyxy)), [InvertedBoxes]);
    assert_eq!(warnings(pixels, Some(BoxFormat::Cxcywh)), []);
}
