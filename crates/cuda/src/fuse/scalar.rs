//! C++ expressions for arithmetic on single floats. Operands must be names or literals.

use linewatch_model::graph::{BinaryOp, UnaryOp};

use crate::kernel::literal;

pub fn unary(op: UnaryOp, x: &str) -> String {
    let call = |function: &str| format!("{function}({x})");
    match op {
        UnaryOp::Abs => call("fabsf"),
        UnaryOp::Ceil => call("ceilf"),
        UnaryOp::Clip { min, max } => format!("clamp({x}, {}, {})", literal(min), literal(max)),
        UnaryOp::Cos => call("cosf"),
        UnaryOp::Erf => call("erff"),
        UnaryOp::Exp => call("__expf"),
        UnaryOp::Floor => call("floorf"),
        UnaryOp::HardSigmoid { alpha, beta } => {
            format!("clamp({x} * {} + {}, 0.0f, 1.0f)", literal(alpha), literal(beta))
        }
        UnaryOp::LeakyRelu { alpha } => format!("{x} < 0.0f ? {x} * {} : {x}", literal(alpha)),
        UnaryOp::Log => call("logf"),
        UnaryOp::Neg => format!("-{x}"),
        UnaryOp::Quantise { scale, zero } => {
            let [low, high] = [i8::MIN, i8::MAX].map(|end| literal(f32::from(end) - f32::from(zero)));
            format!("clamp(rintf({x} * {}), {low}, {high}) * {}", literal(scale.recip()), literal(scale))
        }
        UnaryOp::Relu => format!("fmaxf({x}, 0.0f)"),
        UnaryOp::Round => call("rintf"),
        UnaryOp::Sigmoid => call("sigmoid"),
        UnaryOp::Sign => format!("(float)(({x} > 0.0f) - ({x} < 0.0f))"),
        UnaryOp::Sin => call("sinf"),
        UnaryOp::Softplus => format!("fmaxf({x}, 0.0f) + log1pf(__expf(-fabsf({x})))"),
        UnaryOp::Sqrt => call("sqrtf"),
        UnaryOp::Tanh => call("tanhf"),
    }
}

pub fn binary(op: BinaryOp, a: &str, b: &str, integers: bool) -> String {
    let infix = |operator: &str| format!("(float)({a} {operator} {b})");
    let call = |function: &str| format!("{function}({a}, {b})");
    match op {
        BinaryOp::Add => infix("+"),
        BinaryOp::Sub => infix("-"),
        BinaryOp::Mul => infix("*"),
        BinaryOp::Div if integers => call("whole_quotient"),
        BinaryOp::Div => infix("/"),
        BinaryOp::Mod => call("floored_mod"),
        BinaryOp::Pow if b == literal(2.0) => format!("{a} * {a}"),
        BinaryOp::Pow if integers => format!("rintf(powf({a}, {b}))"),
        BinaryOp::Pow => call("powf"),
        BinaryOp::Min => call("fminf"),
        BinaryOp::Max => call("fmaxf"),
        BinaryOp::Equal => infix("=="),
        BinaryOp::Less => infix("<"),
        BinaryOp::LessOrEqual => infix("<="),
    }
}
