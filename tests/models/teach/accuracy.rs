//! The manual's figures for taught models. These fetch the default backbone, and take minutes on a CPU.

use std::fs;
use std::time::{Duration, Instant};

use linewatch_conveyor::Conveyor;
use linewatch_core::time::Timestamp;
use linewatch_tests::files::{repository, test_data};
use serde_json::Value;
use tempfile::TempDir;

use super::{json_lines, linewatch, succeed};

/// The parts that pass before this may have been taught.
const TAUGHT_FOR: Duration = Duration::from_secs(70);
const PLAYED_S: &str = "190";

#[test]
#[ignore = "a benchmark"]
fn taught_on_real_photographs() {
    let folder = TempDir::new().unwrap();
    for (set, least_auroc, most_rejected) in [("cookie", 0.99, 0.05), ("ball-screw", 0.92, 0.15)] {
        let Some(data) = test_data(&format!("inspection/{set}")) else { return };
        let began = Instant::now();
        succeed(linewatch(folder.path()).args(["teach", "--out", "part.onnx"]).arg(data.join("teach")));
        let took = began.elapsed();
        let [good, defective] = ["test/good", "test/defective"].map(|part| -> Vec<f64> {
            let mut detect = linewatch(folder.path());
            let lines = json_lines(detect.args(["detect", "--model", "part.onnx"]).arg(data.join(part)));
            lines.iter().map(|line| line["anomaly"]["score"].as_f64().unwrap()).collect()
        });
        let rank =
            |score: &f64| good.iter().map(|it| f64::from(it < score).midpoint(f64::from(it <= score))).sum::<f64>();
        let auroc = defective.iter().map(rank).sum::<f64>() / (good.len() * defective.len()) as f64;
        let [rejected, caught] =
            [&good, &defective].map(|all| all.iter().filter(|score| **score >= 0.5).count() as f64 / all.len() as f64);
        println!("{set}: taught in {took:.1?}, AUROC {auroc:.3}, rejects {rejected:.3}, catches {caught:.3}");
        assert!(auroc >= least_auroc && rejected <= most_rejected && caught >= 0.85);
    }
}

#[test]
#[ignore = "a benchmark"]
fn taught_on_the_conveyor() {
    let folder = TempDir::new().unwrap();
    fs::copy(repository().join("examples/taught.toml"), folder.path().join("cell.toml")).unwrap();
    let teach = "teach --config cell.toml --label gear,nut,washer,bolt,bracket --out parts.onnx --seconds";
    println!("{}", succeed(linewatch(folder.path()).args(teach.split(' ')).arg(TAUGHT_FOR.as_secs().to_string())));
    let events = json_lines(linewatch(folder.path()).args(["replay", "--config", "cell.toml", "--seconds", PLAYED_S]));

    let scene = Conveyor::new(0);
    // Of the good parts and of the defective: how many passed, and how many were rejected.
    let mut counts = [[0_u32; 2]; 2];
    for event in events.iter().filter(|event| event["rule"] == "all") {
        let time: Timestamp = serde_json::from_value(event["time"].clone()).unwrap();
        let at = Duration::from_millis(time.unix_ms() as u64);
        let is_defective = truth(&scene, at, event) == "defective";
        counts[usize::from(is_defective)][usize::from(event["verdict"] != "good")] += u32::from(at > TAUGHT_FOR);
    }
    println!("passed and rejected: good parts {:?}, defective parts {:?}", counts[0], counts[1]);
    let [rejected, found] = counts.map(|[passed, rejected]| f64::from(rejected) / f64::from(passed + rejected));
    assert!(rejected < 0.02 && found >= 0.9);
}

/// The label of the part whose middle is nearest to that of the event's box.
fn truth(scene: &Conveyor, at: Duration, event: &Value) -> &'static str {
    let middle = |[x1, y1, x2, y2]: [f32; 4]| [x1.midpoint(x2), y1.midpoint(y2)];
    let [x, y] = middle(serde_json::from_value(event["box"].clone()).unwrap());
    let away = |[part_x, part_y]: [f32; 2]| (part_x - x).hypot(part_y - y) as u32;
    scene.parts(at).into_iter().min_by_key(|part| away(middle(part.bounds.into()))).unwrap().label
}
