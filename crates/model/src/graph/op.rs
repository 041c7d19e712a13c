//! The operators of the static graph.
//!
//! They are fewer and plainer than ONNX's: axes count from zero, padding is explicit, and whatever ONNX passes as a
//! constant input to steer an operator is a field here. Sizes that follow from the output's shape are not repeated.

/// An operation. It has one input and one output unless its description says otherwise.
#[derive(Debug, Clone, PartialEq)]
pub enum Op {
    /// Input `[n, c, h, w]`, constant weights `[out, c / groups, kernel h, kernel w]`, optional constant bias `[out]`.
    Conv {
        /// How the kernel moves.
        window: Window,
        /// The number of channel groups.
        groups: usize,
    },
    /// Pooling of `[n, c, h, w]`.
    Pool {
        /// How a window becomes a value.
        kind: PoolKind,
        /// How the window moves.
        window: Window,
    },
    /// Resamples the last two axes of `[n, c, h, w]`.
    Resize {
        /// Whether to blend the four neighbours, or else take the one at the floor of the source coordinate.
        linear: bool,
        /// The source coordinate, for height and then width. It is clamped to the input.
        source: [AxisMap; 2],
    },
    /// A function of each element.
    Unary(UnaryOp),
    /// A function of two inputs of one type, broadcast against each other.
    Binary(BinaryOp),
    /// Condition, value where it is not zero, value elsewhere; all broadcast.
    Where,
    /// Conversion to the output's type. Floats are cut toward zero.
    Cast,
    /// The same elements in the output's shape.
    Reshape,
    /// Output axis `i` is input axis `order[i]`.
    Transpose {
        /// The input axis behind each output axis.
        order: Vec<usize>,
    },
    /// Output index `i` reads input index `start + i * step`, on every axis.
    Slice {
        /// The first index on each axis.
        starts: Vec<usize>,
        /// The step on each axis.
        steps: Vec<isize>,
    },
    /// Any number of inputs, none empty, end to end.
    Concat {
        /// The axis along which they are joined.
        axis: usize,
    },
    /// Repeats the input to fill the output's shape, with axes aligned at the end: ONNX's Expand and Tile.
    Repeat,
    /// Surrounds the input with a constant.
    Pad {
        /// The elements added ahead of each axis.
        before: Vec<usize>,
        /// What is added.
        value: f32,
    },
    /// Softmax along one axis.
    Softmax {
        /// The axis that sums to one.
        axis: usize,
    },
    /// Collapses neighbouring axes, which stay in the output with size 1.
    Reduce {
        /// How elements are combined.
        kind: ReduceKind,
        /// The axes collapsed.
        axes: std::ops::Range<usize>,
    },
    /// `[.., m, k]` times `[.., k, n]`. Both have two axes or more, and the leading ones are broadcast.
    MatMul,
    /// Data and indices: ONNX's Gather. Negative indices count from the end.
    Gather {
        /// The axis of the data that is indexed.
        axis: usize,
    },
    /// Data and indices: ONNX's GatherElements. Negative indices count from the end.
    GatherElements {
        /// The axis of the data that is indexed.
        axis: usize,
    },
    /// Outputs the largest values, in falling order with the lower index first among equals, and their indices.
    TopK {
        /// The axis searched.
        axis: usize,
    },
    /// Input `[n, c, h, w]` sampled bilinearly at a grid `[n, out h, out w, 2]` of x, y in -1 to 1; zero outside.
    GridSample {
        /// Whether -1 and 1 are the centres of the corner pixels rather than their outer edges.
        align_corners: bool,
    },
    /// An operator that only a general runtime can compute. Its outputs' shapes are known.
    Foreign {
        /// Its ONNX name, with the variant that is lacking if others are covered.
        op_type: String,
    },
}

/// A sliding window. Each pair is height, then width.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Window {
    /// The number of taps.
    pub size: [usize; 2],
    /// The step between outputs.
    pub stride: [usize; 2],
    /// The step between taps.
    pub dilation: [usize; 2],
    /// The padding above and to the left. The output's size implies the rest.
    pub pad: [usize; 2],
}

/// How a pooling window becomes a value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PoolKind {
    /// The largest tap inside the input.
    Max,
    /// The mean of the taps inside the input.
    Mean,
    /// The sum of the taps divided by the size of the whole window.
    MeanWithPadding,
}

/// Output index `i` has the source coordinate `i * scale + offset`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct AxisMap {
    /// Source pixels per output pixel.
    pub scale: f32,
    /// The source coordinate of output 0.
    pub offset: f32,
}

/// A function of one element.
#[derive(Debug, Clone, Copy, PartialEq)]
#[allow(missing_docs, reason = "the names are ONNX's")]
pub enum UnaryOp {
    Abs,
    Ceil,
    Clip {
        min: f32,
        max: f32,
    },
    Cos,
    Erf,
    Exp,
    Floor,
    HardSigmoid {
        alpha: f32,
        beta: f32,
    },
    LeakyRelu {
        alpha: f32,
    },
    Log,
    Neg,
    /// QuantizeLinear and then DequantizeLinear: the nearest of `(byte - zero) * scale`, for bytes from -128 to 127.
    Quantise {
        scale: f32,
        zero: i8,
    },
    Relu,
    Round,
    Sigmoid,
    Sign,
    Sin,
    Softplus,
    Sqrt,
    Tanh,
}

/// A function of two elements. Comparisons give the integers 0 and 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names are ONNX's")]
pub enum BinaryOp {
    Add,
    Sub,
    Mul,
    /// Integers are cut toward zero.
    Div,
    /// The remainder with the sign of the divisor.
    Mod,
    Pow,
    Min,
    Max,
    Equal,
    Less,
    LessOrEqual,
}

/// How a reduction combines elements.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names are ONNX's")]
pub enum ReduceKind {
    Sum,
    Mean,
    Max,
    Min,
    /// The index of the first largest element.
    ArgMax,
}
