//! `linewatch teach`, and the models that it writes.

mod accuracy;
mod fixtures;

use std::fs;
use std::net::TcpListener;
use std::path::Path;
use std::process::Command;

use linewatch_core::anomaly::HeatMap;
use serde_json::{Value, json};
use tempfile::TempDir;

use self::fixtures::{HEIGHT, SPOT, WIDTH, part, write_parts, write_picture};
use super::{assert_fails, linewatch, succeed};

/// A folder with both backbones, 16 good parts in `good` and two defective ones in `bad`.
fn site() -> TempDir {
    let site = TempDir::new().unwrap();
    fixtures::write_resnet(&site.path().join("resnet.safetensors"));
    fixtures::write_dinov2(&site.path().join("dino.safetensors"));
    write_parts(&site.path().join("good"), 0..16, false);
    write_parts(&site.path().join("bad"), 20..22, true);
    site
}

fn teach(site: &Path, arguments: &str) -> Command {
    let mut command = linewatch(site);
    command.args(["teach", "--json"]).args(arguments.split(' '));
    for (option, usual) in
        [("--device", "cpu"), ("--out", "part.onnx"), ("--backbone", "dino.safetensors"), ("--size", "112")]
    {
        if !arguments.contains(option) {
            command.args([option, usual]);
        }
    }
    command
}

fn report(site: &Path, arguments: &str) -> Value {
    serde_json::from_str(&succeed(&mut teach(site, arguments))).unwrap()
}

fn json_lines(command: &mut Command) -> Vec<Value> {
    succeed(command).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn detect(site: &Path, arguments: &str) -> Vec<Value> {
    json_lines(linewatch(site).args(["detect", "--model", "part.onnx", "--device", "cpu"]).args(arguments.split(' ')))
}

/// Checks that the model scores each known defect as the report said, and that it shows the spot.
fn assert_finds_the_spots(report: &Value, lines: &[Value]) {
    assert_eq!(lines.len(), 2);
    for line in lines {
        let said = report["defects"].as_array().unwrap().iter().find(|it| it["picture"] == line["picture"]).unwrap();
        let scores = [said, &line["anomaly"]].map(|it| it["score"].as_f64().unwrap());
        assert!(scores[1] > 0.5 && (scores[0] - scores[1]).abs() < 0.01, "{scores:?}");
        let maps: Vec<HeatMap> = serde_json::from_value(line["heat_maps"].clone()).unwrap();
        let heat =
            |[x, y]: [usize; 2]| maps.iter().filter_map(|it| it.score_at(x as f32, y as f32)).fold(0.0, f32::max);
        let points = (0..WIDTH * HEIGHT).step_by(7).map(|at| [at % WIDTH, at / WIDTH]);
        let peak = maps.iter().map(HeatMap::peak).fold(0.0, f32::max);
        // Random weights spread a defect widely, so the middle of what is hottest counts.
        let hot: Vec<_> = points.filter(|point| heat(*point) > peak - 0.1).collect();
        let miss = |axis: usize| (hot.iter().map(|point| point[axis]).sum::<usize>() / hot.len()).abs_diff(SPOT[axis]);
        assert!(peak > 0.5 && miss(0).max(miss(1)) <= 48, "{maps:?}");
    }
}

#[test]
fn a_model_of_either_backbone_passes_good_parts_and_shows_where_a_defect_is() {
    let site = site();
    let site = site.path();
    write_parts(&site.join("later"), 30..38, false);
    for backbone in ["resnet", "dino"] {
        let report = report(site, &format!("good --defects bad --backbone {backbone}.safetensors"));
        assert_eq!([&report["parts"], &report["limit"]], [&json!(16), &json!(0.5)]);
        let lines = detect(site, "bad later");
        assert_finds_the_spots(&report, &lines[..2]);
        let passed = lines[2..].iter().filter(|line| line["anomaly"]["ok"] == true && line["heat_maps"].is_null());
        assert!(passed.count() >= 7, "{backbone}: {lines:?}");
    }
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_teaching_gives_a_model_that_scores_alike_on_both_engines() {
    let site = site();
    for backbone in ["resnet", "dino"] {
        let report =
            report(site.path(), &format!("good --defects bad --backbone {backbone}.safetensors --device cuda"));
        assert_finds_the_spots(&report, &detect(site.path(), "bad"));
        let on_the_gpu = ["detect", "--model", "part.onnx", "--device", "cuda", "--batch", "2", "bad"];
        assert_finds_the_spots(&report, &json_lines(linewatch(site.path()).args(on_the_gpu)));
    }
}

#[test]
fn a_region_is_taught_in_the_tiles_that_it_is_judged_in_and_the_memory_is_bounded() {
    let site = site();
    let tiling = "--region 0.1,0,1,1 --tile 128";
    let report = report(site.path(), &format!("good --defects bad --any-angle {tiling}"));
    assert!(report["memory"] == 8192 && report["patches"].as_u64() > Some(12_000), "{report}");
    assert_finds_the_spots(&report, &detect(site.path(), &format!("bad {tiling}")));
}

#[test]
fn what_does_not_belong_in_the_folder_is_named_and_an_odd_part_can_be_left_out() {
    let site = site();
    let good = site.path().join("good");
    write_parts(&good, 40..41, true);
    fs::copy(good.join("3.jpg"), good.join("copy.jpg")).unwrap();
    fs::write(good.join("notes.txt"), "shift B").unwrap();
    fs::write(good.join("broken.jpg"), "not a picture").unwrap();
    let output = teach(site.path(), "good --defects bad --drop-odd").output().unwrap();
    let log = String::from_utf8_lossy(&output.stderr);
    assert!(
        ["notes.txt", "broken.jpg", "copy.jpg", "learning pictures: 19 of 19"].iter().all(|it| log.contains(it)),
        "{log}"
    );
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!([&report["odd"][0], &report["repeated"]], [&json!("40.jpg"), &json!(["copy.jpg"])]);
    assert_finds_the_spots(&report, &detect(site.path(), "bad"));
}

#[test]
fn a_moved_limit_is_in_the_model() {
    let site = site();
    let report = report(site.path(), "good --limit 0.02 --count 8");
    assert_eq!([&report["parts"], &report["limit"]], [&json!(8), &json!(0.02)]);
    write_parts(&site.path().join("later"), 30..31, false);
    assert_eq!(detect(site.path(), "later")[0]["anomaly"]["ok"], false);
}

#[test]
fn a_video_gives_each_view_once() {
    let site = site();
    fixtures::write_video(&site.path().join("good.y4m"), 0..12);
    let count = |arguments| report(site.path(), arguments)["good"].as_array().unwrap().len();
    // Two neighbours may have their stripes in the same place.
    assert!((10..=12).contains(&count("good.y4m")));
    assert_eq!(count("good.y4m --count 5"), 5);
    fixtures::write_video(&site.path().join("still.y4m"), 0..1);
    assert_fails(&mut teach(site.path(), "still.y4m"), 2, &["too few", "found 1"]);
}

#[test]
fn a_cameras_objects_are_taught_and_then_get_verdicts() {
    let site = site();
    let config = "[model]\npath = 'builtin:conveyor'\ndevice = 'cpu'\n[models.part]\npath = 'part.onnx'\ndevice = 'cpu'\n\
                  [[camera]]\nname = 'belt'\nsource = 'builtin:conveyor'\nfps = 10\nclassifier = 'part'\n\
                  classify = ['washer']\n[[camera.line]]\nname = 'gate'\npoints = [[0.5, 0.0], [0.5, 1.0]]\n";
    fs::write(site.path().join("cell.toml"), config).unwrap();
    let report = report(site.path(), "--config cell.toml --label Washer --count 6");
    let is_a_washer = |it: &Value| it["picture"].as_str().unwrap().starts_with("washer ");
    assert!(report["parts"] == 6 && report["good"].as_array().unwrap().iter().all(is_a_washer), "{report}");
    let events = json_lines(linewatch(site.path()).args(["replay", "--config", "cell.toml", "--seconds", "6"]));
    let washers: Vec<_> = events.iter().filter(|event| event["label"] == "washer").collect();
    assert!(!washers.is_empty() && washers.iter().all(|event| event["verdict"] == "good"), "{events:?}");
    assert_fails(&mut teach(site.path(), "--config cell.toml --label waser"), 2, &["waser", "washer"]);
    assert_fails(&mut teach(site.path(), "--config cell.toml --label gear --seconds 0"), 2, &["too few objects"]);
}

#[test]
fn bad_input_is_explained_and_leaves_the_old_model() {
    let site = site();
    let site = site.path();
    fs::write(site.join("part.onnx"), "old").unwrap();
    write_picture(&site.join("wide/wide.jpg"), [WIDTH, HEIGHT / 2], &part(0, false)[..3 * WIDTH * HEIGHT / 2]);
    for (arguments, words) in [
        ("bad", &["too few", "found 2", "16 or more"][..]),
        ("good wide", &["mixed shapes", "256x192", "wide.jpg is 256x96", "--stretch"]),
        ("good --backbone good/0.jpg", &["0.jpg", "safetensors"]),
        ("good --backbone vgg", &["no backbone vgg", "dinov2-small"]),
        ("good --out nowhere/part.onnx", &["nowhere", "cannot be written"]),
        ("good --out good/0.jpg", &[".onnx"]),
        ("good --model part.onnx", &["this is the detector"]),
        ("good --label gear", &["needs a detector"]),
        ("good --size 5000", &["112 to 672"]),
        ("good --limit NaN", &["0.01 to 0.99"]),
    ] {
        assert_fails(&mut teach(site, arguments), 2, words);
    }

    let hub = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut command = teach(site, "good --backbone resnet18");
    command.env("HF_ENDPOINT", format!("http://{}", hub.local_addr().unwrap())).env("NO_PROXY", "*");
    std::thread::spawn(move || hub.incoming().for_each(drop));
    assert_fails(command.env_remove("HF_TOKEN"), 1, &["cannot be reached", "model pull resnet18", "--backbone"]);
    assert_eq!(fs::read(site.join("part.onnx")).unwrap(), b"old");
}
