//! Adds to and takes from what the broker keeps for nodes that are offline.

use linewatch_core::command::Request;
use linewatch_core::time::Timestamp;
use linewatch_link::fleet::Fleet;
use serde_json::json;

use super::selection::Nodes;
use super::table;
use crate::failure::Failure;

pub async fn add(fleet: &mut Fleet, node: &str, request: &Request) -> Result<(), String> {
    let mut queue = fleet.queue(node);
    queue.push(request, Timestamp::now())?;
    fleet.set_queue(node, queue).await.map_err(|error| error.to_string())
}

/// Removes one roll-out or all, and gives the names of those that were there.
pub async fn remove(fleet: &mut Fleet, node: &str, name: Option<&str>) -> Result<Vec<String>, Failure> {
    let mut queue = fleet.queue(node);
    let is_meant = |queued: &str| name.is_none_or(|name| name == queued);
    let removed: Vec<_> = queue.queued.extract_if(.., |it| is_meant(&it.rollout)).map(|it| it.rollout).collect();
    if !removed.is_empty() {
        fleet.set_queue(node, queue).await.map_err(Failure::failed)?;
    }
    Ok(removed)
}

pub async fn cancel(fleet: &mut Fleet, nodes: &Nodes, name: Option<&str>, as_json: bool) -> Result<(), Failure> {
    let mut rows = Vec::new();
    for id in nodes.keys() {
        let removed = remove(fleet, id, name).await?;
        if !removed.is_empty() {
            rows.push(json!({"node": id, "cancelled": removed}));
        }
    }
    match name {
        Some(name) if rows.is_empty() => Err(Failure::bad_input(format!("{name:?} is queued for none of these nodes"))),
        _ => table::print(&["node", "cancelled"], &rows, as_json),
    }
}
