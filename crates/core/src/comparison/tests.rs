use super::*;
use crate::anomaly::Anomaly;
use crate::detection::Verdict;

fn interest(rule: &str) -> Interest {
    let text = format!("name = 'a'\nsource = 'a.mp4'\n[[line]]\nname = 'b'\npoints = [[0, 0], [1, 1]]\n{rule}");
    Interest::of(&toml::from_str(&text).unwrap())
}

/// Each word is an object in a place of its own, as `CLASS` or `CLASS/VERDICT`. A hyphen leaves a place empty.
fn frame(words: &str) -> FrameDetections {
    let object = |(place, word): (usize, &str)| {
        let (class, verdict) = word.split_once('/').map_or((word, None), |(class, verdict)| (class, Some(verdict)));
        let left = 10.0 * place as f32;
        let verdict = verdict.map(|label| Verdict { label: label.into(), score: 0.9 });
        Detection { verdict, ..Detection::new(class, 0.9, [left, 0.0, left + 9.0, 9.0].into()) }
    };
    let objects = words.split_whitespace().enumerate().filter(|(_, word)| *word != "-").map(object);
    FrameDetections::new(Timestamp::default(), 0, (100, 100), objects.collect())
}

fn fault(rule: &str, frames: usize, old: &FrameDetections, new: &FrameDetections) -> String {
    let mut camera = CameraComparison::default();
    for _ in 0..frames {
        camera.add(&interest(rule), old, new, true);
    }
    let comparison = Comparison { cameras: [("a".into(), camera)].into(), ..Comparison::default() };
    comparison.fault(|_| interest(rule)).unwrap_or_else(|| "none".into())
}

#[test]
fn a_model_is_refused_for_what_would_change_the_counts_and_for_nothing_else() {
    for (rule, old, new, expected) in [
        ("", "nut nut nut", "nut nut - nut", "none"),
        ("", "nut nut nut", "", "finds far less on camera \"a\" (old 30, new 0, both 0)"),
        ("", "nut nut", "- - nut nut", "finds far less on camera \"a\" (old 20, new 20, both 0)"),
        ("", "nut", "nut nut nut", "finds far more on camera"),
        ("", "", "nut", "finds far more on camera"),
        ("", "nut nut nut", "bolt bolt bolt", "finds far less of \"nut\""),
        ("", "nut nut nut vase", "nut nut nut", "none"),
        ("labels = ['Nut']", "nut table person", "nut", "none"),
        ("labels = ['nut', 'bolt']", "nut nut nut bolt", "nut nut nut", "finds far less of \"bolt\""),
        ("", "nut/good nut/good", "nut/bad nut/bad", "finds far less of \"good\""),
        ("verdicts = ['bad']", "a/ok a/ok a/ok a/bad", "a/ok a/ok a/ok a/ok", "finds far less of \"bad\""),
    ] {
        let found = fault(rule, 10, &frame(old), &frame(new));
        assert!(found.starts_with(expected), "{old} | {new}: {found}");
    }
}

#[test]
fn a_few_more_objects_are_no_fault_but_missing_the_few_that_there_are_is() {
    assert_eq!(fault("", 2, &frame(""), &frame("nut")), "none");
    assert_eq!(fault("", 2, &frame("nut"), &frame("")), "finds far less");
}

#[test]
fn an_anomaly_model_that_fails_the_good_pictures_is_refused() {
    let scored = |score| FrameDetections { anomaly: Some(Anomaly::new(score)), ..frame("") };
    assert_eq!(fault("", 10, &scored(0.1), &scored(0.3)), "none");
    assert!(fault("", 10, &scored(0.1), &scored(0.7)).starts_with("finds far less of \"good\""));
}

#[test]
fn every_object_is_counted_once_and_a_model_agrees_with_itself() {
    let mut random = fastrand::Rng::with_seed(20);
    let mut any_frame = || {
        let mut found = frame("");
        for _ in 0..random.usize(..12) {
            let left = random.f32() * 30.0;
            let class = if random.bool() { "nut" } else { "bolt" };
            found.detections.push(Detection::new(class, 0.5, [left, 0.0, left + 10.0, 10.0].into()));
        }
        found
    };
    for _ in 0..300 {
        let [old, new] = [any_frame(), any_frame()];
        let mut camera = CameraComparison::default();
        camera.add(&Interest::default(), &old, &new, false);
        let Agreement { old: olds, new: news, both } = camera.objects;
        assert_eq!([olds, news], [&old, &new].map(|it| it.detections.len() as u64));
        assert!(both <= olds.min(news) && camera.classes.values().map(|it| it.both).sum::<u64>() <= both);
        assert!(camera.add(&Interest::default(), &old, &old, true));
    }
}
