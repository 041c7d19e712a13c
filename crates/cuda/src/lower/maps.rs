//! Feature maps as convolutions read them: FP16, channels last, possibly spread over several buffers.

use linewatch_model::graph::{Op, ValueId};

use super::Lowering;
use crate::fuse::repeat_factor;
use crate::program::{Buffer, BufferId, Stored, Word, strides_with_last};

/// The most buffers that one convolution reads.
const MAX_SEGMENTS: usize = 16;

/// A range of the channels of one buffer. Its padding channels always hold finite numbers.
#[derive(Debug, Clone, Copy)]
pub struct Segment {
    pub buffer: BufferId,
    /// The buffer's channels per pixel, a multiple of eight.
    pub pitch: usize,
    pub first: usize,
    pub channels: usize,
    /// Each of the buffer's pixels stands for a square of this side.
    pub upsample: usize,
}

impl Segment {
    /// The octets that the range touches.
    pub fn octets(&self) -> usize {
        (self.first % 8 + self.channels).div_ceil(8)
    }

    /// The address of the first of them.
    pub fn word(&self) -> Word {
        Word::Address(self.buffer, self.first / 8 * 16)
    }
}

impl Lowering<'_> {
    /// A new buffer of `pitch` channels for each position of `value` across `axis`.
    pub(super) fn allocate_map(&mut self, value: ValueId, axis: usize, pitch: usize) -> Segment {
        let channels = self.scope.shape(value)[axis];
        let buffer = self.program.add_buffer(Buffer::Computed(2 * self.volume(value) / channels * pitch));
        Segment { buffer, pitch, first: 0, channels, upsample: 1 }
    }

    fn layout(&self, value: ValueId, axis: usize, segment: Segment) -> Stored {
        let mut padded = self.scope.shape(value).to_vec();
        padded[axis] = segment.pitch;
        let strides = strides_with_last(&padded, axis);
        let image_pitch = padded.iter().product();
        Stored { buffer: segment.buffer, half: true, offset: segment.first, strides, image_pitch }
    }

    /// Records that a kernel has left `value` in `segment`.
    pub(super) fn record(&mut self, value: ValueId, axis: usize, segment: Segment) {
        self.packed.insert((value, axis), segment);
        let stored = self.layout(value, axis, segment);
        self.scope.stored.entry(value).or_insert(stored);
    }

    /// Copies `value` into one FP16 buffer with `axis` last, unless it is in one.
    pub(super) fn pack(&mut self, value: ValueId, axis: usize) -> Segment {
        if let Some(&segment) = self.packed.get(&(value, axis)) {
            return segment;
        }
        let shape = self.scope.shape(value);
        let segment = self.allocate_map(value, axis, shape[axis].next_multiple_of(8));
        self.fill(value, &self.layout(value, axis, segment));
        if axis == shape.len() - 1 {
            // Other readers of a transformer's rows keep their full precision.
            self.packed.insert((value, axis), segment);
        } else {
            self.record(value, axis, segment);
        }
        segment
    }

    /// The map as whole octets of one buffer at full resolution.
    pub(super) fn single_segment(&mut self, value: ValueId) -> Segment {
        match self.view(value).as_deref() {
            Some(&[only]) if only.upsample == 1 && only.first % 8 == 0 => only,
            _ => self.pack(value, 1),
        }
    }

    /// The map as a convolution's list of sources, of which all that are upsampled share one factor.
    pub(super) fn segments(&mut self, value: ValueId) -> Vec<Segment> {
        if let Some(node) = self.scope.lazy(value).filter(|node| node.op == Op::Concat { axis: 1 }) {
            let missing: Vec<_> = node.inputs.iter().copied().filter(|&part| self.view(part).is_none()).collect();
            if missing.len() == 1 && node.inputs.len() > 1 {
                self.pack(missing[0], 1);
            }
        }
        let usable = |segments: &Vec<Segment>| {
            let factor = segments.iter().map(|segment| segment.upsample).max();
            segments.len() <= MAX_SEGMENTS
                && segments.iter().all(|segment| segment.upsample == 1 || Some(segment.upsample) == factor)
        };
        self.view(value).filter(usable).unwrap_or_else(|| vec![self.pack(value, 1)])
    }

    /// The map in terms of existing buffers, if only concatenation, channel slices and upsampling lie between.
    fn view(&self, value: ValueId) -> Option<Vec<Segment>> {
        if let Some(&segment) = self.packed.get(&(value, 1)) {
            return Some(vec![segment]);
        }
        let node = self.scope.lazy(value)?;
        let from = self.scope.shape(node.inputs[0]);
        let to = self.scope.shape(value);
        match &node.op {
            Op::Concat { axis: 1 } => {
                let parts: Option<Vec<_>> = node.inputs.iter().map(|&part| self.view(part)).collect();
                Some(joined(parts?.concat()))
            }
            Op::Slice { starts, steps }
                if steps.iter().all(|&step| step == 1) && from[2..] == to[2..] && from[0] == to[0] =>
            {
                Some(channel_range(self.view(node.inputs[0])?, starts[1], to[1]))
            }
            Op::Resize { linear: false, source } => {
                let factor = repeat_factor(source[0], from[2], to[2])?;
                let square = repeat_factor(source[1], from[3], to[3]) == Some(factor);
                let coarse = self.view(node.inputs[0]).filter(|_| square)?;
                Some(coarse.into_iter().map(|part| Segment { upsample: part.upsample * factor, ..part }).collect())
            }
            Op::Reshape if from == to => self.view(node.inputs[0]),
            _ => None,
        }
    }
}

fn joined(mut segments: Vec<Segment>) -> Vec<Segment> {
    segments.dedup_by(|next, last| {
        let continues =
            next.buffer == last.buffer && next.upsample == last.upsample && next.first == last.first + last.channels;
        if continues {
            last.channels += next.channels;
        }
        continues
    });
    segments
}

fn channel_range(segments: Vec<Segment>, mut skip: usize, mut take: usize) -> Vec<Segment> {
    let cut = |segment: Segment| {
        let skipped = skip.min(segment.channels);
        let channels = take.min(segment.channels - skipped);
        skip -= skipped;
        take -= channels;
        (channels > 0).then_some(Segment { first: segment.first + skipped, channels, ..segment })
    };
    segments.into_iter().filter_map(cut).collect()
}
