//! `bench` and `size`: their results' form and their refusals, not their figures.

use serde_json::Value;

use super::{assert_fails, linewatch, succeed};

const LOAD: [&str; 5] = ["size", "--cameras", "8", "--fps", "30"];

#[test]
fn size_takes_a_latency_or_measures_a_model() {
    let folder = tempfile::tempdir().unwrap();
    let size = |source: [&str; 2]| -> Value {
        serde_json::from_str(&succeed(linewatch(folder.path()).args(LOAD).args(source).arg("--json"))).unwrap()
    };
    let given = size(["--latency-ms", "2"]);
    assert_eq!(given["fits"], true);
    assert_eq!((given["required_per_s"].as_f64(), given["capacity_per_s"].as_f64()), (Some(240.0), Some(500.0)));
    assert!(size(["--model", "builtin:conveyor"])["capacity_per_s"].as_f64() > Some(0.0));
    assert_fails(linewatch(folder.path()).args(LOAD), 2, &["--latency-ms", "--model"]);
}

#[test]
fn bench_treats_a_cuda_engine_that_cannot_start_as_run_does() {
    let folder = tempfile::tempdir().unwrap();
    // Where there is a GPU, it is the compiler that is missing.
    let bench = |device| {
        let mut command = linewatch(folder.path());
        command.env("LINEWATCH_NVRTC", "/absent").args(["bench", "--seconds", "0.01", "--json", "--device", device]);
        command
    };
    let report: Value = serde_json::from_str(&succeed(&mut bench("auto"))).unwrap();
    assert!(report["batches"][0]["frames_per_s"].as_f64() > Some(0.0), "{report}");
    assert_fails(&mut bench("cuda"), 2, &[]);
}
