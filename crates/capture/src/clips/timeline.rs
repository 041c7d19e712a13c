//! Gives a clip's frames times that a muxer takes, whatever the source's own timestamps do.

use std::time::Duration;

use super::CodedFrame;

/// Between two frames of which nothing better is known.
const USUAL_STEP: Duration = Duration::from_millis(40);
/// No two frames are closer, so that they stay apart in the file's own unit of time.
const LEAST_STEP: Duration = Duration::from_millis(1);
/// The furthest that a frame is shown before one that was coded earlier.
const MAX_REORDERING: Duration = Duration::from_secs(2);
/// A timestamp that gains more than this on the clock has jumped.
const MAX_LEAP: Duration = Duration::from_secs(10);

/// One frame's place in a file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Timing {
    /// It rises from zero, frame by frame.
    pub decoded: Duration,
    /// It is never before `decoded`.
    pub shown: Duration,
    pub duration: Duration,
}

/// RTP carries no decoding times, so they are made from the times of showing, put in order.
pub(super) fn timings(frames: &[CodedFrame]) -> Vec<Timing> {
    let mut shown = continuous(frames);
    let mut order: Vec<_> = (0..shown.len()).collect();
    order.sort_by_key(|index| shown[*index]);
    let origin = shown.iter().copied().min().unwrap_or_default();
    let mut decoded: Vec<Duration> = Vec::with_capacity(shown.len());
    for index in order {
        let earliest = decoded.last().map_or(Duration::ZERO, |last| *last + LEAST_STEP);
        shown[index] = (shown[index] - origin).max(earliest);
        decoded.push(shown[index]);
    }
    let lateness = decoded.iter().zip(&shown).map(|(decoded, shown)| decoded.saturating_sub(*shown));
    let delay = lateness.max().unwrap_or_default();
    let timing = |index: usize| Timing {
        decoded: decoded[index],
        shown: shown[index] + delay,
        duration: decoded.get(index + 1).map_or(USUAL_STEP, |next| *next - decoded[index]),
    };
    (0..shown.len()).map(timing).collect()
}

/// The times of showing, with those that are missing filled in and every jump closed.
fn continuous(frames: &[CodedFrame]) -> Vec<Duration> {
    let mut times = Vec::with_capacity(frames.len());
    // The timestamp of the frame that is shown last so far, and its time. The start leaves room for earlier frames.
    let mut latest_stamp = None::<Duration>;
    let mut latest_time = MAX_REORDERING;
    let mut last_arrival = None;
    for frame in frames {
        let waited = last_arrival.map_or(Duration::ZERO, |last| frame.arrived_at.saturating_duration_since(last));
        last_arrival = Some(frame.arrived_at);
        let step = match frame.source_time.zip(latest_stamp) {
            Some((own, latest)) if own > latest && own - latest <= waited + MAX_LEAP => own - latest,
            Some((own, latest)) if own <= latest && latest - own <= MAX_REORDERING && !frame.is_key => {
                times.push(latest_time - (latest - own));
                continue;
            }
            Some(_) => USUAL_STEP,
            None => waited,
        };
        latest_stamp = frame.source_time;
        latest_time += step;
        times.push(latest_time);
    }
    times
}

#[cfg(test)]
mod tests {
    use std::time::Instant;

    use super::*;

    /// Frames that arrive 100 ms apart. `keys` are the places of key frames.
    fn timings_of(timestamps_ms: &[Option<u64>], keys: &[usize]) -> Vec<Timing> {
        let start = Instant::now();
        let frame = |(index, timestamp): (usize, &Option<u64>)| CodedFrame {
            bytes: [0].into(),
            is_key: keys.contains(&index),
            timestamp: None,
            source_time: timestamp.map(Duration::from_millis),
            arrived_at: start + Duration::from_millis(100) * index as u32,
            decoded_at: None,
        };
        timings(&timestamps_ms.iter().enumerate().map(frame).collect::<Vec<_>>())
    }

    fn shown_ms(timestamps_ms: &[Option<u64>], keys: &[usize]) -> Vec<u128> {
        timings_of(timestamps_ms, keys).iter().map(|timing| timing.shown.as_millis()).collect()
    }

    #[test]
    fn frames_that_are_coded_out_of_order_are_shown_in_order() {
        assert_eq!(shown_ms(&[7000, 7150, 7050, 7100, 7200].map(Some), &[0]), [50, 200, 100, 150, 250]);
    }

    #[test]
    fn a_loop_a_jump_a_repeat_and_a_missing_timestamp_are_closed() {
        assert_eq!(shown_ms(&[900, 950, 0, 50].map(Some), &[0, 2]), [0, 50, 90, 140]);
        assert_eq!(shown_ms(&[0, 50, 3_600_000, 3_600_050].map(Some), &[0]), [0, 50, 90, 140]);
        assert_eq!(shown_ms(&[0, 50, 50, 100].map(Some), &[0]), [0, 50, 51, 100]);
        assert_eq!(shown_ms(&[None, None, Some(5000), Some(5050)], &[0]), [0, 100, 200, 250]);
    }

    #[test]
    fn any_timestamps_give_times_that_a_muxer_takes() {
        let mut random = fastrand::Rng::with_seed(8);
        for _ in 0..2000 {
            let stamp = |_| [None, Some(random.u64(..3000)), Some(random.u64(..))][random.usize(..3)];
            let timestamps: Vec<_> = (0..12).map(stamp).collect();
            let timings = timings_of(&timestamps, &[0, random.usize(..12)]);
            assert!(timings.len() == 12 && timings[0].decoded.is_zero());
            assert!(timings.windows(2).all(|pair| pair[0].decoded + LEAST_STEP <= pair[1].decoded), "{timestamps:?}");
            assert!(timings.iter().all(|it| it.decoded <= it.shown && it.shown < 12 * MAX_LEAP), "{timestamps:?}");
        }
    }
}
