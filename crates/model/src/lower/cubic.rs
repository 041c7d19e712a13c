//! Cubic resampling, as one matrix product for each axis. Vision transformers resize their position embeddings so.

use super::call::Call;
use super::{Lowered, Lowering};
use crate::graph::{AxisMap, Tensor};

impl Lowering {
    /// Resizes `[n, c, h, w]` to this height and width.
    pub(super) fn cubic_resize(&mut self, call: &Call, source: [AxisMap; 2], [height, width]: [usize; 2]) -> Lowered {
        let input = call.input(0)?;
        let from = self.shape(input);
        let sharpness = call.float("cubic_coeff_a", -0.75);
        let down = self.cubic_matrix(source[0], [height, from[2]], sharpness)?;
        let across = self.cubic_matrix(source[1], [width, from[3]], sharpness)?;
        let across = self.transpose(across, &[1, 0])?;
        let matrices = [self.known(down)?.clone(), self.known(across)?.clone()];
        self.precomputed.cubic.insert(call.node.output.first().cloned().unwrap_or_default(), matrices);
        let widened = self.matrix_product(input, across)?;
        self.matrix_product(down, widened)
    }

    /// Each output's share of each input. Taps beyond an edge read that edge.
    fn cubic_matrix(&mut self, map: AxisMap, shape @ [_, inputs]: [usize; 2], sharpness: f32) -> Lowered {
        let last = inputs.checked_sub(1).ok_or("an input is empty")?;
        let mut shares = vec![0.0; self.reserve(&shape, 0)?];
        for (output, row) in shares.chunks_mut(inputs).enumerate() {
            let at = output as f32 * map.scale + map.offset;
            for tap in [-1.0, 0.0, 1.0, 2.0].map(|step| at.floor() + step) {
                row[(tap as usize).min(last)] += keys_kernel((at - tap).abs(), sharpness);
            }
        }
        Ok(self.builder.constant(Tensor::from_floats(&shape, shares)))
    }
}

/// Keys' cubic convolution kernel, for a distance of up to 2.
fn keys_kernel(distance: f32, sharpness: f32) -> f32 {
    if distance <= 1.0 {
        ((sharpness + 2.0) * distance - (sharpness + 3.0)) * distance * distance + 1.0
    } else {
        sharpness * (((distance - 5.0) * distance + 8.0) * distance - 4.0)
    }
}
