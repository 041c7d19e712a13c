//! The `linewatch` command line.

mod appliance;
mod arguments;
mod commands;
mod download;
mod failure;
mod local_cameras;
mod logging;
mod machine;
mod output;
mod progress;
mod services;
mod support_archive;

use std::io::Write;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};

/// A factory vision appliance: it counts and inspects parts, and reports over MQTT and to a PLC.
#[derive(Debug, Parser)]
#[command(name = "linewatch", version)]
enum Command {
    /// Run the whole appliance on a built-in scene, model and broker
    Demo(commands::demo::Args),
    /// Run the appliance
    Run(commands::run::Args),
    /// Print the detections in a video, a stream or pictures, one JSON line per frame
    Detect(commands::detect::Args),
    /// Make an inspection model from pictures of good parts
    Teach(commands::teach::Args),
    /// Try the rules on recordings, one JSON line per event
    Replay(commands::replay::Args),
    /// Save a camera's stream
    Record(commands::record::Args),
    /// Turn collected frames into a set for labelling and training
    Dataset(commands::dataset::Args),
    /// Write a first configuration, and list the local cameras
    Init(commands::init::Args),
    /// Validate a configuration
    Check(commands::check::Args),
    /// Check capture and the engine on the built-in scene
    SelfTest(commands::self_test::Args),
    /// Try the GPU, cameras, model and broker, and say how to mend what fails
    Doctor(commands::doctor::Args),
    /// Show the board's temperatures, power and clocks, and what the service has counted
    Status(commands::status::Args),
    /// Time a model on this machine
    Bench(commands::bench::Args),
    /// Say whether a load of cameras fits
    Size(commands::size::Args),
    /// Explain, measure or fetch a model
    Model(commands::model::Args),
    /// Run the governor against a simulated board
    Simulate(commands::simulate::Args),
    /// List the nodes on a broker, or send them a command
    Fleet(commands::fleet::Args),
    /// Print the map of the Modbus server
    Modbus(commands::modbus::Args),
    /// Set the outputs to their safe levels
    Outputs(commands::outputs::Args),
    /// Install a new release of the image, or go back to the previous one
    Update(commands::update::Args),
    /// Print the completions for a shell
    Completions(commands::completions::Args),
    /// Write the manual pages into a folder
    Manual(commands::manual::Args),
    /// The agent's child process
    #[command(hide = true)]
    Worker(commands::worker::Args),
}

/// Sets the switches that libraries read when they load.
#[expect(unsafe_code, reason = "the environment is the only switch that they have so early")]
fn prepare_environment() {
    let settings = [
        // Microsoft's build of ONNX Runtime otherwise reports to its maker.
        ("ORT_DISABLE_TELEMETRY", "1"),
        // NVDEC's element otherwise looks for a desktop, and prints an error for each camera when there is none.
        ("GST_GL_WINDOW", "none"),
    ];
    for (name, value) in settings {
        // SAFETY: `main` calls this first, so no other thread exists yet.
        unsafe { std::env::set_var(name, value) };
    }
}

/// A mistake that quotes a URL is printed without its secrets, and so without colour.
fn parse_arguments() -> Command {
    Command::try_parse().unwrap_or_else(|mistake| {
        let message = mistake.to_string();
        let hidden = arguments::hide_urls(&message, std::env::args_os());
        if hidden == message {
            mistake.exit();
        }
        let _ = write!(std::io::stderr(), "{hidden}");
        std::process::exit(mistake.exit_code())
    })
}

fn main() -> ExitCode {
    prepare_environment();
    let command = parse_arguments();
    logging::start();
    let outcome = match command {
        Command::Demo(args) => commands::demo::run(args),
        Command::Run(args) => commands::run::run(args),
        Command::Detect(args) => commands::detect::run(args),
        Command::Teach(args) => commands::teach::run(args),
        Command::Replay(args) => commands::replay::run(args),
        Command::Record(args) => commands::record::run(args),
        Command::Dataset(args) => commands::dataset::run(args),
        Command::Init(args) => commands::init::run(args),
        Command::Check(args) => commands::check::run(args),
        Command::SelfTest(args) => commands::self_test::run(args),
        Command::Doctor(args) => commands::doctor::run(args),
        Command::Status(args) => commands::status::run(args),
        Command::Bench(args) => commands::bench::run(args),
        Command::Size(args) => commands::size::run(args),
        Command::Model(args) => commands::model::run(args),
        Command::Simulate(args) => commands::simulate::run(args),
        Command::Fleet(args) => commands::fleet::run(args),
        Command::Modbus(args) => commands::modbus::run(args),
        Command::Outputs(args) => commands::outputs::run(args),
        Command::Update(args) => commands::update::run(args),
        Command::Completions(args) => commands::completions::run(args, Command::command()),
        Command::Manual(args) => commands::manual::run(args, Command::command()),
        Command::Worker(args) => commands::worker::run(args),
    };
    outcome.map_or_else(
        |failure| {
            output::note(format_args!("error: {}", arguments::hide_urls(&failure.to_string(), std::env::args_os())));
            failure.exit_code()
        },
        |()| ExitCode::SUCCESS,
    )
}
