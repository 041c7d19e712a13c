//! What the compiler makes of a graph: buffers, and the kernel launches that fill them.

use crate::attention::Attention;
use crate::conv::Conv;
use crate::encoding::Encoding;
use crate::kernel::Kernel;
use crate::tiled::Tiled;

/// An index into [`Program::buffers`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct BufferId(pub usize);

#[derive(Debug)]
pub enum Buffer {
    /// Computed: this many bytes for each image of a sub-batch, one image after another.
    Computed(usize),
    /// The same for every image.
    Constant(Vec<u8>),
}

/// One 64-bit field of a kernel's parameter.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Word {
    /// The address this many bytes into a buffer.
    Address(BufferId, usize),
    /// The address of the step's weights, whose layout depends on the tile chosen.
    PackedWeights,
    /// An address among the rows' keys, or null in a pass that computes every output.
    Gate(BufferId, usize),
    /// The address of a table outside the arena, and the bytes that it has for each image.
    Table(u64, usize),
    Literal(u64),
}

impl Word {
    pub fn start_of(buffer: BufferId) -> Self {
        Self::Address(buffer, 0)
    }

    pub fn number(value: f32) -> Self {
        Self::Literal(value.to_bits().into())
    }

    fn buffer(&self) -> Option<BufferId> {
        match self {
            Self::Address(buffer, _) | Self::Gate(buffer, _) => Some(*buffer),
            _ => None,
        }
    }
}

#[derive(Debug)]
pub enum Work {
    Fixed(Kernel),
    Conv(Box<Conv>),
    Attention(Attention),
}

impl Work {
    /// The layer if it becomes a kernel only once a tile is chosen for the GPU and batch size, and else the kernel.
    pub fn tiled(&self) -> Result<&dyn Tiled, &Kernel> {
        match self {
            Self::Fixed(kernel) => Err(kernel),
            Self::Conv(conv) => Ok(&**conv),
            Self::Attention(attention) => Ok(attention),
        }
    }
}

/// The parts of a pass.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Stage {
    /// Frames to the network's input.
    Preprocess,
    /// The ONNX graph, from its input to all of its outputs.
    Network,
    /// Outputs to the final boxes.
    Decode,
}

/// One launch for each sub-batch.
#[derive(Debug)]
pub struct Step {
    /// The node that it stands for, or the first of them.
    pub name: String,
    pub stage: Stage,
    pub work: Work,
    pub words: Vec<Word>,
    /// How many of the first words are written to. The rest are read.
    pub results: usize,
    /// The maps in one image's tensor: its first axis. The kernel takes each of them for an image of the batch.
    pub maps: usize,
    /// What it writes for one image, if that may be less than its buffer.
    pub part: Option<Part>,
}

#[derive(Debug, Clone)]
pub struct Part {
    /// From its first element to its last.
    pub elements: std::ops::Range<usize>,
    pub bytes: usize,
}

impl Step {
    /// A step of the network that writes to its first word.
    pub fn new(name: &str, work: Work, words: Vec<Word>) -> Self {
        Self { name: name.to_owned(), stage: Stage::Network, work, words, results: 1, maps: 1, part: None }
    }

    pub fn writes(&self) -> impl Iterator<Item = BufferId> {
        self.words[..self.results].iter().filter_map(Word::buffer)
    }

    pub fn reads(&self) -> impl Iterator<Item = BufferId> {
        self.words[self.results..].iter().filter_map(Word::buffer)
    }
}

/// Where a tensor's elements lie. Distances are in elements.
#[derive(Debug, Clone)]
pub struct Stored {
    pub buffer: BufferId,
    pub encoding: Encoding,
    pub offset: usize,
    pub strides: Vec<usize>,
    pub image_pitch: usize,
}

/// A tensor that the host reads or writes.
#[derive(Debug, Clone)]
pub struct Port {
    pub shape: Vec<usize>,
    pub stored: Stored,
}

#[derive(Debug)]
pub struct Program {
    pub buffers: Vec<Buffer>,
    /// Each after the steps that it reads from.
    pub steps: Vec<Step>,
    /// FP16, channels last.
    pub input: Port,
    /// FP32, row-major.
    pub outputs: Vec<Port>,
    /// The same for the indices of each TopK node, by its name. The probe reads them.
    pub choices: Vec<(String, Port)>,
}

impl Program {
    pub fn add_buffer(&mut self, buffer: Buffer) -> BufferId {
        self.buffers.push(buffer);
        BufferId(self.buffers.len() - 1)
    }

    /// The activations that a step reads and writes for one image. A kernel without tiles may read less
    /// than the whole buffers that count here.
    pub fn bytes_moved(&self, step: &Step) -> usize {
        let size = |buffer: BufferId| if let Buffer::Computed(bytes) = self.buffers[buffer.0] { bytes } else { 0 };
        match step.work.tiled() {
            Ok(layer) => layer.bytes() * step.maps,
            Err(_) => {
                let written = step.part.as_ref().map_or_else(|| step.writes().map(size).sum(), |part| part.bytes);
                written + step.reads().map(size).sum::<usize>()
            }
        }
    }

    pub fn add_floats(&mut self, floats: &[f32]) -> BufferId {
        self.add_buffer(Buffer::Constant(floats.iter().flat_map(|float| float.to_ne_bytes()).collect()))
    }
}

/// The strides of a tensor whose axes lie in memory in `order`, slowest first.
pub fn strides_in_order(shape: &[usize], order: impl DoubleEndedIterator<Item = usize>) -> Vec<usize> {
    let mut strides = vec![0; shape.len()];
    let mut stride = 1;
    for axis in order.rev() {
        strides[axis] = stride;
        stride *= shape[axis];
    }
    strides
}

/// The strides of a tensor that is row-major except that `axis` runs fastest.
pub fn strides_with_last(shape: &[usize], axis: usize) -> Vec<usize> {
    strides_in_order(shape, (0..shape.len()).filter(|&other| other != axis).chain([axis]))
}
