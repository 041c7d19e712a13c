//! The configuration as people write it, rightly and wrongly.

#![allow(clippy::unwrap_used, reason = "a test helper fails by panicking")]

use std::path::Path;

use linewatch_core::config::node::NodeConfig;
use linewatch_core::config::{Config, ConfigError, decode_text, parse_and_check};

const CLEAN: &str = r#"[node]
id = "Zelle Süd"
state_dir = "état/cell 7"

[model]
path = "parts.onnx"
device = "cpu"
score = 0.25

[[camera]]
name = "entrée 1"
source = "clips/a b.mp4"
fps = 15
priority = 2

[[camera.zone]]
name = "table"
points = [[0.4, 0.0], [0.8, 0.0], [0.8, 1.0], [0.4, 1.0]]
labels = ["person"]
anchor = "center"
"#;

fn parse(text: &str) -> Result<Config, ConfigError> {
    Config::parse(text, Path::new("/etc/linewatch"))
}

#[track_caller]
fn edited(edits: &[(&str, &str)]) -> String {
    edits.iter().fold(CLEAN.into(), |text: String, (old, new)| {
        assert!(text.contains(old), "{old}");
        text.replacen(old, new, 1)
    })
}

#[test]
fn paths_are_relative_to_the_file() {
    let config = parse(CLEAN).unwrap();
    assert_eq!(config.node.state_dir, Path::new("/etc/linewatch/état/cell 7"));
    assert_eq!(config.model.path, Path::new("/etc/linewatch/parts.onnx"));
    assert_eq!((config.cameras[0].name.as_str(), config.cameras[0].fps), ("entrée 1", 15.0));
}

#[test]
fn every_encoding_and_line_ending_reads_the_same() {
    let windows = CLEAN.replace('\n', "\r\n");
    let utf16 = |text: &str, unit: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(unit).collect();
    let files: [Vec<u8>; 4] = [
        format!("\u{feff}{windows}").into(),
        CLEAN.replace('\n', "\r").into(),
        utf16(&format!("\u{feff}{windows}"), u16::to_le_bytes),
        utf16(&format!("\u{feff}{windows}"), u16::to_be_bytes),
    ];
    for bytes in files {
        assert_eq!(parse(&decode_text(&bytes).unwrap()), parse(CLEAN));
    }
    assert!(decode_text(b"id = '\xea\xe0\xec\xe5\xf0\xe0'").unwrap_err().contains("save it as UTF-8"));
    assert_eq!(parse(&format!("\u{feff}{CLEAN}")), parse(CLEAN));
}

#[test]
fn a_file_in_a_code_page_is_refused_by_name_and_line() {
    let file = tempfile::NamedTempFile::new().unwrap().into_temp_path();
    std::fs::write(&file, CLEAN.chars().map(|c| c as u8).collect::<Vec<_>>()).unwrap();
    let expected = format!("{}: line 2 is not valid text: save it as UTF-8", file.display());
    assert_eq!(Config::load(&file).unwrap_err().to_string(), expected);
}

#[test]
fn other_spellings_of_the_same_value_read_the_same() {
    for edit in [
        ("fps = 15", "fps = 15.0"),
        ("fps = 15", "fps = \"15\""),
        ("priority = 2", "priority = 2.0"),
        ("[0.8, 1.0]", "[0.8, 1]"),
        ("\"cpu\"", "\"CPU\""),
        ("\"center\"", "\"Centre\""),
        ("[\"person\"]", "\"person\""),
        ("[[camera]]", "[camera]"),
    ] {
        assert_eq!(parse(&edited(&[edit])), parse(CLEAN), "{edit:?}");
    }
}

#[test]
fn a_setting_with_several_forms_takes_each() {
    for password in ["'x'", "1234", "{ file = 'x' }", "{ credential = 'x' }"] {
        let camera = format!("'rtsp://camera.example'\nusername = 'u'\npassword = {password}");
        assert!(parse(&edited(&[("\"clips/a b.mp4\"", &camera)])).unwrap().cameras[0].password.is_some());
    }
}

#[test]
fn each_mistake_is_named_once_with_its_line() {
    for (old, new, line, words) in [
        ("priority", "priorty", 14, "unknown key `priorty`: did you mean `priority`?"),
        ("source", "sorce", 12, "did you mean `source`?"),
        ("fps", "FPS", 13, "did you mean `fps`?"),
        ("[model]", "[modle]", 5, "did you mean `model`?"),
        ("camera.zone", "camera.zones", 16, "did you mean `zone`?"),
        ("camera.zone", "zone", 16, "[[camera.zone]]"),
        ("anchor = \"center\"", "min_fps = 5", 20, "it belongs under [[camera]]"),
        ("score", "budget_w", 8, "it belongs under [power]"),
        ("[0.4, 0.0]", "0.4", 18, "an item of `points` must be a list"),
        ("fps", "wxyz", 13, "the keys here are"),
        ("\"table\"", "“table”", 17, "curly quotes"),
        ("\"table\"", "\"table”", 17, "curly quotes"),
        ("0.25", "0,25", 8, "decimal comma"),
        ("0.25", "\"0,25\"", 8, "decimal comma"),
        ("[0.4, 0.0]", "[0,4, 0,0]", 18, "decimal comma"),
        ("fps = 15", "fps\u{a0}= 15", 13, "non-breaking"),
        ("parts.onnx", "C:\\Users\\parts.onnx", 6, "single quotes"),
        ("0.25", "25", 8, "0 to 1"),
        ("fps = 15", "fps = 0", 13, "`fps` must be at least 0.01 and at most 1000, not 0"),
        ("fps = 15", "fps = nan", 13, "ordinary number"),
        ("fps = 15", "fps = true", 13, "`fps` must be a number"),
        ("priority = 2", "priority = 2.5", 14, "whole number"),
        ("\"center\"", "\"top\"", 20, "`center`"),
        ("source = \"clips/a b.mp4\"\n", "", 10, "needs `source`"),
        ("entrée 1", "in/out", 11, "\"in/out\" contains '/'"),
        ("Zelle Süd", "#7", 2, "contains '#'"),
        (", [0.8, 1.0], [0.4, 1.0]", "", 18, "zone \"table\" needs 3 to 128 points, not 2"),
        ("[0.8, 1.0]", "[640, 480]", 18, "zone \"table\" has the point [640, 480]"),
        ("[0.8, 1.0], [0.4, 1.0]", "[0.4, 1.0], [0.8, 1.0]", 18, "edges of zone \"table\" cross"),
        ("[0.8, 1.0], [0.4, 1.0]", "[0.9, 0.0]", 18, "no area"),
        ("[[camera]]", "[[camera]]\nname='entrée 1'\nsource='b'\n[[camera]]", 14, "two cameras are named \"entrée 1\""),
        ("[[camera.z", "[[camera.line]]\nname='table'\npoints=[[0,0],[1,1]]\n[[camera.z", 17, "two rules named"),
    ] {
        let error = parse(&edited(&[(old, new)])).unwrap_err();
        let is_right = error.mistakes[0].line == Some(line) && error.mistakes[0].message.contains(words);
        assert!(is_right && error.mistakes.len() == 1, "{new}: {error}");
    }
}

#[test]
fn mistakes_of_syntax_type_and_meaning_are_all_reported_at_once() {
    let edits = [
        ("\"cpu\"", "\"npu\""),
        ("0.25", "0,25"),
        ("entrée 1", "a+b"),
        ("fps = 15", "fsp = -1"),
        ("[0.8, 1.0]", "[8, 10]"),
    ];
    let error = parse(&edited(&edits)).unwrap_err();
    assert_eq!(error.mistakes.iter().filter_map(|it| it.line).collect::<Vec<_>>(), [7, 8, 11, 13, 13, 18], "{error}");
    assert!(error.to_string().contains("    8 | score = 0,25"), "{error}");
}

#[test]
fn a_broken_table_does_not_shift_the_lines_of_those_after_it() {
    let text = edited(&[("[[camera]]", "[[camera]]\nname = 'sourceless'\n[[camera]]"), ("entrée 1", "a+b")]);
    assert_eq!(parse(&text).unwrap_err().mistakes.iter().filter_map(|it| it.line).collect::<Vec<_>>(), [10, 13]);
}

#[test]
fn a_label_that_the_model_lacks_is_refused_by_name() {
    let check = |classes: [&str; 2]| {
        let classes = classes.map(Into::into);
        parse_and_check(CLEAN, Path::new("/"), |config: &Config, problems| {
            config.check_labels(|_| Some(&classes), problems)
        })
    };
    assert!(check(["Person", "car"]).is_ok());
    assert!(
        check(["persons", "car"]).unwrap_err().to_string().contains("line 19: the model has no label \"person\": did")
    );
    assert!(check(["nut", "bolt"]).unwrap_err().to_string().contains("it has nut, bolt"));
}

#[test]
fn no_message_repeats_a_password() {
    for line in [
        "source = \"rtsp://admin:hunter2@camera/stream",
        "source = \"rtps://admin:hunter2@camera/stream\"",
        "source = \"rtps://admin:pass hunter2?@camera/stream\"",
        "source = “http://camera/video?key=hunter2”",
        "source = 'rtsp://c'\npassword = hunter2",
        "source = 'rtsp://c'\npassword = \"hunter2@x",
        "source = 'rtsp://c'\npassword = 'hunter2'",
        "source = 'rtsp://c'\npassword = ['hunter2']",
        "source = 'rtsp://c'\nkennwort = 'hunter2'",
        "source = 'rtsp://c'\nPASWORD: 'hunter2'",
    ] {
        let error = parse(&edited(&[("source = \"clips/a b.mp4\"", line)])).unwrap_err();
        assert!(!format!("{error} {error:?}").contains("hunter2"), "{error}");
    }
}

#[test]
fn limits_refuse_with_their_figure() {
    let cameras: String = (0..64).map(|n| format!("[[camera]]\nname = 'c{n}'\nsource = 'a.mp4'\n")).collect();
    assert!(parse(&format!("{CLEAN}{cameras}")).unwrap_err().to_string().contains("at most 64 cameras, not 65"));
    assert!(parse(&"#".repeat(2 << 20)).unwrap_err().to_string().contains("1 MiB"));
    assert!(parse(&format!("a = {}", "[".repeat(100_000))).is_err());
    assert!(Config::load(Path::new("/dev/zero")).unwrap_err().to_string().contains("1 MiB"));
}

#[test]
fn a_flood_of_mistakes_is_refused_before_anything_that_it_names_is_checked() {
    let unknown_keys: String = (0..24_000).map(|n| format!("k{n} = 1\n")).collect();
    let on_one_line = format!("labels = [{}]", "true,".repeat(50_000));
    for flood in [unknown_keys, on_one_line, "=\n".repeat(50_000)] {
        let text = format!("[model]\npath = 'a.onnx'\n{flood}");
        let error = parse_and_check(&text, Path::new("/"), |_: &Config, _| panic!("it was checked")).unwrap_err();
        assert!((1..=50).contains(&error.mistakes.len()), "{error}");
    }
}

#[test]
fn the_state_folder_is_found_in_a_broken_file() {
    let text = edited(&[("\"Zelle Süd\"", "“x"), ("[model]", "[model")]);
    assert_eq!(NodeConfig::salvage_state_dir(&text, Path::new("/etc")), Path::new("/etc/état/cell 7"));
}

#[test]
fn damaged_files_give_a_result_or_a_mistake_and_never_a_panic() {
    let pieces =
        ["\"", "[", "]", "=", "\n", ",", ".", "{", "é", "@", "//", "pw ", "1e999", "-", "\\", "[[camera]]\n", "\0"];
    let mut random = fastrand::Rng::with_seed(9);
    for _ in 0..1500 {
        let mut text = CLEAN.to_owned();
        for _ in 0..random.usize(1..5) {
            let start = text.floor_char_boundary(random.usize(..=text.len()));
            let end = text.floor_char_boundary(start + random.usize(..8));
            text.replace_range(start..end, random.choice(pieces).unwrap());
        }
        if let Err(error) = parse(&text) {
            assert!(!error.mistakes.is_empty(), "{text}");
            assert!(error.mistakes.iter().all(|it| it.line <= Some(text.lines().count())), "{error}\n{text}");
        }
    }
}
