//! Lowers convolutions, and products with constant weights, to the dense and depthwise kernels.

use std::sync::Arc;

use linewatch_model::graph::{Op, ValueId, Window};

use super::chains::Chain;
use super::epilogue::Epilogue;
use super::feed::{Feed, Rows};
use super::maps::Segment;
use super::{Lowering, THREADS};
use crate::conv::{
    Conv, ConvShape, ConvWord, MAX_BLOCK_CHANNELS, Residual, Tail, Written, epilogue_function, pack_lead, pack_tail,
    window_prelude,
};
use crate::encoding::Encoding;
use crate::kernel::{Grid, Prelude, literal, template};
use crate::program::{Buffer, Step, Stored, Word, Work, strides_in_order};

impl<'g> Lowering<'g> {
    /// Lowers the convolution whose epilogue ends in `result`.
    pub(super) fn convolve(&mut self, result: ValueId) {
        let Some(last) = self.epilogues.remove(&result) else { return };
        if let Some(window) = last.window().filter(|_| self.is_depthwise(&last)) {
            return self.depthwise(&last, window);
        }
        let chain = self.take_chain(last);
        self.dense(&chain);
    }

    /// Height and width. The rows of a matrix count as one line of pixels.
    pub(super) fn map_size(&self, value: ValueId, axis: usize) -> [usize; 2] {
        match self.scope.shape(value) {
            &[_, _, height, width] if axis == 1 => [height, width],
            shape => [1, self.volume(value) / shape[axis]],
        }
    }

    /// The channels that the convolution puts out.
    pub(super) fn channels(&self, epilogue: &Epilogue<'g>) -> usize {
        self.scope.shape(epilogue.node.outputs[0])[epilogue.axis]
    }

    pub(super) fn is_depthwise(&self, epilogue: &Epilogue<'g>) -> bool {
        let Op::Conv { groups, .. } = epilogue.node.op else { return false };
        self.scope.shape(epilogue.input())[1] == groups && self.channels(epilogue) == groups
    }

    pub(super) fn floats(&self, value: ValueId) -> Arc<[f32]> {
        self.scope.graph[value].constant.as_ref().map(|tensor| tensor.to_floats()).unwrap_or_default()
    }

    /// The last block along the channels may overhang, and reads numbers for channels that it does not write.
    fn channel_table(&mut self, mut numbers: Vec<f32>) -> Word {
        numbers.resize(numbers.len() + MAX_BLOCK_CHANNELS, 0.0);
        Word::start_of(self.program.add_floats(&numbers))
    }

    fn constant_bytes(&mut self, bytes: Vec<u8>) -> Word {
        Word::start_of(self.program.add_buffer(Buffer::Constant(bytes)))
    }

    /// One link of a chain, with the factors and bias of its channels. `encoding` is that of its results.
    fn link(&self, members: &[Epilogue<'g>], feed: &Feed, encoding: Encoding) -> (Conv, Rows) {
        let first = &members[0];
        let mut rows = Rows::default();
        members.iter().for_each(|member| self.add_rows(&mut rows, member, feed, encoding.per_octet()));
        let mut shape = feed.shape(self.map_size(first.node.outputs[0], first.axis), rows.bias.len());
        shape.is_integer = self.integers.contains_key(&first.result);
        shape.norm_epsilon = self.folded_norms.get(&first.input()).map(|norm| norm.epsilon);
        let is_rescaled = shape.is_integer || shape.norm_epsilon.is_some();
        shape.is_scaled = is_rescaled || members.iter().any(|member| member.affine.scales());
        let from_half = first.code_from_half(encoding);
        if from_half.is_some() {
            rows.halve(shape.is_scaled);
        }
        shape.epilogue = from_half.unwrap_or_else(|| first.code(encoding));
        (Conv { shape, weights: std::mem::take(&mut rows.weights), result: None }, rows)
    }

    fn dense(&mut self, chain: &Chain<'g>) {
        let main = &chain.main[0];
        let last = &chain.last()[0];
        let encoding = self.result_encoding(last);
        let feed = self.feed(chain.lead.as_ref().unwrap_or(main));
        let mut words = vec![Word::Literal(0); ConvWord::FirstSource as usize];
        words.extend(feed.segments.iter().map(|segment| segment.first_octet()));

        let inner_feed = chain.lead.as_ref().map(|_| self.chained_feed(main));
        let inner_encoding = if chain.tail.is_some() { Encoding::Half } else { encoding };
        let (mut conv, rows) = self.link(&chain.main, inner_feed.as_ref().unwrap_or(&feed), inner_encoding);
        words[ConvWord::Weights as usize] = Word::PackedWeights;
        words[ConvWord::Bias as usize] = self.channel_table(rows.bias);
        if conv.shape.is_scaled {
            words[ConvWord::Factors as usize] = self.channel_table(rows.factors);
        }
        if let Encoding::Byte(levels) = self.input_encoding(main) {
            words[ConvWord::Padding as usize] = self.constant_bytes(vec![levels.zero.cast_unsigned(); 16]);
        }
        if let Some(lead) = chain.lead.as_ref().filter(|lead| self.is_depthwise(lead)) {
            words[ConvWord::LeadWeights as usize] = self.depthwise_table(lead);
            let shape = feed.shape(self.map_size(lead.result, 1), self.channels(lead));
            conv.shape.lead =
                Some(Box::new(ConvShape { is_depthwise: true, epilogue: lead.code(Encoding::Half), ..shape }));
        } else if chain.lead.is_some() {
            let (lead, rows) = self.link(chain.lead.as_slice(), &feed, Encoding::Half);
            words[ConvWord::LeadWeights as usize] = self.constant_bytes(pack_lead(&lead));
            words[ConvWord::LeadBias as usize] = self.channel_table(rows.bias);
            conv.shape.lead = Some(Box::new(lead.shape));
        }
        if chain.tail.is_some() {
            let (tail, rows) = self.link(chain.tail.as_slice(), &self.chained_feed(last), encoding);
            conv.shape.tail = Some(Tail { channels: tail.shape.channels, epilogue: tail.shape.epilogue.clone() });
            words[ConvWord::TailWeights as usize] = self.constant_bytes(pack_tail(tail));
            words[ConvWord::TailBias as usize] = self.channel_table(rows.bias);
        }
        if let Some((value, axis)) = last.residual {
            let segment = self.any_segment(value, axis);
            let is_in_lead = axis == 1 && self.lead_holds(chain, &feed, value);
            let Segment { pitch, channels, encoding, .. } = segment;
            conv.shape.residual = Some(Residual { pitch, channels, encoding, is_in_lead });
            words[ConvWord::Residual as usize] = segment.first_channel();
        }

        let (output, written) = match last.extreme {
            Some(sign) => {
                (self.start_extreme(last.result, sign), Written::Extreme { sign, channels: self.channels(last) })
            }
            None => (self.place_results(chain.last(), conv.shape.last_channels(), encoding), Written::Map(encoding)),
        };
        conv.shape.written = written;
        let is_map = last.window().is_some() && last.result_axis == 1 && last.extreme.is_none();
        let keeps_shape = self.scope.shape(last.result) == self.scope.shape(last.node.outputs[0]);
        conv.result = (chain.last().len() == 1 && is_map && keeps_shape).then_some(last.result);
        words[ConvWord::Output as usize] = output;
        if last.extreme.is_some() {
            // It is read as well, which makes this step wait for the one that fills it.
            words[ConvWord::TailBias as usize] = output;
        }
        let maps = self.volume(main.node.outputs[0]) / (self.channels(main) * conv.shape.pixels());
        self.program.steps.push(Step { maps, ..Step::new(&main.node.name, Work::Conv(conv.into()), words) });
    }

    /// Whether the halo of the chain's lead holds `value`, each pixel at the place of the same pixel of the result.
    fn lead_holds(&self, chain: &Chain<'g>, feed: &Feed, value: ValueId) -> bool {
        let is_centred = |link: &Epilogue<'g>| {
            link.window().is_some_and(|window| {
                window.stride == [1, 1] && (0..2).all(|axis| window.pad[axis] < window.size[axis])
            })
        };
        let is_aligned = matches!(feed.segments[..], [only] if only.first % 8 == 0);
        chain.lead.as_ref().is_some_and(|lead| lead.input() == value && is_centred(lead))
            && is_centred(&chain.main[0])
            && self.scope.shape(value) == self.scope.shape(chain.last()[0].node.outputs[0])
            && is_aligned
    }

    /// Gives the members one buffer, side by side in each pixel.
    fn place_results(&mut self, members: &[Epilogue<'g>], pitch: usize, encoding: Encoding) -> Word {
        let mut place = self.allocate_map(members[0].result, members[0].result_axis, pitch, encoding);
        let start = place.first_octet();
        for member in members {
            place.channels = self.channels(member);
            self.record(member.result, member.result_axis, place);
            place.first += place.channels.next_multiple_of(encoding.per_octet());
        }
        start
    }

    /// Fills the memory of `result` with the number that any other replaces.
    fn start_extreme(&mut self, result: ValueId, sign: i32) -> Word {
        let shape = self.scope.shape(result);
        let stored = self.allocate_floats(result, strides_in_order(shape, 0..shape.len()));
        let Stored { buffer, image_pitch, .. } = stored;
        let start = literal(f32::NEG_INFINITY * sign as f32);
        let code = format!(
            "DEVICE void compute(const Args& args, unsigned image, int item) {{ args.at<float>(0)[image * ITEMS + item] = {start}; }}\n"
        );
        let prelude = Prelude::default().ints(&[("ITEMS", image_pitch)]).code(&code);
        let kernel = prelude.kernel(template!("elementwise"), 1, THREADS, Grid::new(image_pitch, THREADS), 0);
        self.program.steps.push(Step::new(self.name(result), Work::Fixed(kernel), vec![Word::start_of(buffer)]));
        self.scope.stored.insert(result, stored);
        Word::start_of(buffer)
    }

    /// The weights by tap and channel, with the bias as one more tap.
    fn depthwise_table(&mut self, epilogue: &Epilogue<'g>) -> Word {
        let pitch = self.channels(epilogue).next_multiple_of(8);
        let taps = self.volume(epilogue.node.inputs[1]) / self.channels(epilogue);
        let mut table = vec![0.0; taps * pitch];
        for (at, &weight) in self.floats(epilogue.node.inputs[1]).iter().enumerate() {
            table[at % taps * pitch + at / taps] = weight * epilogue.affine.factors[at / taps];
        }
        table.extend(self.bias(epilogue));
        table.resize((taps + 1) * pitch, 0.0);
        Word::start_of(self.program.add_floats(&table))
    }

    fn depthwise(&mut self, epilogue: &Epilogue<'g>, window: Window) {
        let input = self.any_segment(epilogue.input(), 1);
        let residual = epilogue.residual.map(|(value, axis)| self.any_segment(value, axis));
        let channels = self.channels(epilogue);
        let pitch = channels.next_multiple_of(8);
        let encoding = self.result_encoding(epilogue);
        let out_pitch = channels.next_multiple_of(encoding.per_octet());
        let output = self.place_results(std::slice::from_ref(epilogue), out_pitch, encoding);
        let [height, width] = self.map_size(epilogue.node.outputs[0], 1);
        // Two lines of a wide window fit the registers only with fewer channels.
        let depth = if window.size[1] > 3 { 4 } else { 8 };
        // Longer runs share more loads, but a small map needs the threads.
        let run = if height * width * pitch >= 1 << 17 || depth == 4 { 4 } else { 2 };
        let prelude = window_prelude(self.map_size(epilogue.input(), 1), [height, width], &window)
            .ints(&[("CHANNELS", pitch), ("IN_PITCH", input.pitch), ("OUT_PITCH", out_pitch), ("RUN", run)])
            .ints(&[("DEPTH", depth), ("RESIDUAL_PITCH", residual.map_or(0, |segment| segment.pitch))])
            .text("IN_CODING", input.encoding.coding())
            .text("OUT_CODING", encoding.coding())
            .text("RESIDUAL_CODING", residual.map_or(Encoding::Half, |segment| segment.encoding).coding())
            .code(&epilogue_function("epilogue", &epilogue.code(encoding)));
        let table = self.depthwise_table(epilogue);
        let residual = residual.map_or(Word::Literal(0), |segment| segment.first_channel());
        let words = vec![output, table, input.first_channel(), residual];
        let grid = Grid::new(height * width.div_ceil(run) * pitch / depth, THREADS);
        let kernel = prelude.kernel(template!("depthwise"), words.len(), THREADS, grid, 0);
        let maps = self.scope.shape(epilogue.input())[0];
        self.program.steps.push(Step { maps, ..Step::new(&epilogue.node.name, Work::Fixed(kernel), words) });
    }
}
