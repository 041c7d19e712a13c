//! Joins the agent to its services. A new service is started and stopped here, and checked in `machine`.

use std::path::PathBuf;
use std::sync::Arc;

use linewatch_agent::{Agent, Command, Handle, Stop};
use linewatch_platform::Tree;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::task::{JoinSet, spawn_blocking};

use crate::failure::Failure;
use crate::machine::Machine;
use crate::services::mqtt::Mqtt;
use crate::services::plc::Plc;
use crate::services::power::Power;
use crate::services::{page, status, update};

#[derive(Debug, Clone)]
pub struct Options {
    pub config_file: PathBuf,
    /// The tree in which the board is read: `/` on a real one.
    pub root: PathBuf,
}

/// The runtime of the services, and of any command that needs one. Tracking has a thread of its own.
pub fn runtime() -> Result<tokio::runtime::Runtime, Failure> {
    tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Failure::failed)
}

/// Resolves on SIGTERM or SIGINT, which are caught from this call on. It must be called inside the runtime.
pub fn stop_signal() -> impl Future<Output = ()> {
    let signals = signal(SignalKind::terminate()).and_then(|term| Ok((term, signal(SignalKind::interrupt())?)));
    async {
        // Without handlers the signals still end the process.
        let Ok((mut terminate, mut interrupt)) = signals else { return std::future::pending().await };
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    }
}

/// Runs the appliance until `stop` resolves or the agent stops by itself. SIGHUP reloads its configuration.
pub async fn run(
    options: Options,
    stop: impl Future<Output = ()>,
    on_start: impl FnOnce(Handle),
) -> Result<Stop, Failure> {
    let Options { config_file, root } = options;
    let hangup = signal(SignalKind::hangup()).map_err(Failure::failed)?;
    let tree = Tree::open(&root).map_err(Failure::bad_input)?;
    let machine = Arc::new(Machine::new(&root));
    // This thread starts the first worker and then ends, so that `/proc` lists that as the main thread's child.
    let host = machine.clone();
    let opening =
        std::thread::Builder::new().spawn(move || Agent::open(&config_file, host)).map_err(Failure::failed)?;
    let opened = spawn_blocking(move || opening.join()).await.map_err(Failure::failed)?;
    let agent = opened.map_err(|_| Failure::failed("the agent failed while it started"))??;
    let handle = agent.handle();
    machine.follow(handle.config());

    let plc = Plc::start(&handle, runtime()?)?;
    let power = Power::start(tree.clone(), &handle);
    let mqtt = Mqtt::start(&handle, root.clone());
    let mut tasks = JoinSet::new();
    tasks.spawn(page::serve(handle.clone(), root.clone(), plc.signals.clone()));
    tasks.spawn(update::relay(handle.clone(), root));
    tasks.spawn(status::serve(handle.clone(), tree));
    tasks.spawn(reload_on(hangup, handle.clone()));
    on_start(handle);

    let stopped = agent.run(stop).await;
    power.stop();
    plc.stop().await;
    tasks.shutdown().await;
    // MQTT stops last, and the store after it, so that the last events are delivered and noted as such.
    mqtt.stop().await;
    Ok(stopped.close().await?)
}

async fn reload_on(mut hangup: Signal, handle: Handle) {
    while hangup.recv().await.is_some() {
        if let Err(error) = handle.execute(Command::Reload).await {
            tracing::warn!("the configuration is not read again: {error}");
        }
    }
}
