//! Figures as a table, or as JSON lines.

use std::fs::File;

use serde::Serialize;

use crate::failure::Failure;
use crate::output;

pub fn print_json(stdout: &mut File, lines: &[impl Serialize]) -> Result<(), Failure> {
    for line in lines {
        output::write(stdout, serde_json::to_string(line).map_err(Failure::failed)? + "\n")?;
    }
    Ok(())
}

/// The first column is names, which are shown as text, and the others are numbers.
pub fn table(rows: &[Vec<String>]) -> String {
    let rows: Vec<Vec<String>> =
        rows.iter().map(|row| row.iter().map(|cell| cell.replace(char::is_control, " ")).collect()).collect();
    let width = |column: usize| rows.iter().filter_map(|row| row.get(column)).map(|it| it.chars().count()).max();
    let widths: Vec<usize> = (0..).map_while(width).collect();
    let cell = |(column, (text, &width)): (usize, (&String, &usize))| match column {
        0 => format!("{text:<width$}"),
        _ => format!("  {text:>width$}"),
    };
    rows.iter().map(|row| row.iter().zip(&widths).enumerate().map(cell).collect::<String>() + "\n").collect()
}
