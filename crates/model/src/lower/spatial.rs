//! The operators on `[n, c, h, w]` maps.

use super::call::{Call, position, sizes};
use super::{Lowered, Lowering, LoweringError};
use crate::graph::{AxisMap, Op, PoolKind, ValueId, Window};

impl Lowering {
    pub(super) fn map_shape(&self, value: ValueId) -> Lowered<[usize; 4]> {
        self[value].shape[..].try_into().map_err(|_| LoweringError::Unsupported("in other than two dimensions"))
    }

    pub(super) fn convolution(&mut self, call: &Call) -> Lowered {
        let input = call.input(0)?;
        let weights = call.input(1)?;
        let [n, channels, height, width] = self.map_shape(input)?;
        let [outputs, group_inputs, taps @ ..] = self.map_shape(weights)?;
        let groups = sizes(&[call.int("group", 1)])?[0];
        let inputs: Vec<ValueId> = [input, weights].into_iter().chain(call.optional(2)).collect();
        if groups == 0 || groups * group_inputs != channels || outputs % groups != 0 {
            return Err(format!(
                "weights of shape {:?} do not fit {channels} channels in {groups} groups",
                self[weights].shape
            )
            .into());
        }
        if inputs.get(2).is_some_and(|&bias| self[bias].shape != [outputs]) {
            return Err(format!("the bias does not fit {outputs} channels").into());
        }
        if !self.all_constant(&inputs[1..]) {
            return Err(LoweringError::Unsupported("with computed weights"));
        }
        let (window, [height, width], _) = window(call, taps, [height, width])?;
        self.note_padding(call, &window, [height, width]);
        self.emit(Op::Conv { window, groups }, &inputs, &[n, outputs, height, width])
    }

    pub(super) fn pool(&mut self, call: &Call) -> Lowered {
        let input = call.input(0)?;
        let [n, channels, height, width] = self.map_shape(input)?;
        let (window, [height, width], overhangs) = window(call, setting(call, "kernel_shape", 0)?, [height, width])?;
        let is_padded = call.ints("pads").is_some_and(|pads| pads.iter().any(|&pad| pad != 0))
            || call.text("auto_pad", "").starts_with("SAME");
        let kind = match call.operator {
            "MaxPool" if call.node.output.len() > 1 => return Err(LoweringError::Unsupported("with indices")),
            "MaxPool" => PoolKind::Max,
            _ if !is_padded || !call.flag("count_include_pad", false) => PoolKind::Mean,
            _ if overhangs => return Err(LoweringError::Unsupported("that counts padding and rounds up")),
            _ => PoolKind::MeanWithPadding,
        };
        self.note_padding(call, &window, [height, width]);
        self.emit(Op::Pool { kind, window }, &[input], &[n, channels, height, width])
    }

    /// Records the padding of a node that asks for the odd pixel of it above and to the left.
    fn note_padding(&mut self, call: &Call, window: &Window, output: [usize; 2]) {
        if call.text("auto_pad", "") != "SAME_LOWER" {
            return;
        }
        let Some((input, name)) = call.optional(0).zip(call.node.output.first()) else { return };
        let [below, right] = [0, 1].map(|axis| {
            let extent = (window.size[axis] - 1) * window.dilation[axis] + 1;
            let covered = (output[axis] - 1) * window.stride[axis] + extent;
            covered.saturating_sub(window.pad[axis] + self[input].shape[2 + axis])
        });
        let pads = [window.pad[0], window.pad[1], below, right].map(|pad| pad as i64);
        self.precomputed.pads.insert(name.clone(), pads);
    }

    pub(super) fn resize(&mut self, call: &Call) -> Lowered {
        let input = call.input(0)?;
        let from = self.map_shape(input)?;
        let is_legacy = self.opset < 11;
        let given = |index| call.optional(index).filter(|&value| self[value].elements() > 0);
        let axes = call.ints("axes").unwrap_or_else(|| (0..4).collect());
        let (list, is_sizes) = match (given(if is_legacy { 1 } else { 2 }), given(3)) {
            (_, Some(sizes)) => (sizes, true),
            (Some(scales), None) => (scales, false),
            (None, None) => return Err("it has neither scales nor sizes".into()),
        };
        let numbers = self.known(list)?.to_floats();
        if numbers.len() != axes.len() || !numbers.iter().all(|number| (1e-6..1e6).contains(number)) {
            return Err("its scales or sizes do not fit its input, or are over the limit".into());
        }
        let mut shape = from;
        let mut scales = [1.0; 4];
        for (&axis, &number) in axes.iter().zip(numbers.iter()) {
            let axis = position(axis, 4)?;
            let number = f64::from(number);
            let size = from[axis] as f64;
            shape[axis] = if is_sizes { number as usize } else { (size * number) as f32 as usize };
            scales[axis] = if is_sizes { number / size } else { number };
        }
        let linear = match call.text("mode", "nearest") {
            _ if shape[..2] != from[..2] => return Err(LoweringError::Unsupported("across channels")),
            _ if call.flag("antialias", false) => return Err(LoweringError::Unsupported("with antialiasing")),
            _ if call.text("keep_aspect_ratio_policy", "stretch") != "stretch" => {
                return Err(LoweringError::Unsupported("that keeps proportions"));
            }
            "nearest" => false,
            "linear" => true,
            "cubic" if !call.flag("exclude_outside", false) => true,
            _ => return Err(LoweringError::Unsupported("in this mode")),
        };
        let map = |axis: usize| {
            let step = 1.0 / scales[axis];
            let [size, new_size] = [from[axis], shape[axis]].map(|size| size as f64);
            let (scale, offset) = match call
                .text("coordinate_transformation_mode", if is_legacy { "asymmetric" } else { "half_pixel" })
            {
                "asymmetric" => (step, 0.0),
                "pytorch_half_pixel" | "align_corners" if shape[axis] == 1 => (0.0, 0.0),
                "half_pixel" | "pytorch_half_pixel" => (step, step / 2.0 - 0.5),
                "align_corners" => ((size - 1.0) / (new_size - 1.0), 0.0),
                _ => return Err(LoweringError::Unsupported("with this coordinate mode")),
            };
            // Engines take the floor. The nudge keeps rounding errors from tipping a coordinate that lies on an edge.
            let nudge = 0.125 / new_size;
            let rounding = match call.text("nearest_mode", if is_legacy { "floor" } else { "round_prefer_floor" }) {
                _ if linear => 0.0,
                "floor" if scale.log2().fract() == 0.0 => 0.0,
                "floor" => nudge,
                "ceil" => 1.0 - nudge,
                "round_prefer_ceil" => 0.5 + nudge,
                _ => 0.5 - nudge,
            };
            Ok(AxisMap { scale: scale as f32, offset: (offset + rounding) as f32 })
        };
        let source = [map(2)?, map(3)?];
        if call.text("mode", "nearest") == "cubic" {
            return self.cubic_resize(call, source, [shape[2], shape[3]]);
        }
        self.emit(Op::Resize { linear, source }, &[input], &shape)
    }

    pub(super) fn grid_sample(&mut self, call: &Call) -> Lowered {
        let input = call.input(0)?;
        let grid = call.input(1)?;
        let [n, channels, ..] = self.map_shape(input)?;
        let [grids, height, width, coordinates] = self.map_shape(grid)?;
        if (grids, coordinates) != (n, 2) {
            return Err(format!("a grid of shape {:?} does not fit its input", self[grid].shape).into());
        }
        if !matches!(
            (call.text("mode", "linear"), call.text("padding_mode", "zeros")),
            ("linear" | "bilinear", "zeros")
        ) {
            return Err(LoweringError::Unsupported("other than bilinear with zeros outside"));
        }
        let align_corners = call.flag("align_corners", false);
        self.emit(Op::GridSample { align_corners }, &[input, grid], &[n, channels, height, width])
    }
}

pub(super) fn setting<const COUNT: usize>(call: &Call, name: &str, default: usize) -> Lowered<[usize; COUNT]> {
    let list = call.ints(name).map_or(Ok(vec![default; COUNT]), |list| sizes(&list))?;
    list.try_into().map_err(|_| format!("its {name} are not {COUNT} numbers").into())
}

/// The window, the output's height and width, and whether rounding up took the last window past the padding.
fn window(call: &Call, size: [usize; 2], input: [usize; 2]) -> Lowered<(Window, [usize; 2], bool)> {
    let stride = setting::<2>(call, "strides", 1)?;
    let dilation = setting::<2>(call, "dilations", 1)?;
    let pads = setting::<4>(call, "pads", 0)?;
    if [size, stride, dilation].as_flattened().iter().any(|number| !(1..=4096).contains(number)) {
        return Err("its kernel, strides and dilations must be from 1 to 4096".into());
    }
    let mut pad = [0; 2];
    let mut output = [0; 2];
    let mut overhangs = false;
    for axis in 0..2 {
        let length = input[axis];
        let step = stride[axis];
        let extent = (size[axis] - 1) * dilation[axis] + 1;
        let same = (length.div_ceil(step) * step + extent).saturating_sub(step + length);
        let (before, total) = match call.text("auto_pad", "NOTSET") {
            "SAME_UPPER" => (same / 2, same),
            "SAME_LOWER" => (same.div_ceil(2), same),
            "VALID" => (0, 0),
            _ => (pads[axis], pads[axis] + pads[axis + 2]),
        };
        let slack = (length + total).checked_sub(extent).ok_or("its kernel is larger than its input")?;
        let has_extra =
            call.flag("ceil_mode", false) && slack % step != 0 && slack.next_multiple_of(step) < length + before;
        pad[axis] = before;
        output[axis] = slack / step + 1 + usize::from(has_extra);
        overhangs |= has_extra;
    }
    Ok((Window { size, stride, dilation, pad }, output, overhangs))
}
