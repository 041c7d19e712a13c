//! A camera's `region` and `tile` as command-line options.

use linewatch_core::tiling::{Tiling, TilingError, check_region, check_tile};

use super::numbers::{ValueError, number, numbers};

#[derive(Debug, Clone, Copy, clap::Args)]
pub struct TilingArgs {
    /// Only this part of the picture: its left, top, right and bottom edges, from 0 to 1
    #[arg(long, value_name = "X1,Y1,X2,Y2", value_parser = region, allow_hyphen_values = true)]
    region: Option<[f32; 4]>,
    /// In overlapping tiles with sides of this many source pixels, for objects that are small in a large picture
    #[arg(long, value_name = "N", value_parser = tile)]
    tile: Option<u32>,
}

impl TilingArgs {
    pub fn tiling(self) -> Tiling {
        Tiling { region: self.region, tile: self.tile }
    }
}

fn region(text: &str) -> Result<[f32; 4], ValueError> {
    check_region(numbers(text.trim().trim_matches(['[', ']']))?).map_err(out_of_range)
}

fn tile(text: &str) -> Result<u32, ValueError> {
    check_tile(number(text)?).map_err(out_of_range)
}

fn out_of_range(mistake: TilingError) -> ValueError {
    ValueError::OutOfRange(mistake.to_string())
}
