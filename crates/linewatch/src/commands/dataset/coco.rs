//! A set's file in COCO's form.

use std::sync::Arc;

use serde_json::json;

use super::NOTICE;
use super::gather::Item;

/// Every id counts from 1, since pycocotools takes 0 for no match.
pub fn file(classes: &[Arc<str>], items: &[&Item]) -> String {
    let mut images = Vec::new();
    let mut annotations = Vec::new();
    for Item { name, size: (width, height), sample, objects, .. } in items.iter().copied() {
        let id = images.len() + 1;
        images.push(json!({
            "id": id,
            "file_name": name,
            "width": width,
            "height": height,
            "date_captured": sample.found.time,
            "camera": sample.camera,
            "reason": sample.reason,
            "model": sample.model,
        }));
        let sides = [*width, *height].map(f64::from);
        for object in objects {
            let bbox = [0, 1, 2, 3].map(|it| rounded(object.bounds[it] * sides[it % 2]));
            annotations.push(json!({
                "id": annotations.len() + 1,
                "image_id": id,
                "category_id": object.class + 1,
                "bbox": bbox,
                "area": rounded(bbox[2] * bbox[3]),
                "segmentation": [],
                "iscrowd": 0,
                "score": rounded(object.score.into()),
                "model_labelled": true,
            }));
        }
    }
    let categories: Vec<_> = (1..).zip(classes).map(|(id, name)| json!({"id": id, "name": name})).collect();
    let info = json!({"description": NOTICE});
    json!({"info": info, "licenses": [], "categories": categories, "images": images, "annotations": annotations})
        .to_string()
}

fn rounded(value: f64) -> f64 {
    (value * 1000.0).round() / 1000.0
}
