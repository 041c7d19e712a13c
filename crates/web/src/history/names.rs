//! Refuses a filter that names nothing. Its empty answer would read as a line that made no parts.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use linewatch_core::config::camera::CameraConfig;
use linewatch_core::config::nearest;
use linewatch_core::event::EventKind;
use linewatch_core::history::Filter;
use serde_json::Value;

use super::bad_request;
use crate::app_state::AppState;
use crate::error_response::ErrorResponse;

static KINDS: LazyLock<BTreeSet<String>> = LazyLock::new(|| kinds_in(schemars::schema_for!(EventKind).as_value()));

/// It may wait for the history, which also knows the names that have been removed since.
pub fn check(app: &AppState, filter: &Filter) -> Result<(), ErrorResponse> {
    let check_name = |what: &str, name: &str, known: Vec<&str>, alone: Filter| {
        // A history that cannot be read says so in the answer itself.
        let was_seen = || {
            !app.recorder.latest_events(&alone, 1).is_empty()
                || app.appliance.history().is_some_and(|history| history.has_seen(alone.clone()).unwrap_or(true))
        };
        if known.contains(&name) || was_seen() {
            return Ok(());
        }
        let hint = nearest(name, known).map(|near| format!(": did you mean {near:?}?")).unwrap_or_default();
        Err(bad_request(format!("there is no {what} {name:?}{hint}")))
    };
    let config = app.appliance.config();
    let of_camera = Filter { camera: filter.camera.clone(), ..Filter::default() };
    if let Some(name) = &filter.camera {
        let known = config.cameras.iter().map(|camera| camera.name.as_str()).collect();
        check_name("camera", name, known, of_camera.clone())?;
    }
    if let Some(name) = &filter.rule {
        let cameras = config.cameras.iter().filter(|it| filter.camera.as_ref().is_none_or(|name| *name == it.name));
        let known = cameras.flat_map(rule_names).collect();
        check_name("rule", name, known, Filter { rule: Some(name.clone()), ..of_camera })?;
    }
    filter.kinds.iter().try_for_each(|kind| {
        let known = KINDS.iter().map(String::as_str).collect();
        check_name("kind of event", kind, known, Filter { kinds: vec![kind.clone()], ..Filter::default() })
    })
}

/// The same, except that programs rely on an empty list of events for an unknown camera.
pub fn check_events(app: &AppState, filter: &Filter) -> Result<(), ErrorResponse> {
    if filter.rule.is_none() && filter.kinds.is_empty() { Ok(()) } else { check(app, filter) }
}

fn rule_names(camera: &CameraConfig) -> impl Iterator<Item = &str> {
    let zones = camera.zones.iter().map(|zone| zone.name.as_str());
    let lines = camera.lines.iter().map(|line| line.name.as_str());
    zones.chain(lines).chain(camera.inspections.iter().map(|inspection| inspection.name.as_str()))
}

fn kinds_in(schema: &Value) -> BTreeSet<String> {
    let mut kinds: BTreeSet<_> = match schema {
        Value::Array(items) => items.iter().flat_map(kinds_in).collect(),
        Value::Object(fields) => fields.values().flat_map(kinds_in).collect(),
        _ => BTreeSet::new(),
    };
    kinds.extend(schema["properties"]["kind"]["const"].as_str().map(str::to_owned));
    kinds
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kinds_of_every_form_are_known() {
        for kind in ["line_crossed", "inspection", "counter_reset", "config_changed", "update", "board_fault"] {
            assert!(KINDS.contains(kind), "{kind}");
        }
    }
}
