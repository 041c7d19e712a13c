//! The routes that read the history.

mod download;
mod query;

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Json;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use linewatch_core::evidence::marked_name;
use linewatch_core::history::{Cursor, EventQuery, HistoryError, HistoryReader, MAX_EVENTS, StoredEvent};
use linewatch_core::period::RuleTallies;
use linewatch_core::schedule::Schedule;
use linewatch_core::time::Timestamp;
use serde_json::{Map, Value, json};

pub use self::download::events_csv;
use self::query::{ALL_TIME, HistoryQuery};
use crate::files;
use crate::routes::{AppState, ErrorResponse, run_blocking};

type Fields = Map<String, Value>;

pub async fn events(app: State<Arc<AppState>>, query: Query<HistoryQuery>) -> Result<Response, ErrorResponse> {
    run_blocking(move || {
        let mut events = page(&app, &query)?;
        events.iter_mut().for_each(|event| add_readiness(&app, event));
        Ok(Json(events).into_response())
    })
    .await?
}

/// A picture or a clip is written some time after its event, and deleted when its folder is full.
fn add_readiness(app: &AppState, event: &mut Fields) {
    let name_of = |field: &str| event.get(field).and_then(Value::as_str);
    let snapshots = app.appliance.snapshot_dir();
    let paths = [
        ("snapshot_ready", name_of("snapshot").map(|name| snapshots.join(name))),
        ("marked_ready", name_of("snapshot").map(|name| snapshots.join(marked_name(name)))),
        ("clip_ready", name_of("clip").map(|name| files::clip_dir(app).join(name))),
    ];
    event.extend(paths.map(|(field, path)| (field.to_owned(), path.is_some_and(|path| path.exists()).into())));
}

fn page(app: &AppState, query: &HistoryQuery) -> Result<Vec<Fields>, ErrorResponse> {
    let is_sound = || reader(app).is_ok_and(|reader| reader.extent().is_ok_and(|extent| extent.problem.is_none()));
    let limit = query.limit.unwrap_or(MAX_EVENTS);
    // The page's list must go on while the disk fails, which is when it is most needed.
    if query.is_for_the_latest() && !is_sound() {
        return Ok(app.recorder.latest_events(&query.filter(), limit));
    }
    let period = query.period(&schedule(app), ALL_TIME)?;
    let cursor = match (query.before, query.after) {
        (Some(_), Some(_)) => return Err(bad_request("give either before or after")),
        (_, Some(id)) => Cursor::After(id),
        (before, None) => Cursor::Before(before.unwrap_or(i64::MAX)),
    };
    let events = reader(app)?.events(EventQuery { filter: query.filter(), period, cursor, limit }).map_err(refusal)?;
    let with_id = |StoredEvent { id, mut fields }| {
        fields.insert("id".into(), id.into());
        fields
    };
    Ok(events.into_iter().map(with_id).collect())
}

pub async fn totals(app: State<Arc<AppState>>, query: Query<HistoryQuery>) -> Result<Response, ErrorResponse> {
    run_blocking(move || {
        let config = app.appliance.config();
        let schedule = schedule(&app);
        let filter = query.filter();
        let mut reports = reader(&app)?.totals(filter.clone(), query.bounds(&schedule)?).map_err(refusal)?;
        let is_wanted = |wanted: &Option<String>, name: &String| wanted.as_ref().is_none_or(|wanted| wanted == name);
        let cameras = config.cameras.iter().filter(|camera| is_wanted(&filter.camera, &camera.name));
        let mut rules: BTreeMap<_, _> = cameras.map(|camera| (&camera.name, RuleTallies::of(camera))).collect();
        rules.values_mut().for_each(|rules| rules.0.retain(|(rule, _)| is_wanted(&filter.rule, rule)));
        for report in &mut reports {
            for (camera, rules) in rules.iter().filter(|(_, rules)| !rules.0.is_empty()) {
                rules.fill(&mut report.cameras.entry(camera.to_string()).or_default().totals);
            }
        }
        Ok(Json(json!({ "periods": reports })).into_response())
    })
    .await?
}

/// Without a period, it gives every health message of about the last hour, from memory.
pub async fn readings(app: State<Arc<AppState>>, query: Query<HistoryQuery>) -> Result<Response, ErrorResponse> {
    if query.is_for_the_latest() {
        return Ok(Json(&app.recorder.recent().readings).into_response());
    }
    run_blocking(move || {
        let period = query.period(&schedule(&app), ALL_TIME.start..Timestamp::now())?;
        Ok(Json(reader(&app)?.readings(period).map_err(refusal)?).into_response())
    })
    .await?
}

fn reader(app: &AppState) -> Result<Arc<dyn HistoryReader>, ErrorResponse> {
    app.appliance.history().ok_or_else(|| (StatusCode::NOT_FOUND, "this appliance keeps no history".into()))
}

/// It may read the system's file of the time zone.
fn schedule(app: &AppState) -> Schedule {
    Schedule::new(app.appliance.config().shifts.as_ref())
}

fn refusal(error: HistoryError) -> ErrorResponse {
    let status = match error {
        HistoryError::Unavailable(_) | HistoryError::Busy => StatusCode::SERVICE_UNAVAILABLE,
        HistoryError::TooSlow => StatusCode::UNPROCESSABLE_ENTITY,
        HistoryError::Deleted => StatusCode::GONE,
    };
    (status, error.to_string())
}

fn bad_request(reason: impl ToString) -> ErrorResponse {
    (StatusCode::BAD_REQUEST, reason.to_string())
}
