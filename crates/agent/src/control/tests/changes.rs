//! Changes by command and from the page.

use std::io;

use linewatch_core::alarm::Alarm;
use linewatch_core::command::SavedIn;

use super::rig::*;
use crate::control::{ControlRequest, Effect, Input, ModelSwap, Stop};
use crate::error::Error;
use crate::setup::{ConfigSource, Origin};

/// Camera `b` has come by command.
fn on_trial() -> (Rig, Answer) {
    let mut rig = Rig::serving();
    let answer = rig.ask(apply_config());
    rig.loaded(setup("b", Origin::Sent), ModelSwap::Unchanged);
    (rig, answer)
}

fn is_saving(rig: &mut Rig) -> bool {
    rig.take(|effect| matches!(effect, Effect::Save(_)))
}

fn saves_last_good(rig: &mut Rig) -> bool {
    rig.take(|effect| matches!(effect, Effect::SaveLastGood(..)))
}

#[test]
fn a_configuration_is_saved_after_three_healthy_seconds_and_answered_after_that() {
    let (mut rig, mut answer) = on_trial();
    rig.wait(2.0);
    rig.set_connected(false);
    rig.wait(1.0);
    rig.set_connected(true);
    rig.wait(3.0);
    assert!(!is_saving(&mut rig));
    rig.wait(0.25);
    assert!(is_saving(&mut rig) && !saves_last_good(&mut rig) && answer.get().is_none());

    rig.input(Input::Saved(Ok(SavedIn::State)));
    assert_eq!(answer.get().unwrap(), "the configuration is in force and saved");
    assert!(saves_last_good(&mut rig));
    assert_eq!(rig.node_events(), ["config_applied"]);
}

#[test]
fn a_configuration_whose_camera_stays_down_is_undone_at_its_timeout() {
    let (mut rig, mut answer) = on_trial();
    rig.dead_cameras.insert("b".into());
    rig.wait(9.75);
    assert!(rig.load.is_none());
    rig.wait(0.25);
    assert!(answer.get().is_none(), "it was answered before it was undone");
    rig.undone();
    assert!(answer.get().unwrap().starts_with("the configuration was undone: camera \"b\" is not streaming"));
    assert!(rig.camera() == "a" && !is_saving(&mut rig));
    assert_eq!(rig.node_events(), ["config_applied", "config_applied", "config_rejected"]);
}

#[test]
fn a_change_that_cannot_be_saved_is_undone_and_one_that_cannot_be_undone_restarts_the_service() {
    let (mut rig, mut answer) = on_trial();
    rig.wait(4.0);
    rig.input(Input::Saved(Err(io::Error::other("disk full"))));
    rig.load_failed(Error::Model("gone".into()));
    assert_eq!(answer.get().unwrap(), "the configuration was undone: cannot save it: disk full");
    assert!(matches!(rig.control.poll_stop(), Some(Ok(Stop::Restart(_)))));
}

#[test]
fn undoing_a_change_brings_back_the_alarm_about_the_file() {
    let mut rig = Rig::serving();
    rig.ask(ControlRequest::Reload);
    rig.load_failed(Error::Model("truncated".into()));
    rig.ask(apply_config());
    rig.loaded(setup("b", Origin::Sent), ModelSwap::Unchanged);
    assert_eq!(rig.alarm(Alarm::Configuration), None);
    rig.set_connected(false);
    rig.wait(11.0);
    rig.undone();
    assert_eq!(rig.alarm(Alarm::Configuration), Some("the file is not in force: truncated"));
}

#[test]
fn no_adapter_can_change_what_is_on_trial() {
    let (mut rig, _answer) = on_trial();
    for request in [apply_config(), roll_back_model(), change_rule()] {
        assert_eq!(rig.ask(request).get().unwrap(), "another configuration or model is on trial");
    }
    assert_eq!(rig.ask(ControlRequest::SetPaused { camera: None, paused: true }).get().unwrap(), "paused");
    assert!(rig.load.is_none());
}

#[test]
fn a_trial_waits_for_a_reload_and_ends_only_if_that_succeeds() {
    let (mut rig, mut answer) = on_trial();
    rig.ask(ControlRequest::Reload);
    rig.wait(60.0);
    assert!(!is_saving(&mut rig));
    rig.loaded(setup("c", Origin::Saved), ModelSwap::Unchanged);
    assert_eq!(answer.get().unwrap(), "another configuration took its place");

    let (mut rig, _answer) = on_trial();
    rig.ask(ControlRequest::Reload);
    rig.load_failed(Error::Model("truncated".into()));
    rig.wait(4.0);
    assert!(is_saving(&mut rig));
}

#[test]
fn a_reload_and_a_stop_wait_for_a_change_that_is_being_saved() {
    let (mut rig, _answer) = on_trial();
    rig.wait(4.0);
    rig.ask(ControlRequest::Reload);
    assert!(rig.load.is_none());
    rig.input(Input::Saved(Ok(SavedIn::State)));
    assert!(matches!(rig.load, Some(ConfigSource::File)));

    let (mut rig, _answer) = on_trial();
    rig.wait(4.0);
    rig.input(Input::Stop);
    rig.wait(4.75);
    assert!(rig.control.poll_stop().is_none());
    rig.wait(0.25);
    assert_eq!(rig.control.poll_stop().unwrap().unwrap(), Stop::Asked, "a disk that hangs keeps it running");
}

#[test]
fn edits_from_the_page_take_turns_and_need_no_trial() {
    let mut rig = Rig::serving();
    let mut answers = [rig.ask(change_rule()), rig.ask(change_rule())];
    for (answer, camera) in answers.iter_mut().zip(["b", "c"]) {
        rig.loaded(setup(camera, edited()), ModelSwap::Unchanged);
        assert!(is_saving(&mut rig) && rig.load.is_none());
        rig.input(Input::Saved(Ok(SavedIn::File)));
        assert_eq!(answer.get().unwrap(), "Saved(File)");
    }
    assert_eq!(rig.node_events(), ["config_applied", "config_applied"]);
}

#[test]
fn a_request_past_the_limits_is_told_only_to_its_sender_and_a_broken_file_to_everyone() {
    let mut rig = Rig::serving();
    let mut answer = rig.ask(apply_config());
    rig.load_failed(Error::PastLimits("no raw pipeline".into()));
    assert_eq!(answer.get().unwrap(), "no raw pipeline");
    assert!(rig.events.is_empty());

    let mut answer = rig.ask(change_rule());
    rig.load_failed(Error::BrokenFile(Box::new(Error::Model("truncated".into()))));
    assert_eq!(answer.get().unwrap(), "the configuration file must be mended first: truncated");
    assert_eq!(rig.alarm(Alarm::Configuration), Some("the file is not in force: truncated"));
}

#[test]
fn a_model_is_refused_during_a_reload_and_leaves_the_alarm_about_the_file() {
    let mut rig = Rig::serving();
    rig.ask(ControlRequest::Reload);
    assert_eq!(rig.ask(roll_back_model()).get().unwrap(), "another configuration is being loaded");
    rig.load_failed(Error::Model("truncated".into()));
    rig.events.clear();

    let mut answer = rig.ask(roll_back_model());
    rig.loaded(setup("a", Origin::NewModel), ModelSwap::NewWorker(models("new")));
    assert!(rig.take(|effect| matches!(effect, Effect::PromoteWorker)));
    rig.wait(4.0);
    rig.input(Input::Saved(Ok(SavedIn::State)));
    assert!(rig.take(|effect| matches!(effect, Effect::PruneModels)) && answer.get().is_none());
    rig.input(Input::ModelsPruned);
    assert_eq!(answer.get().unwrap(), "the earlier model is serving again");
    assert_eq!(rig.node_events(), ["model_changed"]);
    assert!(rig.alarm(Alarm::Configuration).is_some());
}
