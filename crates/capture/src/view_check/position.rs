//! Whether a camera has been turned: the edges that used to stand still are gone, and others stand in their place.
//!
//! Only the sign of each edge is kept, which a change of light leaves as it is.

use linewatch_core::camera::LearntView;

use crate::levels::Levels;

/// This many cells a side make one block, which a vibration does not leave.
const BLOCK: usize = 5;
/// The difference across a block that makes an edge, and the lesser one that keeps it.
const STRONG_LEVELS: f32 = 10.0;
const WEAK_LEVELS: f32 = 5.0;
/// The view is learnt over at least this many checks, and follows slow changes over about this many.
const LEAST_CHECKS: u32 = 8;
const MOST_CHECKS: u32 = 600;
/// An edge belongs to the view if it was there in this share of them.
const FIXED_SHARE: f32 = 0.8;
/// A view with fewer edges cannot be judged.
const LEAST_EDGES: usize = 40;
/// An edge stands still once it has been there in this many checks in a row.
pub const CHECKS_TO_NOTICE: u8 = 5;
/// The view is lost if less than this share of its edges is left.
const LEAST_KEPT: f32 = 0.4;
/// Or if less than this share of those of one direction is, and this much more of them is found at one offset. A turn
/// along a belt leaves the belt's own edges where they were.
const LEAST_KEPT_IN_ONE_DIRECTION: f32 = 0.5;
const LEAST_GAIN: f32 = 0.25;
/// New edges, as a share of the view's, that tell a turn from darkness or from parts that stream past.
const LEAST_NEW: f32 = 0.1;
/// The view is given out again once this share of its edges has changed, but only after this many checks, since each
/// time is a write to the flash.
const NOTABLE_CHANGE: f32 = 0.1;
const CHECKS_BETWEEN_COPIES: u32 = 120;

#[derive(Default)]
pub struct Position {
    /// In blocks.
    size: (usize, usize),
    /// The edges from left to right, and those from top to bottom.
    edges: [Vec<Edge>; 2],
    checks: u32,
    /// For how many checks in a row the view has been lost.
    lost_for: u32,
    has_moved: bool,
    /// The view as it was last given out or restored, and the checks since.
    last_copy: Option<LearntView>,
    checks_since_copy: u32,
}

#[derive(Clone, Copy, Default)]
struct Edge {
    /// The mean of its sign over time.
    usual: f32,
    difference: f32,
    /// For how many checks in a row it has had its present sign.
    steady_for: u8,
}

impl Edge {
    fn sign(&self) -> f32 {
        if self.difference.abs() >= STRONG_LEVELS { self.difference.signum() } else { 0.0 }
    }

    fn update(&mut self, difference: f32) {
        let before = self.sign();
        self.difference = difference;
        self.steady_for = if self.sign() * before > 0.0 { self.steady_for.saturating_add(1) } else { 1 };
    }

    fn is_fixed(&self) -> bool {
        self.usual.abs() > FIXED_SHARE
    }

    fn symbol(&self) -> char {
        match (self.is_fixed(), self.usual > 0.0) {
            (false, _) => '.',
            (true, true) => '+',
            (true, false) => '-',
        }
    }

    fn from_symbol(symbol: u8) -> Self {
        let usual = match symbol {
            b'+' => 1.0,
            b'-' => -1.0,
            _ => 0.0,
        };
        Self { usual, ..Self::default() }
    }

    fn is_found_in(&self, other: &Self) -> bool {
        self.usual.signum() * other.difference >= WEAK_LEVELS
    }

    fn is_new(&self) -> bool {
        self.steady_for >= CHECKS_TO_NOTICE && self.usual * self.sign() < 1.0 - FIXED_SHARE
    }
}

impl Position {
    /// It is taken to be young, so that it soon follows whatever else has changed since.
    pub fn restored(view: LearntView) -> Option<Self> {
        let [width, height] = view.size;
        let (across, down) = view.edges.as_bytes().split_at_checked(width.checked_mul(height)?)?;
        let edges = [across, down].map(|symbols| symbols.iter().copied().map(Edge::from_symbol).collect());
        let is_whole = across.len() == down.len();
        is_whole.then(|| Self {
            size: (width, height),
            edges,
            checks: LEAST_CHECKS,
            last_copy: Some(view),
            ..Self::default()
        })
    }

    /// The view, once it is learnt and whenever it has changed notably.
    pub fn take_changed_view(&mut self) -> Option<LearntView> {
        let is_too_soon = self.last_copy.is_some() && self.checks_since_copy < CHECKS_BETWEEN_COPIES;
        if self.checks < LEAST_CHECKS || self.lost_for > 0 || is_too_soon {
            return None;
        }
        self.checks_since_copy = 0;
        let edges: String = self.all().map(Edge::symbol).collect();
        if let Some(last) = &self.last_copy {
            let fixed = self.all().filter(|edge| edge.is_fixed()).count().max(LEAST_EDGES);
            let changed = edges.bytes().zip(last.edges.bytes()).filter(|(now, before)| now != before).count();
            if (changed as f32) < NOTABLE_CHANGE * fixed as f32 {
                return None;
            }
        }
        self.last_copy = Some(LearntView { size: self.size.into(), edges: edges.into() });
        self.last_copy.clone()
    }

    pub fn has_moved(&mut self, levels: &Levels) -> bool {
        self.measure(levels);
        self.checks_since_copy = self.checks_since_copy.saturating_add(1);
        let fixed = self.all().filter(|edge| edge.is_fixed()).count();
        let is_lost = self.checks >= LEAST_CHECKS && fixed >= LEAST_EDGES && self.is_lost(fixed);
        self.lost_for = if is_lost { self.lost_for.saturating_add(1) } else { 0 };
        let least_new = LEAST_NEW * fixed as f32 * if self.has_moved { 0.5 } else { 1.0 };
        self.has_moved = is_lost && self.all().filter(|edge| edge.is_new()).count() as f32 >= least_new;
        // A young view would be forgotten in the time that a turn takes to be noticed.
        let is_undecided = (1..=4 * u32::from(CHECKS_TO_NOTICE)).contains(&self.lost_for);
        if !self.has_moved && !is_undecided {
            self.checks = (self.checks + 1).min(MOST_CHECKS);
            let weight = 1.0 / self.checks as f32;
            self.edges.iter_mut().flatten().for_each(|edge| edge.usual += (edge.sign() - edge.usual) * weight);
        }
        self.has_moved
    }

    fn all(&self) -> impl Iterator<Item = &Edge> {
        self.edges.iter().flatten()
    }

    fn measure(&mut self, levels: &Levels) {
        let width = levels.columns / BLOCK;
        let height = levels.rows() / BLOCK;
        if self.size != (width, height) {
            let edges = vec![Edge::default(); width * height];
            *self = Self { size: (width, height), edges: [edges.clone(), edges], ..Self::default() };
        }
        let mut blocks = vec![0.0; width * height];
        for (y, row) in levels.cells.chunks_exact(levels.columns).take(height * BLOCK).enumerate() {
            for (x, cells) in row.chunks_exact(BLOCK).enumerate() {
                let sum: f32 = cells.iter().copied().map(f32::from).sum();
                blocks[y / BLOCK * width + x] += sum / (BLOCK * BLOCK) as f32;
            }
        }
        for y in 1..height.saturating_sub(1) {
            for index in (1..width.saturating_sub(1)).map(|x| y * width + x) {
                for (edges, stride) in self.edges.iter_mut().zip([1, width]) {
                    edges[index].update(blocks[index + stride] - blocks[index - stride]);
                }
            }
        }
    }

    fn is_lost(&self, fixed: usize) -> bool {
        let kept = self.all().filter(|edge| edge.is_fixed() && edge.is_found_in(edge)).count();
        (kept as f32) < LEAST_KEPT * fixed as f32 || self.edges.iter().any(|edges| self.has_shifted(edges))
    }

    fn has_shifted(&self, edges: &[Edge]) -> bool {
        let width = self.size.0 as isize;
        let height = self.size.1 as isize;
        let fixed: Vec<_> = (0isize..).zip(edges).filter(|(_, edge)| edge.is_fixed()).collect();
        let share_found = |right: isize, down: isize| {
            let mut inside = 0usize;
            let mut found = 0usize;
            for (index, edge) in &fixed {
                let x = index % width + right;
                let y = index / width + down;
                if (0..width).contains(&x) && (0..height).contains(&y) {
                    inside += 1;
                    found += usize::from(edge.is_found_in(&edges[(y * width + x) as usize]));
                }
            }
            // A few edges can match by chance.
            found as f32 / inside.max(fixed.len() * 2 / 3).max(1) as f32
        };
        let kept = share_found(0, 0);
        let mut offsets = (-height / 3..=height / 3).flat_map(|y| (-width / 3..=width / 3).map(move |x| (x, y)));
        fixed.len() >= LEAST_EDGES
            && kept < LEAST_KEPT_IN_ONE_DIRECTION
            && offsets.any(|(right, down)| share_found(right, down) >= (kept + LEAST_GAIN).max(0.5))
    }
}
