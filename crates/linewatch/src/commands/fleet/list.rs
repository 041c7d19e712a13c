//! One row for each node.

use linewatch_core::alarm::{process_key, split_process_key};
use linewatch_core::time::Timestamp;
use linewatch_link::fleet::{Fleet, NodeState};
use serde_json::{Value, json};

use super::selection::Nodes;
use super::table;
use crate::failure::Failure;

/// Scripts count columns, so a new one goes at the end.
const COLUMNS: [&str; 13] = [
    "node",
    "status",
    "version",
    "temperature_c",
    "power_w",
    "cameras_down",
    "backlog",
    "alarms",
    "health_time",
    "model",
    "revision",
    "paused",
    "queued",
];

pub fn run(fleet: &Fleet, nodes: &Nodes, as_json: bool) -> Result<(), Failure> {
    let now = Timestamp::now();
    let mut rows = Vec::new();
    for (id, node) in nodes {
        let mut row = summary(id, node, as_json);
        // A node that is online has taken its queue, and has an alarm if any of it failed.
        let queued = fleet.queue(id).queued.into_iter().filter(|queued| !node.online && queued.expires >= now);
        row["queued"] = queued.map(|queued| queued.rollout).collect();
        rows.push(row);
    }
    table::print(&COLUMNS, &rows, as_json)
}

/// The names of the cameras that give no frames, and are not paused.
pub fn cameras_down(health: &Value) -> Option<Vec<&Value>> {
    cameras_where(health, |state| state != "streaming" && state != "paused")
}

fn cameras_where(health: &Value, has_state: fn(&Value) -> bool) -> Option<Vec<&Value>> {
    let cameras = health["cameras"].as_array()?.iter();
    Some(cameras.filter(|camera| has_state(&camera["state"])).map(|camera| &camera["name"]).collect())
}

fn summary(id: &str, NodeState { online, health }: &NodeState, as_json: bool) -> Value {
    let unknown = unknown_alarms(health);
    let mut alarms = health["alarms"].as_object().map(|alarms| alarms.keys().cloned().collect::<Vec<_>>());
    let process_alarms: Vec<_> =
        alarms.iter().flatten().filter(|key| split_process_key(key).is_some()).cloned().collect();
    let further = health["vision"]["models"].as_object().into_iter().flatten();
    let further: serde_json::Map<_, _> = further.map(|(name, model)| (name.clone(), model["digest"].clone())).collect();
    let mut model = health["vision"]["digest"].clone();
    if !as_json {
        let named =
            further.iter().filter_map(|(name, digest)| Some(format!("{name}={}", table::short_checksum(digest)?)));
        model = table::short_checksum(&model).into_iter().chain(named).collect();
    }
    // The table has one column for both.
    if let Some(alarms) = alarms.as_mut().filter(|_| !as_json) {
        alarms.retain(|key| !unknown.contains(key));
        alarms.extend(unknown.iter().map(|key| format!("{key} (unknown)")));
    }
    json!({
        "node": id,
        "status": if *online { "online" } else { "offline" },
        "version": health["version"],
        "temperature_c": health["board"]["temperature_c"],
        "power_w": health["board"]["power_w"],
        "cameras": health["cameras"].as_array().map(Vec::len),
        "cameras_down": cameras_down(health).map(|cameras| cameras.len()),
        "backlog": health["outbox"]["depth"],
        "alarms": alarms,
        "alarms_unknown": unknown,
        "process_alarms": process_alarms,
        "health_time": health["time"],
        "model": model,
        "models": further,
        "revision": health["config"]["revision"],
        "config_sha256": health["config"]["sha256"],
        "paused": cameras_where(health, |state| state == "paused"),
    })
}

/// The keys of the process alarms whose camera cannot tell.
fn unknown_alarms(health: &Value) -> Vec<String> {
    let mut keys = Vec::new();
    for camera in health["cameras"].as_array().into_iter().flatten() {
        let unknown =
            camera["alarms"].as_object().into_iter().flatten().filter(|(_, alarm)| alarm["state"] == "unknown");
        keys.extend(unknown.map(|(name, _)| process_key(camera["name"].as_str().unwrap_or_default(), name)));
    }
    keys
}

#[cfg(test)]
mod tests {
    use super::table::cell;
    use super::*;

    #[test]
    fn an_alarm_that_is_unknown_is_not_shown_as_clear() {
        let alarms = json!({"jam": {"state": "raised"}, "idle": {"state": "unknown"}, "slow": {"state": "clear"}});
        let health = json!({"alarms": {"a/jam": ""}, "cameras": [{"name": "a", "alarms": alarms}]});
        let node = NodeState { online: true, health };
        assert_eq!(cell(&summary("n", &node, false)["alarms"]), "a/jam,a/idle (unknown)");
        let line = summary("n", &node, true);
        assert_eq!(json!([line["alarms"], line["alarms_unknown"]]), json!([["a/jam"], ["a/idle"]]));
    }
}
