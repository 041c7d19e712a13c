//! `linewatch check`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use linewatch_core::config::{self, Config, Problems};

use super::config_file;
use crate::failure::Failure;
use crate::machine::Machine;
use crate::output;
use crate::services::plc;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The configuration [default: ./linewatch.toml or else /etc/linewatch/linewatch.toml]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Check the file alone, without the page's changes, model, plugins, secrets and board: for another machine's file
    #[arg(long)]
    file_only: bool,
    /// Print the configuration's JSON Schema
    #[arg(long, conflicts_with_all = ["config", "file_only"])]
    schema: bool,
    /// Read the board from this tree in place of /
    #[arg(long, value_name = "DIR", default_value = "/")]
    root: PathBuf,
}

pub fn run(args: Args) -> Result<(), Failure> {
    let result = if args.schema {
        format!("{:#}", schemars::schema_for!(Config).to_value())
    } else {
        summary(&check(&config_file::require(args.config)?, (!args.file_only).then_some(&args.root))?)
    };
    output::print(result + "\n")
}

/// With a `root`, also takes in the page's changes, and checks what is needed of the machine.
fn check(file: &Path, root: Option<&PathBuf>) -> Result<Config, Failure> {
    let check_machine = |config: &Config, problems: &mut Problems| {
        // The Modbus map follows from the file alone.
        let Some(root) = root else { return plc::check(config, None, problems) };
        linewatch_agent::check_surroundings(config, &Machine::new(root), problems);
        let mut contracts = BTreeMap::new();
        for (name, model) in config.models_in_use().into_iter().filter(|(_, model)| model.key_with_a_url().is_none()) {
            match linewatch_engine::load_model(&model) {
                Ok(model) => drop(contracts.insert(name, model.contract)),
                Err(failure) if name == config::DEFAULT_MODEL => problems.add("model.path", failure),
                Err(failure) => problems.add(&format!("models.{name}.path"), failure),
            }
        }
        config.check_labels(|name| Some(&contracts.get(name)?.labels[..]), problems);
        config.check_shapes(|name| Some(contracts.get(name)?.head.shapes()), problems);
    };
    match root {
        Some(_) => Ok(linewatch_agent::read_in_force(file, check_machine)?),
        None => config::load_and_check(file, check_machine).map_err(Failure::bad_input),
    }
}

fn summary(config: &Config) -> String {
    let count = |number: usize, noun: &str| format!("{number} {noun}{}", if number == 1 { "" } else { "s" });
    let mut lines = vec![format!("valid: node {:?} with {}", config.node.id, count(config.cameras.len(), "camera"))];
    lines.extend(config.cameras.iter().map(|camera| {
        let rules = [(camera.zones.len(), "zone"), (camera.lines.len(), "line"), (camera.masks.len(), "mask")];
        let mut rules = rules.map(|(number, noun)| count(number, noun)).join(", ");
        if !camera.inspections.is_empty() {
            rules = format!("{rules}, {}", count(camera.inspections.len(), "inspection"));
        }
        format!("  {}: {} at {} fps, {rules}", camera.name, camera.source, camera.fps)
    }));
    lines.join("\n")
}
