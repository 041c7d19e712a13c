//! Raises a file to the first opset that has a scale for each filter.

use rten_onnx::onnx::{DataType, ModelProto};

use super::QuantiseError;
use crate::graph::{Graph, Tensor};
use crate::onnx::tensor::encode;
use crate::onnx::writer::attribute;
use crate::onnx::{self, is_standard};

const NEEDED: i64 = 13;
/// From this one on, only the operators below have changed.
const OLDEST: i64 = 11;
const NEEDED_IR_VERSION: i64 = 7;

/// `lowered` is the file's static graph.
pub fn raise(file: &mut ModelProto, lowered: &Graph) -> Result<(), QuantiseError> {
    let opset = onnx::opset(&file.opset_import);
    if opset >= NEEDED {
        return Ok(());
    }
    let too_old =
        || QuantiseError::Unsuited(format!("its opset {opset} is too old. Export it with opset {NEEDED} or later"));
    let graph = file.graph.get_or_insert_default();
    if opset < OLDEST || graph.node.iter().flat_map(|node| &node.attribute).any(|attribute| attribute.g.is_some()) {
        return Err(too_old());
    }
    for node in &mut graph.node {
        let mut take = |name| node.attribute.extract_if(.., |attribute| attribute.name.as_deref() == Some(name)).next();
        match node.op_type.as_deref().unwrap_or_default() {
            // The list moved from an attribute to an input.
            operator @ ("Split" | "Squeeze" | "Unsqueeze" | "ReduceSum") => {
                let Some(list) = take(if operator == "Split" { "split" } else { "axes" }) else { continue };
                let name = format!("{}/linewatch_list", node.output.first().map_or("", String::as_str));
                let tensor = Tensor::from_ints(&[list.ints.len()], list.ints);
                graph.initializer.push(encode(&name, &tensor, DataType::INT64));
                node.input.push(name);
            }
            // These took all axes from `axis` on, which is one axis only if it is the last.
            "Softmax" | "LogSoftmax" | "Hardmax" => {
                let axis = take("axis").and_then(|axis| axis.i).unwrap_or(1);
                let value = lowered.values.iter().find(|value| node.output.first() == Some(&value.name));
                if axis != -1 && value.is_none_or(|value| value.shape.len() as i64 != axis + 1) {
                    return Err(too_old());
                }
                node.attribute.push(attribute("axis", crate::Attribute::Int(-1)));
            }
            _ => {}
        }
    }
    for import in file.opset_import.iter_mut().filter(|import| is_standard(import.domain.as_deref())) {
        import.version = Some(NEEDED);
    }
    file.ir_version = file.ir_version.max(Some(NEEDED_IR_VERSION));
    Ok(())
}
