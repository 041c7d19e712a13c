//! Sends a command to all the chosen nodes at once.

use std::time::Duration;

use linewatch_core::command::{Command, Reply, Request};
use linewatch_link::fleet::Fleet;
use serde_json::{Value, json};

use super::selection::Nodes;
use super::table;
use crate::failure::Failure;
use crate::output;

pub const NO_REPLY: &str = "no reply in time";

pub async fn run(
    fleet: &mut Fleet,
    nodes: &Nodes,
    request: &Request,
    timeout: Duration,
    as_json: bool,
) -> Result<(), Failure> {
    let online: Vec<&str> = nodes.iter().filter(|(_, node)| node.online).map(|(id, _)| id.as_str()).collect();
    let replies = fleet.send(&online, request, timeout).await.map_err(Failure::failed)?;
    let shows_changes = !as_json && request.command.edits_config();
    let mut rows = Vec::new();
    for (id, node) in nodes {
        rows.push(match replies.get(id) {
            Some(reply) => row(id, reply, shows_changes),
            None => {
                json!({"node": id, "ok": false, "reply": if node.online { NO_REPLY } else { "offline, so not sent" }})
            }
        });
    }
    match request.command {
        _ if as_json || request.dry_run == Some(true) => table::print(&["node", "ok", "reply"], &rows, as_json)?,
        Command::GetConfig { .. } => rows.iter().try_for_each(print_configuration)?,
        Command::ListRevisions => print_revisions(&rows)?,
        _ => table::print(&["node", "ok", "reply"], &rows, false)?,
    }
    match nodes.len() - replies.values().filter(|reply| reply.ok).count() {
        0 => Ok(()),
        failed => Err(Failure::failed(format!("{failed} of {} nodes did not carry it out", nodes.len()))),
    }
}

/// A table has no column for `data`, so with `shows_changes` those follow the words.
pub fn row(node: &str, reply: &Reply, shows_changes: bool) -> Value {
    let words = reply.error.as_ref().or(reply.result.as_ref());
    let mut row = json!({"node": node, "ok": reply.ok, "reply": words});
    let Some(data) = &reply.data else { return row };
    row["data"] = data.clone();
    if shows_changes && !changes_in(data).is_empty() {
        row["reply"] = format!("{} ({})", words.map_or("", String::as_str), changes_in(data)).into();
    }
    row
}

fn changes_in(data: &Value) -> String {
    data["changes"].as_array().into_iter().flatten().filter_map(Value::as_str).collect::<Vec<_>>().join("; ")
}

/// One node's output can be saved, edited and sent with `apply_config`.
fn print_configuration(row: &Value) -> Result<(), Failure> {
    let node = table::cell(&row["node"]);
    let Some(text) = row["reply"].as_str().filter(|_| row["ok"] == true) else {
        return output::print(format!("# {node}: {}\n", table::cell(&row["reply"])));
    };
    let text = text.replace(|letter: char| letter.is_control() && letter != '\n', " ");
    output::print(format!("# {node}, revision {}\n{text}", table::cell(&row["data"]["revision"])))
}

fn print_revisions(rows: &[Value]) -> Result<(), Failure> {
    let mut lines = Vec::new();
    for row in rows {
        let Some(revisions) = row["data"]["revisions"].as_array() else {
            lines.push(json!({"node": row["node"], "changes": row["reply"]}));
            continue;
        };
        lines.extend(revisions.iter().map(|revision| {
            json!({
                "node": row["node"],
                "revision": revision["revision"],
                "sha256": table::short_checksum(&revision["sha256"]),
                "time": revision["time"],
                "route": revision["route"],
                "request": revision["request"],
                "changes": changes_in(revision),
            })
        }));
    }
    table::print(&["node", "revision", "sha256", "time", "route", "request", "changes"], &lines, false)
}
