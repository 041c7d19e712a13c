//! A node's folder as release 0.1.0 left it.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use linewatch_conveyor::MODEL;
use linewatch_tests::appliance::Appliance;
use linewatch_tests::files;
use linewatch_tests::mosquitto::{Mosquitto, Subscriber};
use serde_json::Value;
use tempfile::TempDir;

/// The node's id.
pub const NODE: &str = "fixture";

pub fn folder() -> PathBuf {
    files::repository().join("tests/release/0.1.0")
}

pub fn read_json(file: &Path) -> Value {
    serde_json::from_slice(&fs::read(file).unwrap()).unwrap()
}

/// The model that was sent by command: the built-in one, with a `doc_string` appended to change its checksum.
pub fn installed_model() -> Vec<u8> {
    [MODEL, &[0x32, 1, b'1']].concat()
}

/// Copies a folder, and passes each file but the outbox through `edit`.
pub fn copy(from: &Path, to: &Path, edit: &dyn Fn(String) -> String) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap() {
        let source = entry.unwrap().path();
        let target = to.join(source.file_name().unwrap());
        if source.is_dir() {
            copy(&source, &target, edit);
        } else if source.ends_with("outbox.redb") {
            fs::write(target, fs::read(source).unwrap()).unwrap();
        } else {
            fs::write(target, edit(fs::read_to_string(source).unwrap())).unwrap();
        }
    }
}

/// A copy of the folder, for a node that reports to this broker.
pub fn unpack(broker: &Mosquitto) -> TempDir {
    let dir = TempDir::new().unwrap();
    let fill_in = |text: String| text.replace("{dir}", dir.path().to_str().unwrap()).replace("{broker}", &broker.url());
    copy(&folder().join("node"), dir.path(), &fill_in);

    let last_good = dir.path().join("state/last-good");
    let model = &read_json(&last_good.join("record.json"))["models"]["default"];
    let installed = PathBuf::from(model["files"][0][0].as_str().unwrap());
    for file in [&installed, &last_good.join(model["copy"].as_str().unwrap())] {
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, installed_model()).unwrap();
    }
    let modified = serde_json::from_value(model["files"][0][2].clone()).unwrap();
    File::open(installed).unwrap().set_modified(modified).unwrap();
    dir
}

/// A node on a folder from release 0.1.0, with its broker.
pub struct Node {
    pub app: Appliance,
    pub seen: Subscriber,
    _broker: Mosquitto,
}

impl Node {
    /// Starts on the folder that `prepare` gives, and leaves its configuration as it is.
    pub fn start(prepare: impl FnOnce(&Mosquitto) -> TempDir) -> Self {
        let broker = Mosquitto::start();
        let seen = broker.subscribe("linewatch/#");
        let dir = prepare(&broker);
        let config = fs::read_to_string(dir.path().join("linewatch.toml")).unwrap();
        Self { app: Appliance::start_in(dir, &config, &[]), seen, _broker: broker }
    }
}
