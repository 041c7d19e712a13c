//! `linewatch status --root`. Unless a test says otherwise, its figures were captured on real boards.

use std::fs;

use linewatch_tests::files::test_data;
use linewatch_tests::jetson::{GPU_MAX, Jetson, MODE_STATUS, linewatch};
use rustix::fs::{CWD, Mode, mkfifoat};
use serde_json::{Value, json};
use tempfile::TempDir;

const NANO: [(&str, u32); 3] = [("VDD_IN", 12_479), ("VDD_CPU_GPU_CV", 4667), ("VDD_SOC", 2817)];
const AGX: [(&str, u32); 3] = [("VDD_GPU_SOC", 2798), ("VDD_CPU_CV", 799), ("VIN_SYS_5V0", 3315)];
const THOR: [(&str, u32); 3] = [("VDD_GPU", 1962), ("VDD_CPU_SOC_MSS", 5887), ("VIN_SYS_5V0", 5635)];

fn reading<'a>(status: &'a Value, list: &str, name: &str) -> &'a Value {
    let entry = status[list].as_array().unwrap().iter().find(|entry| entry["name"] == name).unwrap();
    &entry[if list == "zones" { "temperature_c" } else { "power_w" }]
}

fn has_problem(status: &Value, words: &str) -> bool {
    status["problems"].to_string().contains(words)
}

#[test]
fn every_module_is_named_from_its_part_and_totals_its_own_rails() {
    for (part, name, rails, watts, throttle_c) in [
        ("p3767-0004", "Orin Nano 4 GB", NANO, 12.479, 99.0),
        ("p3767-0003", "Orin Nano 8 GB", NANO, 12.479, 99.0),
        ("p3767-0005", "Orin Nano 8 GB", NANO, 12.479, 99.0),
        ("p3767-0001", "Orin NX 8 GB", NANO, 12.479, 99.0),
        ("p3767-0000", "Orin NX 16 GB", NANO, 12.479, 99.0),
        ("p3701-0000", "AGX Orin Developer Kit", AGX, 6.912, 99.0),
        ("p3701-0004", "AGX Orin 32 GB", AGX, 6.912, 99.0),
        ("p3701-0005", "AGX Orin 64 GB", AGX, 6.912, 99.0),
        ("p3701-0008", "AGX Orin Industrial", AGX, 6.912, 112.0),
        ("p3834-0000", "Thor T4000", THOR, 13.484, 109.0),
        ("p3834-0008", "Thor T5000", THOR, 13.484, 109.0),
    ] {
        let dir = TempDir::new().unwrap();
        let board = Jetson::bare(&dir, part);
        board.rails("1-0040", &rails);
        board.rails("1-0041", &[("NC", 7), ("VDDQ_VDD2_1V8AO", 500)]);
        board.zone("cpu", 42_625);
        board.zone("tj", 42_718);
        let status = board.status();
        let found = json!([status["module"], status["power_w"], status["temperature_c"], status["throttle_point_c"]]);
        assert_eq!(found, json!([format!("Jetson {name}"), watts, 42.718, throttle_c]));
        assert_eq!(status["rails"].as_array().unwrap().len(), 4);
    }
}

#[test]
fn trees_made_from_each_tegrastats_capture_give_its_figures() {
    for (file, part) in [
        ("orin-nano-8gb.lines", "p3767-0003"),
        ("agx-orin-64gb_2025-07.log", "p3701-0005"),
        ("agx-orin_r39.2.lines", "p3701-0005"),
        ("thor-t5000_r38.4.lines", "p3834-0008"),
    ] {
        let Some(file) = test_data(&format!("boards/tegrastats/{file}")) else { return };
        let text = fs::read_to_string(file).unwrap();
        let words: Vec<_> = text.lines().next().unwrap().split(' ').collect();
        let zones: Vec<(_, f64)> = words
            .iter()
            .filter_map(|word| {
                word.split_once('@').and_then(|(zone, rest)| Some((zone, rest.split_once('C')?.0.parse().ok()?)))
            })
            .collect();
        let rails: Vec<(_, u32)> = words
            .windows(2)
            .filter_map(|pair| Some((pair[0], pair[1].split_once("mW")?.0.parse().ok()?)))
            .take(3)
            .collect();
        let dir = TempDir::new().unwrap();
        let board = Jetson::bare(&dir, part);
        zones.iter().for_each(|(zone, celsius)| board.zone(zone, (celsius * 1000.0).round()));
        board.rails("1-0040", &rails);
        let status = board.status();
        let total: u32 = rails.iter().take(if rails[0].0 == "VDD_IN" { 1 } else { 3 }).map(|rail| rail.1).sum();
        assert_eq!(status["power_w"], f64::from(total) / 1000.0);
        assert_eq!(status["temperature_c"], zones.iter().map(|zone| zone.1).reduce(f64::max).unwrap());
    }
}

#[test]
fn clocks_fan_memory_throttling_and_the_last_reset_are_read() {
    let dir = TempDir::new().unwrap();
    let board = Jetson::orin_nx(&dir);
    for (file, value) in [
        ("sys/class/hwmon/hwmon2/name", "pwmfan"),
        ("sys/class/hwmon/hwmon2/pwm1", "255"),
        ("sys/class/hwmon/hwmon11/name", "pwm_tach"),
        ("sys/class/hwmon/hwmon11/rpm", "5371"),
        ("sys/class/thermal/cooling_device0/type", "hot-surface-alert"),
        ("sys/class/thermal/cooling_device0/cur_state", "1"),
        ("sys/class/thermal/cooling_device1/type", "gpu-throttle-alert"),
        ("sys/class/thermal/cooling_device1/cur_state", "0"),
        ("sys/devices/platform/bus@0/c360000.pmc/reset_reason", "BCCPLEXWDT"),
        ("proc/meminfo", "MemTotal: 8000 kB\nMemFree: 1 kB\nMemAvailable: 2000 kB"),
        ("etc/nv_tegra_release", "# R36 (release), REVISION: 4.3, GCID: 1\n# KERNEL_VARIANT: oot"),
    ] {
        board.put(file, value);
    }
    let status = board.status();
    let expected = json!({
        "power_mode": "MAXN_SUPER", "gpu_clock": {"mhz": 612.0, "max_mhz": 918.0}, "gpu_load_percent": 63.0,
        "fan_percent": 100.0, "fan_rpm": 5371.0, "throttled": false, "overcurrent_events": 0, "reset_reason": "BCCPLEXWDT",
        "memory": {"used_bytes": 6_144_000, "total_bytes": 8_192_000}, "jetson_linux": "36.4.3", "problems": [], "simulated": false,
    });
    expected.as_object().unwrap().iter().for_each(|(key, value)| assert_eq!(&status[key], value, "{key}"));
    board.put("sys/class/thermal/cooling_device1/cur_state", 1);
    assert_eq!(board.status()["throttle_causes"], json!(["gpu-throttle-alert"]));
    let text = String::from_utf8(linewatch(&["status", "--root", board.root.to_str().unwrap()]).stdout).unwrap();
    assert!(text.contains("Throttled     yes: gpu-throttle-alert"), "{text}");
}

#[test]
fn a_zone_that_says_try_again_or_reads_as_offline_is_null_until_it_answers() {
    let dir = TempDir::new().unwrap();
    let board = Jetson::orin_nx(&dir);
    board.zone("cv0", 0);
    let gated = board.zone_folder("cv0").join("temp");
    fs::remove_file(&gated).unwrap();
    // An empty pipe with a writer gives EAGAIN, or hangs a reader that waits.
    mkfifoat(CWD, &gated, Mode::RWXU).unwrap();
    let _writer = fs::File::options().read(true).write(true).open(&gated).unwrap();
    board.zone("gpu", -256_000);
    let status = board.status();
    assert!(reading(&status, "zones", "cv0").is_null() && reading(&status, "zones", "gpu").is_null());
    assert_eq!((&status["temperature_c"], &status["problems"]), (&json!(50.0), &json!([])));
    board.zone("gpu", 61_000);
    assert_eq!(board.status()["temperature_c"], 61.0);
}

#[test]
fn nonsense_is_null_and_reported_and_a_total_with_a_rail_missing_is_no_total() {
    for nonsense in ["999999999", "hot", "NaN", "-9223372036854775809"] {
        let dir = TempDir::new().unwrap();
        let board = Jetson::bare(&dir, "p3701-0005");
        board.rails("1-0040", &AGX);
        board.put("sys/bus/i2c/drivers/ina3221/1-0040/hwmon/hwmon3/curr2_input", nonsense);
        board.zone("cpu", nonsense);
        board.zone("tj", 40_000);
        let status = board.status();
        assert_eq!((&status["temperature_c"], &status["power_w"]), (&json!(40.0), &Value::Null));
        assert!(has_problem(&status, "zone cpu gives") && has_problem(&status, "rail VDD_CPU_CV"), "{status}");
    }
}

#[test]
fn thor_lists_its_input_in_watts_skips_usb_contracts_and_needs_no_load_file() {
    let dir = TempDir::new().unwrap();
    let board = Jetson::bare(&dir, "p3834-0008");
    board.rails("2-0040", &THOR);
    board.put("sys/class/devfreq/gpu-gpc-0/cur_freq", 1_485_000_000);
    for (index, chip, microwatts) in [(4, "ina238", 19_780_000), (5, "ucsi_source_psy_1", 140_000_000)] {
        board.put(format!("sys/class/hwmon/hwmon{index}/name"), chip);
        board.put(format!("sys/class/hwmon/hwmon{index}/power1_input"), microwatts);
    }
    let status = board.status();
    assert_eq!((reading(&status, "rails", "VIN"), status["rails"].as_array().unwrap().len()), (&json!(19.78), 4));
    assert_eq!(
        json!([status["power_w"], status["gpu_clock"]["mhz"], status["gpu_load_percent"]]),
        json!([13.484, 1485.0, null])
    );
}

#[test]
fn the_mode_is_read_without_running_nvpmodel_and_is_unknown_when_none_is_set() {
    let dir = TempDir::new().unwrap();
    let board = Jetson::orin_nx(&dir);
    board.program("nvpmodel", "sleep 600");
    board.put(MODE_STATUS, "pmode:0000 fmode:quiet");
    let status = board.status();
    assert_eq!(status["power_mode"], "15W");
    assert!(has_problem(&status, "15W is not in force: GPU MAX_FREQ is 918000000"), "{status}");
    board.put(GPU_MAX, 612_000_000);
    assert_eq!(board.status()["problems"], json!([]));
    fs::remove_file(board.root.join(MODE_STATUS)).unwrap();
    assert_eq!((board.status()["power_mode"].clone(), board.calls()), (Value::Null, vec![]));
}

#[test]
fn an_unknown_module_is_discovered_and_a_site_can_describe_it() {
    let dir = TempDir::new().unwrap();
    let board = Jetson::bare(&dir, "p9999-0001");
    board.rails("1-0040", &NANO);
    board.zone("cpu", 50_000);
    for (trip, millidegrees) in [(0, 70_000), (1, 97_000)] {
        board.put(board.zone_folder("cpu").join(format!("trip_point_{trip}_type")), "passive");
        board.put(board.zone_folder("cpu").join(format!("trip_point_{trip}_temp")), millidegrees);
    }
    let status = board.status();
    assert_eq!(json!([status["power_w"], status["throttle_point_c"]]), json!([12.479, 97.0]));
    assert!(has_problem(&status, "no board file fits"));
    board.put(
        "etc/linewatch/board/new.toml",
        include_str!("../../board/orin-nx-8gb.toml").replace("p3767-0001", "p9999-0001"),
    );
    assert_eq!(board.status()["module"], "Jetson Orin NX 8 GB");
}

#[test]
fn an_empty_tree_reads_as_nulls_and_a_missing_one_is_bad_input() {
    let dir = TempDir::new().unwrap();
    let status = Jetson { root: dir.path().into() }.status();
    assert!(
        ["module", "power_mode", "power_w", "temperature_c", "throttled", "memory"]
            .iter()
            .all(|key| status.get(key) == Some(&Value::Null))
    );
    assert_eq!(linewatch(&["status", "--root", dir.path().join("none").to_str().unwrap()]).status.code(), Some(2));
}
