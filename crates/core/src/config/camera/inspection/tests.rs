use std::path::Path;
use std::sync::Arc;

use super::*;
use crate::config::remote::vet_config;

const TEXT: &str = "[model]\npath = 'builtin:conveyor'\n[[camera]]\nname = 'packer'\nsource = 'rtsp://camera.example/a'\n\
    [[camera.zone]]\nname = 'nest'\npoints = [[0, 0], [1, 0], [1, 1]]\n\
    [[camera.inspection]]\nname = 'six-pack'\ntrigger = 'command'\nexpect = { bottle = 6 }\n";

fn read(text: &str) -> Result<Config, String> {
    let classes = [Arc::from("bottle"), Arc::from("crate")];
    let labels = |config: &Config, problems: &mut Problems| config.check_labels(|_| Some(&classes), problems);
    crate::config::parse_and_check(text, Path::new("/site"), labels).map_err(|error| error.to_string())
}

#[test]
fn every_form_of_trigger_and_amount_is_read_and_written_back() {
    for (trigger, origin) in [
        ("'command'", Origin::Command),
        ("'Modbus'", Origin::Modbus),
        ("{ gpio = 'PAC.06' }", Origin::Gpio),
        ("{ gpio = 'PAC.06', edge = 'falling', debounce_ms = 0 }", Origin::Gpio),
        ("{ rule = 'nest' }", Origin::Rule),
    ] {
        let further = "[[camera.inspection.check]]\nzone = 'nest'\nexpect = { Crate = [1, '2'] }";
        let config = read(&(TEXT.replace("'command'", trigger) + further + "\n[modbus]")).unwrap();
        let inspection = config.inspection("packer", "six-pack").unwrap();
        assert_eq!(inspection.trigger.origin(), origin);
        let ranges: Vec<_> = inspection.checks().flat_map(|check| check.expect.values()).map(|it| it.range()).collect();
        assert_eq!(ranges, [6..=6, 1..=2]);
        assert_eq!(&serde_json::from_value::<InspectionConfig>(serde_json::json!(inspection)).unwrap(), inspection);
    }
}

#[test]
fn each_mistake_is_named() {
    let expect = "expect = { bottle = 6 }";
    for (from, to, expected) in [
        ("'command'", "'button'", "a trigger is \"command\""),
        ("'command'", "'gpio'", "{ gpio = \"LINE\" }"),
        ("'command'", "{ gpio = ' ' }", "name is empty"),
        ("'command'", "{ rule = 'nets' }", "did you mean \"nest\""),
        ("'six-pack'", "'nest'", "two rules named \"nest\""),
        ("bottle = 6", "botle = 6", "did you mean \"bottle\""),
        ("bottle = 6", "bottle = -1", "at least 0"),
        ("bottle = 6", "bottle = [6, 5]", "backwards"),
        ("bottle = 6", "bottle = [6]", "needs 2 values"),
        ("bottle = 6", "bottle = 6, Bottle = 5", "expected twice"),
        (expect, "expcet = { bottle = 6 }", "did you mean `expect`"),
        (expect, "", "would pass anything"),
        (expect, "[[camera.inspection.check]]", "would pass anything"),
        (expect, "anomaly_limit = 0.5", "gives no anomaly score"),
        (expect, "anomaly_limit = 50", "at most 1"),
        (expect, "zone = 'nest'", "not for what"),
        (expect, "verdicts = ['bottle']", "`classifier`"),
        (expect, "verdicts = ['Unsure']", "cannot pass"),
        (expect, "measure = { bottle = { length = [9, 8] } }", "9 is above 8"),
        (expect, "measure = { cap = { length = [8, 9] } }", "no label \"cap\""),
        ("6 }", "6 }\nzone = 'gate'", "no zone named \"gate\""),
        ("6 }", "6 }\ninside = 'case'", "no label \"case\""),
        ("6 }", "6 }\ndeadline_ms = 0", "at least 10"),
        ("6 }", "6 }\ndelay_ms = 200", "less than deadline_ms"),
        ("6 }", "6 }\ndelay_ms = -20", "frame_per_part"),
        ("/a'", "/a'\nframe_per_part = true\nmin_fps = 2", "no lowest rate"),
        ("'rtsp://camera.example/a'", "'a.mp4'\nframe_per_part = true", "only to live cameras"),
    ] {
        let error = read(&TEXT.replace(from, to)).unwrap_err();
        assert!(error.contains(expected), "{to}: {error}");
    }
}

#[test]
fn an_anomaly_model_is_asked_only_for_its_score() {
    let read = |check: &str| {
        let text = "[model]\npath = 'a.onnx'\n[[camera]]\nname = 'a'\nsource = 'a.mp4'\n\
            [[camera.inspection]]\nname = 'surface'\ntrigger = 'command'\n";
        let labels = |config: &Config, problems: &mut Problems| config.check_labels(|_| Some(&[]), problems);
        crate::config::parse_and_check(&format!("{text}{check}"), Path::new("/site"), labels)
            .map_err(|it| it.to_string())
    };
    read("anomaly_limit = 0.5").unwrap();
    assert!(read("").unwrap_err().contains("anomaly_limit = 0.5"));
    assert!(read("expect = { scratch = 0 }").unwrap_err().contains("finds no objects"));
}

#[test]
fn a_command_can_tune_a_wired_inspection_but_not_change_its_wiring() {
    let with = |trigger: &str| TEXT.replace("'command'", trigger);
    let vet = |running: &str, sent: &str| {
        vet_config(sent, running, &read(running).unwrap(), Path::new("/site/linewatch.toml")).map(drop)
    };
    let served = format!("{TEXT}[modbus]");
    let gpio = with("{ gpio = 'PAC.06' }");
    vet(&gpio, &gpio.replace("bottle = 6", "bottle = 4")).unwrap();
    vet(TEXT, &with("{ rule = 'nest' }")).unwrap();
    for (running, sent) in [
        (served.as_str(), with("'modbus'")),
        (TEXT, gpio.clone()),
        (&gpio, TEXT.into()),
        (&gpio, with("{ gpio = 'PQ.06' }")),
        (&gpio, with("{ gpio = 'PAC.06', edge = 'falling' }")),
        (&gpio, gpio.replace("six-pack", "four-pack")),
        (&gpio, gpio.replace("packer", "other")),
        (&gpio, "camera = []\n[model]\npath = 'builtin:conveyor'".into()),
    ] {
        assert!(vet(running, &sent).unwrap_err().contains("wiring"), "{sent}");
    }
}
