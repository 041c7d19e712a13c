//! The generated functions that the kernel templates call.

use std::cmp::Reverse;
use std::ops::Range;

use linewatch_model::graph::ValueId;

use super::element::broadcast;
use super::emitter::{Emitter, Guard};
use super::index::Index;
use crate::encoding::Encoding;
use crate::kernel::braces;
use crate::program::Stored;

/// Past this many expressions, computing several elements in one thread costs more in compile time than it saves.
const MAX_EXPRESSIONS: usize = 2000;

/// A thread computes `count` neighbouring elements along `axis`.
#[derive(Debug, Clone, Copy)]
struct Lanes {
    axis: usize,
    count: usize,
}

impl Emitter<'_, '_> {
    /// `compute`, which writes `value` to `target` (word 0), and the number of threads that an image needs.
    pub fn fill(&mut self, value: ValueId, target: &Stored) -> (String, usize) {
        let shape = self.scope.shape(value);
        let along = |axis: usize| {
            let strided = target.strides[axis] != 1;
            // Sixteen halves are a whole memory sector, which no other thread nearby would use the rest of.
            let count = if strided && shape[axis].is_multiple_of(16) { 16 } else { shape[axis].min(8) };
            Some(Lanes { axis, count })
        };
        let lanes = if target.encoding != Encoding::Float {
            let axis = (0..shape.len()).find(|&axis| target.strides[axis] == 1);
            axis.map(|axis| Lanes { axis, count: if shape[axis] <= 16 { shape[axis].next_multiple_of(8) } else { 8 } })
        } else {
            let choices = std::iter::once(None).chain((0..shape.len()).filter(|&axis| shape[axis] > 1).map(along));
            choices.min_by_key(|&lanes| self.accesses_per_element(value, target, lanes)).flatten()
        };
        let items = self.fill_with(value, target, lanes).0;
        (self.finish("void compute(const Args& args, unsigned image, int item)"), items)
    }

    fn accesses_per_element(&self, value: ValueId, target: &Stored, lanes: Option<Lanes>) -> usize {
        let mut trial = Emitter::new(self.scope, 0);
        let stores = trial.fill_with(value, target, lanes).1;
        if lanes.is_some() && trial.expression_count() > MAX_EXPRESSIONS {
            return usize::MAX;
        }
        (trial.loads + stores) * 1000 / lanes.map_or(1, |lanes| lanes.count)
    }

    /// Gives the threads per image and the stores per thread. Threads follow the target's memory order.
    fn fill_with(&mut self, value: ValueId, target: &Stored, lanes: Option<Lanes>) -> (usize, usize) {
        let shape = self.scope.shape(value);
        let per_thread = |axis: usize| lanes.filter(|lanes| lanes.axis == axis).map_or(1, |lanes| lanes.count);
        let mut order: Vec<usize> = (0..shape.len()).collect();
        order.sort_by_key(|&axis| Reverse(target.strides[axis]));
        let sizes: Vec<usize> = order.iter().map(|&axis| shape[axis].div_ceil(per_thread(axis))).collect();
        let items = sizes.iter().product();
        let item = self.atoms.given("item", items);
        let mut at = vec![Index::default(); shape.len()];
        for (&axis, index) in order.iter().zip(self.atoms.unravel(&item, &sizes)) {
            at[axis] = &index * per_thread(axis);
        }

        let (elements, stride) = match lanes {
            Some(lanes) => (self.run(value, &at, lanes, &Guard::default()), target.strides[lanes.axis]),
            None => (vec![(self.element(value, &at, &Guard::default()), Guard::default())], 1),
        };
        let first = self.atoms.ravel(&at, &target.strides) + target.offset as i64;
        let kind = match target.encoding {
            Encoding::Float => "float",
            Encoding::Half => "half_bits",
            Encoding::Byte(_) => "char",
        };
        let pitch = target.image_pitch;
        let position = self.atoms.text(&first);
        self.statement(&format!("{kind}* const out = args.at<{kind}>(0) + (u64)image * {pitch} + {position};"));
        let aligned = stride == 1 && [first.step(), first.constant, elements.len() as i64].iter().all(|n| n % 4 == 0);
        let stores: Vec<String> = if target.encoding != Encoding::Float {
            self.statement(&format!("const float values[] = {};", braces(elements.iter().map(zero_outside))));
            let coding = target.encoding.coding();
            let store = |at: usize| format!("store_channels({coding}, (char*)out, {at}, 8, values + {at});");
            (0..elements.len()).step_by(8).map(store).collect()
        } else if aligned && elements.iter().all(|(_, inside)| inside.is_always()) {
            let store = |(at, four): (usize, &[(String, Guard)])| {
                format!("((float4*)out)[{at}] = float4{};", braces(four.iter().map(|(operand, _)| operand)))
            };
            elements.chunks(4).enumerate().map(store).collect()
        } else {
            let store = |(lane, (operand, inside)): (usize, &(String, Guard))| {
                format!("if ({}) out[{}] = {operand};", inside.text(), lane * stride)
            };
            elements.iter().enumerate().map(store).collect()
        };
        stores.iter().for_each(|store| self.statement(store));
        (items, stores.len())
    }

    /// Neighbouring elements from `at` on, each with the guard that it exists.
    fn run(&mut self, value: ValueId, at: &[Index], lanes: Lanes, guard: &Guard) -> Vec<(String, Guard)> {
        let size = self.scope.shape(value)[lanes.axis];
        let lane = |lane: usize| {
            let mut at = at.to_vec();
            at[lanes.axis] = at[lanes.axis].clone() + lane as i64;
            match self.within(&at[lanes.axis], size).map(|inside| inside.and(guard)) {
                Some(inside) => (self.element(value, &at, &inside), inside),
                None => ("0.0f".to_owned(), Guard::of("false".to_owned())),
            }
        };
        (0..lanes.count).map(lane).collect()
    }

    /// `load`, which gives element `i` along `axes` of one row. Rows run over the other axes in order.
    pub fn row_loader(&mut self, value: ValueId, axes: &Range<usize>) -> String {
        let shape = self.scope.shape(value);
        let mut coordinates = |name: &str, sizes: &[usize]| {
            let position = self.atoms.given(name, sizes.iter().product());
            self.atoms.unravel(&position, sizes)
        };
        let across = coordinates("row", &[&shape[..axes.start], &shape[axes.end..]].concat());
        let along = coordinates("i", &shape[axes.clone()]);
        let at = [&across[..axes.start], &along, &across[axes.start..]].concat();
        let element = self.element(value, &at, &Guard::default());
        self.statement(&format!("return {element};"));
        self.finish("float load(const Args& args, unsigned image, int row, int i)")
    }

    /// `load`, which gives eight elements along `axis` of one row, and zeros past its end.
    pub fn octet_loader(&mut self, value: ValueId, axis: usize) -> String {
        let shape = self.scope.shape(value);
        let mut others = shape.to_vec();
        others[axis] = 1;
        let row = self.atoms.given("row", others.iter().product());
        let mut at = self.atoms.unravel(&row, &others);
        at[axis] = &self.atoms.given("octet", shape[axis].div_ceil(8)) * 8;
        for (lane, element) in self.run(value, &at, Lanes { axis, count: 8 }, &Guard::default()).iter().enumerate() {
            self.statement(&format!("to[{lane}] = {};", zero_outside(element)));
        }
        self.finish("void load(const Args& args, unsigned image, int row, int octet, float* to)")
    }

    /// `bias`, which gives the element of `value` that is added to one of these `scores`.
    pub fn bias_loader(&mut self, value: ValueId, scores: &[usize]) -> String {
        let (matrices, sides) = scores.split_at(scores.len() - 2);
        let matrix = self.atoms.given("matrix", matrices.iter().product());
        let mut at = self.atoms.unravel(&matrix, matrices);
        at.extend([self.atoms.given("query", sides[0]), self.atoms.given("key", sides[1])]);
        let element = self.element(value, &broadcast(&at, self.scope.shape(value)), &Guard::default());
        self.statement(&format!("return {element};"));
        self.finish("float bias(const Args& args, unsigned image, int matrix, int query, int key)")
    }

    /// A loader for `kernels/matmul.cu`, and whether it runs along `k_axis`. Indices reach up to `overhang` past an edge.
    pub fn matrix_loader(
        &mut self,
        name: &str,
        value: ValueId,
        k_axis: usize,
        matrices: &[usize],
        overhang: usize,
    ) -> (String, bool) {
        let rank = self.scope.shape(value).len();
        let other_axis = 2 * rank - 3 - k_axis;
        let loads = |axis: usize| {
            let mut trial = Emitter::new(self.scope, 0);
            trial.load_octet(value, axis, matrices, overhang);
            trial.loads
        };
        let along_k = loads(k_axis) <= loads(other_axis);
        self.load_octet(value, if along_k { k_axis } else { other_axis }, matrices, overhang);
        let parameters = "const Args& args, unsigned image, int matrix, int across, int octet, float* to";
        (self.finish(&format!("void {name}({parameters})")), along_k)
    }

    fn load_octet(&mut self, value: ValueId, axis: usize, matrices: &[usize], overhang: usize) {
        let shape = self.scope.shape(value);
        let lead = shape.len() - 2;
        let across_axis = 2 * lead + 1 - axis;
        let matrix = self.atoms.given("matrix", matrices.iter().product());
        let mut at = broadcast(&self.atoms.unravel(&matrix, matrices), &shape[..lead]);
        at.resize(shape.len(), Index::default());
        at[across_axis] = self.atoms.given("across", shape[across_axis]);
        at[axis] = &self.atoms.given("octet", (shape[axis] + overhang).div_ceil(8)) * 8;
        let guard = Guard::of(format!("across < {}", shape[across_axis]));
        for (lane, element) in self.run(value, &at, Lanes { axis, count: 8 }, &guard).iter().enumerate() {
            self.statement(&format!("to[{lane}] = {};", zero_outside(element)));
        }
    }
}

fn zero_outside((operand, inside): &(String, Guard)) -> String {
    inside.select(operand, "0.0f")
}
