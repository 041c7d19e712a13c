//! Two ways to run one picture through a file that was exported for a fixed batch of several.
//!
//! Filling the batch with copies is always right, and wastes all but one of them. Rewriting the sizes in the file
//! wastes nothing, but has to guess which of them hold the batch. The loader checks the second against the first.

use std::collections::HashMap;

use rten_onnx::onnx::{GraphProto, NodeProto};

use crate::LoadError;
use crate::lower::NamedValue;
use crate::onnx::{Port, Splice, rename};

/// Cuts each output down to its first picture. `values` are the file's own, at its full batch.
pub(crate) fn keep_first_picture(
    source: &mut GraphProto,
    values: &HashMap<String, NamedValue>,
    batch: usize,
) -> Result<(), LoadError> {
    for Port { name, .. } in source.output.iter().map(Port::new) {
        if values.get(&name).and_then(|value| value.shape.first()) != Some(&batch) {
            return Err(LoadError::NotDetector(format!(
                "it was exported for a fixed batch of {batch}, which is not the first axis of its output {name:?}. \
                 Export it with a batch of 1, or a free one"
            )));
        }
        let whole = format!("{name}/linewatch_batch");
        rename(&mut source.node, &name, &whole);
        let mut splice = Splice::new(&whole);
        let first = first_picture(&mut splice, &whole);
        splice.rename(&first, &name);
        source.node.extend(splice.nodes);
    }
    Ok(())
}

/// Rewrites the sizes and constants that seem to hold the batch. `values` are the file's own, at its full batch.
pub(crate) fn shrink_to_one_picture(source: &mut GraphProto, values: &HashMap<String, NamedValue>, batch: usize) {
    let added: Vec<_> = source.node.iter_mut().filter_map(|node| shrink(node, values, batch)).flatten().collect();
    source.node.extend(added);
}

/// Points a node at inputs for one picture, and gives the nodes that compute those.
fn shrink(node: &mut NodeProto, values: &HashMap<String, NamedValue>, batch: usize) -> Option<Vec<NodeProto>> {
    let name = node.output.first()?;
    let result = values.get(name).filter(|result| !result.is_constant)?;
    let mut splice = Splice::new(&format!("{name}/single"));
    match node.op_type.as_deref()? {
        operator @ ("Reshape" | "Expand" | "Resize") => {
            let sizes = node.input.get_mut(if operator == "Resize" { 3 } else { 1 }).filter(|name| !name.is_empty())?;
            let mut shape: Vec<i64> = result.shape.iter().map(|&size| size as i64).collect();
            *shape.iter_mut().find(|size| **size % batch as i64 == 0)? /= batch as i64;
            *sizes = splice.ints(&shape);
        }
        // A simplifier stores anchors and queries once for every picture.
        "Add" | "Sub" | "Mul" | "Div" | "Concat" | "Where" | "MatMul" => {
            let is_stored_for_each = |value: &NamedValue| {
                value.is_constant && value.shape.len() == result.shape.len() && value.shape.first() == Some(&batch)
            };
            for input in node.input.iter_mut().filter(|input| values.get(*input).is_some_and(is_stored_for_each)) {
                *input = first_picture(&mut splice, input);
            }
        }
        _ => {}
    }
    Some(splice.nodes)
}

fn first_picture(splice: &mut Splice, value: &str) -> String {
    let first = splice.ints(&[0]);
    splice.node("Gather", &[value, &first], &[])
}
