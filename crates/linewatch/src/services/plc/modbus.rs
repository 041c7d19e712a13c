//! The Modbus server, whenever there is a `[modbus]` table.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::rc::Rc;
use std::time::{Duration, Instant};

use linewatch_agent::Handle;
use linewatch_agent::clock::monotonic_now;
use linewatch_core::config::Config;
use linewatch_core::config::modbus::ModbusConfig;
use linewatch_core::context::ContextError;
use linewatch_core::inspection::{InspectionResult, Readiness};
use linewatch_plc::modbus::frame::{Bank, Exception};
use linewatch_plc::modbus::map::{Map, MapError};
use linewatch_plc::modbus::registers::Registers;
use linewatch_plc::modbus::server::{self, Policy, Refusal};
use tokio::net::TcpListener;
use tokio::task::{JoinHandle, spawn_blocking, spawn_local};

const RETRY_INTERVAL: Duration = Duration::from_secs(2);
/// A client that is refused on every scan must not fill the log.
const LOG_INTERVAL: Duration = Duration::from_secs(10);
/// How long a PLC has to connect to a new server, before its silence is an alarm.
const TIME_TO_CONNECT: Duration = Duration::from_secs(10);

pub struct Modbus {
    state: Rc<RefCell<State>>,
    server: Option<Server>,
}

struct Server {
    address: SocketAddr,
    started: Instant,
    task: JoinHandle<()>,
}

impl Drop for Server {
    fn drop(&mut self) {
        self.task.abort();
    }
}

struct State {
    handle: Handle,
    config: Option<ModbusConfig>,
    registers: Registers,
    map_error: Option<MapError>,
    listen_error: Option<io::Error>,
    context_error: Option<ContextError>,
    last_logged: Option<Instant>,
}

impl Modbus {
    pub fn new(handle: Handle) -> Self {
        let state = State {
            handle,
            config: None,
            registers: Registers::default(),
            map_error: None,
            listen_error: None,
            context_error: None,
            last_logged: None,
        };
        Self { state: Rc::new(RefCell::new(state)), server: None }
    }

    /// Connections last unless the address changes.
    pub fn configure(&mut self, config: &Config) {
        self.state.borrow_mut().configure(config);
        self.refresh_readings();
        let wanted = config.modbus.as_ref().and_then(ModbusConfig::address);
        if wanted != self.server.as_ref().map(|server| server.address) {
            self.state.borrow_mut().listen_error = None;
            self.server = wanted.map(|address| Server {
                address,
                started: Instant::now(),
                task: spawn_local(listen(address, self.state.clone())),
            });
        }
    }

    pub fn refresh_readings(&self) {
        let state = &mut *self.state.borrow_mut();
        if state.config.is_some() {
            let health = state.handle.health().borrow().clone();
            let counts = state.handle.counts().borrow().clone();
            state.registers.handle_readings(&health, &counts);
        }
    }

    pub fn handle_progress(&self) {
        self.state.borrow_mut().registers.handle_progress(monotonic_now());
    }

    pub fn handle_readiness(&self, readiness: &[Readiness]) {
        self.state.borrow_mut().registers.handle_readiness(readiness);
    }

    pub fn handle_result(&self, now: Duration, result: &InspectionResult) {
        self.state.borrow_mut().registers.handle_result(now, result);
    }

    pub fn read_all(&self) -> BTreeMap<u16, Vec<u16>> {
        self.state.borrow().registers.read_all(monotonic_now())
    }

    pub fn is_line_running(&self) -> bool {
        self.state.borrow().registers.is_line_running(monotonic_now())
    }

    /// Counts what has been dropped, and says what needs attention.
    pub fn poll_faults(&self) -> Vec<String> {
        let Some(Server { address, started, .. }) = &self.server else { return Vec::new() };
        let state = &mut *self.state.borrow_mut();
        let now = monotonic_now();
        let lost = state.registers.take_lost();
        state.handle.count_dropped(|dropped| dropped.plc_results += lost);

        let mut faults: Vec<_> = state.map_error.iter().map(MapError::to_string).collect();
        if let Some(error) = &state.listen_error {
            let is_privileged = error.kind() == io::ErrorKind::PermissionDenied;
            let advice = if is_privileged { ": use a port from 1024 up, or let the service have this one" } else { "" };
            faults.push(format!("Modbus cannot be served on {address}: {error}{advice}"));
        } else if started.elapsed() > TIME_TO_CONNECT && !state.registers.is_plc_alive(now) {
            faults.push("the PLC's heartbeat is missing".into());
        }
        let overruns = state.registers.overruns(now);
        faults
            .extend(overruns.map(|block| format!("results of {block:?} are lost: the PLC does not acknowledge them")));
        faults.extend(state.context_error.iter().map(|error| format!("the PLC's values are refused: {error}")));
        faults
    }
}

/// An address that is taken, or not yet up at boot, is tried again.
async fn listen(address: SocketAddr, state: Rc<RefCell<State>>) {
    let listener = loop {
        match TcpListener::bind(address).await {
            Ok(listener) => break listener,
            Err(error) => state.borrow_mut().listen_error = Some(error),
        }
        tokio::time::sleep(RETRY_INTERVAL).await;
    };
    state.borrow_mut().listen_error = None;
    server::serve(listener, state).await;
}

impl State {
    fn configure(&mut self, config: &Config) {
        self.config = config.modbus.clone();
        self.context_error = None;
        let Some(modbus) = &config.modbus else {
            self.registers = Registers::default();
            return;
        };
        // Only a last good configuration comes here unchecked.
        let map = Map::new(config, modbus);
        self.map_error = map.as_ref().err().cloned();
        self.registers.configure(map.unwrap_or_default(), modbus);
    }

    fn apply_write(&mut self, address: u16, words: &[u16], are_coils: bool) -> Result<(), Exception> {
        let requests = self.registers.write(monotonic_now(), address, words, are_coils)?;
        if !requests.context.is_empty() {
            self.context_error = self.handle.change_context(&requests.context).err();
        }
        requests.triggers.into_iter().for_each(|trigger| self.handle.trigger(trigger));
        Ok(())
    }
}

impl Bank for State {
    fn read(&mut self, address: u16, count: u16) -> Result<Vec<u16>, Exception> {
        self.registers.read(monotonic_now(), address, count)
    }

    fn write(&mut self, address: u16, words: &[u16]) -> Result<(), Exception> {
        self.apply_write(address, words, false)
    }

    fn write_bits(&mut self, address: u16, bits: &[u16]) -> Result<(), Exception> {
        self.apply_write(address, bits, true)
    }
}

impl Policy for State {
    fn admits(&self, client: IpAddr) -> bool {
        self.config.as_ref().is_some_and(|config| config.admits(client))
    }

    fn idle_timeout(&self) -> Duration {
        Duration::from_secs_f64(self.config.as_ref().map_or(0.0, |config| config.idle_timeout_s))
    }

    fn refused(&mut self, client: SocketAddr, refusal: Refusal) {
        self.handle.count_dropped(|dropped| match refusal {
            Refusal::Request(_) => dropped.modbus_requests += 1,
            _ => dropped.modbus_connections += 1,
        });
        if self.last_logged.is_none_or(|time| time.elapsed() > LOG_INTERVAL) {
            self.last_logged = Some(Instant::now());
            spawn_blocking(move || tracing::warn!("Modbus client {client}: {refusal}"));
        }
    }
}
