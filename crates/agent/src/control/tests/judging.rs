//! New models, scores and rules are judged by their results before they take over. A shadow's are only reported.

use std::sync::Arc;
use std::time::Duration;

use linewatch_core::command::SavedIn;
use linewatch_core::counts::{CounterKey, Tally};
use linewatch_core::detection::{Detection, FrameDetections};
use linewatch_worker::protocol::{Compared, FrameId, Message, Request, ResultPair};

use super::rig::*;
use crate::command::ModelOffer;
use crate::control::{ChangeRequest, ControlRequest, Effect, Input, ModelSwap, ShadowTerms};
use crate::error::WorkerFault;
use crate::setup::{ModelChange, Origin};

fn update(force: bool) -> ChangeRequest {
    ChangeRequest::Model(ModelOffer { force, ..offer() })
}

fn shadow() -> ChangeRequest {
    ChangeRequest::Shadow(offer(), ShadowTerms::new(None, None).unwrap())
}

/// Takes a request as far as the end of its load.
fn load(rig: &mut Rig, request: ChangeRequest, swap: ModelSwap) -> Answer {
    let answer = rig.ask(ControlRequest::Change(request));
    assert!(rig.take(|effect| matches!(effect, Effect::FetchModel(_))));
    rig.input(Input::ModelFetched(Ok(ModelChange::Install { model: "default".into(), file: "new.onnx".into() })));
    rig.loaded(setup("a", Origin::NewModel), swap);
    answer
}

fn stage(rig: &mut Rig, request: ChangeRequest) -> Answer {
    let answer = load(rig, request, validated("new"));
    rig.hear(Message::Staged { id: rig.last_staging().unwrap(), outcome: Ok(models("new")) });
    answer
}

fn report(rig: &mut Rig, what: Compared) {
    rig.hear(Message::Compared { id: rig.last_staging().unwrap(), what });
}

/// Gears with these scores, side by side from `left` on.
pub fn gears(rig: &Rig, left: f32, scores: &[f32]) -> FrameDetections {
    let gear = |(place, score): (usize, &f32)| {
        let left = left + 15.0 * place as f32;
        Detection::new("gear", *score, [left, 40.0, left + 10.0, 60.0].into())
    };
    FrameDetections::new(now(rig.at).time, 0, (100, 100), scores.iter().enumerate().map(gear).collect())
}

/// Hands over such a frame, a tenth of a second after the last.
fn show_gears(rig: &mut Rig, id: u64, left: f32, scores: &[f32]) {
    rig.at += Duration::from_millis(100);
    let frame = gears(rig, left, scores);
    rig.hear_frame(FrameId(id), rig.at, frame);
}

fn compare(rig: &mut Rig, frames: usize, live: Option<FrameId>, old: &[f32], new: &[f32]) {
    for _ in 0..frames {
        let pair = ResultPair { camera: "a".into(), live, old: gears(rig, 5.0, old), new: gears(rig, 5.0, new) };
        report(rig, Compared::Frame(Box::new(pair)));
    }
}

fn has_swapped(rig: &Rig) -> bool {
    rig.to_worker.iter().any(|request| matches!(request, Request::Swap(_)))
}

/// Lets the disk do its part, and gives the reply.
fn reply(rig: &mut Rig, mut answer: Answer) -> String {
    rig.wait(4.0);
    if rig.take(|effect| matches!(effect, Effect::Save(_))) {
        rig.input(Input::Saved(Ok(SavedIn::State)));
    }
    assert!(rig.take(|effect| matches!(effect, Effect::PruneModels)));
    rig.input(Input::ModelsPruned);
    answer.get().unwrap()
}

fn having_counted() -> Rig {
    let mut rig = Rig::serving();
    let counter = CounterKey { camera: "a".into(), rule: "gate".into(), label: "gear".into(), tally: Tally::Forward };
    rig.input(Input::Totals(Arc::new([(counter, 7)].into()), Arc::default()));
    rig
}

#[test]
fn a_model_takes_over_only_after_its_results_were_like_the_old_ones() {
    let mut rig = Rig::serving();
    let answer = stage(&mut rig, update(false));
    report(&mut rig, Compared::KeptFramesDone);
    compare(&mut rig, 3, Some(FrameId(1)), &[0.9; 3], &[0.8; 3]);
    rig.wait(10.0);
    assert!(!has_swapped(&rig), "nine objects are too few");
    compare(&mut rig, 4, Some(FrameId(2)), &[0.9; 3], &[0.8; 2]);
    assert!(has_swapped(&rig));
    assert_eq!(
        reply(&mut rig, answer),
        "the model is serving and saved; in 7 live and 0 kept frames, the old model found 21 objects and the new one \
         17, of which 17 were the same"
    );
}

#[test]
fn kept_frames_alone_do_not_end_the_comparison_while_live_ones_may_come() {
    let mut rig = Rig::serving();
    let _answer = stage(&mut rig, update(false));
    compare(&mut rig, 16, None, &[0.9; 3], &[0.9; 3]);
    report(&mut rig, Compared::KeptFramesDone);
    rig.wait(10.0);
    assert!(!has_swapped(&rig));
    compare(&mut rig, 2, Some(FrameId(1)), &[0.9], &[0.9]);
    assert!(has_swapped(&rig));
}

#[test]
fn a_model_whose_scores_are_too_low_to_count_is_refused_by_the_kept_frames_of_an_idle_line() {
    let mut rig = Rig::serving();
    let answer = stage(&mut rig, update(false));
    compare(&mut rig, 4, None, &[0.9; 2], &[0.2; 2]);
    report(&mut rig, Compared::KeptFramesDone);
    compare(&mut rig, 50, Some(FrameId(1)), &[], &[]);
    rig.wait(20.0);
    let refusal = reply(&mut rig, answer);
    assert!(refusal.contains("far less on camera \"a\" (old 8, new 0, both 0): in 50 live and 4 kept"), "{refusal}");
    assert!(matches!(rig.to_worker.last(), Some(Request::Stage(staging)) if staging.fresh.is_empty()));
    assert!(!has_swapped(&rig));
    assert_eq!(rig.node_events(), ["model_compared", "config_rejected"]);
}

#[test]
fn with_nothing_to_go_by_a_model_is_taken_only_by_force_or_where_nothing_was_ever_counted() {
    for (mut rig, force, expected) in [
        (having_counted(), false, "the new model cannot be judged"),
        (having_counted(), true, "the model is serving and saved"),
        (Rig::serving(), false, "the model is serving and saved; its results were not compared"),
    ] {
        let answer = stage(&mut rig, update(force));
        rig.wait(120.0);
        let text = reply(&mut rig, answer);
        assert!(text.starts_with(expected), "{text}");
    }
    let mut rig = having_counted();
    let answer = load(&mut rig, update(false), ModelSwap::NewWorker(models("new")));
    assert!(reply(&mut rig, answer).contains("cannot be judged"));
}

#[test]
fn a_model_that_fails_or_ends_the_worker_is_refused() {
    let faults: [fn(&mut Rig); 2] =
        [|rig| report(rig, Compared::Failed("lost".into())), |rig| rig.input(Input::WorkerEnded(WorkerFault::Killed))];
    for (fault, expected) in faults.into_iter().zip(["the new model failed: lost", "the vision worker ended"]) {
        let mut rig = Rig::serving();
        let answer = stage(&mut rig, update(false));
        fault(&mut rig);
        assert!(reply(&mut rig, answer).contains(expected) && !has_swapped(&rig));
    }
}

#[test]
fn a_configuration_is_judged_if_it_gives_a_camera_another_model_for_the_same_job() {
    let other_table = text("a").replace("[[camera]]\n", "[models.b]\npath = 'b.onnx'\n[[camera]]\nmodel = 'b'\n");
    let mut both = models("old");
    both.extend(models("new").into_values().map(|model| ("b".into(), model)));
    for (next, models, is_judged) in [
        (text("a"), models("new"), true),
        (other_table, both, true),
        (text("a"), models("old"), false),
        (text("a").replace("labels = ['gear']", ""), models("new"), false),
    ] {
        let mut rig = Rig::serving();
        let _answer = rig.ask(apply_config());
        let swap =
            ModelSwap::Validated { models: models.clone(), staging: Default::default(), timeout: STAGING_TIMEOUT };
        rig.loaded(setup_of(&next, Origin::Sent), swap);
        rig.hear(Message::Staged { id: rig.last_staging().unwrap(), outcome: Ok(models) });
        assert_eq!(!has_swapped(&rig), is_judged, "{next}");
    }
}

#[test]
fn a_model_that_comes_as_the_node_starts_waits_for_the_old_one() {
    let mut rig = Rig::starting(setup("a", Origin::Saved), None);
    let _answer = rig.ask(ControlRequest::Change(update(false)));
    assert!(!rig.take(|effect| matches!(effect, Effect::FetchModel(_))));
    rig.hear(Message::Ready(models("old")));
    assert!(rig.take(|effect| matches!(effect, Effect::FetchModel(_))));
}

#[test]
fn a_shadow_runs_for_a_day_through_other_changes_and_never_takes_over() {
    let mut rig = Rig::serving();
    let answer = stage(&mut rig, shadow());
    assert!(reply(&mut rig, answer).starts_with("the model runs as a shadow until 2027-01-16T"));
    let mut edit = rig.ask(change_rule());
    rig.loaded(setup("a", edited()), ModelSwap::Unchanged);
    rig.input(Input::Saved(Ok(SavedIn::File)));
    assert!(edit.get().is_some());
    compare(&mut rig, 10, Some(FrameId(1)), &[0.9], &[]);
    rig.at += Duration::from_secs(86_000);
    let health = rig.control.vision.health().shadow.unwrap();
    assert!(health.comparison.objects().old == 10 && health.fault.unwrap().contains("far less"));
    rig.wait(400.0);
    assert!(rig.control.vision.health().shadow.is_none() && !has_swapped(&rig));
    assert!(rig.events.iter().any(|event| serde_json::json!(event)["reason"] == "its time was up"));
    assert_eq!(rig.ask(ControlRequest::StopShadow).get().unwrap(), "no model is running as a shadow");
}

#[test]
fn frames_are_kept_while_the_line_runs_and_not_replaced_by_what_stands_on_it() {
    let mut rig = Rig::serving();
    let mut kept_in = |seconds: u16, left: fn(u16) -> f32, scores: &[f32]| {
        rig.kept_frames = 0;
        for tenth in 0..seconds * 10 {
            show_gears(&mut rig, tenth.into(), left(tenth), scores);
        }
        rig.kept_frames
    };
    assert_eq!(kept_in(30, |_| 0.0, &[0.1]), 0);
    assert_eq!(kept_in(30, f32::from, &[0.9]), 16);
    assert_eq!(kept_in(600, |_| 200.0, &[0.9]), 1);
}

#[test]
fn scores_that_would_blind_a_camera_are_refused_unless_the_model_changes_or_nothing_was_seen() {
    let of_the_model = |score: f32| text("a").replace("[model]", &format!("[model]\nscore = {score}"));
    let of_the_class = text("a").replace("[[camera]]", "[[camera]]\nscores = { gear = 0.95 }");
    for (next, swap, frames, is_refused) in [
        (of_the_model(0.95), validated("old"), 40, true),
        (of_the_class, ModelSwap::Unchanged, 40, true),
        (of_the_model(0.5), validated("old"), 40, false),
        (of_the_model(0.95), validated("new"), 40, false),
        (of_the_model(0.95), validated("old"), 0, false),
    ] {
        let mut rig = Rig::serving();
        for step in 0_u16..frames {
            show_gears(&mut rig, step.into(), f32::from(step), &[0.9, 0.8, 0.3]);
        }
        let mut answer = rig.ask(apply_config());
        rig.loaded(setup_of(&next, Origin::Sent), swap);
        let reply = answer.get();
        assert_eq!(reply.is_some(), is_refused, "{next}: {reply:?}");
        assert!(reply.is_none_or(|reply| reply.contains("far less on camera \"a\"") && reply.contains("force=true")));
    }
}

/// These gears have crossed the picture from left to right, one after another.
fn after_gears(count: u64) -> Rig {
    let mut rig = Rig::serving();
    for step in 0..count * 30 + 40 {
        let scores: &[f32] = if step < count * 30 { &[0.9] } else { &[] };
        show_gears(&mut rig, step, 3.0 * (step % 30) as f32, scores);
    }
    rig
}

/// Lets a change be tried and saved, unless it is refused, and gives the reply.
fn reply_to_change(mut rig: Rig, next: &str, origin: Origin, force: bool) -> String {
    let ControlRequest::Change(ChangeRequest::Config { edit, timeout, .. }) = apply_config() else { unreachable!() };
    let mut answer = rig.ask(ControlRequest::Change(ChangeRequest::Config { edit, timeout, force }));
    rig.loaded(setup_of(next, origin), ModelSwap::Unchanged);
    rig.wait(4.0);
    rig.input(Input::Saved(Ok(SavedIn::State)));
    answer.get().unwrap()
}

const BLINDED: &str = "\"gate\" on camera \"a\" would count none of the last 8 objects that it counted";

#[test]
fn a_line_mask_or_region_that_would_blind_a_camera_is_refused() {
    let with_line = |points: &str| text("a").replace("[[0.5, 0], [0.5, 1]]", points);
    let with_mask = |points: &str| format!("{}[[camera.mask]]\npoints = {points}", text("a"));
    let with_region = |edges: &str| text("a").replace("[[camera]]", &format!("[[camera]]\nregion = {edges}"));
    for (next, is_refused) in [
        (with_line("[[0.5, 0], [0.5, 0.3]]"), true),
        (with_line("[[0.5, 1], [0.5, 0]]\ndirection = 'forward'"), true),
        (with_line("[[0.8, 0.3], [0.7, 0.7]]"), false),
        (with_line("[[0.5, 0], [0.5, 1]]\nwithin = { area = [1, 900] }"), false),
        (with_mask("[[0, 0.3], [1, 0.3], [1, 0.7], [0, 0.7]]"), true),
        (with_mask("[[0, 0], [1, 0], [1, 0.3], [0, 0.3]]"), false),
        (with_region("[0, 0, 1, 0.3]"), true),
        (with_region("[0.2, 0.2, 0.8, 0.8]"), false),
        (text("a").replace("gate", "other"), false),
    ] {
        let reply = reply_to_change(after_gears(8), &next, Origin::Sent, false);
        let refusal =
            format!("with this change, {BLINDED}. If that is as it should be, send the command with force=true");
        assert_eq!(
            reply,
            if is_refused { refusal.as_str() } else { "the configuration is in force and saved" },
            "{next}"
        );
    }
}

#[test]
fn such_a_change_is_kept_by_force_or_with_little_to_go_by_and_with_a_warning_where_it_may_be_meant() {
    let moved = text("a").replace("[0.5, 1]", "[0.5, 0.3]");
    let relabelled = text("a").replace("['gear']", "['nut']");
    for (gears, next, origin, force, is_warned) in [
        (8, &moved, Origin::Sent, true, false),
        (4, &moved, Origin::Sent, false, false),
        (8, &moved, edited(), false, true),
        (8, &relabelled, Origin::Sent, false, true),
    ] {
        let reply = reply_to_change(after_gears(gears), next, origin, force);
        assert!(reply.contains("saved") && reply.ends_with(&format!("; but {BLINDED}")) == is_warned, "{reply}");
    }
}
