//! `linewatch demo`.

mod broker;
mod commentary;
mod gate;
mod setting;

use std::fs::Permissions;
use std::io;
use std::net::Ipv4Addr;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::time::Duration;

use linewatch_agent::Handle;
use linewatch_core::config::camera::{CaptureSpec, Source};
use linewatch_core::config::model::Device;
use linewatch_core::config::mqtt::Broker;
use tokio::net::TcpListener;
use tokio::sync::{oneshot, watch};
use tokio::task::{LocalSet, spawn_local};

use self::commentary::Screen;
use self::setting::Setting;
use crate::appliance::{self, Options};
use crate::commands::model_args::ModelArgs;
use crate::failure::Failure;
use crate::services::power::SimulatedBoard;

const BROKER_PORT: u16 = 1883;
/// One of these exists wherever there is an NVIDIA driver: on a PC, a Jetson, or under WSL.
const GPU_NODES: [&str; 4] = ["/dev/nvidiactl", "/dev/nvgpu", "/dev/nvhost-gpu", "/dev/dxg"];
/// `--seconds` starts to run after this long even if the model is not serving.
const LONGEST_START: Duration = Duration::from_secs(120);

#[derive(Debug, clap::Args)]
pub struct Args {
    /// End this long after the model is ready [default: at Ctrl-C]
    #[arg(long, value_name = "N", value_parser = seconds, allow_negative_numbers = true)]
    seconds: Option<Duration>,
    /// Publish to this broker in place of the built-in one
    #[arg(long, value_name = "URL")]
    mqtt: Option<String>,
    /// The page's port on loopback. If it is taken, a free one is used
    #[arg(long, default_value_t = 8080)]
    port: u16,
    /// A video or picture, rtsp://, http://, srt://, rtmp://, udp://, /dev/videoN, csi://N, gige://NAME or gst:PIPELINE
    #[arg(long, default_value = linewatch_conveyor::NAME)]
    source: String,
    /// Govern a simulated Jetson in place of this machine: orin-nano, orin-nx, agx-orin or thor
    #[arg(long, value_name = "NAME")]
    board: Option<String>,
    /// The temperature of the air around the simulated board, in °C
    #[arg(long, value_name = "C", default_value_t = 25.0, requires = "board", allow_negative_numbers = true)]
    ambient: f64,
    #[command(flatten)]
    model: ModelArgs,
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.trim().parse().ok().filter(|seconds| (0.0..=1e9).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("expected a number of seconds, such as 30")
}

pub fn run(args: Args) -> Result<(), Failure> {
    let cannot_prepare = |error| Failure::failed(format!("cannot make a temporary folder: {error}"));
    // The configuration in it may hold a camera's password.
    let private = Permissions::from_mode(0o700);
    let folder = tempfile::Builder::new().prefix("linewatch-demo-").permissions(private).tempdir();
    let folder = folder.map_err(cannot_prepare)?;
    let runtime = appliance::runtime()?;
    let mut screen = Screen::new();
    let outcome = LocalSet::new().block_on(&runtime, demonstrate(args, folder.path(), &mut screen));
    runtime.shutdown_background();
    screen.finish();
    outcome
}

async fn demonstrate(args: Args, folder: &Path, screen: &mut Screen) -> Result<(), Failure> {
    let signal = appliance::stop_signal();
    let board = args.board.as_ref().map(|name| SimulatedBoard::start(name, args.ambient)).transpose()?;
    let (gate, is_gate_open) = watch::channel(false);
    let setting = prepare(&args, gate).await?;
    let config_file = folder.join("linewatch.toml");
    let text = setting.to_toml().map_err(Failure::bad_input)?;
    std::fs::write(&config_file, text).map_err(|error| Failure::failed(format!("cannot start the demo: {error}")))?;
    // If the user's cache cannot be had, the only cost is that kernels are compiled again.
    let _ = share_cache(&folder.join("state"));

    let (started, handle) = oneshot::channel::<Handle>();
    let mut agent = None;
    let show = async {
        let Ok(handle) = handle.await else { return };
        let handle = agent.insert(handle);
        board.iter().for_each(|board| board.attach(handle.clone()));
        let page = format!("http://127.0.0.1:{}/", setting.page_port);
        screen.say(introduction(&setting, &page));
        tokio::select! {
            () = commentary::follow(handle, is_gate_open, &page, screen) => {}
            () = time_is_up(handle, args.seconds) => {}
            () = signal => {}
        }
    };
    let root = board.as_ref().map_or(Path::new("/"), SimulatedBoard::root).to_owned();
    appliance::run(Options { config_file, root }, show, |handle| drop(started.send(handle))).await?;
    agent.inspect(|handle| commentary::show_counts(handle, screen));
    Ok(())
}

/// Checks the options here, where an error can name them and not a file that the user never wrote.
async fn prepare(args: &Args, gate: watch::Sender<bool>) -> Result<Setting, Failure> {
    let source: Source = args.source.parse().map_err(|mistake| Failure::bad_input(format!("--source {mistake}")))?;
    let outside = args.mqtt.as_deref().map(str::parse::<Broker>).transpose();
    let outside = outside.map_err(|mistake| Failure::bad_input(format!("--mqtt: {mistake}")))?;
    linewatch_capture::preflight(&CaptureSpec::new(source.clone()))?;
    let mut model = args.model.config_or_builtin();
    linewatch_engine::load_model(&model)?;
    if model.is_builtin() && source != Source::Conveyor {
        tracing::warn!("the built-in model knows only the built-in scene: add --model FILE");
    }
    // An appliance that falls back to the CPU raises an alarm, but a laptop without a GPU has no fault.
    if model.device == Device::Auto && !GPU_NODES.iter().any(|node| Path::new(node).exists()) {
        model.device = Device::Cpu;
    }
    let here = std::env::current_dir().unwrap_or_default();
    model.resolve_paths(&here);
    let source = match source {
        Source::File(path) => here.join(path).display().to_string(),
        Source::Conveyor => linewatch_conveyor::NAME.into(),
        _ => args.source.clone(),
    };

    let is_own_broker = outside.is_none();
    let broker = match outside {
        Some(broker) => broker,
        None => {
            let (listener, port) = listen_near(BROKER_PORT).await?;
            tokio::spawn(broker::serve(listener));
            Broker { host: Ipv4Addr::LOCALHOST.to_string(), port, tls: false }
        }
    };
    let (listener, gate_port) = listen_near(0).await?;
    spawn_local(gate::serve(listener, gate));
    // The governor sheds no frame that a gate depends on, so a simulated board would have none to shed.
    let gate_port = args.board.is_none().then_some(gate_port);
    let is_board_simulated = args.board.is_some();
    Ok(Setting {
        model,
        source,
        broker,
        is_own_broker,
        is_board_simulated,
        gate_port,
        page_port: listen_near(args.port).await?.1,
    })
}

/// Listens on loopback: on this port if it can be had, or else on any.
async fn listen_near(port: u16) -> Result<(TcpListener, u16), Failure> {
    let listener = TcpListener::bind(&[port, 0].map(|port| (Ipv4Addr::LOCALHOST, port).into())[..]).await;
    let with_port = listener.and_then(|listener| listener.local_addr().map(|address| (listener, address.port())));
    with_port.map_err(|error| Failure::failed(format!("cannot listen on loopback: {error}")))
}

fn share_cache(state_dir: &Path) -> io::Result<()> {
    let cache = std::path::absolute(linewatch_engine::default_cache_dir())?;
    std::fs::create_dir_all(&cache)?;
    std::fs::create_dir_all(state_dir)?;
    symlink(cache, state_dir.join("cache"))
}

fn introduction(Setting { broker, is_own_broker, .. }: &Setting, page: &str) -> String {
    let listen = format!(" (built in; try: mosquitto_sub -h {} -p {} -v -t 'linewatch/#')", broker.host, broker.port);
    format!(
        "Linewatch demo. Ctrl-C ends it.\n  Page:   {page}\n  Broker: {broker}{}\n",
        if *is_own_broker { &listen } else { "" }
    )
}

async fn time_is_up(handle: &Handle, limit: Option<Duration>) {
    let Some(limit) = limit else { return std::future::pending().await };
    let _ = tokio::time::timeout(LONGEST_START, handle.progress().wait_for(|progress| progress.worker_ready)).await;
    tokio::time::sleep(limit).await;
}
