//! A part as a shaded picture: a height map lit from the upper left, over its own shadow.

use fastrand::Rng;

use crate::random::{between, blend, noise};
use crate::shape::{Defect, Flaw, Kind, Section, Shape, length};
use crate::{FRAME_BYTES, HEIGHT, ROW_BYTES, WIDTH};

/// Steel, zinc, brass and blued steel.
const METALS: [[f32; 3]; 4] =
    [[182.0, 186.0, 192.0], [196.0, 204.0, 210.0], [208.0, 180.0, 104.0], [146.0, 162.0, 188.0]];
const RUST: [f32; 3] = [146.0, 66.0, 28.0];
const BEVEL_PIXELS: f32 = 2.2;
/// How far right of and below a part its shadow falls.
const SHADOW_PIXELS: usize = 3;
/// Room around the box for the shadow.
const MARGIN: usize = 8;

pub struct Sprite {
    width: usize,
    /// Premultiplied R, G and B, then how much of the belt shows through.
    pixels: Vec<[u8; 4]>,
}

/// One pixel of the unlit part, with lengths in pixels.
struct Surface {
    inside: f32,
    height: f32,
    colour: [f32; 3],
}

impl Sprite {
    pub fn new(shape: &Shape) -> Self {
        let [width, height] = shape.half_size.map(|half| 2 * (half as usize + MARGIN));
        let mut rng = Rng::with_seed(shape.finish);
        let polish = between(&mut rng, 0.85, 1.08);
        let metal = METALS[rng.usize(..METALS.len())].map(|channel| channel * polish);
        let offset = |at: usize, side: usize| at as f32 + 0.5 - (side / 2) as f32;
        let surfaces: Vec<_> = (0..width * height)
            .map(|index| surface(shape, metal, offset(index % width, width), offset(index / width, height)))
            .collect();
        let pixels = (0..surfaces.len()).map(|index| shade(&surfaces, index, width)).collect();
        Self { width, pixels }
    }

    /// Lays the sprite on a frame with its centre at this column and row.
    pub fn draw(&self, x: i64, y: i64, rgb: &mut [u8; FRAME_BYTES]) {
        let left = x - self.width as i64 / 2;
        let top = y - (self.pixels.len() / self.width) as i64 / 2;
        let hidden = (-left).max(0) as usize;
        let start = left.clamp(0, i64::from(WIDTH)) as usize;
        for (row, pixels) in (top..).zip(self.pixels.chunks(self.width)) {
            if !(0..i64::from(HEIGHT)).contains(&row) {
                continue;
            }
            let (targets, _) = rgb[row as usize * ROW_BYTES..][start * 3..ROW_BYTES].as_chunks_mut::<3>();
            for (target, pixel) in targets.iter_mut().zip(pixels.iter().skip(hidden)) {
                for (channel, own) in target.iter_mut().zip(pixel) {
                    *channel = own.saturating_add((u16::from(*channel) * u16::from(pixel[3]) / 255) as u8);
                }
            }
        }
    }
}

fn surface(shape: &Shape, metal: [f32; 3], x: f32, y: f32) -> Surface {
    let at = shape.local(x, y);
    let Section { inside, height } = shape.section(at);
    let mut surface = Surface { inside: inside * shape.radius, height: height * shape.radius, colour: metal };
    if surface.inside > -1.0 {
        let sheen = sheen(shape, at, x, y);
        surface.colour = metal.map(|channel| channel * sheen);
    }
    if let Some(defect) = shape.defect {
        damage(&mut surface, shape, defect, at);
    }
    surface.height += 0.8 * surface.inside.clamp(-1.0, BEVEL_PIXELS);
    surface
}

/// Tool marks: rings and a bow-tie highlight on turned faces, and straight grain on the rest.
fn sheen(shape: &Shape, at: [f32; 2], x: f32, y: f32) -> f32 {
    let blotches = 0.05 * noise(shape.finish, at[0] * 2.5, at[1] * 2.5);
    blotches
        + match shape.kind {
            Kind::Gear | Kind::Nut | Kind::Washer => {
                let r = length(x, y).max(1.0);
                let towards_light = (0.6 * x + 0.8 * y) / r;
                0.76 + 0.36 * towards_light.powi(6) + 0.05 * noise(shape.finish, r * 0.9, 0.0)
            }
            Kind::Bolt | Kind::Bracket => 0.9 - (x + y) * 0.002 + 0.05 * noise(shape.finish, at[0] * 2.0, at[1] * 30.0),
        }
}

fn damage(surface: &mut Surface, shape: &Shape, defect: Defect, at: [f32; 2]) {
    let x = (at[0] - defect.at[0]) * shape.radius;
    let y = (at[1] - defect.at[1]) * shape.radius;
    let depth = x * defect.inward[0] + y * defect.inward[1];
    let aside = x * defect.inward[1] - y * defect.inward[0];
    let ragged = noise(shape.finish, x * 0.25, y * 0.25);
    match defect.flaw {
        Flaw::Chip => surface.inside = surface.inside.min(length(aside, depth) - 12.5 + 2.0 * ragged),
        Flaw::Crack => {
            let wander = 4.0 * noise(shape.finish, depth * 0.2, 7.0);
            let half_width = 2.6 - 2.6 * (depth.abs() / 30.0).powi(2);
            let open = (half_width - (aside - wander).abs() + 0.5).clamp(0.0, 1.0);
            surface.colour = surface.colour.map(|channel| blend(channel, 22.0, open));
            surface.height -= open;
        }
        Flaw::Rust => {
            let cover = ((15.0 + 4.0 * ragged - length(aside, depth - 6.0)) / 4.0).clamp(0.0, 0.92);
            let pitting = 1.0 + 0.25 * noise(shape.finish, x * 0.7, y * 0.7);
            for (channel, rust) in surface.colour.iter_mut().zip(RUST) {
                *channel = blend(*channel, rust * pitting, cover);
            }
        }
    }
}

fn shade(surfaces: &[Surface], index: usize, width: usize) -> [u8; 4] {
    let before = |steps: usize| &surfaces[index.saturating_sub(steps)];
    let after = |steps: usize| &surfaces[(index + steps).min(surfaces.len() - 1)];
    let here = &surfaces[index];
    let cover = (here.inside + 0.5).clamp(0.0, 1.0);
    let shadow = 0.6 * ((before(SHADOW_PIXELS * (width + 1)).inside + 3.0) / 6.0).clamp(0.0, 1.0);
    let slope_x = (after(1).height - before(1).height) / 2.0;
    let slope_y = (after(width).height - before(width).height) / 2.0;
    let facing = ((0.42 * slope_x + 0.56 * slope_y + 0.71) / length(1.0, length(slope_x, slope_y))).max(0.0);
    let diffuse = 0.3 + facing;
    let glint = 60.0 * facing.powi(16);
    let [red, green, blue] = here.colour.map(|channel| ((channel * diffuse + glint).min(255.0) * cover) as u8);
    [red, green, blue, (255.0 * (1.0 - cover) * (1.0 - shadow)) as u8]
}
