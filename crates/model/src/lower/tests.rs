//! Each lowering, evaluated plainly, against rten's own operator.

use fastrand::Rng;

use crate::Attribute::{self, Float, Int, Ints, Text};
use crate::OnnxWriter;
use crate::graph::{Graph, Op, Tensor};
use crate::runtime::Runtime;

const SHAPE: [usize; 4] = [1, 4, 7, 6];

fn noise(shape: &[usize], seed: u64) -> Tensor {
    let mut random = Rng::with_seed(seed);
    Tensor::from_floats(shape, (0..shape.iter().product()).map(|_: usize| random.f32() * 4.0 - 2.0).collect::<Vec<_>>())
}

/// Builds a model on the input `x`, and gives its lowered graph once that has agreed with rten.
#[track_caller]
fn lowered(opset: i64, build: impl FnOnce(&mut OnnxWriter) -> String) -> Graph {
    let mut writer = OnnxWriter::new("x", &SHAPE, opset);
    let result = build(&mut writer);
    writer.output(&result, "y");
    let bytes = writer.finish();
    let input = noise(&SHAPE, 0);
    let source = crate::onnx::parse(&bytes).unwrap().graph.unwrap();
    let super::LoweredNetwork { graph, precomputed, .. } = super::lower(&source, opset, "x", &SHAPE).unwrap();
    let (wanted, _) = Runtime::load(&bytes, &precomputed, false).unwrap().run(Some(&input)).unwrap().remove(0);
    let given = graph.evaluate(&input).unwrap().remove(0);
    assert_eq!((&given.shape, given.data_type()), (&wanted.shape, wanted.data_type()), "{:?}", graph.nodes);
    for (given, wanted) in given.to_floats().iter().zip(wanted.to_floats().iter()) {
        let is_close = (given - wanted).abs() <= 1e-4 * wanted.abs().max(1.0) || (given.is_nan() && wanted.is_nan());
        assert!(is_close, "{given} is not {wanted} in {:?}", graph.nodes);
    }
    graph
}

/// One node on `x` and some constants. An empty constant stands for an input that is left out.
#[track_caller]
fn check(operator: &str, constants: &[Tensor], attributes: &[(&str, Attribute<'_>)]) {
    lowered(20, |writer| {
        let name = |tensor: &Tensor| if tensor.shape == [0] { String::new() } else { writer.constant(tensor) };
        let names: Vec<String> = constants.iter().map(name).collect();
        writer.node(
            operator,
            &["x"].into_iter().chain(names.iter().map(String::as_str)).collect::<Vec<_>>(),
            attributes,
        )
    });
}

fn ints(list: &[i64]) -> Tensor {
    Tensor::from_ints(&[list.len()], list)
}

fn number(value: f32) -> Tensor {
    Tensor::from_floats(&[], [value])
}

#[test]
fn functions_of_elements() {
    let unary = "Abs Ceil Cos Erf Exp Floor Gelu HardSigmoid HardSwish IsNaN LeakyRelu Log Neg Reciprocal Relu Round \
                 Sigmoid Sin Softplus Sqrt Tanh Softmax GlobalAveragePool GlobalMaxPool Flatten Transpose Squeeze";
    unary.split_whitespace().for_each(|operator| check(operator, &[], &[]));
    for operator in "Add Sub Mul Div Min Max Less LessOrEqual Greater GreaterOrEqual Equal PRelu".split(' ') {
        check(operator, &[noise(&[4, 1, 6], 1)], &[]);
    }
    check("Pow", &[number(2.0)], &[]);
    check("Mod", &[number(0.7)], &[("fmod", Int(1))]);
    check("Gelu", &[], &[("approximate", Text("tanh"))]);
    check("Clip", &[ints(&[]), number(0.5)], &[]);
    check("Cast", &[], &[("to", Int(7))]);
    check("Cast", &[], &[("to", Int(9))]);
}

#[test]
fn transposed_convolutions_become_ordinary_ones() {
    let cases: [(_, _, &[(&str, Attribute<'_>)]); 5] = [
        ([4, 3, 2, 2], 3, &[("strides", Ints(&[2, 2]))]),
        ([4, 5, 3, 1], 5, &[("strides", Ints(&[3, 1]))]),
        ([4, 2, 4, 4], 2, &[("strides", Ints(&[2, 2])), ("pads", Ints(&[1, 0, 2, 1]))]),
        ([4, 2, 3, 3], 2, &[("strides", Ints(&[2, 3])), ("pads", Ints(&[1; 4])), ("output_padding", Ints(&[1, 1]))]),
        ([4, 3, 2, 3], 6, &[("group", Int(2))]),
    ];
    for (weights, outputs, attributes) in cases {
        let graph = lowered(17, |writer| {
            let weights = writer.constant(&noise(&weights, 1));
            let bias = writer.constant(&noise(&[outputs], 2));
            writer.node("ConvTranspose", &["x", &weights, &bias], attributes)
        });
        assert!(!graph.nodes.iter().any(|node| matches!(node.op, Op::Foreign { .. })), "{attributes:?}");
    }
}

#[test]
fn logic_and_integer_arithmetic() {
    for operator in ["And", "Or", "Xor"] {
        lowered(17, |writer| {
            let limits = [-0.5, 0.5].map(|limit| writer.constant(&number(limit)));
            let [low, high] = limits.each_ref().map(|limit| writer.node("Less", &["x", limit], &[]));
            let both = writer.node(operator, &[&low, &high], &[]);
            let neither = writer.node("Not", &[&both], &[]);
            writer.node("Where", &[&neither, "x", &limits[0]], &[])
        });
    }
    for operator in ["Div", "Mod"] {
        lowered(17, |writer| {
            let ten = writer.constant(&number(10.0));
            let divisors = writer.ints(&[3, -3, 1, 7, -2, 5]);
            let wide = writer.node("Mul", &["x", &ten], &[]);
            let whole = writer.node("Cast", &[&wide], &[("to", Int(7))]);
            writer.node(operator, &[&whole, &divisors], &[])
        });
    }
}

#[test]
fn reductions_products_and_normalisation() {
    for operator in ["ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceL2"] {
        check(operator, &[ints(&[-1, 1])], &[("keepdims", Int(0))]);
        check(operator, &[], &[]);
    }
    check("ArgMax", &[], &[("axis", Int(1)), ("keepdims", Int(0))]);
    check("ArgMin", &[], &[("axis", Int(-1))]);
    check("MatMul", &[noise(&[3, 1, 6, 5], 1)], &[]);
    lowered(17, |writer| {
        let flat = writer.node("Flatten", &["x"], &[("axis", Int(3))]);
        let vector = writer.constant(&noise(&[6], 1));
        writer.node("MatMul", &[&flat, &vector], &[])
    });
    check("Einsum", &[noise(&[1, 5, 4], 1)], &[("equation", Text("bchw,bkc->bkwh"))]);
    check("LayerNormalization", &[noise(&[7, 6], 1), noise(&[7, 6], 2)], &[("axis", Int(2))]);
    check("InstanceNormalization", &[noise(&[4], 1), noise(&[4], 2)], &[]);
    lowered(17, |writer| {
        let flat = writer.node("Flatten", &["x"], &[("axis", Int(3))]);
        let weights = writer.constant(&noise(&[5, 6], 1));
        let bias = writer.constant(&noise(&[5], 2));
        writer.node(
            "Gemm",
            &[&flat, &weights, &bias],
            &[("transB", Int(1)), ("alpha", Float(0.5)), ("beta", Float(2.0))],
        )
    });
}

#[test]
fn rearrangements() {
    check("Reshape", &[ints(&[0, -1, 3])], &[]);
    check("Unsqueeze", &[ints(&[-1, 1])], &[]);
    check("Expand", &[ints(&[2, 3, 1, 1, 1])], &[]);
    check("Tile", &[ints(&[2, 1, 3, 2])], &[]);
    check("Concat", &[noise(&[1, 4, 2, 6], 1)], &[("axis", Int(-2))]);
    check("Slice", &[ints(&[1, -1]), ints(&[i64::MAX, -100]), ints(&[2, 3]), ints(&[2, -2])], &[]);
    check("Gather", &[Tensor::from_ints(&[], [-2])], &[("axis", Int(2))]);
    check("Gather", &[Tensor::from_ints(&[2, 2], [3, 0, -1, 3])], &[("axis", Int(3))]);
    check("GatherElements", &[Tensor::from_ints(&[1, 2, 1, 2], [6, 0, -1, 3])], &[("axis", Int(2))]);
    check("GatherND", &[Tensor::from_ints(&[2, 2], [0, 3, 0, 1])], &[]);
    check("ScatterND", &[Tensor::from_ints(&[2, 3], [0, 3, 1, 0, 1, 6]), noise(&[2, 6], 1)], &[]);
    for mode in ["DCR", "CRD"] {
        check("DepthToSpace", &[], &[("blocksize", Int(2)), ("mode", Text(mode))]);
    }
    for mode in ["constant", "edge", "reflect"] {
        check("Pad", &[ints(&[0, 0, 2, 0, 0, 0, 1, 3]), number(0.5)], &[("mode", Text(mode))]);
    }
    for (output, largest) in [(0, 1), (1, 1), (1, 0)] {
        lowered(17, |writer| {
            let count = writer.ints(&[3]);
            let outputs: [_; 2] =
                writer.node_with_outputs("TopK", &["x", &count], &[("axis", Int(2)), ("largest", Int(largest))]);
            outputs[output].clone()
        });
    }
    lowered(18, |writer| {
        let [_, _, last] = writer.node_with_outputs("Split", &["x"], &[("axis", Int(2)), ("num_outputs", Int(3))]);
        last
    });
}

#[test]
fn random_windows() {
    let mut random = Rng::with_seed(3);
    for _ in 0..100 {
        let [kernel, strides, dilations] =
            [2..=3, 1..=3, 1..=2].map(|range| [random.i64(range.clone()), random.i64(range)]);
        let pads = [(); 4].map(|()| random.i64(0..2));
        let groups = [1, 2, 4][random.usize(..3)];
        let window = [("kernel_shape", Ints(&kernel)), ("strides", Ints(&strides)), ("pads", Ints(&pads))];
        let with = |more: &[_]| [&window[..], more].concat();
        let weights = noise(&[8, 4 / groups, kernel[0] as usize, kernel[1] as usize], 1);
        check(
            "Conv",
            &[weights, noise(&[8], 2)],
            &with(&[("dilations", Ints(&dilations)), ("group", Int(groups as i64))]),
        );
        let lower = [window[0], window[1], ("auto_pad", Text("SAME_LOWER"))];
        check("Conv", &[noise(&[2, 4, kernel[0] as usize, kernel[1] as usize], 3)], &lower);
        check("MaxPool", &[], &with(&[("ceil_mode", Int(random.i64(0..2)))]));
        check("AveragePool", &[], &with(&[("count_include_pad", Int(random.i64(0..2)))]));
    }
}

#[test]
fn resampling() {
    for coordinates in ["asymmetric", "half_pixel", "pytorch_half_pixel", "align_corners"] {
        for (mode, rounding) in
            [("linear", "floor"), ("nearest", "floor"), ("nearest", "round_prefer_floor"), ("nearest", "ceil")]
        {
            let attributes = [
                ("mode", Text(mode)),
                ("nearest_mode", Text(rounding)),
                ("coordinate_transformation_mode", Text(coordinates)),
            ];
            check("Resize", &[ints(&[]), Tensor::from_floats(&[4], [1.0, 1.0, 2.0, 2.0])], &attributes);
            check("Resize", &[ints(&[]), ints(&[]), ints(&[1, 4, 4, 3])], &attributes);
        }
    }
    for align_corners in [0, 1] {
        check("GridSample", &[noise(&[1, 9, 8, 2], 1)], &[("align_corners", Int(align_corners))]);
    }
}

#[test]
fn batch_normalisation_and_shape_arithmetic_leave_no_node() {
    let graph = lowered(17, |writer| {
        let weights = writer.constant(&noise(&[4, 4, 1, 1], 1));
        let raw = writer.node("Conv", &["x", &weights], &[("kernel_shape", Ints(&[1, 1]))]);
        let [scale, bias, mean] = [2, 3, 4].map(|seed| writer.constant(&noise(&[4], seed)));
        let variance = writer.node("Abs", &[&mean], &[]);
        let normalised = writer.node("BatchNormalization", &[&raw, &scale, &bias, &mean, &variance], &[]);
        let shape = writer.node("Shape", &[&raw], &[]);
        // Only the general runtime has this operator, which must not matter for constants.
        let axis = writer.constant(&Tensor::from_ints(&[], [0]));
        let sums = writer.node("CumSum", &[&shape, &axis], &[]);
        let one = writer.node("ReduceMin", &[&sums], &[]);
        writer.node("Expand", &[&normalised, &one], &[])
    });
    assert!(matches!(graph.nodes[..], [crate::graph::Node { op: Op::Conv { .. }, .. }]), "{:?}", graph.nodes);
}
