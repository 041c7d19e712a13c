//! Collects the straight-line body of a generated function, writing no expression or load twice.

use std::collections::{BTreeSet, HashMap};
use std::fmt::Write;

use linewatch_model::graph::ValueId;

use super::Scope;
use super::index::{Atoms, Index, Test};
use crate::encoding::Encoding;
use crate::program::BufferId;

/// Memory that generated code reads.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Source {
    Buffer(BufferId),
    /// A constant of the graph, as row-major FP32.
    Constant(ValueId),
}

/// The conditions under which an element exists. Loads outside them are skipped.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Guard(BTreeSet<String>);

impl Guard {
    pub fn is_always(&self) -> bool {
        self.0.is_empty()
    }

    pub fn and(&self, other: &Self) -> Self {
        Self(self.0.union(&other.0).cloned().collect())
    }

    pub fn of(condition: String) -> Self {
        Self(BTreeSet::from([condition]))
    }

    /// The expression that is `value` where the guard holds and `otherwise` elsewhere.
    pub fn select(&self, value: &str, otherwise: &str) -> String {
        if self.is_always() { value.to_owned() } else { format!("{} ? {value} : {otherwise}", self.text()) }
    }

    pub fn text(&self) -> String {
        self.0.iter().map(|condition| format!("({condition}) && ")).collect::<String>() + "true"
    }
}

/// Generates the functions of one kernel. Each has `args` and `image` in scope.
pub struct Emitter<'s, 'g> {
    pub(super) scope: &'s Scope<'g>,
    pub(super) atoms: Atoms,
    pub(super) elements: HashMap<(ValueId, Vec<Index>, Guard), String>,
    /// The loads in the function so far.
    pub(super) loads: usize,
    first_word: usize,
    sources: Vec<Source>,
    names: HashMap<String, String>,
    body: String,
}

impl<'s, 'g> Emitter<'s, 'g> {
    /// Sources take the kernel's words from `first_word` on.
    pub fn new(scope: &'s Scope<'g>, first_word: usize) -> Self {
        Self {
            scope,
            atoms: Atoms::default(),
            elements: HashMap::new(),
            loads: 0,
            first_word,
            sources: Vec::new(),
            names: HashMap::new(),
            body: String::new(),
        }
    }

    pub fn into_sources(self) -> Vec<Source> {
        self.sources
    }

    /// A name for the value of `expression`.
    pub(super) fn bind(&mut self, kind: &str, expression: String) -> String {
        if let Some(name) = self.names.get(&expression) {
            return name.clone();
        }
        let name = format!("v{}", self.names.len());
        self.statement(&format!("const {kind} {name} = {expression};"));
        self.names.insert(expression, name.clone());
        name
    }

    pub(super) fn float(&mut self, expression: String) -> String {
        self.bind("float", expression)
    }

    /// An index computed at run time, clamped to `0..size`.
    pub(super) fn computed_index(&mut self, expression: &str, size: usize) -> Index {
        let name = self.bind("int", format!("clamp_index({expression}, {size})"));
        self.atoms.given(&name, size)
    }

    pub(super) fn statement(&mut self, line: &str) {
        let _ = writeln!(self.body, "    {line}");
    }

    pub(super) fn expression_count(&self) -> usize {
        self.names.len()
    }

    /// Ends the function and starts afresh.
    pub(super) fn finish(&mut self, signature: &str) -> String {
        self.atoms = Atoms::default();
        self.elements = HashMap::new();
        self.names = HashMap::new();
        self.loads = 0;
        format!("DEVICE {signature} {{\n{}}}\n", std::mem::take(&mut self.body))
    }

    /// The guard that `index` lies in `0..size`, or `None` if it never does.
    pub(super) fn within(&self, index: &Index, size: usize) -> Option<Guard> {
        let mut guard = Guard::default();
        for (bound, wanted, prefix) in [(0, false, "!"), (size as i64, true, "")] {
            match self.atoms.less(index, bound) {
                Test::Known(outcome) if outcome != wanted => return None,
                Test::Known(_) => {}
                Test::Open(condition) => drop(guard.0.insert(format!("{prefix}({condition})"))),
            }
        }
        Some(guard)
    }

    /// Reads one element, as part of a wide load where alignment is certain.
    pub(super) fn load(
        &mut self,
        source: Source,
        encoding: Encoding,
        image_pitch: usize,
        at: Index,
        guard: &Guard,
    ) -> String {
        let slot = self.sources.iter().position(|other| *other == source).unwrap_or_else(|| {
            self.sources.push(source);
            self.sources.len() - 1
        });
        let (element, vector, lanes) = match encoding {
            Encoding::Float => ("float", "float4", 4),
            Encoding::Half => ("half_bits", "uint4", 8),
            Encoding::Byte(_) => ("unsigned char", "uint2", 8),
        };
        let word = self.first_word + slot;
        let base = self.bind("auto", format!("args.at<const {element}>({word}) + (u64)image * {image_pitch}"));
        let known = self.names.len();
        let (held, place) = if at.step() % lanes == 0 && image_pitch as i64 % lanes == 0 {
            let lane = at.constant.rem_euclid(lanes);
            let fetch = format!("__ldg((const {vector}*)({base} + {}))", self.atoms.text(&(at + -lane)));
            let group = self.bind(vector, guard.select(&fetch, &format!("{vector}{{}}")));
            let per_field = 4 / encoding.bytes();
            (format!("{group}.{}", ["x", "y", "z", "w"][lane as usize / per_field]), lane as usize % per_field)
        } else {
            (self.bind(element, guard.select(&format!("__ldg({base} + {})", self.atoms.text(&at)), "0")), 0)
        };
        self.loads += self.names.len() - known;
        match (encoding, place) {
            (Encoding::Float, _) => held,
            (Encoding::Half, 0) => format!("low_half({held})"),
            (Encoding::Half, _) => format!("high_half({held})"),
            (Encoding::Byte(_), _) => format!("decode_byte({}, {held}, {place})", encoding.coding()),
        }
    }
}
