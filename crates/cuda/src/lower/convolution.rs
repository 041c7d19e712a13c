//! Lowers convolutions, and products with constant weights, to the dense and depthwise kernels.

use half::f16;
use linewatch_model::graph::{Op, ValueId, Window};

use super::epilogue::Epilogue;
use super::maps::Segment;
use super::{Lowering, THREADS};
use crate::conv::{Conv, ConvShape, MAX_BLOCK_CHANNELS, SourceShape, window_prelude};
use crate::kernel::{Grid, template};
use crate::program::{Step, Word, Work};

const POINTWISE: Window = Window { size: [1, 1], stride: [1, 1], dilation: [1, 1], pad: [0, 0] };

/// How the dense kernel sees its input.
struct Feed {
    segments: Vec<Segment>,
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
            channels.extend((0..segment.channels).map(|channel| start + segment.first % 8 + channel));
            start += 8 * segment.octets();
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

    fn row_length(&self) -> usize {
        self.window.size[0] * self.window.size[1] * 8 * self.segments.iter().map(Segment::octets).sum::<usize>()
    }
}

impl<'g> Lowering<'g> {
    /// Lowers the convolution whose epilogue ends in `result`.
    pub(super) fn convolve(&mut self, result: ValueId) {
        let Some(first) = self.epilogues.remove(&result) else { return };
        if let Some(window) = self.depthwise_window(&first) {
            return self.depthwise(&first, window);
        }
        // Convolutions that differ only in their weights run as one, which reads the input once.
        let is_sibling = |other: &&Epilogue<'g>| {
            other.node.inputs[0] == first.node.inputs[0]
                && other.node.op == first.node.op
                && first.residual.or(other.residual).is_none()
                && self.map_size(other.result, other.axis) == self.map_size(result, first.axis)
                && other.code() == first.code()
                && self.depthwise_window(other).is_none()
        };
        let mut siblings: Vec<_> = self.epilogues.values().filter(is_sibling).map(|other| other.result).collect();
        siblings.sort();
        let mut members = vec![first];
        members.extend(siblings.iter().filter_map(|result| self.epilogues.remove(result)));
        self.dense(&members);
    }

    /// Height and width. The rows of a matrix count as one line of pixels.
    fn map_size(&self, value: ValueId, axis: usize) -> [usize; 2] {
        match self.scope.shape(value) {
            &[_, _, height, width] if axis == 1 => [height, width],
            shape => [1, self.volume(value) / shape[axis]],
        }
    }

    fn depthwise_window(&self, epilogue: &Epilogue<'g>) -> Option<Window> {
        let Op::Conv { window, groups } = epilogue.node.op else { return None };
        let channels = [epilogue.node.inputs[0], epilogue.result].map(|value| self.scope.shape(value)[1]);
        (channels == [groups; 2]).then_some(window)
    }

    fn floats(&self, value: ValueId) -> std::sync::Arc<[f32]> {
        self.scope.graph[value].constant.as_ref().map(|tensor| tensor.to_floats()).unwrap_or_default()
    }

    /// The bias of each output channel, padded to octets.
    fn bias(&self, epilogue: &Epilogue<'g>) -> Vec<f32> {
        let mut bias = vec![0.0; self.scope.shape(epilogue.result)[epilogue.axis].next_multiple_of(8)];
        for &part in epilogue.node.inputs.get(2).into_iter().chain(&epilogue.extra_bias) {
            bias.iter_mut().zip(self.floats(part).iter()).for_each(|(sum, value)| *sum += value);
        }
        bias
    }

    fn feed(&mut self, epilogue: &Epilogue<'g>) -> Feed {
        let input = epilogue.node.inputs[0];
        let size = self.map_size(input, epilogue.axis);
        let Op::Conv { window, .. } = epilogue.node.op else {
            return Feed::new(vec![self.pack(input, epilogue.axis)], size, POINTWISE);
        };
        let channels = self.scope.shape(input)[1];
        let even = size[1].is_multiple_of(2) && window.stride[1] % 2 == 0 && window.dilation[1] == 1;
        if input == self.scope.graph.input && channels <= 4 && even {
            let picture =
                Segment { buffer: self.program.input.stored.buffer, pitch: 8, first: 0, channels, upsample: 1 };
            return Feed::in_pixel_pairs(picture, size, window);
        }
        Feed::new(self.segments(input), size, window)
    }

    /// The weights as rows of the kernel's matrix, padded to octets. Groups become blocks of a matrix that is otherwise zero.
    fn weight_rows(&self, epilogue: &Epilogue<'g>, feed: &Feed) -> Vec<f16> {
        let floats = self.floats(epilogue.node.inputs[1]);
        let [inputs, outputs] =
            [epilogue.node.inputs[0], epilogue.result].map(|id| self.scope.shape(id)[epilogue.axis]);
        let taps = feed.places.len() / inputs;
        let mut rows = vec![f16::ZERO; outputs.next_multiple_of(8) * feed.row_length()];
        for (output, row) in rows.chunks_mut(feed.row_length()).take(outputs).enumerate() {
            let Op::Conv { groups, .. } = epilogue.node.op else {
                (0..inputs).for_each(|input| row[feed.places[input]] = f16::from_f32(floats[input * outputs + output]));
                continue;
            };
            let per_group = inputs / groups;
            let first = output / (outputs / groups) * per_group;
            for (channel, kernel) in floats[output * per_group * taps..].chunks(taps).take(per_group).enumerate() {
                for (tap, &weight) in kernel.iter().enumerate() {
                    row[feed.places[tap * inputs + first + channel]] = f16::from_f32(weight);
                }
            }
        }
        rows
    }

    fn dense(&mut self, members: &[Epilogue<'g>]) {
        let first = &members[0];
        let feed = self.feed(first);
        let residual = first.residual.map(|value| self.single_segment(value));
        let mut bias: Vec<f32> = members.iter().flat_map(|member| self.bias(member)).collect();
        let weights = members.iter().map(|member| self.weight_rows(member, &feed)).collect::<Vec<_>>().concat();
        let mut place = self.allocate_map(first.result, first.axis, bias.len());
        let source =
            |part: &Segment| SourceShape { octets: part.octets(), pitch: part.pitch / 8, coarse: part.upsample > 1 };
        let shape = ConvShape {
            input: feed.size,
            output: self.map_size(first.result, first.axis),
            window: feed.window,
            sources: feed.segments.iter().map(source).collect(),
            upsample: feed.segments.iter().map(|part| part.upsample).max().unwrap_or(1),
            channels: place.pitch,
            residual_pitch: residual.map_or(0, |segment| segment.pitch),
            epilogue: first.code(),
        };
        // The last block along the channels may overhang, and reads a bias for channels that it does not write.
        bias.resize(bias.len() + MAX_BLOCK_CHANNELS, 0.0);
        let bias = Word::start_of(self.program.add_floats(&bias));
        let residual = residual.map_or(Word::Literal(0), |segment| segment.word());
        let mut words = vec![place.word(), Word::PackedWeights, bias, residual];
        words.extend(feed.segments.iter().map(Segment::word));
        let maps = self.volume(first.result) / (self.scope.shape(first.result)[first.axis] * shape.pixels());
        self.program
            .steps
            .push(Step { maps, ..Step::new(&first.node.name, Work::Conv(Conv { shape, weights }), words) });
        for member in members {
            place.channels = self.scope.shape(member.result)[member.axis];
            self.record(member.result, member.axis, place);
            place.first += place.channels.next_multiple_of(8);
        }
    }

    fn depthwise(&mut self, epilogue: &Epilogue<'g>, window: Window) {
        let input = self.single_segment(epilogue.node.inputs[0]);
        let residual = epilogue.residual.map(|value| self.single_segment(value));
        let bias = self.bias(epilogue);
        let pitch = bias.len();
        let taps = window.size[0] * window.size[1];
        let mut table = vec![0.0; taps * pitch];
        for (at, &weight) in self.floats(epilogue.node.inputs[1]).iter().enumerate() {
            table[at % taps * pitch + at / taps] = weight;
        }
        table.extend(bias);

        let output = self.allocate_map(epilogue.result, 1, pitch);
        let [height, width] = self.map_size(epilogue.result, 1);
        // Longer runs share more loads, but a small map needs the threads.
        let run = if height * width * output.octets() >= 1 << 14 { 4 } else { 2 };
        let prelude = window_prelude(self.map_size(epilogue.node.inputs[0], 1), [height, width], &window)
            .ints(&[("OCTETS", output.octets()), ("IN_PITCH", input.pitch / 8), ("RUN", run)])
            .ints(&[("RESIDUAL_PITCH", residual.map_or(0, |segment| segment.pitch / 8))])
            .code(&epilogue.code());
        let table = Word::start_of(self.program.add_floats(&table));
        let words = vec![output.word(), table, input.word(), residual.map_or(Word::Literal(0), |part| part.word())];
        let grid = Grid::new(height * width.div_ceil(run) * output.octets(), THREADS);
        let kernel = prelude.kernel(template!("depthwise"), words.len(), THREADS, grid, 0);
        let maps = self.scope.shape(epilogue.result)[0];
        self.program.steps.push(Step { maps, ..Step::new(&epilogue.node.name, Work::Fixed(kernel), words) });
        self.record(epilogue.result, 1, output);
    }
}
