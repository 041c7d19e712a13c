//! Randomness that can be looked up: the same arguments always give the same value.

use fastrand::Rng;

/// Scrambles two numbers into one.
pub fn mix(first: u64, second: u64) -> u64 {
    let mut bits = first.wrapping_mul(0x9E37_79B9_7F4A_7C15).rotate_left(29) ^ second;
    for _ in 0..2 {
        bits = bits.wrapping_mul(0xD6E8_FEB8_6659_FD93);
        bits ^= bits >> 32;
    }
    bits
}

/// An even draw from `low` to `high`.
pub fn between(rng: &mut Rng, low: f32, high: f32) -> f32 {
    low + (high - low) * rng.f32()
}

/// Smooth noise from -1 to 1 that changes over about one unit.
pub fn noise(seed: u64, x: f32, y: f32) -> f32 {
    let left = x.floor();
    let top = y.floor();
    let corner = |right: i64, down: i64| {
        let cell = ((left as i64 + right) << 24) ^ (top as i64 + down);
        (mix(seed, cell as u64) >> 48) as f32 / 32768.0 - 1.0
    };
    let ease = |share: f32| share * share * (3.0 - 2.0 * share);
    let row = |down| blend(corner(0, down), corner(1, down), ease(x - left));
    blend(row(0), row(1), ease(y - top))
}

/// The value `share` of the way from `from` to `to`.
pub fn blend(from: f32, to: f32, share: f32) -> f32 {
    from + (to - from) * share
}
