//! A set's files in YOLO's form.

use std::sync::Arc;

use super::NOTICE;
use super::gather::{Item, Object};

/// One line for each object. The form has no room for a score or a comment.
pub fn labels(item: &Item) -> String {
    let line = |Object { class, bounds: [left, top, width, height], .. }: &Object| {
        format!("{class} {:.6} {:.6} {width:.6} {height:.6}\n", left + width / 2.0, top + height / 2.0)
    };
    item.objects.iter().map(line).collect()
}

/// The `data.yaml`. It has no `path`, so the set can be moved.
pub fn description(classes: &[Arc<str>]) -> String {
    let mut text = format!("# {NOTICE}.\nmodel_labelled: true\ntrain: images/train\nval: images/val\n");
    text += &format!("nc: {}\nnames:\n", classes.len());
    // A string of JSON is one of YAML too, so a class named `no` or `007` stays text.
    text.extend(classes.iter().map(|name| format!("  - {}\n", serde_json::json!(name))));
    text
}
