//! Transposed convolution, as an ordinary one, so that no engine needs a kernel for it. Mask heads enlarge maps so.

use super::call::{Call, sizes};
use super::spatial::setting;
use super::{Lowered, Lowering, LoweringError};
use crate::graph::{Op, ValueId, Window};

const POINTWISE: Window = Window { size: [1; 2], stride: [1; 2], dilation: [1; 2], pad: [0; 2] };

impl Lowering {
    pub(super) fn transposed_convolution(&mut self, call: &Call) -> Lowered {
        let input = call.input(0)?;
        let weights = call.input(1)?;
        let bias = call.optional(2);
        let [n, channels, lengths @ ..] = self.map_shape(input)?;
        let [inputs, group_outputs, size @ ..] = self.map_shape(weights)?;
        let groups = sizes(&[call.int("group", 1)])?[0];
        let outputs = groups * group_outputs;
        if groups == 0 || inputs != channels || channels % groups != 0 {
            let shape = &self[weights].shape;
            return Err(format!("weights of shape {shape:?} do not fit {channels} channels in {groups} groups").into());
        }
        if bias.is_some_and(|bias| self[bias].shape != [outputs]) {
            return Err(format!("the bias does not fit {outputs} channels").into());
        }
        if !self.all_constant(&call.present_inputs()[1..]) {
            return Err(LoweringError::Unsupported("with computed weights"));
        }
        if call.attribute("output_shape").is_some() || call.text("auto_pad", "NOTSET").starts_with("SAME") {
            return Err(LoweringError::Unsupported("that works out its own padding"));
        }
        let stride = setting::<2>(call, "strides", 1)?;
        let dilation = setting::<2>(call, "dilations", 1)?;
        let pads = setting::<4>(call, "pads", 0)?;
        let added = setting::<2>(call, "output_padding", 0)?;
        if [size, stride, dilation].as_flattened().iter().any(|number| !(1..=4096).contains(number)) {
            return Err("its kernel, strides and dilations must be from 1 to 4096".into());
        }
        if lengths.contains(&0) {
            return Err("an input is empty".into());
        }
        if size == stride && dilation == [1; 2] && pads == [0; 4] && added == [0; 2] && groups == 1 {
            return self.convolve_into_blocks(input, weights, bias);
        }

        // Otherwise zeros go between and around the inputs, and the kernel is mirrored.
        let spread = self.spread_out(input, stride)?;
        let mut padded = self.shape(spread);
        let mut before = vec![0; 4];
        let mut shape = [n, outputs, 0, 0];
        for axis in 0..2 {
            let reach = (size[axis] - 1) * dilation[axis];
            let ends = reach.checked_sub(pads[axis]).zip((reach + added[axis]).checked_sub(pads[axis + 2]));
            let (ahead, behind) = ends.ok_or(LoweringError::Unsupported("with padding wider than its kernel"))?;
            before[2 + axis] = ahead;
            padded[2 + axis] += ahead + behind;
            shape[2 + axis] = padded[2 + axis].checked_sub(reach).ok_or("it crops more than there is")?;
        }
        let padded = self.emit(Op::Pad { before, value: 0.0 }, &[spread], &padded)?;
        let [height, width] = size;
        let grouped = self.reshape(weights, &[groups, channels / groups, group_outputs, height, width])?;
        let swapped = self.transpose(grouped, &[0, 2, 1, 3, 4])?;
        let kernel_shape = [outputs, channels / groups, height, width];
        let kernel = self.reshape(swapped, &kernel_shape)?;
        let mirrored = self.slice(kernel, vec![0, 0, height - 1, width - 1], vec![1, 1, -1, -1], &kernel_shape)?;
        let inputs: Vec<_> = [padded, mirrored].into_iter().chain(bias).collect();
        self.emit(Op::Conv { window: Window { size, dilation, ..POINTWISE }, groups }, &inputs, &shape)
    }

    /// Where the kernel is as large as the stride, each input pixel alone makes one block of the output.
    fn convolve_into_blocks(&mut self, input: ValueId, weights: ValueId, bias: Option<ValueId>) -> Lowered {
        let [n, channels, height, width] = self.map_shape(input)?;
        let [_, outputs, down, across] = self.map_shape(weights)?;
        let depth = down * across * outputs;
        let by_tap = self.transpose(weights, &[2, 3, 1, 0])?;
        let mut inputs = vec![input, self.reshape(by_tap, &[depth, channels, 1, 1])?];
        if let Some(bias) = bias {
            inputs.push(self.repeat(bias, &[depth])?);
        }
        let deep = self.emit(Op::Conv { window: POINTWISE, groups: 1 }, &inputs, &[n, depth, height, width])?;
        let blocks = self.reshape(deep, &[n, down, across, outputs, height, width])?;
        let moved = self.transpose(blocks, &[0, 3, 4, 1, 5, 2])?;
        self.reshape(moved, &[n, outputs, height * down, width * across])
    }

    /// Moves the pixels `stride` apart, with zeros between them.
    fn spread_out(&mut self, input: ValueId, [down, across]: [usize; 2]) -> Lowered {
        let [n, channels, height, width] = self.map_shape(input)?;
        let apart = self.reshape(input, &[n, channels, height, 1, width, 1])?;
        let zeros = Op::Pad { before: vec![0; 6], value: 0.0 };
        let filled = self.emit(zeros, &[apart], &[n, channels, height, down, width, across])?;
        let joined = self.reshape(filled, &[n, channels, height * down, width * across])?;
        self.slice(joined, vec![0; 4], vec![1; 4], &[n, channels, (height - 1) * down + 1, (width - 1) * across + 1])
    }
}
