//! Feature maps as convolutions read them: FP16 or bytes, channels last, possibly spread over several buffers.

use linewatch_model::graph::{Op, ValueId};

use super::Lowering;
use super::located::Located;
use crate::encoding::Encoding;
use crate::fuse::repeat_factor;
use crate::program::{Buffer, BufferId, Stored, Word, strides_with_last};

/// The most buffers that one convolution reads.
pub const MAX_SEGMENTS: usize = 16;

/// A range of the channels of one buffer. Its padding channels always hold finite numbers.
#[derive(Debug, Clone, Copy)]
pub struct Segment {
    pub buffer: BufferId,
    pub encoding: Encoding,
    /// The buffer's channels per pixel, which fill whole octets.
    pub pitch: usize,
    pub first: usize,
    pub channels: usize,
    /// Each of the buffer's pixels stands for a square of this side.
    pub upsample: usize,
}

impl Segment {
    /// The octets that the range touches.
    pub fn octets(&self) -> usize {
        let per_octet = self.encoding.per_octet();
        (self.first % per_octet + self.channels).div_ceil(per_octet)
    }

    pub fn first_octet(&self) -> Word {
        Word::Address(self.buffer, self.first / self.encoding.per_octet() * 16)
    }

    pub fn first_channel(&self) -> Word {
        Word::Address(self.buffer, self.first * self.encoding.bytes())
    }
}

impl Lowering<'_> {
    /// A new buffer of `pitch` channels for each position of `value` across `axis`.
    pub(super) fn allocate_map(&mut self, value: ValueId, axis: usize, pitch: usize, encoding: Encoding) -> Segment {
        let channels = self.scope.shape(value)[axis];
        let bytes = encoding.bytes() * self.volume(value) / channels * pitch;
        let buffer = self.program.add_buffer(Buffer::Computed(bytes));
        Segment { buffer, encoding, pitch, first: 0, channels, upsample: 1 }
    }

    pub(super) fn layout(&self, value: ValueId, axis: usize, segment: Segment) -> Stored {
        let mut padded = self.scope.shape(value).to_vec();
        padded[axis] = segment.pitch;
        let strides = strides_with_last(&padded, axis);
        let image_pitch = padded.iter().product();
        Stored { buffer: segment.buffer, encoding: segment.encoding, offset: segment.first, strides, image_pitch }
    }

    /// Records that a kernel has left `value` in `segment`.
    pub(super) fn record(&mut self, value: ValueId, axis: usize, segment: Segment) {
        self.segments.entry((value, axis)).or_default().push(segment);
        let stored = self.layout(value, axis, segment);
        self.scope.stored.entry(value).or_insert(stored);
    }

    /// The buffer that `value` itself has been written to, with `axis` last.
    pub(super) fn packed(&self, value: ValueId, axis: usize, encoding: Encoding) -> Option<Segment> {
        self.segments.get(&(value, axis))?.iter().copied().find(|segment| segment.encoding == encoding)
    }

    /// The same, or the buffer of another value of which this is a view that leaves each pixel where it is.
    pub(super) fn in_place(&self, value: ValueId, axis: usize, encoding: Encoding) -> Option<Segment> {
        self.packed(value, axis, encoding).or_else(|| {
            let Located { stored, scale } = self.locate(value).filter(|_| encoding == Encoding::Half)?;
            let shape = self.scope.shape(value);
            let channels = shape[axis];
            let pitch = stored.image_pitch / (self.volume(value) / channels);
            let segment =
                Segment { buffer: stored.buffer, encoding, pitch, first: stored.offset, channels, upsample: 1 };
            let wanted = self.layout(value, axis, segment);
            let fits = scale == 1.0
                && [channels, pitch, stored.offset].iter().all(|size| size.is_multiple_of(8))
                && stored.offset + channels <= pitch
                && stored.image_pitch == wanted.image_pitch
                && (0..shape.len()).all(|axis| shape[axis] == 1 || stored.strides[axis] == wanted.strides[axis]);
            fits.then_some(segment)
        })
    }

    /// Copies `value` into one buffer with `axis` last, unless it is in one.
    pub(super) fn pack(&mut self, value: ValueId, axis: usize, encoding: Encoding) -> Segment {
        if let Some(segment) = self.in_place(value, axis, encoding) {
            return segment;
        }
        let shape = self.scope.shape(value);
        let segment = self.allocate_map(value, axis, shape[axis].next_multiple_of(encoding.per_octet()), encoding);
        self.fill(value, &self.layout(value, axis, segment));
        if axis == 1 && shape.len() == 4 {
            self.record(value, axis, segment);
        } else {
            // Other readers of a transformer's rows keep their full precision.
            self.segments.entry((value, axis)).or_default().push(segment);
        }
        segment
    }

    /// The map as whole octets of one FP16 buffer at full resolution.
    pub(super) fn single_segment(&mut self, value: ValueId) -> Segment {
        self.aligned(value, 1, Encoding::Half).unwrap_or_else(|| self.pack(value, 1, Encoding::Half))
    }

    /// The same along any axis, or as bytes if it is already held so.
    pub(super) fn any_segment(&mut self, value: ValueId, axis: usize) -> Segment {
        let as_bytes = self.levels.get(&value).and_then(|&levels| self.aligned(value, axis, Encoding::Byte(levels)));
        let held = as_bytes.or_else(|| self.aligned(value, axis, Encoding::Half));
        held.unwrap_or_else(|| self.pack(value, axis, Encoding::Half))
    }

    fn aligned(&self, value: ValueId, axis: usize, encoding: Encoding) -> Option<Segment> {
        if axis != 1 || self.scope.shape(value).len() != 4 {
            return self.in_place(value, axis, encoding);
        }
        let &[only] = self.view(value, encoding)?.as_slice() else { return None };
        (only.upsample == 1 && only.first % 8 == 0).then_some(only)
    }

    /// The map as a convolution's list of sources, of which all that are upsampled share one factor.
    pub(super) fn segments(&mut self, value: ValueId, encoding: Encoding) -> Vec<Segment> {
        let whole = self.before_needless_rounding(value).unwrap_or(value);
        if let Some(node) = self.scope.lazy(whole).filter(|node| node.op == Op::Concat { axis: 1 }) {
            let missing: Vec<_> =
                node.inputs.iter().copied().filter(|&part| self.view(part, encoding).is_none()).collect();
            if missing.len() == 1 && node.inputs.len() > 1 {
                self.pack(missing[0], 1, encoding);
            }
        }
        let usable = |segments: &Vec<Segment>| {
            let factor = segments.iter().map(|segment| segment.upsample).max();
            segments.len() <= MAX_SEGMENTS
                && segments.iter().all(|segment| segment.upsample == 1 || Some(segment.upsample) == factor)
        };
        self.view(value, encoding).filter(usable).unwrap_or_else(|| vec![self.pack(value, 1, encoding)])
    }

    /// The map in terms of existing buffers, if only concatenation, channel slices and upsampling lie between.
    fn view(&self, value: ValueId, encoding: Encoding) -> Option<Vec<Segment>> {
        if let Some(segment) = self.in_place(value, 1, encoding) {
            return Some(vec![segment]);
        }
        let node = self.scope.lazy(value)?;
        let from = self.scope.shape(node.inputs[0]);
        let to = self.scope.shape(value);
        match &node.op {
            Op::Concat { axis: 1 } => {
                let parts: Option<Vec<_>> = node.inputs.iter().map(|&part| self.view(part, encoding)).collect();
                Some(joined(parts?.concat()))
            }
            Op::Slice { starts, steps }
                if steps.iter().all(|&step| step == 1) && from[2..] == to[2..] && from[0] == to[0] =>
            {
                Some(channel_range(self.view(node.inputs[0], encoding)?, starts[1], to[1]))
            }
            Op::Resize { linear: false, source } => {
                let factor = repeat_factor(source[0], from[2], to[2])?;
                let square = repeat_factor(source[1], from[3], to[3]) == Some(factor);
                let coarse = self.view(node.inputs[0], encoding).filter(|_| square)?;
                Some(coarse.into_iter().map(|part| Segment { upsample: part.upsample * factor, ..part }).collect())
            }
            Op::Reshape if from == to => self.view(node.inputs[0], encoding),
            _ => self.view(self.before_needless_rounding(value)?, encoding),
        }
    }
}

fn joined(mut segments: Vec<Segment>) -> Vec<Segment> {
    segments.dedup_by(|next, last| {
        let continues = next.buffer == last.buffer
            && next.pitch == last.pitch
            && next.upsample == last.upsample
            && next.first == last.first + last.channels;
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
