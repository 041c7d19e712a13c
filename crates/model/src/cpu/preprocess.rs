//! A frame to the network's input, by the rule at the top of the contract's input module.

use linewatch_core::detector::DetectError;
use linewatch_core::frame::{Frame, PixelFormat, Pixels};

use crate::contract::Input;
use crate::graph::Tensor;

/// The `[1, 3, height, width]` input for a frame in host memory.
pub fn preprocess(frame: &Frame<'_>, input: &Input) -> Result<Tensor, DetectError> {
    frame.validate()?;
    let Pixels::Host(planes) = frame.pixels else {
        return Err(DetectError::Engine("this engine cannot read a frame that is on the GPU".into()));
    };
    let byte = |plane: usize, at: usize, y: usize| f32::from(planes[plane].data[y * planes[plane].stride + at]);
    let word = |plane: usize, at: usize, y: usize| byte(plane, 2 * at + 1, y) + byte(plane, 2 * at, y) / 256.0;
    let [red, green, blue] = frame.colorimetry.yuv_to_rgb();
    let rgb = |y: f32, u: f32, v: f32| {
        let mix = |row: [f32; 4]| (row[0] * y + row[1] * u + row[2] * v + row[3]).clamp(0.0, 255.0);
        [mix(red), mix(green), mix(blue)]
    };
    let packed = |at: usize, y: usize| [byte(0, at, y), byte(0, at + 1, y), byte(0, at + 2, y)];
    let data = match frame.format {
        PixelFormat::Nv12 => {
            resample(frame, input, |x, y| rgb(byte(0, x, y), byte(1, x & !1, y / 2), byte(1, x | 1, y / 2)))
        }
        PixelFormat::P010 => {
            resample(frame, input, |x, y| rgb(word(0, x, y), word(1, x & !1, y / 2), word(1, x | 1, y / 2)))
        }
        PixelFormat::I420 => {
            resample(frame, input, |x, y| rgb(byte(0, x, y), byte(1, x / 2, y / 2), byte(2, x / 2, y / 2)))
        }
        PixelFormat::Rgb => resample(frame, input, |x, y| packed(3 * x, y)),
        PixelFormat::Rgba => resample(frame, input, |x, y| packed(4 * x, y)),
        PixelFormat::Gray => resample(frame, input, |x, y| [byte(0, x, y); 3]),
    };
    Ok(Tensor::from_floats(&[1, 3, input.height, input.width], data))
}

/// The two stored positions that one input position blends, and the share of the second.
#[derive(Clone, Copy)]
struct Blend(usize, usize, f32);

fn blends(placed: u32, length: u32, mirrored: bool) -> Vec<Blend> {
    let last = length as usize - 1;
    let stored = |at: usize| if mirrored { last - at } else { at };
    let blend = |index: u32| {
        let at = ((index as f32 + 0.5) * length as f32 / placed as f32 - 0.5).clamp(0.0, last as f32);
        Blend(stored(at as usize), stored((at as usize + 1).min(last)), at - (at as usize) as f32)
    };
    (0..placed).map(blend).collect()
}

fn resample(frame: &Frame<'_>, input: &Input, stored: impl Fn(usize, usize) -> [f32; 3]) -> Vec<f32> {
    let placement = input.place(frame.upright_size());
    let columns = blends(placement.width, placement.frame_size.0, frame.orientation.mirror_x);
    let lines = blends(placement.height, placement.frame_size.1, frame.orientation.mirror_y);
    let read = |x: usize, y: usize| if frame.orientation.transpose { stored(y, x) } else { stored(x, y) };
    let mix = |a: [f32; 3], b: [f32; 3], share: f32| {
        [a[0] + (b[0] - a[0]) * share, a[1] + (b[1] - a[1]) * share, a[2] + (b[2] - a[2]) * share]
    };
    let area = input.width * input.height;
    let mut data = vec![0.0; 3 * area];
    for (channel, plane) in data.chunks_mut(area).enumerate() {
        plane.fill(input.padding * input.scale[channel] + input.offset[channel]);
    }
    for (y, &Blend(above, below, down)) in lines.iter().enumerate() {
        let start = (y + placement.top as usize) * input.width + placement.left as usize;
        for (x, &Blend(left, right, across)) in columns.iter().enumerate() {
            let line = |y| if across == 0.0 { read(left, y) } else { mix(read(left, y), read(right, y), across) };
            let [red, green, blue] = if down == 0.0 { line(above) } else { mix(line(above), line(below), down) };
            let (first, last) = if input.bgr { (blue, red) } else { (red, blue) };
            data[start + x] = first * input.scale[0] + input.offset[0];
            data[area + start + x] = green * input.scale[1] + input.offset[1];
            data[2 * area + start + x] = last * input.scale[2] + input.offset[2];
        }
    }
    data
}

#[cfg(test)]
mod tests {
    use linewatch_core::frame::Orientation;

    use super::*;
    use crate::contract::Fit;

    fn input(width: usize, height: usize, fit: Fit) -> Input {
        Input { width, height, bgr: false, scale: [1.0; 3], offset: [0.0; 3], fit, padding: 114.0 }
    }

    fn samples(frame: &Frame<'_>, input: &Input) -> Vec<f32> {
        preprocess(frame, input).unwrap().to_floats().iter().map(|sample| sample.round()).collect()
    }

    #[test]
    fn a_frame_is_blended_padded_and_turned() {
        let frame = Frame::packed(PixelFormat::Gray, 2, 1, &[0, 100]);
        let line = [0.0, 25.0, 75.0, 100.0];
        let padding = [114.0; 4];
        assert_eq!(samples(&frame, &input(4, 4, Fit::Centre))[..16], [padding, line, line, padding].concat());
        assert_eq!(samples(&frame, &input(4, 4, Fit::TopLeft))[..16], [line, line, padding, padding].concat());
        let clockwise = Orientation { transpose: true, mirror_x: true, mirror_y: false };
        let turned = Frame { orientation: clockwise, ..Frame::packed(PixelFormat::Gray, 3, 2, &[1, 2, 3, 4, 5, 6]) };
        assert_eq!(samples(&turned, &input(2, 3, Fit::Stretch))[..6], [4.0, 1.0, 5.0, 2.0, 6.0, 3.0]);
    }

    #[test]
    fn a_crop_shows_its_part_of_the_upright_frame_in_every_format_and_orientation() {
        use PixelFormat::*;
        let mut random = fastrand::Rng::with_seed(9);
        let noise: Vec<u8> = (0..4 * 20 * 20).map(|_| random.u8(..)).collect();
        for format in [Nv12, P010, I420, Rgb, Rgba, Gray].repeat(20) {
            let orientation =
                Orientation { transpose: random.bool(), mirror_x: random.bool(), mirror_y: random.bool() };
            let frame = Frame { orientation, ..Frame::packed(format, 20, 20, &noise) };
            let [left, top, width, height] = [0; 4].map(|_| 2 * random.usize(1..5));
            let bounds = [left, top, left + width, top + height].map(|at| at as f32);
            let whole = samples(&frame, &input(20, 20, Fit::Stretch));
            let rows = whole.chunks(20).enumerate().filter(|(row, _)| (top..top + height).contains(&(row % 20)));
            let wanted: Vec<_> = rows.flat_map(|(_, row)| &row[left..left + width]).copied().collect();
            assert_eq!(samples(&frame.crop(bounds.into()).unwrap(), &input(width, height, Fit::Stretch)), wanted);

            let anywhere = [0; 4].map(|_| random.f32() * 40.0 - 10.0);
            assert!(frame.crop(anywhere.into()).is_none_or(|crop| crop.validate().is_ok()), "{anywhere:?}");
        }
    }

    #[test]
    fn every_format_gives_the_same_colour_in_the_order_and_scale_asked() {
        let wanted = Input { bgr: true, scale: [1.0, 1.0, 0.1], offset: [-1.0, 0.0, 0.0], ..input(1, 1, Fit::Stretch) };
        let formats: [(_, &[u8]); 5] = [
            (PixelFormat::Rgb, &[200, 100, 50]),
            (PixelFormat::Rgba, &[200, 100, 50, 9]),
            (PixelFormat::I420, &[123, 91, 175]),
            (PixelFormat::Nv12, &[123, 91, 175]),
            (PixelFormat::P010, &[0, 123, 0, 91, 0, 175]),
        ];
        for (format, bytes) in formats {
            let given = samples(&Frame::packed(format, 1, 1, bytes), &wanted);
            assert!(
                given.iter().zip([49.0, 100.0, 20.0]).all(|(given, wanted)| (given - wanted).abs() <= 1.0),
                "{format:?}: {given:?}"
            );
        }
    }
}
