//! Figures as a table, or as JSON lines.

use std::fs::File;

use serde::Serialize;

use crate::commands::table::{Align, lay_out};
use crate::failure::Failure;
use crate::output;

pub fn print_json(stdout: &mut File, lines: &[impl Serialize]) -> Result<(), Failure> {
    for line in lines {
        output::write(stdout, serde_json::to_string(line).map_err(Failure::failed)? + "\n")?;
    }
    Ok(())
}

/// The first column is names, and the others are numbers.
pub fn table(rows: &[Vec<String>]) -> String {
    lay_out(rows, Align::Right)
}
