//! A kernel's source text, specialised for one layer, and the shape of its launch.

use std::fmt::{Display, Write};

/// A file of `kernels/`, named after its entry point.
#[derive(Debug, Clone, Copy)]
pub struct Template {
    pub entry: &'static str,
    pub text: &'static str,
}

/// The [`Template`] with this entry point, after the headers that hold its first parts.
macro_rules! template {
    ($entry:literal $(, after $($header:literal),+)?) => {
        $crate::kernel::Template {
            entry: $entry,
            text: concat!(
                $($(include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/../../kernels/", $header, ".cuh")),)+)?
                include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/../../kernels/", $entry, ".cu"))
            ),
        }
    };
}
pub(crate) use template;

const PTX: &str = include_str!("../../../kernels/ptx.cuh");
const COMMON: &str = include_str!("../../../kernels/common.cuh");
/// The header of the kernels that sort.
pub const RANKING: &str = include_str!("../../../kernels/ranking.cuh");

/// An upper bound on `sizeof(Ranking<limit>)`.
pub fn ranking_bytes(limit: usize) -> usize {
    8 * limit + 1056
}

/// The most shared memory that a block gets on Orin. A convolution's tile takes no more, and less where a GPU has less.
pub const MAX_SHARED_BYTES: usize = 163 * 1024;
/// The same on the GPUs that have least (compute capability 8.6, 8.9 and 12.0). Every other kernel must fit in it.
pub const PORTABLE_SHARED_BYTES: usize = 99 * 1024;

/// How the number of blocks follows from the batch size.
#[derive(Debug, Clone, Copy)]
pub struct Grid {
    /// Items of work in one image.
    pub per_image: usize,
    /// Items that one block takes.
    pub per_block: usize,
    /// Blocks that take the same items.
    pub repeat: usize,
}

impl Grid {
    pub fn new(per_image: usize, per_block: usize) -> Self {
        Self { per_image, per_block, repeat: 1 }
    }

    pub fn blocks(self, batch: usize) -> usize {
        (self.per_image * batch).div_ceil(self.per_block) * self.repeat
    }
}

/// A kernel ready to compile. It serves every batch size.
#[derive(Debug, Clone)]
pub struct Kernel {
    pub entry: &'static str,
    pub source: String,
    pub threads: usize,
    pub shared_bytes: usize,
    pub grid: Grid,
}

/// The constants and generated functions that go ahead of a template.
#[derive(Debug, Default, Clone)]
pub struct Prelude(String);

impl Prelude {
    pub fn ints(mut self, constants: &[(&str, usize)]) -> Self {
        for (name, value) in constants {
            let _ = writeln!(self.0, "constexpr int {name} = {value};");
        }
        self
    }

    /// Defines `name_H` and `name_W`.
    pub fn pair(self, name: &str, [height, width]: [usize; 2]) -> Self {
        self.ints(&[(&format!("{name}_H"), height), (&format!("{name}_W"), width)])
    }

    /// Defines a macro, for a value that is no integer or that names something in the template.
    pub fn text(mut self, name: &str, value: impl Display) -> Self {
        let _ = writeln!(self.0, "#define {name} {value}");
        self
    }

    /// Defines a macro for `#if`, so that the parts which a layer does not need are not even parsed.
    pub fn flag(self, name: &str, is_set: bool) -> Self {
        self.text(name, u8::from(is_set))
    }

    pub fn code(mut self, code: &str) -> Self {
        self.0.push_str(code);
        self
    }

    /// Completes the kernel, whose parameter holds `words` words.
    pub fn kernel(self, template: Template, words: usize, threads: usize, grid: Grid, shared_bytes: usize) -> Kernel {
        let source = format!(
            "{PTX}\nconstexpr int WORDS = {words}, THREADS = {threads};\n{COMMON}\n{}\n{}",
            self.0, template.text
        );
        Kernel { entry: template.entry, source, threads, shared_bytes, grid }
    }
}

/// A float as a C++ operand.
pub fn literal(value: f32) -> String {
    if value.is_finite() { format!("({value:?}f)") } else { format!("__uint_as_float({:#x}u)", value.to_bits()) }
}

/// A C++ initialiser list.
pub fn braces<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    format!("{{{}}}", items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", "))
}
