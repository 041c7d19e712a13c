//! Whatever the order of requests, answers and faults.

use std::io;

use linewatch_core::command::SavedIn;
use linewatch_worker::protocol::Message;

use super::rig::*;
use crate::control::{ChangeRequest, ControlRequest, Effect, Input, ModelSwap};
use crate::error::{Error, WorkerFault};
use crate::setup::{ConfigSource, ModelChange, Origin, Setup};

/// The disk, the loader and the worker, which answer in any order and may fail.
struct World {
    rig: Rig,
    random: fastrand::Rng,
    /// What a restart would run.
    saved: String,
    may_fail: bool,
}

impl World {
    fn fails(&mut self) -> bool {
        self.may_fail && self.random.u8(..5) == 0
    }

    fn answer_load(&mut self) {
        let fresh = format!("camera {}", self.random.u32(..));
        let next: Setup = match &self.rig.load {
            None => return,
            Some(ConfigSource::File) => setup(&self.saved, Origin::Saved),
            Some(ConfigSource::Sent(_)) => setup(&fresh, Origin::Sent),
            Some(ConfigSource::Model(_)) => setup(&fresh, Origin::NewModel),
            Some(ConfigSource::Rule(_)) => setup(&fresh, edited()),
            Some(ConfigSource::Previous(previous)) => (**previous).clone(),
        };
        match self.random.u8(..3) {
            _ if self.fails() => self.rig.load_failed(Error::Model("truncated".into())),
            0 => self.rig.loaded(next, ModelSwap::Unchanged),
            1 => self.rig.loaded(next, ModelSwap::NewWorker(models("new"))),
            _ => self.rig.loaded(next, validated("new")),
        }
    }

    fn answer_staging(&mut self) {
        if let Some(id) = self.rig.last_staging() {
            let outcome = if self.fails() { Err("out of memory".into()) } else { Ok(models("new")) };
            self.rig.hear(Message::Staged { id, outcome });
        }
    }

    fn answer_effect(&mut self) {
        let Some(effect) = self.rig.effects.pop_front() else { return };
        let fails = self.fails();
        match effect {
            Effect::Save(_) if fails => self.rig.input(Input::Saved(Err(io::Error::other("disk full")))),
            Effect::Save(setup) => {
                self.saved = setup.config.cameras[0].name.clone();
                self.rig.input(Input::Saved(Ok(SavedIn::State)));
            }
            Effect::SaveLastGood(setup, _) => assert_eq!(setup.origin, Origin::Saved),
            Effect::PruneModels => self.rig.input(Input::ModelsPruned),
            Effect::FetchModel(_) if fails => self.rig.input(Input::ModelFetched(Err(Error::NoEarlierModel))),
            Effect::FetchModel(offer) => {
                self.rig.input(Input::ModelFetched(Ok(ModelChange::RollBack { model: offer.model, sha256: None })))
            }
            Effect::FindFallback { .. } => {
                let last_good = (!fails).then(|| Box::new(setup("last good", Origin::LastGood)));
                self.rig.input(Input::FallbackFound { cause: Error::NoEarlierModel, last_good });
            }
            _ => {}
        }
    }

    fn answer_worker_start(&mut self) {
        let supervisor = &self.rig.control.vision.supervisor;
        if supervisor.is_serving() || supervisor.cameras().next().is_none() {
            return;
        }
        if self.fails() {
            self.rig.hear(Message::StartFailed { bad_input: true, message: "truncated".into() });
        } else {
            self.rig.hear(Message::Ready(models("new")));
        }
    }

    fn request(&mut self) -> Answer {
        let requests = [
            ControlRequest::Reload,
            apply_config(),
            roll_back_model(),
            change_rule(),
            ControlRequest::Change(ChangeRequest::Model(offer())),
        ];
        self.rig.ask(self.random.choice(requests).unwrap())
    }

    /// Stops failing, and answers everything until the control is at rest.
    fn settle(&mut self) {
        self.may_fail = false;
        self.rig.set_connected(true);
        // Long enough for every waiting change's trial, and for the file to be tried again.
        for _ in 0..400 {
            self.answer_load();
            self.answer_staging();
            while !self.rig.effects.is_empty() {
                self.answer_effect();
            }
            self.answer_worker_start();
            self.rig.wait(1.0);
        }
    }
}

#[test]
fn every_request_is_answered_and_what_runs_in_the_end_is_what_a_restart_would_run() {
    let mut restarts = 0;
    for seed in 0..60 {
        let mut world =
            World { rig: Rig::serving(), random: fastrand::Rng::with_seed(seed), saved: "a".into(), may_fail: true };
        let mut answers = Vec::new();
        for _ in 0..150 {
            match world.random.u8(..20) {
                0..3 => answers.push(world.request()),
                3..6 => world.answer_load(),
                6..8 => world.answer_staging(),
                8..13 => world.answer_effect(),
                13..15 => world.answer_worker_start(),
                15 => world.rig.input(Input::WorkerEnded(WorkerFault::Killed)),
                16 => world.rig.set_connected(world.random.u8(..4) > 0),
                _ => world.rig.wait(world.random.f64() * 8.0),
            }
        }
        world.settle();
        // A change that cannot be undone asks for a restart, which answers what was waiting.
        if world.rig.control.poll_stop().is_some() {
            restarts += 1;
            continue;
        }
        assert!(answers.iter_mut().all(|answer| answer.get().is_some()), "seed {seed}");
        assert_eq!(world.rig.camera(), world.saved, "seed {seed}");
        assert_eq!(world.rig.control.configuration.setup().origin, Origin::Saved, "seed {seed}");
        assert!(world.rig.control.vision.is_serving(), "seed {seed}");
    }
    assert!(restarts < 30, "too few runs were checked: {restarts} restarted");
}
