//! A control with a scripted worker, disk and broker.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use linewatch_core::alarm::Alarm;
use linewatch_core::camera::{CameraFault, CameraHealth, CameraState};
use linewatch_core::command::RuleChange;
use linewatch_core::config::Config;
use linewatch_core::delivery::LinkHealth;
use linewatch_core::detection::FrameDetections;
use linewatch_core::event::NewEvent;
use linewatch_core::time::Timestamp;
use linewatch_worker::protocol::{self, EngineKind, FrameId, Heartbeat, LoadedModel, LoadedModels, Message, Staging};
use tokio::sync::oneshot;

use crate::clock::Now;
use crate::command::{CommandError, ModelOffer, Outcome};
use crate::config_edit::{ConfigEdit, EditKind};
use crate::control::{
    ChangeRequest, Control, ControlRequest, Effect, Input, ModelSwap, Prepared, Readings, TICK, TrackedFrame,
};
use crate::error::Error;
use crate::setup::{ConfigSource, Origin, Setup};
use crate::state::coverage_record::CoverageRecord;
use crate::state::views::Views;

pub const STAGING_TIMEOUT: Duration = Duration::from_secs(90);

pub fn text(camera: &str) -> String {
    format!(
        "[node]\nid = 'cell'\nstate_dir = '/state'\n[mqtt]\nurl = 'mqtt://127.0.0.1'\n[model]\npath = 'builtin:conveyor'\n\
         [[camera]]\nname = '{camera}'\nsource = 'builtin:conveyor'\n\
         [[camera.line]]\nname = 'gate'\npoints = [[0.5, 0], [0.5, 1]]\nlabels = ['gear']\nsnapshot = true\n"
    )
}

pub fn setup_of(text: &str, origin: Origin) -> Setup {
    Setup::new(Config::parse(text, "/".as_ref()).unwrap(), text, origin).unwrap()
}

/// A configuration that is told from others by the name of its one camera.
pub fn setup(camera: &str, origin: Origin) -> Setup {
    setup_of(&text(camera), origin)
}

pub fn edited() -> Origin {
    Origin::Edited { file_text: "".into(), is_of_the_file: true }
}

pub fn models(digest: &str) -> LoadedModels {
    let model = LoadedModel {
        digest: digest.into(),
        engine: EngineKind::Cpu,
        fallback: None,
        labels: vec!["gear".into()],
        shapes: Default::default(),
        reads_gpu_frames: false,
    };
    [("default".into(), model)].into()
}

pub fn validated(digest: &str) -> ModelSwap {
    ModelSwap::Validated { models: models(digest), staging: Staging::default(), timeout: STAGING_TIMEOUT }
}

pub fn apply_config() -> ControlRequest {
    let edit =
        ConfigEdit { kind: EditKind::Patch(None), if_revision: None, adds_model: None, author: Default::default() };
    ControlRequest::Change(ChangeRequest::Config {
        edit: Box::new(edit),
        timeout: Some(Duration::from_secs(10)),
        force: false,
    })
}

pub fn offer() -> ModelOffer {
    ModelOffer {
        model: "default".into(),
        url: String::new(),
        sha256: String::new(),
        signature: None,
        addition: None,
        force: false,
    }
}

pub fn roll_back_model() -> ControlRequest {
    ControlRequest::Change(ChangeRequest::ModelRollback("default".into(), None))
}

pub fn change_rule() -> ControlRequest {
    ControlRequest::Change(ChangeRequest::Rule(RuleChange {
        camera: "a".into(),
        replaces: None,
        rule: None,
        if_revision: None,
    }))
}

pub struct Answer(oneshot::Receiver<Result<Outcome, CommandError>>);

impl Answer {
    /// The reply in words, once there is one.
    pub fn get(&mut self) -> Option<String> {
        match self.0.try_recv() {
            Ok(Ok(Outcome::Done(what))) => Some(what),
            Ok(Ok(other)) => Some(format!("{other:?}")),
            Ok(Err(error)) => Some(error.to_string()),
            Err(oneshot::error::TryRecvError::Empty) => None,
            Err(closed) => panic!("a request was dropped without a reply: {closed}"),
        }
    }
}

pub struct Rig {
    pub control: Control,
    pub at: Duration,
    /// Cameras that the worker reports as down.
    pub dead_cameras: BTreeSet<String>,
    /// Whether the PLC's adapter leaves results untaken.
    pub is_plc_stalled: bool,
    pub config: Arc<Config>,
    pub events: Vec<NewEvent>,
    pub last_frame: Option<Arc<TrackedFrame>>,
    pub to_worker: Vec<protocol::Request>,
    /// How often the worker has been told to keep a frame.
    pub kept_frames: usize,
    /// The load that has not been answered.
    pub load: Option<ConfigSource>,
    /// The effects that no field above stands for.
    pub effects: VecDeque<Effect>,
}

impl Rig {
    /// Its worker has yet to report.
    pub fn starting(setup: Setup, file_error: Option<&Error>) -> Self {
        let at = Duration::from_secs(1000);
        let mut rig = Self {
            config: setup.config.clone(),
            control: Control::new(now(at), setup, file_error, CoverageRecord::default(), Views::default()),
            at,
            dead_cameras: BTreeSet::new(),
            is_plc_stalled: false,
            events: Vec::new(),
            last_frame: None,
            to_worker: Vec::new(),
            kept_frames: 0,
            load: None,
            effects: VecDeque::new(),
        };
        rig.set_connected(true);
        rig
    }

    /// Runs camera `a` from the file, and has nothing left to do.
    pub fn serving() -> Self {
        let mut rig = Self::starting(setup("a", Origin::Saved), None);
        rig.hear(Message::Ready(models("old")));
        rig.wait(1.0);
        rig.events.clear();
        rig.to_worker.clear();
        rig.effects.clear();
        rig
    }

    pub fn input(&mut self, input: Input) {
        self.control.handle(now(self.at), input);
        self.collect();
    }

    /// Hands over camera `a`'s result for a frame that was decoded just now.
    pub fn hear_frame(&mut self, id: FrameId, captured_at: Duration, frame: FrameDetections) {
        let at = self.at;
        self.hear(Message::Detections { camera: "a".into(), id, at, captured_at, position: None, doubt: None, frame });
    }

    pub fn hear(&mut self, message: Message) {
        self.input(Input::Worker(message));
    }

    pub fn ask(&mut self, request: ControlRequest) -> Answer {
        let (responder, answer) = oneshot::channel();
        self.input(Input::Request(request, responder));
        Answer(answer)
    }

    pub fn set_connected(&mut self, connected: bool) {
        self.input(Input::Link(Some(Box::new(LinkHealth { connected, ..LinkHealth::default() }))));
    }

    pub fn wait(&mut self, seconds: f64) {
        let end = self.at + Duration::from_secs_f64(seconds);
        while self.at < end {
            self.at += TICK;
            if self.control.vision.is_serving() {
                let cameras = self.config.cameras.iter().map(|camera| self.health_of(&camera.name)).collect();
                self.hear(Message::Heartbeat(Heartbeat { at: self.at, cameras, ..Heartbeat::default() }));
            }
            assert!(self.control.poll_timeout() <= self.at);
            self.control.handle_timeout(now(self.at), Readings::default());
            self.collect();
        }
    }

    /// Answers the load that is under way.
    #[track_caller]
    pub fn loaded(&mut self, setup: Setup, swap: ModelSwap) {
        self.load.take().expect("nothing is being loaded");
        self.input(Input::Loaded(Ok(Box::new(Prepared { setup, swap }))));
    }

    #[track_caller]
    pub fn load_failed(&mut self, error: Error) {
        self.load.take().expect("nothing is being loaded");
        self.input(Input::Loaded(Err(error)));
    }

    /// Answers a load that is to undo a change.
    #[track_caller]
    pub fn undone(&mut self) {
        let Some(ConfigSource::Previous(setup)) = &self.load else { panic!("nothing is being undone") };
        self.loaded((**setup).clone(), ModelSwap::Unchanged);
    }

    pub fn last_staging(&self) -> Option<u64> {
        self.to_worker.iter().rev().find_map(|request| match request {
            protocol::Request::Stage(staging) => Some(staging.id),
            _ => None,
        })
    }

    /// Removes the first such effect, and says whether there was one.
    pub fn take(&mut self, is_it: impl Fn(&Effect) -> bool) -> bool {
        self.effects.iter().position(is_it).and_then(|index| self.effects.remove(index)).is_some()
    }

    pub fn camera(&self) -> &str {
        &self.config.cameras[0].name
    }

    pub fn alarm(&self, alarm: Alarm) -> Option<&str> {
        self.control.cx.alarms().get(&alarm).map(String::as_str)
    }

    /// The kinds of the events so far that concern no camera.
    pub fn node_events(&self) -> Vec<String> {
        let of_the_node = self.events.iter().filter(|event| event.camera.is_none());
        let fields = |event| serde_json::from_value::<BTreeMap<String, serde_json::Value>>(serde_json::json!(event));
        of_the_node.map(|event| fields(event).unwrap()["kind"].as_str().unwrap().to_owned()).collect()
    }

    fn health_of(&self, name: &str) -> CameraHealth {
        let is_dead = self.dead_cameras.contains(name);
        CameraHealth {
            name: name.into(),
            state: if is_dead { CameraState::Reconnecting } else { CameraState::Streaming },
            reason: is_dead.then_some(CameraFault::BadStream),
            ..CameraHealth::default()
        }
    }

    pub fn collect(&mut self) {
        while let Some(effect) = self.control.poll_effect() {
            match effect {
                Effect::Record(event) => self.events.push(event),
                Effect::Reply(responder, result) => drop(responder.send(result)),
                Effect::PublishConfig(config) => self.config = config,
                Effect::SendToWorker(protocol::Request::KeepFrame(_)) => self.kept_frames += 1,
                Effect::SendToWorker(protocol::Request::ForgetFrames(_)) => {}
                Effect::SendToWorker(request) => self.to_worker.push(request),
                Effect::Load(job) => self.load = Some(job.source),
                Effect::PublishFrame(frame) => self.last_frame = Some(frame),
                Effect::PublishSetup(_) | Effect::SaveRecords(_) => {}
                Effect::CancelLoad => self.load = None,
                Effect::Log(_) | Effect::PublishHealth(_) | Effect::PublishLabels(_) | Effect::PublishProgress(_) => {}
                Effect::AdvancePeriods(_) => {}
                Effect::PublishInspection(result) if !self.is_plc_stalled => {
                    result.is_in_time.set(true).unwrap();
                    self.effects.push_back(Effect::PublishInspection(result));
                }
                other => self.effects.push_back(other),
            }
        }
    }
}

pub fn now(at: Duration) -> Now {
    Now { at, time: Timestamp::from_unix_ms(1_800_000_000_000 + at.as_millis() as i64) }
}
