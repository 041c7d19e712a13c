//! Where the parts lie. The belt is a grid of slots, each of which holds one part or none.

use std::ops::Range;
use std::time::Duration;

use fastrand::Rng;

use crate::WIDTH;
use crate::random::mix;
use crate::shape::Shape;

const PIXELS_PER_SECOND: u128 = 150;
/// The middle row of each lane.
const LANES: [i64; 3] = [86, 180, 274];
/// From one slot of a lane to the next. With the play below, it keeps the largest parts apart.
const PITCH: i64 = 130;
const PLAY_ALONG: i64 = 23;
const PLAY_ACROSS: i64 = 5;
const FILLED_SHARE: f32 = 0.9;
/// Where the first slots are at time zero: out of sight on the right, so that the belt starts full.
const FIRST_X: i64 = WIDTH as i64 + 2 * PITCH;
/// The columns of slots between there and out of sight on the left.
const COLUMNS_NEAR_VIEW: i64 = FIRST_X / PITCH + 3;

/// A part in its slot.
pub struct Placed {
    pub id: u64,
    pub shape: Shape,
    /// The row of its centre.
    pub y: i64,
    start_x: i64,
}

impl Placed {
    /// The column of its centre once the belt has moved this far.
    pub fn x(&self, travel: i64) -> i64 {
        self.start_x + travel
    }
}

/// How far the belt has moved, in whole pixels so that a part is shaded once and then only copied.
pub fn travel(time: Duration) -> i64 {
    (time.as_nanos() * PIXELS_PER_SECOND / 1_000_000_000 % (1 << 56)) as i64
}

/// The parts that are in the frame or just outside it.
pub fn near_view(seed: u64, travel: i64) -> impl Iterator<Item = Placed> {
    let first = travel / PITCH;
    columns(seed, first..first + COLUMNS_NEAR_VIEW)
}

/// Every part from time zero to those [`near_view`].
pub fn up_to(seed: u64, travel: i64) -> impl Iterator<Item = Placed> {
    columns(seed, 0..travel / PITCH + COLUMNS_NEAR_VIEW)
}

fn columns(seed: u64, columns: Range<i64>) -> impl Iterator<Item = Placed> {
    let lanes = LANES.len() as i64;
    (columns.start * lanes..columns.end * lanes).filter_map(move |slot| {
        let mut rng = Rng::with_seed(mix(seed, slot as u64));
        (rng.f32() < FILLED_SHARE).then(|| Placed {
            id: slot as u64,
            // Lanes are staggered by a third of the pitch, so parts arrive evenly.
            start_x: FIRST_X - slot * PITCH / lanes + rng.i64(-PLAY_ALONG..=PLAY_ALONG),
            y: LANES[(slot % lanes) as usize] + rng.i64(-PLAY_ACROSS..=PLAY_ACROSS),
            shape: Shape::random(&mut rng),
        })
    })
}
