//! `linewatch check`, and the configurations that the manual shows.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use linewatch_tests::files;
use serde_json::Value;

use crate::cell::{GATE, MODEL, belt, linewatch, refusal};

fn source_file(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(path)
}

#[test]
fn a_good_file_is_summed_up_without_its_password() {
    let output =
        linewatch(&["check"], &format!("{MODEL}[[camera]]\nname = 'a'\nsource = 'rtsp://u:hunter2@cam/'\n{GATE}"));
    let summary = String::from_utf8_lossy(&output.stdout);
    assert!(
        output.status.success() && summary.contains("0 zones, 1 line") && !summary.contains("hunter2"),
        "{output:?}"
    );
}

#[test]
fn the_changes_from_the_page_are_judged_with_the_file() {
    let dir = tempfile::tempdir().unwrap();
    let file = dir.path().join("linewatch.toml");
    let written = "[node]\nstate_dir = '.'\n[model]\npath = 'replaced.onnx'\n";
    let changed = format!("{}{}{GATE}", written.replace("replaced.onnx", "builtin:conveyor"), belt("belt"));
    let base = serde_json::json!({"config_file": file, "text": written});
    let record = serde_json::json!({"version": 1, "in_place_of": written, "text": changed, "base": base});
    fs::write(dir.path().join("kept-config.json"), record.to_string()).unwrap();
    fs::write(&file, format!("{written}score = 0.4\n")).unwrap();
    for (options, cameras) in [(&[][..], "with 1 camera"), (&["--file-only"][..], "with 0 cameras")] {
        let mut command = Command::new(files::program("linewatch"));
        let output = command.arg("check").args(options).arg("--config").arg(&file).output().unwrap();
        assert!(String::from_utf8_lossy(&output.stdout).contains(cameras), "{output:?}");
    }
}

#[test]
fn a_mistyped_url_is_refused_without_its_password_in_a_file_and_on_the_command_line() {
    let root = tempfile::tempdir().unwrap();
    for url in ["rtsp//admin:hunter2@127.0.0.1/s", "admin:hunter2@127.0.0.1/s", "https:/127.0.0.1/a?token=hunter2"] {
        let camera = format!("{MODEL}[[camera]]\nname = 'a'\nsource = '{url}'\n");
        let mut outputs = [camera, format!("[model]\npath = '{url}'\n")].map(|it| linewatch(&["check"], &it)).to_vec();
        for arguments in [
            &["update", "--root", root.path().to_str().unwrap(), "install", url][..],
            &["detect", "--device", "cpu", "--model", url, "builtin:conveyor"],
            &["detect", "--score", url],
            &["model", "pull", url],
            &["check", url],
        ] {
            outputs.push(Command::new(files::program("linewatch")).args(arguments).output().unwrap());
        }
        for output in outputs {
            assert!(output.status.code() == Some(2) && !format!("{output:?}").contains("hunter2"), "{output:?}");
        }
    }
}

#[test]
fn mistakes_in_the_file_and_in_what_it_names_come_together() {
    let clip = "[[camera]]\nname = 'a'\nsource = 'absent.mp4'\n";
    let config = format!("{MODEL}{}prio = 2\n{GATE}labels = ['gaer']\n{clip}", belt("a"));
    let message = refusal(&linewatch(&["check"], &config));
    for words in
        ["has 4 mistakes", "line 9: unknown key", "line 13: the model has no label", "line 15: two", "line 16: "]
    {
        assert!(message.contains(words), "{message}");
    }
    assert!(refusal(&linewatch(&["check", "--file-only"], &config)).contains("has 2 mistakes"));
}

/// A whole configuration around an excerpt. Keys that come before any table are a camera's.
fn completed(excerpt: &str) -> String {
    let model = if excerpt.contains("[model]") { "" } else { MODEL };
    let first = excerpt.lines().map(str::trim_start).find(|line| !line.starts_with('#')).unwrap();
    let needs_camera = !first.starts_with('[') || first.starts_with("[[camera.");
    let camera = if needs_camera { "[[camera]]\nname = 'a'\nsource = 'rtsp://camera.example/'\n" } else { "" };
    format!("{model}{camera}{excerpt}")
}

fn pages_under(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let files = paths.flat_map(|path| if path.is_dir() { pages_under(&path) } else { vec![path] });
    files.filter(|file| file.extension().is_some_and(|it| it == "md")).collect()
}

#[test]
fn the_example_and_the_manuals_excerpts_are_valid() {
    let example = source_file("examples/linewatch.toml");
    let mut configs = vec![(fs::read_to_string(&example).unwrap(), example)];
    for page in pages_under(&source_file("docs")).into_iter().chain([source_file("README.md")]) {
        let text = fs::read_to_string(&page).unwrap();
        let excerpts = text.split("```toml\n").skip(1).map(|rest| rest.split("```").next().unwrap().trim_start());
        // An excerpt of another file starts with a comment that gives its path. A patch is no whole configuration.
        let ours = excerpts.filter(|excerpt| !excerpt.starts_with("# /") && !excerpt.starts_with("# A patch"));
        configs.extend(ours.map(|excerpt| (completed(excerpt), page.clone())));
    }
    assert!(configs.len() >= 10);
    for (config, page) in configs {
        let output = linewatch(&["check", "--file-only"], &config);
        assert!(output.status.success(), "{}: {}", page.display(), String::from_utf8_lossy(&output.stderr));
    }
}

#[test]
fn the_published_schema_is_the_programs() {
    let printed = Command::new(files::program("linewatch")).args(["check", "--schema"]).output().unwrap().stdout;
    let file = "examples/linewatch.schema.json";
    let read = |json: &[u8]| serde_json::from_slice::<Value>(json).unwrap();
    assert!(read(&printed) == read(&fs::read(source_file(file)).unwrap()), "run: linewatch check --schema > {file}");
    assert_eq!(read(&printed)["required"], serde_json::json!(["model"]));
}
