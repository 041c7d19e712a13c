//! Holds what the node reported against what happened. Each check gives its violations in words.

use std::ops::Range;

use crate::observer::Sample;

/// From a part's centre reaching the line to the frame that counts it, at most.
const LATENESS_S: f64 = 1.0;
/// A box's centre is not exactly its part's.
const EARLINESS_S: f64 = 0.1;
/// A part that was on the line in a gap's first or last frame belongs to the gap.
const ON_THE_LINE_S: f64 = 0.3;
/// A part that crossed during a gap can be counted for as long as it stays in view.
const IN_VIEW_S: f64 = 2.5;
const LONGEST_GREEN_S: f64 = 10.0;

#[derive(Debug, Default)]
pub struct Crossings {
    pub counted: usize,
    pub covered: usize,
    /// Those outside any gap that have no event.
    pub missed: Vec<f64>,
    /// Events that no part is left for.
    pub surplus: Vec<f64>,
}

pub fn is_in_a_gap(time: f64, gaps: &[Range<f64>]) -> bool {
    gaps.iter().any(|gap| (gap.start - ON_THE_LINE_S..gap.end + ON_THE_LINE_S).contains(&time))
}

/// Gives each event to at most one part. All three are in order of time.
pub fn match_crossings(parts: &[f64], events: &[f64], gaps: &[Range<f64>]) -> Crossings {
    let (excused, covered): (Vec<f64>, Vec<f64>) = parts.iter().copied().partition(|part| is_in_a_gap(*part, gaps));
    // Covered parts must have an event, but which of two neighbours has which cannot be told, so each side is tried alone.
    let missed = unmatched(&covered, events, |part| part - EARLINESS_S..part + LATENESS_S);
    let mut spare: Vec<_> = covered.iter().map(|part| (*part, LATENESS_S)).collect();
    spare.extend(excused.iter().map(|part| (*part, IN_VIEW_S)));
    spare.sort_by(|a, b| (a.0 + a.1).total_cmp(&(b.0 + b.1)));
    let has_no_part = |event: &&f64| {
        let index = spare.iter().position(|(part, lateness)| (part - EARLINESS_S..part + lateness).contains(*event));
        index.map(|index| spare.remove(index)).is_none()
    };
    let surplus = events.iter().filter(has_no_part).copied().collect();
    Crossings { counted: events.len(), covered: covered.len(), missed, surplus }
}

/// Those of `wanting` for which none of `offered` is left in their window.
fn unmatched(wanting: &[f64], offered: &[f64], window: impl Fn(f64) -> Range<f64>) -> Vec<f64> {
    let mut offered = offered.iter().peekable();
    let finds_none = |time: &&f64| {
        let window = window(**time);
        while offered.next_if(|offer| **offer < window.start).is_some() {}
        offered.next_if(|offer| **offer < window.end).is_none()
    };
    wanting.iter().filter(finds_none).copied().collect()
}

pub fn falls(totals: impl Iterator<Item = u64>) -> Vec<[u64; 2]> {
    let totals: Vec<_> = totals.collect();
    totals.windows(2).filter(|pair| pair[1] < pair[0]).map(|pair| [pair[0], pair[1]]).collect()
}

/// The longest that health was green without a break during `risk`, if that was too long.
pub fn green_for_too_long(samples: &[Sample], risk: &Range<f64>) -> Option<f64> {
    let first = samples.partition_point(|sample| sample.time_s < risk.start);
    let last = samples.partition_point(|sample| sample.time_s < risk.end).max(first);
    let stretches = samples[first..last].split(|sample| !sample.is_green);
    let lengths = stretches.filter_map(|green| Some(green.last()?.time_s - green.first()?.time_s));
    lengths.reduce(f64::max).filter(|length| *length > LONGEST_GREEN_S)
}

#[test]
fn the_audit_finds_a_missed_part_a_double_count_a_fall_and_false_green() {
    let parts = [10.0, 10.3, 14.0, 20.0, 30.0];
    let gap = 19.0..21.0;
    let crossings = match_crossings(&parts, &[10.2, 10.5, 30.1, 30.4], &[gap]);
    assert_eq!((crossings.missed, crossings.surplus), (vec![14.0], vec![30.4]));
    assert_eq!(falls([1, 3, 3, 2].into_iter()), [[3, 2]]);
    let samples: Vec<_> = (0..30).map(|s| Sample { time_s: s.into(), is_green: s != 8, ..Sample::default() }).collect();
    assert_eq!(green_for_too_long(&samples, &(0.0..18.0)), None);
    assert_eq!(green_for_too_long(&samples, &(0.0..21.0)), Some(11.0));
}
