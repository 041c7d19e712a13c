//! `linewatch model inspect`.

use serde_json::Value;

use super::{linewatch, succeed};

#[test]
fn explains_the_built_in_model_as_text_and_json() {
    let folder = tempfile::tempdir().unwrap();
    let inspect =
        |more: &[&str]| succeed(linewatch(folder.path()).args(["model", "inspect", "builtin:conveyor"]).args(more));
    let report: Value = serde_json::from_str(&inspect(&["--json", "--channels", "BGR"])).unwrap();
    assert_eq!(report["channels"], "bgr");
    assert!(report["gflop"].as_f64().unwrap() > 0.0);
    let cpu = report["engines"].as_array().unwrap().iter().find(|engine| engine["device"] == "cpu").unwrap();
    assert_eq!(cpu["works"], true);

    let text = inspect(&["--device", "cpu"]);
    let size = format!("{}x{}", report["input_size"][0], report["input_size"][1]);
    for fact in [report["family"].as_str().unwrap(), report["labels"][0].as_str().unwrap(), &size, "works"] {
        assert!(text.contains(fact), "{fact} is not in {text}");
    }
}
