//! The thread of one GPIO line or I/O block. Whatever it waits for delays no other.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::device::{Device, Place};
use super::gpio::Line;
use super::input::Input;
use super::port::{Port, PortError};
use super::schedule::Schedule;
use super::{Shared, now};

/// The least time between two attempts to open a device.
const RETRY_INTERVAL: Duration = Duration::from_millis(500);
/// How often an unchanged output is written again. That feeds a block's own watchdog, and shows a block that has gone.
const REFRESH_INTERVAL: Duration = Duration::from_millis(250);
/// How soon a thread that waits for an edge notices that it is to end.
const LONGEST_EDGE_WAIT: Duration = Duration::from_millis(100);

/// Each names an output by its place in the device's list.
pub enum Order {
    /// `latest` is the deadline of a pass.
    Pulse {
        output: usize,
        origin: Duration,
        latest: Option<Duration>,
    },
    State {
        output: usize,
        level: Option<bool>,
        at: Duration,
    },
}

/// What a driver says of itself.
#[derive(Debug, Default)]
pub struct Status {
    /// Whether it has been opened and has answered.
    pub is_working: bool,
    /// Under `None` the whole device's, and otherwise that of the wire so named.
    pub faults: BTreeMap<Option<Wire>, String>,
    pub says_stopped: bool,
    /// Each wire's last level, and how often it has risen. An output's is whether it is on.
    pub levels: BTreeMap<Wire, (bool, u64)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Wire {
    /// By its place in the device's list.
    Output(usize),
    /// By its address.
    Input(u16),
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Why a driver leaves its port.
enum Exit {
    Closed,
    Fault(PortError),
}

impl From<PortError> for Exit {
    fn from(error: PortError) -> Self {
        Self::Fault(error)
    }
}

pub struct Driver {
    device: Device,
    schedules: Vec<Schedule>,
    inputs: BTreeMap<u16, Input>,
    orders: Receiver<Order>,
    status: Arc<Mutex<Status>>,
    shared: Arc<Shared>,
}

impl Driver {
    pub fn new(device: Device, orders: Receiver<Order>, status: Arc<Mutex<Status>>, shared: Arc<Shared>) -> Self {
        Self {
            schedules: device.outputs.iter().map(Schedule::new).collect(),
            inputs: device.inputs.iter().map(|(&address, listeners)| (address, Input::new(listeners))).collect(),
            device,
            orders,
            status,
            shared,
        }
    }

    /// Runs until the sender of its orders is dropped, and leaves the outputs at their safe levels.
    pub fn run(mut self) {
        loop {
            let retry_at = now() + RETRY_INTERVAL;
            let Err(Exit::Fault(error)) = self.open_and_serve() else { break };
            self.handle_fault(&error);
            if self.wait_until(retry_at).is_err() {
                break;
            }
        }
        self.schedules.iter_mut().for_each(Schedule::abandon_all);
        self.count();
    }

    fn open_and_serve(&mut self) -> Result<(), Exit> {
        let mut port = Port::open(&self.device)?;
        let ending = match &port {
            Port::Gpio(line) if self.device.outputs.is_empty() => self.watch_edges(line),
            _ => self.drive(&mut port),
        };
        if matches!(ending, Err(Exit::Closed)) {
            for output in &self.device.outputs {
                if let Err(error) = port.write_safe(output) {
                    tracing::warn!("the output {:?} was not left at its safe level: {error}", output.name);
                    if !error.is_of_one_wire() {
                        break;
                    }
                }
            }
        }
        ending
    }

    /// Makes one request at a time. An output that must change goes before whatever else is due.
    fn drive(&mut self, port: &mut Port) -> Result<(), Exit> {
        let poll_ms = if let Place::Block(block) = &self.device.place { block.poll_ms } else { 0 };
        let mut written = vec![None; self.schedules.len()];
        let wires = (0..self.schedules.len()).map(Wire::Output).chain(self.inputs.keys().copied().map(Wire::Input));
        let mut due: BTreeMap<Wire, Duration> = wires.map(|wire| (wire, Duration::ZERO)).collect();
        loop {
            self.receive(Duration::ZERO)?;
            let now = now();
            let mut levels = self.schedules.iter_mut().map(|schedule| schedule.poll_level(now)).zip(&written);
            let changed = levels.position(|(level, written)| *written != Some(level)).map(Wire::Output);
            let Some((&next, &next_at)) = due.iter().min_by_key(|(_, at)| **at) else { return Ok(()) };
            match changed.or((next_at <= now).then_some(next)) {
                Some(wire @ Wire::Output(index)) => {
                    let level = self.schedules[index].poll_level(now);
                    let outcome = port.write(&self.device.outputs[index], level);
                    if outcome.is_err() {
                        self.schedules[index].abandon_pulse(now);
                    } else {
                        self.note_level(wire, level);
                    }
                    written[index] = Some(level);
                    due.insert(wire, now + REFRESH_INTERVAL);
                    self.handle_outcome(wire, outcome)?;
                }
                Some(wire @ Wire::Input(address)) => {
                    let outcome = port.is_high(address).map(|is_high| self.handle_level(address, now, is_high));
                    due.insert(wire, now + Duration::from_millis(poll_ms.into()));
                    self.handle_outcome(wire, outcome)?;
                }
                None => {
                    let changes = self.schedules.iter().filter_map(|schedule| schedule.poll_timeout(now));
                    self.receive(changes.fold(next_at, Duration::min))?;
                }
            }
        }
    }

    fn watch_edges(&mut self, line: &Line) -> Result<(), Exit> {
        let mut is_high = line.is_high().map_err(PortError::from)?;
        let mut at = now();
        loop {
            self.handle_level(0, at, is_high);
            self.handle_outcome(Wire::Input(0), Ok(()))?;
            self.receive(Duration::ZERO)?;
            let until =
                self.inputs.values().filter_map(Input::poll_timeout).fold(at + LONGEST_EDGE_WAIT, Duration::min);
            // With no edge, the level is known to have lasted until then, however late this thread wakes.
            at = until.max(now());
            if let Some(edge) = line.wait_for_edge(at.saturating_sub(now())).map_err(PortError::from)? {
                is_high = edge.is_rising;
                at = edge.at;
            }
        }
    }

    fn handle_level(&mut self, address: u16, at: Duration, is_high: bool) {
        let triggers = self.inputs.get_mut(&address).map(|input| input.handle_level(at, is_high));
        triggers.into_iter().flatten().for_each(&self.shared.on_trigger);
        self.note_level(Wire::Input(address), is_high);
    }

    fn note_level(&self, wire: Wire, level: bool) {
        let mut status = lock(&self.status);
        let (last, rises) = status.levels.entry(wire).or_insert((level, 0));
        *rises += u64::from(level && !*last);
        *last = level;
    }

    fn handle_outcome(&mut self, wire: Wire, outcome: Result<(), PortError>) -> Result<(), Exit> {
        let fault = match outcome {
            Ok(()) => None,
            Err(error) if !error.is_of_one_wire() => return Err(error.into()),
            Err(error) => Some(match wire {
                Wire::Output(index) => error.describe(format_args!("output {:?}", self.device.outputs[index].name)),
                Wire::Input(address) => {
                    self.inputs.get_mut(&address).into_iter().for_each(Input::forget_level);
                    error.describe(format_args!("input {address} of {}", self.device.place))
                }
            }),
        };
        self.count();
        let mut status = lock(&self.status);
        status.is_working = true;
        status.says_stopped = self.inputs.values().any(Input::says_stopped);
        status.faults.retain(|faulty, _| faulty.is_some_and(|faulty| faulty != wire));
        status.faults.extend(fault.map(|fault| (Some(wire), fault)));
        Ok(())
    }

    fn handle_fault(&mut self, error: &PortError) {
        self.inputs.values_mut().for_each(Input::forget_level);
        let faults = [(None, error.describe(&self.device.place))].into();
        *lock(&self.status) = Status { faults, ..Status::default() };
    }

    /// Goes on taking orders while the device cannot be used.
    fn wait_until(&mut self, time: Duration) -> Result<(), Exit> {
        while now() < time {
            self.receive(time)?;
            self.schedules.iter_mut().for_each(|schedule| schedule.skip_due(now()));
        }
        self.count();
        Ok(())
    }

    /// Takes the orders that have come, and waits for the first of them until this time.
    fn receive(&mut self, until: Duration) -> Result<(), Exit> {
        let mut wait = until.saturating_sub(now());
        loop {
            match self.orders.recv_timeout(std::mem::take(&mut wait)) {
                Ok(Order::Pulse { output, origin, latest: Some(deadline) }) => {
                    self.schedules[output].handle_pass(now(), origin, deadline)
                }
                Ok(Order::Pulse { output, origin, latest: None }) => self.schedules[output].handle_pulse(now(), origin),
                Ok(Order::State { output, level, at }) => self.schedules[output].handle_state(at, level),
                Err(RecvTimeoutError::Timeout) => return Ok(()),
                Err(RecvTimeoutError::Disconnected) => return Err(Exit::Closed),
            }
        }
    }

    fn count(&mut self) {
        self.shared.missed_pulses.fetch_add(self.schedules.iter_mut().map(Schedule::take_missed).sum(), Relaxed);
        self.shared.bounces.fetch_add(self.inputs.values_mut().map(Input::take_bounces).sum(), Relaxed);
    }
}
