//! `linewatch init`.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use linewatch_core::config::camera::Source;
use linewatch_core::config::model::{BUILTIN_CONVEYOR, ModelConfig};
use linewatch_core::config::{self, Config};

use crate::failure::Failure;
use crate::{local_cameras, output};

const DEMO_MODEL_NOTICE: &str = "This configuration uses the demo's model, which knows only the demo's parts.\n\
    To count your own, set model.path in the file to an ONNX detector, or name one with --model.\n";

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The file to write, which must not exist
    #[arg(long, value_name = "FILE", default_value = "linewatch.toml")]
    config: PathBuf,
    /// The detector
    #[arg(long, value_name = "FILE", default_value = BUILTIN_CONVEYOR)]
    model: PathBuf,
    /// A video file or camera; may be repeated [default: the local cameras, or else the built-in scene]
    #[arg(long)]
    source: Vec<String>,
    /// The broker
    #[arg(long, value_name = "URL", default_value = "mqtt://127.0.0.1:1883")]
    mqtt: String,
    /// Look for cameras in this tree in place of /
    #[arg(long, value_name = "DIR", default_value = "/")]
    root: PathBuf,
}

pub fn run(args: Args) -> Result<(), Failure> {
    // What is typed is relative to here, but in the file it would be relative to the file.
    let here = std::env::current_dir().map_err(Failure::failed)?;
    let mut model = ModelConfig::new(&args.model);
    model.resolve_paths(&here);
    let anchored = |source: String| match source.parse() {
        Ok(Source::File(path)) => here.join(path).to_string_lossy().into_owned(),
        _ => source,
    };
    let local = local_cameras::list(&args.root);
    let sources: Vec<_> = match (args.source.is_empty(), local.is_empty()) {
        (false, _) => args.source.into_iter().map(anchored).collect(),
        (true, false) => local.iter().map(|(source, _)| source.clone()).collect(),
        (true, true) => vec![BUILTIN_CONVEYOR.into()],
    };
    let text = template(&model.path.to_string_lossy(), &args.mqtt, &sources);
    Config::parse(&text, &config::folder_of(&args.config)).map_err(Failure::bad_input)?;

    let file = args.config.display();
    let mode = if sources.iter().any(|source| source.contains('@')) { 0o600 } else { 0o666 };
    let created = File::options().write(true).create_new(true).mode(mode).open(&args.config);
    created.and_then(|mut it| it.write_all(text.as_bytes())).map_err(|error| match error.kind() {
        io::ErrorKind::AlreadyExists => Failure::bad_input(format!("{file} exists: name another with --config")),
        _ => Failure::bad_input(format!("cannot write {file}: {error}")),
    })?;

    let listed: String = local.iter().map(|(source, name)| format!("\n  {source}  ({name})")).collect();
    let listed = if local.is_empty() { " none" } else { &listed };
    let next = format!("Next:\n  linewatch doctor --config {file}\n  linewatch run --config {file}");
    let has_real_source = sources.iter().any(|source| source.parse() != Ok(Source::Conveyor));
    let notice = if has_real_source && model.is_builtin() { DEMO_MODEL_NOTICE } else { "" };
    output::print(format!("Local cameras:{listed}\n{notice}Wrote {file}. {next}\n"))
}

fn template(model: &str, broker: &str, sources: &[String]) -> String {
    let quoted = |text: &str| toml::Value::from(text).to_string();
    let mut text = format!(
        r#"# File names are relative to this file. SIGHUP reloads it.

[node]
# id = "cell-7"      # the name in topics; by default the host name

[model]
path = {}
score = 0.25         # the lowest confidence that counts

[mqtt]
url = {}

[http]
listen = "127.0.0.1:8080"   # the web page, on which zones and lines can be drawn
"#,
        quoted(model),
        quoted(broker)
    );
    for (source, number) in sources.iter().zip(1..) {
        text += &format!(
            r#"
[[camera]]
name = "camera-{number}"
source = {}
fps = 15             # the most frames analysed per second

[[camera.line]]      # counts what crosses it; points run from 0 to 1
name = "middle"
points = [[0.5, 0.0], [0.5, 1.0]]
"#,
            quoted(source)
        );
    }
    text
}
