//! Runs models over a clip whose count is known.

use std::path::{Path, PathBuf};

use linewatch_core::config::camera::CameraConfig;
use linewatch_core::config::model::ModelConfig;
use linewatch_core::config::{Config, Problems};
use linewatch_core::tiling::Tiling;
use serde::Serialize;

use super::{Args, report};
use crate::commands::{config_file, replay};
use crate::failure::Failure;
use crate::output;

const HEADING: &str = "Counting on a clip";

#[derive(Debug, clap::Args)]
pub struct Options {
    /// How many objects in the clip cross the line forward, less those that go back, or enter the zone
    #[arg(long, value_name = "N", help_heading = HEADING)]
    pub count: Option<u32>,
    /// The configuration that has the camera's rules and its model's settings. Without --model, that model is used
    #[arg(long, value_name = "FILE", requires = "count", help_heading = HEADING)]
    config: Option<PathBuf>,
    /// The camera that the clip is from, if there are several
    #[arg(long, value_name = "NAME", requires = "count", help_heading = HEADING)]
    camera: Option<String>,
    /// Its line or zone, if it has several
    #[arg(long, value_name = "NAME", requires = "count", help_heading = HEADING)]
    rule: Option<String>,
}

/// A line of `--json`.
#[derive(Serialize)]
struct ModelResult {
    model: String,
    count: u32,
    counted: i64,
    error: i64,
    error_percent: Option<f64>,
}

pub fn run(args: &Args, truth: u32) -> Result<(), Failure> {
    let file = config_file::require(args.counting.config.clone())?;
    let config = config_file::load(&file)?;
    let names: Vec<_> = config.cameras.iter().map(|camera| camera.name.as_str()).collect();
    let camera = &config.cameras[choose("camera", args.counting.camera.as_deref(), &names)?];
    let lines = camera.lines.iter().map(|line| line.name.as_str());
    let rules: Vec<_> = lines.chain(camera.zones.iter().map(|zone| zone.name.as_str())).collect();
    let rule = rules[choose("rule", args.counting.rule.as_deref(), &rules)?];

    let mut stdout = linewatch_worker::claim_stdout().map_err(Failure::failed)?;
    let own = [config.detector_of(camera).path.clone()];
    let mut results = Vec::new();
    for path in if args.models.is_empty() { &own[..] } else { &args.models[..] } {
        let counted = count(&with_model(&config, camera, path, args)?, &file, &args.source, rule)?;
        let error = counted - i64::from(truth);
        let error_percent = (truth > 0).then(|| 100.0 * error as f64 / f64::from(truth));
        results.push(ModelResult { model: path.display().to_string(), count: truth, counted, error, error_percent });
    }
    if args.json {
        return report::print_json(&mut stdout, &results);
    }
    let mut rows = vec![["MODEL", "COUNT", "COUNTED", "ERROR", "ERROR_PERCENT"].map(String::from).to_vec()];
    for ModelResult { model, counted, error, error_percent, .. } in results {
        let percent = error_percent.map_or("-".into(), |percent| format!("{percent:+.1}"));
        rows.push(vec![model, truth.to_string(), counted.to_string(), format!("{error:+}"), percent]);
    }
    output::write(&mut stdout, report::table(&rows)).map(drop)
}

/// The place of the name that `--option` gives, or of the only one.
fn choose(option: &str, wanted: Option<&str>, names: &[&str]) -> Result<usize, Failure> {
    let found = wanted.map_or((names.len() == 1).then_some(0), |wanted| names.iter().position(|name| *name == wanted));
    found.ok_or_else(|| match names {
        [] => Failure::bad_input(format!("the configuration has no {option} to count with")),
        _ => Failure::bad_input(format!("--{option} must name one of {names:?}")),
    })
}

/// The configuration with this camera alone, whose detector is the model at `path`.
fn with_model(config: &Config, camera: &CameraConfig, path: &Path, args: &Args) -> Result<Config, Failure> {
    let table = config.detector_of(camera);
    let defaults = ModelConfig::new(path);
    let given = args.settings.config(path.into());
    if given != (ModelConfig { device: given.device, ..defaults.clone() }) || args.tiling.tiling() != Tiling::default()
    {
        return Err(Failure::bad_input("with --count, every setting but --device comes from the configuration"));
    }
    let device = if given.device == defaults.device { table.device } else { given.device };
    let model = ModelConfig { path: path.into(), device, ..table.clone() };
    Ok(Config { model, cameras: vec![CameraConfig { model: None, ..camera.clone() }], ..config.clone() })
}

fn count(config: &Config, file: &Path, clip: &Path, rule: &str) -> Result<i64, Failure> {
    let (mut model_set, capture) =
        linewatch_worker::open_models(&config.models_in_use(), &linewatch_engine::default_cache_dir())?;
    let mut problems = Problems::default();
    linewatch_engine::check_rules(config, &model_set.loaded(), &mut problems);
    if let Some((_, mistake)) = problems.into_list().first() {
        let model = config.model.path.display();
        return Err(Failure::bad_input(format!(
            "model {model} cannot serve the rules of {}: {mistake}",
            file.display()
        )));
    }
    let counts = replay::count(&capture, &mut model_set, &config.cameras[0], config.model.score, clip)?;
    let crossed = counts.lines.get(rule).map(|line| line.total.forward as i64 - line.total.backward as i64);
    Ok(crossed.or(counts.zones.get(rule).map(|zone| zone.total.entered as i64)).unwrap_or_default())
}
