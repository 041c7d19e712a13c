//! Finds a value in memory that is already written, when only views and a scale lie between.

use linewatch_model::graph::{Op, ValueId};

use super::Lowering;
use crate::encoding::Encoding;
use crate::program::Stored;

/// The value is `scale` times what `stored` holds. The stride of an axis of size 1 means nothing.
#[derive(Debug, Clone)]
pub struct Located {
    pub stored: Stored,
    pub scale: f32,
}

impl Lowering<'_> {
    /// Where `value` lies as FP16.
    pub(super) fn locate(&self, value: ValueId) -> Option<Located> {
        let shape = self.scope.shape(value);
        let packed = |axis| Some(self.layout(value, axis, self.packed(value, axis, Encoding::Half)?));
        if let Some(stored) = (0..shape.len()).find_map(packed).or_else(|| self.scope.stored.get(&value).cloned()) {
            return (stored.encoding == Encoding::Half).then_some(Located { stored, scale: 1.0 });
        }
        let node = self.scope.lazy(value)?;
        if let Some((input, factor)) = self.scaling(node) {
            return self.locate(input).map(|located| Located { scale: located.scale * factor, ..located });
        }
        if !matches!(node.op, Op::Reshape | Op::Transpose { .. } | Op::Slice { .. } | Op::Gather { .. }) {
            return None;
        }
        let from = self.scope.shape(node.inputs[0]);
        let mut located = self.locate(node.inputs[0])?;
        let Stored { strides, offset, .. } = &mut located.stored;
        match &node.op {
            Op::Transpose { order } => *strides = order.iter().map(|&axis| strides[axis]).collect(),
            Op::Slice { starts, steps } => {
                for ((stride, start), &step) in strides.iter_mut().zip(starts).zip(steps) {
                    *offset += start * *stride;
                    *stride *= usize::try_from(step).ok()?;
                }
            }
            Op::Gather { axis } => {
                let index = (self.scalar(node.inputs[1])? as isize).rem_euclid(from[*axis] as isize) as usize;
                *offset += index * strides[*axis];
                let mut picked = from.to_vec();
                picked[*axis] = 1;
                *strides = reshaped_strides(&picked, strides, shape)?;
            }
            _ => *strides = reshaped_strides(from, strides, shape)?,
        }
        Some(located)
    }
}

/// The strides that give the same elements the shape `to`, if any do.
fn reshaped_strides(from: &[usize], strides: &[usize], to: &[usize]) -> Option<Vec<usize>> {
    let mut axes = from.iter().zip(strides).rev().filter(|(size, _)| **size > 1);
    let mut reshaped = vec![0; to.len()];
    // A run of evenly spaced elements that the new axes have not used up yet.
    let mut length = 1;
    let mut spacing = 0;
    for (axis, &size) in to.iter().enumerate().rev().filter(|(_, size)| **size > 1) {
        while length % size != 0 {
            let (next_size, &next_stride) = axes.next()?;
            if length == 1 {
                spacing = next_stride;
            } else if next_stride != length * spacing {
                return None;
            }
            length *= next_size;
        }
        reshaped[axis] = spacing;
        length /= size;
        spacing *= size;
    }
    Some(reshaped)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::program::strides_in_order;

    fn addresses(shape: &[usize], strides: &[usize]) -> Vec<usize> {
        shape.iter().zip(strides).fold(vec![0], |starts, (&size, &stride)| {
            starts.iter().flat_map(|start| (0..size).map(move |at| start + at * stride)).collect()
        })
    }

    #[test]
    fn a_reshaped_view_reaches_the_same_elements_and_a_row_major_one_always_exists() {
        let mut rng = fastrand::Rng::with_seed(5);
        for _ in 0..2000 {
            let mut from = vec![1; rng.usize(1..5)];
            let mut to = vec![1; rng.usize(1..5)];
            for factor in [2, 2, 3, 2, 5] {
                for shape in [&mut from, &mut to] {
                    let axis = rng.usize(..shape.len());
                    shape[axis] *= factor;
                }
            }
            let mut order: Vec<_> = (0..from.len()).collect();
            rng.shuffle(&mut order);
            let strides = strides_in_order(&from, order.iter().copied());
            match reshaped_strides(&from, &strides, &to) {
                Some(reshaped) => assert_eq!(addresses(&to, &reshaped), addresses(&from, &strides)),
                None => assert!(!order.is_sorted(), "{from:?} to {to:?}"),
            }
        }
    }
}
