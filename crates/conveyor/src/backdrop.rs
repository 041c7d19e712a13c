//! The belt, which moves, and the rails beside it, which do not.

use std::ops::Range;

use fastrand::Rng;

use crate::random::{between, blend, mix, noise};
use crate::shape::length;
use crate::{FRAME_BYTES, HEIGHT, ROW_BYTES, WIDTH};

const BELT_ROWS: Range<usize> = 30..330;
/// Green, blue and graphite.
const BELT_COLOURS: [[f32; 3]; 3] = [[30.0, 78.0, 66.0], [34.0, 62.0, 98.0], [52.0, 55.0, 60.0]];

/// One picture, whose belt rows wrap around at the belt's seam.
pub struct Backdrop {
    rgb: Vec<u8>,
}

impl Backdrop {
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(mix(seed, u64::MAX));
        let colour = BELT_COLOURS[(seed % 3) as usize].map(|channel| channel * between(&mut rng, 0.92, 1.08));
        let mut rgb = Vec::with_capacity(FRAME_BYTES);
        for row in 0..HEIGHT as usize {
            for column in 0..WIDTH as usize {
                let pixel = if BELT_ROWS.contains(&row) {
                    let brightness = belt(seed, column, row) + between(&mut rng, -0.04, 0.04);
                    colour.map(|channel| channel * brightness)
                } else {
                    rail(seed, column, row)
                };
                rgb.extend(pixel.map(|channel| channel as u8));
            }
        }
        Self { rgb }
    }

    pub fn draw(&self, travel: i64, rgb: &mut [u8; FRAME_BYTES]) {
        let shift = (travel % i64::from(WIDTH)) as usize * 3;
        for (row, (target, source)) in rgb.chunks_mut(ROW_BYTES).zip(self.rgb.chunks(ROW_BYTES)).enumerate() {
            let shift = if BELT_ROWS.contains(&row) { shift } else { 0 };
            let (stays, wraps) = source.split_at(ROW_BYTES - shift);
            target[..shift].copy_from_slice(wraps);
            target[shift..].copy_from_slice(stays);
        }
    }
}

/// The brightness of worn, woven rubber.
fn belt(seed: u64, column: usize, row: usize) -> f32 {
    let x = column as f32;
    let y = row as f32;
    let weave = if (column / 4 + row / 4).is_multiple_of(2) { 0.035 } else { -0.035 };
    let wear = 0.09 * noise(seed, x / 220.0, y / 5.0);
    let stains = -0.5 * (noise(!seed, x / 46.0, y / 34.0) - 0.5).max(0.0);
    let seam = match column {
        0 | 1 => -0.45,
        2..7 if row % 8 < 3 => 0.55,
        _ => 0.0,
    };
    let from_rail = (row - BELT_ROWS.start).min(2 * (BELT_ROWS.end - 1 - row)) as f32;
    (1.0 + weave + wear + stains + seam) * blend(0.4, 1.0, (from_rail / 14.0).min(1.0))
}

/// Slotted aluminium with screws, and a yellow guard on the side of the belt.
fn rail(seed: u64, column: usize, row: usize) -> [f32; 3] {
    let from_edge = row.min(HEIGHT as usize - 1 - row);
    let grain = 1.0 + 0.05 * noise(seed, column as f32 / 60.0, row as f32);
    let screw = length((column % 160) as f32 - 80.0, from_edge as f32 - 11.5);
    let grey = match from_edge {
        25.. => return [214.0, 170.0, 36.0].map(|channel| channel * grain),
        _ if screw < 2.5 => 36.0,
        _ if screw < 6.0 => 176.0,
        8 | 24 => 60.0,
        9..15 => 84.0,
        15 => 190.0,
        _ => 146.0,
    };
    [0.97, 1.0, 1.04].map(|tint| grey * tint * grain)
}
