//! Whether a picture is out of focus. It needs no earlier picture: in a sharp one, most edges rise in one or two steps.

use crate::levels::Levels;

/// An edge is looked for in each run of this many cells, across and down.
const RUN: usize = 16;
/// The least difference within a run that is an edge.
const EDGE_LEVELS: u8 = 24;
/// A sharp edge makes at least this share of its rise in one step.
const SHARP_STEP: f32 = 0.4;
/// A picture is blurred if fewer of its edges are sharp. In sharp footage over 60% are.
const LEAST_SHARP_SHARE: f32 = 0.05;
/// With edges in fewer of its runs, there is too little to judge by.
const LEAST_EDGE_SHARE: f32 = 0.02;
/// Noise makes a run's largest step about this many times the median step.
const NOISE_FACTOR: u8 = 3;

pub fn is_blurred(levels: &Levels) -> bool {
    let Levels { cells, columns } = levels;
    let rows = levels.rows();
    let noise = median_step(cells).saturating_mul(NOISE_FACTOR);
    let starts = |length: usize| (0..(length + 1).saturating_sub(RUN)).step_by(RUN / 2);
    let across = (0..rows).flat_map(|y| starts(*columns).map(move |x| (y * columns + x, 1)));
    let down = starts(rows).flat_map(|y| (0..*columns).map(move |x| (y * columns + x, *columns)));
    let mut runs = 0.0;
    let mut edges = 0.0;
    let mut sharp = 0.0;
    for (first, stride) in across.chain(down) {
        let mut low = cells[first];
        let mut high = low;
        let mut step = 0;
        for index in 1..RUN {
            let level = cells[first + index * stride];
            low = low.min(level);
            high = high.max(level);
            step = level.abs_diff(cells[first + (index - 1) * stride]).max(step);
        }
        runs += 1.0;
        if (high - low).saturating_sub(noise) >= EDGE_LEVELS {
            edges += 1.0;
            sharp += f32::from(f32::from(step.saturating_sub(noise)) >= SHARP_STEP * f32::from(high - low - noise));
        }
    }
    edges > LEAST_EDGE_SHARE * runs && sharp < LEAST_SHARP_SHARE * edges
}

fn median_step(cells: &[u8]) -> u8 {
    let mut counts = [0; 256];
    cells.windows(2).for_each(|pair| counts[usize::from(pair[0].abs_diff(pair[1]))] += 1);
    let mut passed = 0;
    let is_past_half = |step: &u8| {
        passed += counts[usize::from(*step)];
        passed * 2 >= cells.len()
    };
    (0..=u8::MAX).find(is_past_half).unwrap_or(0)
}
