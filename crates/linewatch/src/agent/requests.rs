//! What the agent does when it is asked through its handle.

use std::collections::BTreeMap;
use std::io;
use std::time::{Duration, Instant};

use linewatch_core::event::{EventKind, NewEvent};
use linewatch_worker::protocol;

use super::reload::Cause;
use super::setup::Origin;
use super::snapshots::Snapshots;
use super::{Agent, Change, Handle, Picture, Reply, Request};

/// The most pictures that may be awaited at once, and for how long.
const MAX_PICTURES: usize = 256;
const PICTURE_TIME: Duration = Duration::from_secs(10);
const CHANGING: &str = "another configuration is being loaded";

#[derive(Debug)]
pub enum Recipient {
    Caller(Reply<Picture>),
    /// The snapshot with this name.
    File(String),
}

#[derive(Debug)]
struct Wanted {
    camera: String,
    recipient: Recipient,
    since: Instant,
}

/// Pictures that the worker has been asked for.
#[derive(Debug)]
pub struct Pictures {
    wanted: BTreeMap<u64, Wanted>,
    last_id: u64,
    snapshots: Snapshots,
}

impl Pictures {
    pub fn start(handle: &Handle) -> io::Result<Self> {
        Ok(Self { wanted: BTreeMap::new(), last_id: 0, snapshots: Snapshots::start(handle)? })
    }

    pub fn expire(&mut self) {
        let late: Vec<_> = self.wanted.extract_if(.., |_, wanted| wanted.since.elapsed() > PICTURE_TIME).collect();
        for (_, wanted) in late {
            self.deliver(wanted.recipient, Err("the vision worker did not answer".into()));
        }
    }

    fn deliver(&self, recipient: Recipient, picture: Result<Picture, String>) {
        match recipient {
            Recipient::Caller(reply) => drop(reply.send(picture)),
            Recipient::File(name) => self.snapshots.save(name, picture.ok().map(|picture| picture.jpeg)),
        }
    }
}

impl Agent {
    pub(super) fn serve(&mut self, request: Request) {
        match request {
            Request::Raise(event) => {
                self.record([event]);
                self.reporter.hasten();
            }
            Request::RestartWorker(reason) => self.replace_worker(&format!("was restarted: {reason}")),
            Request::Restart(reason) => self.restart(reason),
            Request::SetRate { camera, fps, reply } => {
                let _ = reply.send(self.camera(&camera).and_then(|camera| camera.set_rate(fps)));
                self.send_cameras();
            }
            Request::Pause { camera, paused, reply } => drop(reply.send(self.pause(camera.as_deref(), paused))),
            Request::ResetCounter { camera, rule, reply } => drop(reply.send(self.reset_counter(camera, rule))),
            Request::Picture { camera, max_side, reply } => {
                self.ask_for_picture(camera, max_side, Recipient::Caller(reply))
            }
            // It builds on the running text, so the change that it displaced would be lost.
            Request::Configure { change: Change::Model(_), reply } if self.is_changing() => {
                drop(reply.send(Err(CHANGING.into())));
            }
            Request::Configure { change, reply } => self.begin_reload(Cause::Request { change, reply }),
            Request::KeepConfig { reply } => self.keep_config(reply),
        }
    }

    pub(super) fn restart(&mut self, reason: String) {
        self.handle.0.wants_restart.send_replace(true);
        self.ending = Some(Ok(reason));
    }

    fn pause(&mut self, camera: Option<&str>, paused: bool) -> Result<(), String> {
        match camera {
            Some(name) => self.camera(name)?.paused = paused,
            None => self.cameras.iter_mut().for_each(|camera| camera.paused = paused),
        }
        self.send_cameras();
        Ok(())
    }

    fn reset_counter(&mut self, camera: Option<String>, rule: Option<String>) -> Result<(), String> {
        if let Some(name) = &camera {
            self.camera(name)?;
        }
        let mut concerned = self.cameras.iter().filter(|it| camera.as_ref().is_none_or(|name| it.config.name == *name));
        if let Some(rule) = &rule
            && !concerned.any(|camera| camera.has_rule(rule))
        {
            return Err(format!("there is no zone or line named {rule:?}"));
        }
        self.record([NewEvent { camera, rule, ..NewEvent::now(EventKind::CounterReset) }]);
        Ok(())
    }

    fn keep_config(&mut self, reply: Reply<()>) {
        if !matches!(self.setup.origin, Origin::Trial | Origin::ModelTrial) {
            return drop(reply.send(Err("no configuration is on trial".into())));
        }
        // That one has read the records as they were, and would put them in force over what is saved here.
        if self.is_changing() {
            return drop(reply.send(Err(CHANGING.into())));
        }
        let (setup, options) = (self.setup.clone(), self.handle.0.options.clone());
        self.setup.origin = Origin::Saved;
        self.disk
            .run(move || drop(reply.send(setup.keep(&options).map_err(|error| format!("cannot save it: {error}")))));
        self.remember_as_good();
    }

    pub(super) fn ask_for_picture(&mut self, camera: String, max_side: Option<u32>, recipient: Recipient) {
        let refusal = match self.camera(&camera).err() {
            None if !self.vision.is_serving() => Some("the vision worker is starting".into()),
            None if self.pictures.wanted.len() == MAX_PICTURES => Some("too many pictures have been asked for".into()),
            unknown => unknown,
        };
        if let Some(refusal) = refusal {
            return self.pictures.deliver(recipient, Err(refusal));
        }
        self.pictures.last_id += 1;
        let (id, max_side) = (self.pictures.last_id, max_side.unwrap_or(self.setup.config.snapshots.max_side));
        self.vision.send(&protocol::Request::Picture { id, camera: camera.clone(), max_side, frame: None });
        self.pictures.wanted.insert(id, Wanted { camera, recipient, since: Instant::now() });
    }

    pub(super) fn take_picture(&mut self, id: u64, picture: Option<protocol::Snapshot>) {
        let Some(Wanted { camera: name, recipient, .. }) = self.pictures.wanted.remove(&id) else { return };
        let picture = self.camera(&name).and_then(|camera| {
            let protocol::Snapshot { jpeg, frame, .. } =
                picture.ok_or_else(|| format!("camera {name:?} has no picture"))?;
            Ok(Picture { jpeg, frame: camera.recall(frame) })
        });
        self.pictures.deliver(recipient, picture);
    }
}
