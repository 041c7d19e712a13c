//! One ONNX node's inputs and attributes.

use std::collections::HashMap;

use rten_onnx::onnx::{AttributeProto, NodeProto};

use super::{Lowered, Lowering};
use crate::graph::{Tensor, ValueId};

/// The longest list of sizes, axes or parts that steers an operator.
const MAX_LIST: usize = 4096;

pub(super) struct Call<'a> {
    pub node: &'a NodeProto,
    pub operator: &'a str,
    /// `None` where an optional input is left out.
    pub inputs: Vec<Option<ValueId>>,
}

impl<'a> Call<'a> {
    pub fn new(node: &'a NodeProto, names: &HashMap<String, ValueId>) -> Lowered<Self> {
        let find = |name: &String| match names.get(name) {
            _ if name.is_empty() => Ok(None),
            Some(&value) => Ok(Some(value)),
            None => Err(format!("nothing computes its input {name:?}")),
        };
        let inputs = node.input.iter().map(find).collect::<Result<_, _>>()?;
        Ok(Self { node, operator: node.op_type.as_deref().unwrap_or_default(), inputs })
    }

    pub fn optional(&self, index: usize) -> Option<ValueId> {
        self.inputs.get(index).copied().flatten()
    }

    pub fn input(&self, index: usize) -> Lowered {
        Ok(self.optional(index).ok_or_else(|| format!("input {index} is missing"))?)
    }

    pub fn present_inputs(&self) -> Vec<ValueId> {
        self.inputs.iter().flatten().copied().collect()
    }

    pub fn attribute(&self, name: &str) -> Option<&'a AttributeProto> {
        self.node.attribute.iter().find(|attribute| attribute.name.as_deref() == Some(name))
    }

    pub fn int(&self, name: &str, default: i64) -> i64 {
        self.attribute(name).map_or(default, |attribute| attribute.i.unwrap_or(0))
    }

    pub fn flag(&self, name: &str, default: bool) -> bool {
        self.int(name, default.into()) != 0
    }

    pub fn float(&self, name: &str, default: f32) -> f32 {
        self.attribute(name).map_or(default, |attribute| attribute.f.unwrap_or(0.0))
    }

    pub fn text(&self, name: &str, default: &'a str) -> &'a str {
        self.attribute(name).and_then(|attribute| attribute.s.as_deref()).unwrap_or(default)
    }

    pub fn ints(&self, name: &str) -> Option<Vec<i64>> {
        self.attribute(name).map(|attribute| attribute.ints.clone())
    }
}

impl Lowering {
    pub(super) fn all_constant(&self, values: &[ValueId]) -> bool {
        values.iter().all(|&value| self[value].constant.is_some())
    }

    /// An input that steers its operator, and so must not depend on the picture.
    pub(super) fn known(&self, value: ValueId) -> Lowered<&Tensor> {
        let Some(tensor) = &self[value].constant else {
            return Err(format!("its input {:?} depends on the picture, but must be fixed", self[value].name).into());
        };
        Ok(tensor)
    }

    pub(super) fn scalar(&self, value: ValueId) -> Lowered<f32> {
        match self.known(value)?.to_floats()[..] {
            [number] => Ok(number),
            _ => Err(format!("its input {:?} is not a single number", self[value].name).into()),
        }
    }

    pub(super) fn list(&self, value: ValueId) -> Lowered<Vec<i64>> {
        if self[value].elements() > MAX_LIST {
            return Err(format!("its input {:?} is over the limit of {MAX_LIST} items", self[value].name).into());
        }
        Ok(self.known(value)?.to_ints().to_vec())
    }

    /// A list that older opsets give as an attribute and newer ones as an input.
    pub(super) fn setting(&self, call: &Call, name: &str, input: usize) -> Lowered<Option<Vec<i64>>> {
        Ok(call.optional(input).map(|value| self.list(value)).transpose()?.or_else(|| call.ints(name)))
    }

    /// The `axis` attribute, as an axis of the first input.
    pub(super) fn axis(&self, call: &Call, default: i64) -> Lowered<usize> {
        position(call.int("axis", default), self[call.input(0)?].shape.len())
    }
}

/// An axis or index that may count from the end.
pub(super) fn position(index: i64, count: usize) -> Lowered<usize> {
    let from_start = if index < 0 { index + count as i64 } else { index };
    let inside = usize::try_from(from_start).ok().filter(|&at| at < count);
    Ok(inside.ok_or_else(|| format!("axis or index {index} is outside a range of {count}"))?)
}

/// Distinct axes, in rising order.
pub(super) fn axis_set(axes: &[i64], rank: usize) -> Lowered<Vec<usize>> {
    let mut set = axes.iter().map(|&axis| position(axis, rank)).collect::<Lowered<Vec<_>>>()?;
    set.sort_unstable();
    if set.windows(2).any(|pair| pair[0] == pair[1]) {
        return Err(format!("the axes {axes:?} repeat").into());
    }
    Ok(set)
}

/// Sizes small enough that sums and products of two cannot overflow.
pub(super) fn sizes(list: &[i64]) -> Lowered<Vec<usize>> {
    let size = |&size: &i64| match size {
        0..=0x7fff_ffff => Ok(size as usize),
        _ => Err(format!("{size} is negative or over the limit for a size").into()),
    };
    list.iter().map(size).collect()
}
