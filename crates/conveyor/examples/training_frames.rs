//! Writes frames and their truth to standard output, for `tools/train_conveyor.py`.
//!
//! The first line is the width, the height and the labels. Each frame is then a line that gives
//! `class x1 y1 x2 y2 visible` for every part, followed by its RGB bytes.

use std::error::Error;
use std::io::{BufWriter, Write};
use std::time::Duration;

use linewatch_conveyor::{Conveyor, HEIGHT, LABELS, WIDTH};

const FRAMES_PER_SEED: u64 = 10;
/// Long enough for a whole new set of parts, and for other light.
const SPACING: Duration = Duration::from_millis(5300);

fn main() -> Result<(), Box<dyn Error>> {
    let numbers = std::env::args().skip(1).map(|text| text.parse()).collect::<Result<Vec<u64>, _>>()?;
    let [first_seed, frames] = numbers[..] else { return Err("usage: training_frames FIRST_SEED FRAMES".into()) };
    let mut output = BufWriter::new(std::io::stdout().lock());
    writeln!(output, "{WIDTH} {HEIGHT} {}", LABELS.join(" "))?;
    for (seed, first) in (first_seed..).zip((0..frames).step_by(FRAMES_PER_SEED as usize)) {
        let mut conveyor = Conveyor::new(seed);
        for time in (0..FRAMES_PER_SEED.min(frames - first)).map(|step| SPACING * step as u32) {
            for part in conveyor.parts(time) {
                let class = LABELS.iter().position(|label| *label == part.label).ok_or("a part has no class")?;
                let [x1, y1, x2, y2] = part.bounds.into();
                write!(output, "{class} {x1} {y1} {x2} {y2} {} ", part.visible)?;
            }
            writeln!(output)?;
            output.write_all(&conveyor.frame(time))?;
        }
    }
    Ok(output.flush()?)
}
