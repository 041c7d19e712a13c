//! Digital outputs and inputs, on GPIO lines and on Modbus I/O blocks.

mod debounce;
mod device;
mod driver;
mod gpio;
mod input;
mod port;
mod schedule;
mod signals;

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use linewatch_core::alarm::{AlarmState, split_process_key};
use linewatch_core::camera::CameraState;
use linewatch_core::config::Config;
use linewatch_core::config::wiring::{IoBlockConfig, OutputConfig, When};
use linewatch_core::event::{EventKind, NewEvent};
use linewatch_core::health::Health;
use linewatch_core::inspection::{Grade, InspectionResult, Readiness, Trigger};
use rustix::time::{ClockId, clock_gettime};

use self::device::{Device, Role};
use self::driver::{Driver, Order, Status, Wire, lock};
use self::port::Port;
use self::schedule::MAX_PULSES;
pub use self::signals::Signal;
use crate::deadline::is_late_pass;

fn now() -> Duration {
    Duration::try_from(clock_gettime(ClockId::Monotonic)).unwrap_or_default()
}

/// What all drivers share.
struct Shared {
    on_trigger: Box<dyn Fn(Trigger) + Send + Sync>,
    missed_pulses: AtomicU64,
    bounces: AtomicU64,
}

struct Running {
    device: Device,
    orders: SyncSender<Order>,
    status: Arc<Mutex<Status>>,
    thread: Option<JoinHandle<()>>,
}

/// What has been dropped since the last look.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct Losses {
    /// Pulses that could not be given in time.
    pub pulses: u64,
    /// Edges of inputs that were taken for bounces.
    pub bounces: u64,
}

/// Every output and input. Only dropping it waits, until the outputs are at their safe levels.
pub struct Io {
    running: Vec<Running>,
    /// The threads of devices that are no longer wanted.
    retired: Vec<JoinHandle<()>>,
    /// Each inspection's, by its camera's name and its own.
    deadlines: BTreeMap<(String, String), Duration>,
    shared: Arc<Shared>,
}

impl Io {
    /// `on_trigger` is called on an input's own thread, and must not wait.
    pub fn new(on_trigger: impl Fn(Trigger) + Send + Sync + 'static) -> Self {
        let shared =
            Shared { on_trigger: Box::new(on_trigger), missed_pulses: AtomicU64::new(0), bounces: AtomicU64::new(0) };
        Self { running: Vec::new(), retired: Vec::new(), deadlines: BTreeMap::new(), shared: Arc::new(shared) }
    }

    /// Follows a new configuration. A device whose wiring is the same keeps its pulses, and misses no edge.
    pub fn configure(&mut self, config: &Config) {
        let inspections = config.inspections();
        self.deadlines =
            inspections.map(|(camera, it)| ((camera.name.clone(), it.name.clone()), it.deadline())).collect();
        let mut wanted = device::devices_of(config);
        self.retired.retain(|thread| !thread.is_finished());
        self.retired
            .extend(self.running.extract_if(.., |old| !wanted.contains(&old.device)).filter_map(|old| old.thread));
        wanted.retain(|device| self.running.iter().all(|running| running.device != *device));
        if wanted.is_empty() {
            return;
        }
        let retired = Arc::new(Mutex::new(std::mem::take(&mut self.retired)));
        self.running.extend(wanted.into_iter().map(|device| start(device, &self.shared, retired.clone())));
    }

    /// Books the pulses of one result, which has arrived at `now`.
    pub fn handle_result(&self, now: Duration, result: &InspectionResult) {
        let Trigger { camera, inspection, at, .. } = &result.trigger;
        let deadline = self.deadlines.get(&(camera.clone(), inspection.clone())).copied().unwrap_or_default();
        let is_late = is_late_pass(result, now, deadline);
        let grade = if is_late { Grade::NoResult } else { result.grade() };
        let is_wired = self.outputs().any(|(_, _, output)| {
            subject(output) == Some((camera.as_str(), inspection.as_str())) && output.when != When::Ready
        });
        self.shared.missed_pulses.fetch_add(u64::from(is_late && is_wired), Relaxed);
        let latest = (grade == Grade::Pass).then_some(*at + deadline);
        self.pulse(camera, inspection, *at, latest, |when| match grade {
            Grade::Pass => when == When::Pass,
            Grade::Fail => matches!(when, When::Fail | When::Reject),
            Grade::NoResult => matches!(when, When::NoResult | When::Reject),
        });
    }

    /// Counts results that never got here. Any of them may have been a part to reject.
    pub fn handle_missed_results(&self, results: u64) {
        let pulses_on_results = |when| matches!(when, When::Pass | When::Fail | When::NoResult | When::Reject);
        if self.outputs().any(|(_, _, output)| pulses_on_results(output.when)) {
            self.shared.missed_pulses.fetch_add(results, Relaxed);
        }
    }

    /// Books the pulses of one frame's events.
    pub fn handle_events(&self, events: &[NewEvent], captured_at: Duration) {
        for event in events {
            if let (EventKind::LineCrossed { .. } | EventKind::ZoneEntered { .. }, Some(camera), Some(rule)) =
                (&event.kind, &event.camera, &event.rule)
            {
                self.pulse(camera, rule, captured_at, None, |when| when == When::Crossing);
            }
        }
    }

    /// Sets the levels between pulses. Unless this is called every second or so, they go back to the safe ones.
    pub fn handle_state(&self, health: &Health, readiness: &[Readiness]) {
        for (running, index, output) in self.outputs() {
            let level = self.steady_level(output, health, readiness);
            // A driver that is so far behind falls back to the safe level by itself.
            let _ = running.orders.try_send(Order::State { output: index, level, at: now() });
        }
    }

    /// Whether this inspection's triggers would be missed, because their input cannot be read.
    pub fn misses_triggers_of(&self, camera: &str, inspection: &str) -> bool {
        let role = Role::Trigger { camera: camera.into(), inspection: inspection.into() };
        self.running.iter().any(|running| {
            let status = lock(&running.status);
            running.device.inputs.iter().any(|(&address, listeners)| {
                listeners.iter().any(|listener| listener.role == role)
                    && (!status.is_working || status.faults.contains_key(&Some(Wire::Input(address))))
            })
        })
    }

    /// False only while an input that can be read says so.
    pub fn is_line_running(&self) -> bool {
        !self.running.iter().any(|running| lock(&running.status).says_stopped)
    }

    /// What cannot be driven or read, in words.
    pub fn faults(&self) -> Vec<String> {
        self.running.iter().flat_map(|running| lock(&running.status).faults.clone().into_values()).collect()
    }

    /// What has been dropped since the last call.
    pub fn take_losses(&self) -> Losses {
        Losses { pulses: self.shared.missed_pulses.swap(0, Relaxed), bounces: self.shared.bounces.swap(0, Relaxed) }
    }

    fn outputs(&self) -> impl Iterator<Item = (&Running, usize, &OutputConfig)> {
        self.running.iter().flat_map(|running| {
            running.device.outputs.iter().enumerate().map(move |(index, output)| (running, index, output))
        })
    }

    fn pulse(
        &self,
        camera: &str,
        name: &str,
        origin: Duration,
        latest: Option<Duration>,
        applies: impl Fn(When) -> bool,
    ) {
        for (running, index, output) in self.outputs() {
            if applies(output.when)
                && subject(output) == Some((camera, name))
                && running.orders.try_send(Order::Pulse { output: index, origin, latest }).is_err()
            {
                self.shared.missed_pulses.fetch_add(1, Relaxed);
            }
        }
    }

    /// `None` if the node cannot tell.
    fn steady_level(&self, output: &OutputConfig, health: &Health, readiness: &[Readiness]) -> Option<bool> {
        if output.when == When::Alarm {
            return is_raised(output.of.as_deref(), health);
        }
        let (camera, name) = subject(output)?;
        let is_watching = if output.when == When::Crossing {
            (health.cameras.iter()).any(|health| {
                health.name == camera && health.state == CameraState::Streaming && health.picture.is_none()
            })
        } else {
            readiness.iter().any(|ready| ready.camera == camera && ready.inspection == name && ready.obstacle.is_none())
                && !self.misses_triggers_of(camera, name)
        };
        is_watching.then_some(output.when == When::Ready)
    }
}

impl Drop for Io {
    fn drop(&mut self) {
        // Every device is told before any is waited for.
        self.retired.extend(self.running.drain(..).filter_map(|running| running.thread));
        join_all(&mut self.retired);
    }
}

/// Whether the alarm with this key is raised, or without a key, any. `None` if the node cannot tell.
fn is_raised(key: Option<&str>, health: &Health) -> Option<bool> {
    let is_raised = key.map_or(!health.alarms.is_empty(), |key| health.alarms.contains_key(key));
    let is_known = match key.and_then(split_process_key) {
        Some((camera, name)) => (health.cameras.iter().find(|health| health.name == camera))
            .and_then(|camera| camera.alarms.get(name))
            .is_some_and(|alarm| alarm.state != AlarmState::Unknown),
        // There is no node until the first health message.
        None => !health.node.is_empty(),
    };
    (is_raised || is_known).then_some(is_raised)
}

/// The camera, and the inspection or rule.
fn subject(output: &OutputConfig) -> Option<(&str, &str)> {
    output.of.as_ref()?.split_once('/')
}

/// The new thread first waits for the `retired` ones, since one of them may still hold its line.
fn start(device: Device, shared: &Arc<Shared>, retired: Arc<Mutex<Vec<JoinHandle<()>>>>) -> Running {
    let (orders, inbox) = sync_channel(MAX_PULSES);
    let status = Arc::<Mutex<Status>>::default();
    let driver = Driver::new(device.clone(), inbox, status.clone(), shared.clone());
    let spawned = std::thread::Builder::new().name("plc-io".into()).spawn(move || {
        join_all(&mut lock(&retired));
        driver.run();
    });
    if let Err(error) = &spawned {
        lock(&status).faults.insert(None, format!("{}: no thread can be started: {error}", device.place));
    }
    Running { device, orders, status, thread: spawned.ok() }
}

fn join_all(threads: &mut Vec<JoinHandle<()>>) {
    for thread in threads.drain(..) {
        // A panic has been logged where it happened.
        let _ = thread.join();
    }
}

/// Sets outputs to their safe levels, after a service that could not do so itself. Gives what failed, in words.
pub fn make_safe(blocks: &[IoBlockConfig], outputs: &[OutputConfig]) -> Vec<String> {
    let mut failures = Vec::new();
    for device in device::output_devices(blocks, outputs) {
        let done = Port::open(&device).and_then(|mut port| {
            for output in &device.outputs {
                match port.write_safe(output) {
                    Err(error) if error.is_of_one_wire() => {
                        failures.push(error.describe(format_args!("output {:?}", output.name)));
                    }
                    outcome => outcome?,
                }
            }
            Ok(())
        });
        failures.extend(done.err().map(|error| error.describe(&device.place)));
    }
    failures
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::Receiver;

    use linewatch_core::alarm::AlarmHealth;
    use linewatch_core::camera::CameraHealth;
    use linewatch_core::inspection::Origin;

    use super::*;

    /// A pass output and a reject output for the inspection `a/b`, and the orders that their driver would get.
    fn pass_and_reject() -> (Io, Receiver<Order>) {
        let output = |when: &str| {
            format!(
                "[[output]]\nname = '{when}'\nblock = 'io'\ncoil = {}\nwhen = '{when}'\nof = 'a/b'\n",
                u8::from(when == "pass")
            )
        };
        let text = format!(
            "[model]\npath = 'builtin:conveyor'\n[[camera]]\nname = 'a'\nsource = 'builtin:conveyor'\n\
             [[camera.inspection]]\nname = 'b'\ntrigger = 'command'\nexpect = {{ nut = 1 }}\n\
             [[io_block]]\nname = 'io'\naddress = '127.0.0.1:1'\n{}{}",
            output("pass"),
            output("reject"),
        );
        let config = Config::parse(&text, "/".as_ref()).unwrap();
        let (orders, inbox) = sync_channel(8);
        let mut io = Io::new(drop);
        let device = device::devices_of(&config).remove(0);
        io.running.push(Running { device, orders, status: Arc::default(), thread: None });
        io.configure(&config);
        (io, inbox)
    }

    #[test]
    fn a_result_that_never_arrives_is_a_missed_pulse_only_where_results_drive_an_output() {
        for (io, missed) in [(pass_and_reject().0, 3), (Io::new(drop), 0)] {
            io.handle_missed_results(3);
            assert_eq!(io.take_losses().pulses, missed);
        }
    }

    #[test]
    fn a_pass_that_arrives_after_its_deadline_pulses_the_reject_output_and_not_the_pass_output() {
        let (io, inbox) = pass_and_reject();
        let trigger = Trigger {
            camera: "a".into(),
            inspection: "b".into(),
            part: String::new(),
            origin: Origin::Command,
            token: 0,
            at: Duration::ZERO,
            context: None,
        };
        for (arrived_ms, pulsed, missed) in [(200, 0, 0), (201, 1, 1)] {
            let pass = InspectionResult::new(trigger.clone(), None, None, Duration::ZERO);
            io.handle_result(Duration::from_millis(arrived_ms), &pass);
            assert_eq!(pass.is_in_time.get(), Some(&(missed == 0)));
            let booked: Vec<_> = inbox.try_iter().collect();
            assert!(matches!(booked[..], [Order::Pulse { output, .. }] if output == pulsed), "at {arrived_ms} ms");
            assert_eq!(io.take_losses().pulses, missed);
        }
    }

    #[test]
    fn an_alarm_is_off_only_while_it_is_known_to_be() {
        let levels = |health: &Health| [None, Some("outbox"), Some("belt/jam")].map(|key| is_raised(key, health));
        assert_eq!(levels(&Health::default()), [None; 3]);
        let health = |state| {
            let alarms = [("jam".into(), AlarmHealth { state, ..AlarmHealth::default() })].into();
            let camera = CameraHealth { name: "belt".into(), alarms, ..CameraHealth::default() };
            Health { node: "cell".into(), cameras: vec![camera], ..Health::default() }
        };
        assert_eq!(levels(&health(AlarmState::Clear)), [Some(false); 3]);
        let mut blind = health(AlarmState::Unknown);
        assert_eq!(levels(&blind), [Some(false), Some(false), None]);
        blind.alarms.insert("belt/jam".into(), String::new());
        assert_eq!(levels(&blind), [Some(true), Some(false), Some(true)]);
    }
}
