//! Roll-outs to running nodes.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use linewatch_conveyor::MODEL;
use linewatch_core::update::{JOURNAL, SOCKET};
use linewatch_tests::appliance::Appliance;
use linewatch_tests::cell::mentions;
use linewatch_tests::mosquitto::{Mosquitto, Subscriber};
use linewatch_tests::{files, wait};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::commands::refusal;
use crate::judging::blind;
use crate::models::{release, serve, sha256};

struct Site {
    nodes: Vec<Appliance>,
    seen: Subscriber,
    broker: Mosquitto,
}

/// The exit status, and the rows.
fn fleet(url: &str, arguments: &[&str]) -> (i32, Vec<Value>) {
    let mut command = Command::new(files::program("linewatch"));
    let run = command.args(["fleet", "--json", "--mqtt", url, "--node", "*"]).args(arguments).output().unwrap();
    eprint!("{}", String::from_utf8_lossy(&run.stderr));
    let rows = String::from_utf8(run.stdout).unwrap().lines().map(|row| serde_json::from_str(row).unwrap()).collect();
    (run.status.code().unwrap(), rows)
}

fn id(index: usize) -> String {
    format!("cell-{index:02}")
}

impl Site {
    /// Each node has a line of its own.
    fn start(count: usize, fps: f64) -> Self {
        let broker = Mosquitto::start();
        let seen = broker.subscribe("linewatch/+/status");
        seen.also_subscribe("linewatch/+/command/reply");
        let start = |index: usize| {
            let dir = TempDir::new().unwrap();
            fs::create_dir(dir.path().join("board")).unwrap();
            let config = format!(
                "[node]\nid = '{}'\nstate_dir = 'state'\n[health]\ninterval_s = 1\n\
                 [mqtt]\nurl = '{}'\ncommands = ['patch_config', 'get_config', 'update_model', 'update', 'pause']\n\
                 [model]\npath = 'builtin:conveyor'\ndevice = 'cpu'\n\
                 [[camera]]\nname = 'belt'\nsource = 'builtin:conveyor'\nfps = {fps}\nmin_fps = 0\n\
                 [[camera.line]]\nname = 'own-{index}'\npoints = [[0.{index:02}5, 0], [0.5, 1]]\n",
                id(index),
                broker.url()
            );
            Appliance::start_in(dir, &config, &[])
        };
        let site = Self { nodes: (0..count).map(start).collect(), seen, broker };
        (0..count).for_each(|index| drop(site.seen.wait_for(&format!("{}/status", id(index)), |_| true)));
        site.wait_for_all("a model", |row| row["model"] == sha256(MODEL) && row["cameras_down"] == 0);
        site
    }

    fn fleet(&self, arguments: &[&str]) -> (i32, Vec<Value>) {
        fleet(&self.broker.url(), arguments)
    }

    /// The exit status, and each node's state in the order of their ids.
    fn roll_out(&self, arguments: &[&str]) -> (i32, Vec<String>) {
        let (status, mut rows) = self.fleet(&[&["send"], arguments].concat());
        rows.sort_by_key(|row| row["node"].to_string());
        rows.iter().for_each(|row| eprintln!("{row}"));
        (status, rows.iter().map(|row| row["state"].as_str().unwrap().into()).collect())
    }

    #[track_caller]
    fn wait_for_all(&self, what: &str, test: impl Fn(&Value) -> bool) {
        wait::until(&format!("every node to have {what}"), || self.fleet(&[]).1.iter().all(&test).then_some(()));
    }

    fn stop(&mut self, index: usize) {
        self.seen.clear();
        assert!(self.nodes[index].stop().success());
        self.seen.wait_for(&format!("{}/status", id(index)), |status| status.text() == "offline");
    }
}

fn states(runs: &[(usize, &str)]) -> Vec<String> {
    runs.iter().flat_map(|(count, state)| vec![state.to_string(); *count]).collect()
}

/// The last `offline` nodes are away until the roll-outs have ended.
fn change_a_fleet(count: usize, offline: usize, wave: &str, fps: f64) {
    let began = Instant::now();
    let mut site = Site::start(count, fps);
    let online = count - offline;
    (online..count).for_each(|index| site.stop(index));
    let model = |file: &[u8]| {
        let fields = [format!("url={}", serve(file)), format!("sha256={}", sha256(file))];
        site.roll_out(&["update_model", &fields[0], &fields[1], "--wave", wave])
    };
    assert_eq!(model(&blind()), (1, states(&[(1, "failed"), (count - 1, "not_sent")])));
    site.wait_for_all("its model and no queue", |row| row["model"] == sha256(MODEL) && row["queued"] == json!([]));
    println!("the bad model stopped at the canary after {:.0?}", began.elapsed());

    let reached = (0, states(&[(online, "done"), (offline, "queued")]));
    assert_eq!(model(&release(1)), reached);
    let patch = ["patch_config", "patch=model.score = 0.3", "--wave", wave, "--name", "threshold"];
    assert_eq!(
        site.roll_out(&[&patch[..], &["--dry-run"]].concat()),
        (0, states(&[(online, "checked"), (offline, "offline")]))
    );
    assert_eq!(site.roll_out(&patch), reached);
    assert_eq!(site.fleet(&[]).1[online]["queued"][1], "threshold");

    site.nodes[online..].iter_mut().for_each(Appliance::start_again);
    site.wait_for_all("both changes", |row| {
        row["model"] == sha256(&release(1)) && row["revision"] == 2 && row["alarms"] == json!([])
    });
    assert_eq!(site.roll_out(&patch), (0, states(&[(count, "done_before")])));
    let (status, rows) = site.fleet(&["send", "get_config"]);
    assert_eq!((status, rows.len()), (0, count));
    for (index, row) in rows.iter().enumerate() {
        let config: toml::Table = row["reply"].as_str().unwrap().parse().unwrap();
        let x: f64 = format!("0.{index:02}5").parse().unwrap();
        let own = json!([{"name": format!("own-{index}"), "points": [[x, 0], [0.5, 1]]}]);
        assert_eq!(json!([config["model"]["score"], config["camera"][0]["line"]]), json!([0.3, own]));
    }
    println!("{count} nodes had both changes after {:.0?}", began.elapsed());
}

#[test]
fn a_bad_model_stops_at_the_canary_and_good_changes_reach_a_node_that_was_offline() {
    change_a_fleet(2, 1, "1", 4.0);
}

#[test]
#[ignore = "twenty nodes take minutes on two cores"]
fn twenty_nodes_take_only_the_good_changes() {
    change_a_fleet(20, 2, "6", 0.5);
}

#[test]
fn a_replayed_expired_or_cancelled_roll_out_changes_nothing() {
    let mut site = Site::start(1, 0.5);
    let request = json!({"command": "pause", "rollout": "quiet"});
    assert_eq!(site.seen.command(&id(0), "1", request.clone())["ok"], true);
    site.wait_for_all("a paused camera", |row| row["paused"] == json!(["belt"]));
    assert_eq!(site.fleet(&["send", "resume"]).0, 0);
    site.seen.clear();
    assert!(refusal(site.seen.command(&id(0), "1", request)).contains("\"quiet\" was carried out"));

    site.stop(0);
    assert_eq!(site.roll_out(&["pause", "--wave", "5"]), (1, Vec::new()), "it went without a canary");
    for (name, expires) in [("late", "0.001s"), ("regretted", "1h")] {
        assert_eq!(site.roll_out(&["pause", "--canary", "0", "--name", name, "--expires", expires]).1, ["queued"]);
    }
    assert_eq!(site.fleet(&["cancel", "regretted"]).0, 0);
    site.nodes[0].start_again();
    site.seen.wait_for_json("/reply", |reply| mentions(&reply["error"], "the roll-out \"late\" expired"));
    site.wait_for_all("the alarm", |row| row["alarms"] == json!(["rollout"]));
    assert_eq!(site.fleet(&["cancel"]).1[0]["cancelled"], json!(["late"]));
    site.wait_for_all("no alarm", |row| row["alarms"] == json!([]) && row["paused"] == json!([]));
}

/// Stands in for the updater of a node's board, and takes every request.
fn mock_updater(node: &Appliance) -> std::sync::mpsc::Receiver<()> {
    let socket = node.dir().join("board").join(SOCKET);
    fs::create_dir_all(socket.parent().unwrap()).unwrap();
    let listener = UnixListener::bind(socket).unwrap();
    let (asked, requests) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        for mut caller in listener.incoming().flatten() {
            BufReader::new(&caller).read_line(&mut String::new()).unwrap();
            caller.write_all(b"{\"Ok\": 0}\n").unwrap();
            let _ = asked.send(());
        }
    });
    requests
}

fn write_update_journal(dir: &Path, stages: &[&str]) {
    let entry = |(stage, step): (&&str, u64)| json!({"time": "2027-01-01T00:00:00Z", "step": step, "stage": stage, "version": "2", "reason": "a camera"});
    let file = dir.join("board").join(JOURNAL);
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    fs::write(file, json!({"format": 1, "entries": stages.iter().zip(1..).map(entry).collect::<Value>()}).to_string())
        .unwrap();
}

#[test]
fn a_roll_out_waits_for_the_canarys_trial_after_its_reboot_and_stops_if_it_fails_while_watched() {
    let mut site = Site::start(2, 0.5);
    let updaters: Vec<_> = site.nodes.iter().map(mock_updater).collect();
    let url = site.broker.url();
    let roll_out = || {
        let url = url.clone();
        std::thread::spawn(move || fleet(&url, &["send", "update", "url=http://127.0.0.1:1/2.raucb", "--canary", "1"]))
    };
    let wait_for_request = |index: usize| updaters[index].recv_timeout(wait::TIMEOUT).unwrap();

    let first = roll_out();
    wait_for_request(0);
    write_update_journal(site.nodes[0].dir(), &["installed", "trial"]);
    site.nodes[0].start_again();
    write_update_journal(site.nodes[0].dir(), &["installed", "trial", "rolled_back"]);
    let (status, rows) = first.join().unwrap();
    assert_eq!(
        json!([status, rows[0]["reply"], rows[1]["state"]]),
        json!([1, "the update was rolled back: a camera", "not_sent"])
    );
    assert!(updaters[1].try_recv().is_err());

    let second = roll_out();
    for (index, stages) in [(0, &["installed", "trial", "rolled_back", "committed"][..]), (1, &["committed"])] {
        wait_for_request(index);
        write_update_journal(site.nodes[index].dir(), stages);
    }
    let (status, rows) = second.join().unwrap();
    assert_eq!(json!([status, rows[1]["reply"]]), json!([0, "release 2 has passed its trial"]));

    site.seen.clear();
    let watched = std::thread::spawn(move || fleet(&url, &["send", "pause", "--soak", "3s"]));
    site.seen.wait_for("/reply", |_| true);
    site.nodes[0].kill();
    let (status, rows) = watched.join().unwrap();
    assert_eq!(json!([status, rows[0]["state"], rows[1]["state"]]), json!([1, "done", "not_sent"]));
}
