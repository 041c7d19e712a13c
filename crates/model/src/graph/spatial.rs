//! The plain meaning of the operators that work on `[n, c, h, w]` maps.

use super::evaluate::add_scaled;
use super::{AxisMap, PoolKind, Tensor, Window};

/// The input coordinate that a tap of an output reads along one axis, unless it falls in the padding.
fn source(window: &Window, axis: usize, output: usize, tap: usize, length: usize) -> Option<usize> {
    (output * window.stride[axis] + tap * window.dilation[axis]).checked_sub(window.pad[axis]).filter(|&at| at < length)
}

fn taps(window: &Window) -> impl Iterator<Item = (usize, usize)> {
    let [height, width] = window.size;
    (0..height * width).map(move |tap| (tap / width, tap % width))
}

/// Computes every output from its map's number, its line and its column.
fn each_output(shape: &[usize], compute: impl Fn(usize, usize, usize) -> f32) -> Vec<f32> {
    let height = shape[2];
    let width = shape[3];
    (0..shape.iter().product()).map(|at: usize| compute(at / width / height, at / width % height, at % width)).collect()
}

pub(super) fn convolve(inputs: &[Tensor], window: &Window, groups: usize, shape: &[usize]) -> Vec<f32> {
    let data = inputs[0].to_floats();
    let weights = inputs[1].to_floats();
    let bias = inputs.get(2).map(Tensor::to_floats);
    let height = inputs[0].shape[2];
    let width = inputs[0].shape[3];
    let area = shape[2] * shape[3];
    let group_inputs = inputs[0].shape[1] / groups;
    let group_outputs = shape[1] / groups;
    let tap_count = window.size[0] * window.size[1];
    let mut output = each_output(shape, |map, _, _| bias.as_ref().map_or(0.0, |bias| bias[map % shape[1]]));
    for (tap, (tap_y, tap_x)) in taps(window).enumerate() {
        let offset = |at: usize| {
            Some(
                source(window, 0, at / shape[3], tap_y, height)? * width
                    + source(window, 1, at % shape[3], tap_x, width)?,
            )
        };
        let offsets: Vec<_> = (0..area).map(offset).collect();
        for (map, plane) in data.chunks(height * width).enumerate() {
            let shifted: Vec<f32> = offsets.iter().map(|at| at.map_or(0.0, |at| plane[at])).collect();
            let first_output = map / group_inputs * group_outputs;
            for output_map in first_output..first_output + group_outputs {
                let weight = weights[(output_map % shape[1] * group_inputs + map % group_inputs) * tap_count + tap];
                add_scaled(&mut output[output_map * area..][..area], &shifted, weight);
            }
        }
    }
    output
}

pub(super) fn pool(input: &Tensor, kind: PoolKind, window: &Window, shape: &[usize]) -> Vec<f32> {
    let data = input.to_floats();
    let height = input.shape[2];
    let width = input.shape[3];
    each_output(shape, |map, y, x| {
        let inside = taps(window).filter_map(|(tap_y, tap_x)| {
            Some(
                data[(map * height + source(window, 0, y, tap_y, height)?) * width
                    + source(window, 1, x, tap_x, width)?],
            )
        });
        let (largest, sum, count) = inside.fold((f32::NEG_INFINITY, 0.0, 0.0), |(largest, sum, count), item| {
            (largest.max(item), sum + item, count + 1.0)
        });
        match kind {
            PoolKind::Max => largest,
            PoolKind::Mean => sum / count,
            PoolKind::MeanWithPadding => sum / (window.size[0] * window.size[1]) as f32,
        }
    })
}

fn bilinear(y: f32, x: f32, read: impl Fn(f32, f32) -> f32) -> f32 {
    let top = y.floor();
    let left = x.floor();
    let line = |at: f32| read(at, left) * (1.0 - (x - left)) + read(at, left + 1.0) * (x - left);
    line(top) * (1.0 - (y - top)) + line(top + 1.0) * (y - top)
}

pub(super) fn resize(input: &Tensor, linear: bool, source: &[AxisMap; 2], shape: &[usize]) -> Vec<f32> {
    let data = input.to_floats();
    let height = input.shape[2];
    let width = input.shape[3];
    let coordinate =
        |map: AxisMap, at: usize, length: usize| (at as f32 * map.scale + map.offset).clamp(0.0, (length - 1) as f32);
    each_output(shape, |map, y, x| {
        let read =
            |y: f32, x: f32| data[(map * height + (y as usize).min(height - 1)) * width + (x as usize).min(width - 1)];
        let y = coordinate(source[0], y, height);
        let x = coordinate(source[1], x, width);
        if linear { bilinear(y, x, read) } else { read(y, x) }
    })
}

pub(super) fn grid_sample(input: &Tensor, grid: &Tensor, align_corners: bool, shape: &[usize]) -> Vec<f32> {
    let data = input.to_floats();
    let grid = grid.to_floats();
    let height = input.shape[2];
    let width = input.shape[3];
    let coordinate = |at: f32, length: usize| {
        let fraction = (at + 1.0) / 2.0;
        let length = length as f32;
        if align_corners { fraction * (length - 1.0) } else { fraction * length - 0.5 }
    };
    each_output(shape, |map, y, x| {
        let point = ((map / shape[1] * shape[2] + y) * shape[3] + x) * 2;
        bilinear(coordinate(grid[point + 1], height), coordinate(grid[point], width), |y, x| {
            let inside = (0.0..height as f32).contains(&y) && (0.0..width as f32).contains(&x);
            if inside { data[(map * height + y as usize) * width + x as usize] } else { 0.0 }
        })
    })
}
