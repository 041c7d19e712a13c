//! Reading the file again, changing models, and falling back.

use linewatch_core::alarm::Alarm;
use linewatch_worker::protocol::{self, Message};

use super::rig::*;
use crate::control::{ControlRequest, Effect, Input, ModelSwap, StartFault, Stop};
use crate::error::{Error, WorkerFault};
use crate::setup::Origin;

fn refuse_model(rig: &mut Rig) {
    rig.hear(Message::StartFailed { bad_input: true, message: "truncated".into() });
    assert!(rig.take(|effect| matches!(effect, Effect::FindFallback { .. })));
}

fn fallback_found(rig: &mut Rig, camera: Option<&str>) {
    let last_good = camera.map(|camera| Box::new(setup(camera, Origin::LastGood)));
    rig.input(Input::FallbackFound { cause: Error::Model("truncated".into()), last_good });
}

#[test]
fn a_refused_file_changes_nothing_and_is_an_alarm_until_a_good_one_is_read() {
    let mut rig = Rig::serving();
    rig.ask(ControlRequest::Reload);
    rig.load_failed(Error::Model("truncated".into()));
    assert_eq!(rig.alarm(Alarm::Configuration), Some("the file is not in force: truncated"));
    assert!(rig.camera() == "a" && rig.to_worker.is_empty());

    rig.ask(ControlRequest::Reload);
    rig.loaded(setup("b", Origin::Saved), ModelSwap::Unchanged);
    assert_eq!(rig.node_events(), ["config_rejected", "alarm_raised", "alarm_cleared", "config_applied"]);
    assert!(
        matches!(&rig.to_worker[..], [protocol::Request::HoldFrames(_), protocol::Request::Cameras(cameras)] if cameras[0].name == "b")
    );
    assert!(rig.take(|effect| matches!(effect, Effect::SaveLastGood(setup, _) if *setup.text == text("b"))));
}

#[test]
fn a_new_model_and_its_cameras_take_over_in_one_request() {
    let mut rig = Rig::serving();
    rig.ask(ControlRequest::Reload);
    rig.loaded(setup("b", Origin::Saved), validated("new"));
    rig.wait(5.0);
    assert_eq!(rig.camera(), "a");

    rig.hear(Message::Staged { id: rig.last_staging().unwrap(), outcome: Ok(models("new")) });
    let [protocol::Request::Stage(_), protocol::Request::HoldFrames(_), protocol::Request::Swap(cameras)] =
        &rig.to_worker[..]
    else {
        panic!()
    };
    assert_eq!(cameras[0].name, "b");
    assert_eq!(rig.node_events(), ["model_changed", "config_applied"]);
}

#[test]
fn models_that_the_serving_worker_does_not_deliver_are_refused() {
    type Fault = fn(&mut Rig, u64);
    let faults: [(&str, Fault); 4] = [
        ("out of memory", |rig, id| rig.hear(Message::Staged { id, outcome: Err("out of memory".into()) })),
        ("its file changed", |rig, id| rig.hear(Message::Staged { id, outcome: Ok(models("third")) })),
        ("the vision worker ended", |rig, _| rig.input(Input::WorkerEnded(WorkerFault::Killed))),
        ("it took over 90 s", |rig, _| rig.wait(STAGING_TIMEOUT.as_secs_f64() + 1.0)),
    ];
    for (words, fault) in faults {
        let mut rig = Rig::serving();
        rig.ask(ControlRequest::Reload);
        rig.loaded(setup("b", Origin::Saved), validated("new"));
        let id = rig.last_staging().unwrap();
        fault(&mut rig, id);
        assert!(rig.alarm(Alarm::Configuration).unwrap().contains(words), "{words}");
        assert!(rig.last_staging() != Some(id) || !rig.control.vision.is_serving(), "the models are not freed");

        rig.hear(Message::Staged { id, outcome: Ok(models("new")) });
        assert_eq!(rig.camera(), "a", "a late answer took effect");
    }
}

#[test]
fn a_new_node_table_restarts_the_service() {
    let mut rig = Rig::serving();
    rig.ask(ControlRequest::Reload);
    rig.loaded(setup_of(&text("a").replace("'cell'", "'other'"), Origin::Saved), ModelSwap::Unchanged);
    assert_eq!(rig.control.poll_stop().unwrap().unwrap(), Stop::Restart("the [node] table changed".into()));
    assert_eq!(rig.config.node.id, "cell");
}

#[test]
fn a_model_that_does_not_load_gives_way_to_the_last_good_and_the_file_is_tried_again_quietly() {
    let mut rig = Rig::starting(setup("a", Origin::Saved), None);
    refuse_model(&mut rig);
    rig.wait(10.0);
    assert!(!rig.take(|effect| matches!(effect, Effect::StartWorker { .. })), "the bad model was started again");

    fallback_found(&mut rig, Some("good"));
    assert!(rig.take(|effect| matches!(effect, Effect::StartWorker { .. })));
    assert_eq!(rig.alarm(Alarm::Configuration), Some("the last good configuration is in use: truncated"));
    rig.hear(Message::Ready(models("old")));
    assert!(!rig.take(|effect| matches!(effect, Effect::SaveLastGood(..))));

    rig.wait(299.0);
    assert!(rig.load.is_none());
    rig.wait(1.0);
    rig.load_failed(Error::NoEarlierModel);
    rig.wait(300.0);
    rig.loaded(setup("a", Origin::Saved), ModelSwap::Unchanged);
    assert_eq!(rig.node_events(), ["alarm_raised", "alarm_cleared", "config_applied"]);
}

#[test]
fn with_nothing_to_fall_back_on_only_a_service_that_never_worked_gives_up() {
    let mut rig = Rig::starting(setup("a", Origin::Saved), None);
    refuse_model(&mut rig);
    fallback_found(&mut rig, None);
    assert_eq!(rig.control.poll_stop().unwrap().unwrap_err().to_string(), "truncated");

    let mut rig = Rig::serving();
    refuse_model(&mut rig);
    fallback_found(&mut rig, None);
    rig.wait(1.0);
    assert!(rig.control.poll_stop().is_none());
    assert!(rig.take(|effect| matches!(effect, Effect::StartWorker { .. })));
}

#[test]
fn a_model_that_lacks_a_rules_label_never_serves() {
    let mut rig = Rig::starting(setup_of(&text("a").replace("gear", "cog"), Origin::Saved), None);
    rig.hear(Message::Ready(models("old")));
    assert!(rig.take(|effect| matches!(effect, Effect::FindFallback { fault: StartFault::MissingLabels(_), .. })));
    assert!(!rig.control.vision.has_served());
}

#[test]
fn a_file_that_is_mended_while_the_last_good_is_looked_for_stays_in_use() {
    let mut rig = Rig::serving();
    rig.ask(ControlRequest::Reload);
    refuse_model(&mut rig);
    rig.loaded(setup("b", Origin::Saved), ModelSwap::Unchanged);
    fallback_found(&mut rig, Some("good"));
    assert_eq!(rig.camera(), "b");
    assert!(rig.take(|effect| matches!(effect, Effect::StartWorker { .. })));
}

#[test]
fn a_budget_set_by_command_lasts_until_the_configured_one_changes() {
    let with_budget = |watts: u32| setup_of(&format!("{}[power]\nbudget_w = {watts}\n", text("a")), Origin::Saved);
    let mut rig = Rig::starting(with_budget(15), None);
    assert!(rig.ask(ControlRequest::SetBudget(Some(10.0))).get().unwrap().starts_with("the budget is 10 W"));
    for (configured, expected) in [(15, 10.0), (20, 20.0), (15, 15.0)] {
        rig.ask(ControlRequest::Reload);
        rig.loaded(with_budget(configured), ModelSwap::Unchanged);
        assert_eq!(rig.control.configuration.budget_w(), Some(expected));
    }
}
