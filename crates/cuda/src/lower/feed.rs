//! How the dense kernel sees a convolution's input, and the matrix of weights that goes with that.

use half::f16;
use linewatch_model::graph::{Op, Window};

use super::Lowering;
use super::epilogue::Epilogue;
use super::maps::{MAX_SEGMENTS, Segment};
use crate::conv::{ConvShape, POINTWISE, SourceShape};
use crate::encoding::Encoding;

/// Smaller patches fit a block whole, and larger ones have more lines than a convolution has sources.
const PATCH_LINES: std::ops::RangeInclusive<usize> = 5..=MAX_SEGMENTS;

pub struct Feed {
    pub segments: Vec<Segment>,
    size: [usize; 2],
    window: Window,
    /// For each tap and then channel of the model's weights, its place in a row of the kernel's.
    places: Vec<usize>,
}

impl Feed {
    fn new(segments: Vec<Segment>, size: [usize; 2], window: Window) -> Self {
        let mut channels = Vec::new();
        let mut start = 0;
        for segment in &segments {
            let per_octet = segment.encoding.per_octet();
            channels.extend((0..segment.channels).map(|channel| start + segment.first % per_octet + channel));
            start += per_octet * segment.octets();
        }
        let taps = 0..window.size[0] * window.size[1];
        let places = taps.flat_map(|tap| channels.iter().map(move |place| tap * start + place)).collect();
        Self { segments, size, window, places }
    }

    /// A picture has four halves to a pixel. At an even stride, two pixels can be read as one octet in place.
    fn in_pixel_pairs(picture: Segment, [height, width]: [usize; 2], window: Window) -> Self {
        let lead = window.pad[1] % 2;
        let pairs = (lead + window.size[1]).div_ceil(2);
        let place =
            |y: usize, x: usize| (0..picture.channels).map(move |channel| y * pairs * 8 + (lead + x) * 4 + channel);
        let places = (0..window.size[0]).flat_map(|y| (0..window.size[1]).flat_map(move |x| place(y, x))).collect();
        let mut window = window;
        window.size[1] = pairs;
        window.stride[1] /= 2;
        window.pad[1] = window.pad[1].div_ceil(2);
        Self { segments: vec![picture], size: [height, width / 2], window, places }
    }

    /// Windows that tile the picture are each one pixel, with a source for each of their lines. So a block can take
    /// a few lines at a time, where all taps at once would leave it room for only a few pixels.
    fn in_patches(self, output: [usize; 2]) -> Self {
        let Window { size: [lines, pairs], stride, dilation, pad } = self.window;
        let is_tiling = stride == [lines, pairs] && dilation == [1, 1] && pad == [0, 0];
        if !is_tiling || self.size != [lines * output[0], pairs * output[1]] || !PATCH_LINES.contains(&lines) {
            return self;
        }
        let channels = 8 * pairs;
        let line = |y| Segment { pitch: channels, first: y * 8 * self.size[1], channels, ..self.segments[0] };
        let segments = (0..lines).map(line).collect();
        Self { segments, size: [output[0], lines * output[1]], window: POINTWISE, places: self.places }
    }

    fn octets(&self) -> usize {
        self.segments.iter().map(Segment::octets).sum()
    }

    /// The convolution of this input, with nothing before or after it.
    pub fn shape(&self, output: [usize; 2], channels: usize) -> ConvShape {
        let source = |part: &Segment| SourceShape {
            octets: part.octets(),
            pitch: part.pitch / part.encoding.per_octet(),
            coarse: part.upsample > 1,
        };
        ConvShape {
            sources: self.segments.iter().map(source).collect(),
            upsample: self.segments.iter().map(|part| part.upsample).max().unwrap_or(1),
            ..ConvShape::plain(self.size, output, self.window, 0, channels)
        }
    }
}

/// Rows of the kernel's matrix, each with what is done to its sum: `sum * factor + bias`.
#[derive(Default)]
pub struct Rows {
    pub weights: Vec<u8>,
    pub factors: Vec<f32>,
    pub bias: Vec<f32>,
}

impl Rows {
    /// Makes each result half as large. Without factors, that is done to the FP16 weights.
    pub fn halve(&mut self, has_factors: bool) {
        self.bias.iter_mut().for_each(|bias| *bias *= 0.5);
        if has_factors {
            return self.factors.iter_mut().for_each(|factor| *factor *= 0.5);
        }
        for weight in self.weights.as_chunks_mut().0 {
            *weight = f16::from_f32(0.5 * f16::from_ne_bytes(*weight).to_f32()).to_ne_bytes();
        }
    }
}

impl<'g> Lowering<'g> {
    /// Stores the convolution's input where it is not yet stored.
    pub(super) fn feed(&mut self, epilogue: &Epilogue<'g>) -> Feed {
        let input = epilogue.input();
        let encoding = self.input_encoding(epilogue);
        let size = self.map_size(input, epilogue.axis);
        let Some(window) = epilogue.window() else {
            let rows = self.folded_norms.get(&input).map_or(input, |norm| norm.input);
            return Feed::new(vec![self.pack(rows, epilogue.axis, encoding)], size, POINTWISE);
        };
        if self.is_depthwise(epilogue) {
            return Feed::new(vec![self.single_segment(input)], size, window);
        }
        let channels = self.scope.shape(input)[1];
        let even = size[1].is_multiple_of(2) && window.stride[1] % 2 == 0 && window.dilation[1] == 1;
        if input == self.scope.graph.input && channels <= 4 && even {
            let output = self.map_size(epilogue.node.outputs[0], 1);
            return Feed::in_pixel_pairs(self.unstored(channels), size, window).in_patches(output);
        }
        Feed::new(self.segments(input, encoding), size, window)
    }

    /// The input of a convolution that another in its chain computes.
    pub(super) fn chained_feed(&self, epilogue: &Epilogue<'g>) -> Feed {
        let input = epilogue.input();
        let window = epilogue.window().unwrap_or(POINTWISE);
        Feed::new(vec![self.unstored(self.scope.shape(input)[1])], self.map_size(input, 1), window)
    }

    /// Channels that fill the pixels of the picture's buffer. Inside a chain nothing reads that buffer.
    fn unstored(&self, channels: usize) -> Segment {
        let buffer = self.program.input.stored.buffer;
        Segment {
            buffer,
            encoding: Encoding::Half,
            pitch: channels.next_multiple_of(8),
            first: 0,
            channels,
            upsample: 1,
        }
    }

    /// For each output channel, its weights by input channel and then tap.
    pub(super) fn weights_by_channel(&self, epilogue: &Epilogue<'g>) -> Vec<Vec<f32>> {
        let floats = self.floats(epilogue.node.inputs[1]);
        let outputs = self.channels(epilogue);
        if epilogue.window().is_some() {
            return floats.chunks(floats.len() / outputs).map(<[f32]>::to_vec).collect();
        }
        (0..outputs).map(|output| floats[output..].iter().step_by(outputs).copied().collect()).collect()
    }

    /// The bias of each output channel, with all that the epilogue does to it first.
    pub(super) fn bias(&self, epilogue: &Epilogue<'g>) -> Vec<f32> {
        let mut bias = epilogue.affine.shifts.clone();
        let own = epilogue.node.inputs.get(2).map(|&value| self.floats(value)).unwrap_or_default();
        bias.iter_mut()
            .zip(own.iter().zip(&epilogue.affine.factors))
            .for_each(|(sum, (own, factor))| *sum += own * factor);
        bias
    }

    /// Adds the convolution's rows, and empty ones up to a multiple of `multiple`. Groups become blocks of a matrix
    /// that is otherwise zero.
    pub(super) fn add_rows(&self, rows: &mut Rows, epilogue: &Epilogue<'g>, feed: &Feed, multiple: usize) {
        let groups = if let Op::Conv { groups, .. } = epilogue.node.op { groups } else { 1 };
        let inputs = self.scope.shape(epilogue.input())[epilogue.axis];
        let outputs = self.channels(epilogue);
        let taps = feed.places.len() / inputs;
        let row_bytes = feed.window.size[0] * feed.window.size[1] * 16 * feed.octets();
        let integers = self.integers.get(&epilogue.result);
        let bias = self.bias(epilogue);
        let norm = self.folded_norms.get(&epilogue.input());
        for (output, mut weights) in self.weights_by_channel(epilogue).into_iter().enumerate() {
            let norm_bias = norm.map_or(0.0, |norm| norm.fold_into(&mut weights));
            let first = output / (outputs / groups) * (inputs / groups);
            let placed = weights
                .iter()
                .enumerate()
                .map(|(at, weight)| (feed.places[at % taps * inputs + first + at / taps], *weight));
            let mut row = vec![0; row_bytes];
            let mut factor = epilogue.affine.factors[output];
            let mut bias = bias[output] + factor * norm_bias;
            if let Some(integers) = integers {
                let step = integers.steps[output];
                placed.for_each(|(place, weight)| row[place] = ((weight / step).round() as i8).cast_unsigned());
                factor *= step * integers.input.scale;
                // The kernel multiplies the bytes as they are, without taking off the one that stands for zero.
                let total: i64 = row.iter().map(|&weight| i64::from(weight.cast_signed())).sum();
                bias -= factor * (total * i64::from(integers.input.zero)) as f32;
            } else {
                let halves = row.as_chunks_mut().0;
                placed.for_each(|(place, weight)| halves[place] = f16::from_f32(weight).to_ne_bytes());
            }
            rows.weights.extend(row);
            rows.factors.push(factor);
            rows.bias.push(bias);
        }
        let count = rows.bias.len().next_multiple_of(multiple);
        rows.weights.resize(count * row_bytes, 0);
        rows.factors.resize(count, 1.0);
        rows.bias.resize(count, 0.0);
    }
}
