//! `linewatch modbus`.

use std::path::PathBuf;

use linewatch_core::config::modbus::{ModbusConfig, WordOrder};
use linewatch_core::config::{Config, Problems};
use linewatch_plc::modbus::map::Map;

use super::config_file;
use super::table::{Align, lay_out};
use crate::failure::Failure;
use crate::output;
use crate::services::plc;

const COLUMNS: [&str; 7] = ["address", "block", "field", "type", "registers", "access", "meaning"];

type Row = [String; COLUMNS.len()];

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// Print the address of every value that a PLC can read or write
    Map {
        /// The configuration [default: ./linewatch.toml or else /etc/linewatch/linewatch.toml]
        #[arg(long, value_name = "FILE")]
        config: Option<PathBuf>,
        /// Print CSV in place of a table
        #[arg(long)]
        csv: bool,
    },
}

pub fn run(Args { command: Command::Map { config, csv } }: Args) -> Result<(), Failure> {
    let file = config_file::require(config)?;
    let check = |config: &Config, problems: &mut Problems| plc::check(config, None, problems);
    let config = linewatch_agent::read_in_force(&file, check)?;
    let Some(modbus) = &config.modbus else {
        return Err(Failure::bad_input(format!("{} has no [modbus] table, so nothing is served", file.display())));
    };
    let rows = rows(&Map::new(&config, modbus).map_err(Failure::bad_input)?);
    output::print(if csv { to_csv(&rows) } else { to_table(&rows, modbus) })
}

/// The first row names the columns.
fn rows(map: &Map) -> Vec<Row> {
    let mut rows = vec![COLUMNS.map(String::from)];
    for block in map.blocks() {
        rows.extend(block.fields.iter().map(|field| {
            [
                (block.address + field.offset).to_string(),
                block.name.clone(),
                field.name.clone(),
                field.format.name().into(),
                field.format.registers().to_string(),
                if field.is_writable() { "write" } else { "read" }.into(),
                field.meaning.clone(),
            ]
        }));
    }
    rows
}

fn to_csv(rows: &[Row]) -> String {
    let quote = |cell: &String| match cell.contains([',', '"']) {
        true => format!("\"{}\"", cell.replace('"', "\"\"")),
        false => cell.clone(),
    };
    rows.iter().map(|row| row.each_ref().map(quote).join(",") + "\n").collect()
}

fn to_table(rows: &[Row], modbus: &ModbusConfig) -> String {
    let first_half = if modbus.word_order == WordOrder::HighFirst { "high" } else { "low" };
    let introduction = format!(
        "Holding registers at {}, for any unit. Addresses count from 0. A 32-bit value has its {first_half} half first.\n\n",
        modbus.listen
    );
    introduction + &lay_out(rows, Align::Left)
}
