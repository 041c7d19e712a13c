//! The routes that read the history.

mod download;
mod names;
mod query;

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Json;
use axum::extract::{Query, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use linewatch_core::config::Config;
use linewatch_core::evidence::marked_name;
use linewatch_core::history::{Cursor, EventQuery, Filter, HistoryError, HistoryReader, MAX_EVENTS};
use linewatch_core::period::RuleTallies;
use linewatch_core::schedule::Schedule;
use linewatch_core::time::Timestamp;
use serde_json::{Map, Value};

pub use self::download::events_csv;
use self::query::{ALL_TIME, HistoryQuery};
use crate::app_state::AppState;
use crate::error_response::{ErrorResponse, internal_error, run_blocking};
use crate::files;

type Fields = Map<String, Value>;

/// Events and periods take many times their text in memory, so only this many are held at once.
const EVENTS_AT_ONCE: usize = 500;
const PERIODS_AT_ONCE: usize = 50;
const TOTALS_TIME_LIMIT: Duration = Duration::from_secs(10);

pub async fn events(app: State<Arc<AppState>>, query: Query<HistoryQuery>) -> Result<Response, ErrorResponse> {
    run_blocking(move || {
        names::check_events(&app, &query.filter())?;
        let events = page(&app, &query, |id, mut event| {
            event.extend(id.map(|id| ("id".to_owned(), id.into())));
            add_readiness(&app, &mut event);
            Value::Object(event).to_string()
        })?;
        Ok(json_text(format!("[{}]", events.join(","))))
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

/// What `render` makes of each event, and of its `id` if it has one.
fn page<T>(
    app: &AppState,
    query: &HistoryQuery,
    render: impl Fn(Option<i64>, Fields) -> T,
) -> Result<Vec<T>, ErrorResponse> {
    let is_sound = || reader(app).is_ok_and(|reader| reader.extent().is_ok_and(|extent| extent.problem.is_none()));
    let limit = query.limit.unwrap_or(MAX_EVENTS).min(MAX_EVENTS);
    // The page's list must go on while the disk fails, which is when it is most needed.
    if query.is_for_the_latest() && !is_sound() {
        let events = app.recorder.latest_events(&query.filter(), limit);
        return Ok(events.into_iter().map(|event| render(None, event)).collect());
    }
    let period = query.period(&schedule(app), ALL_TIME)?;
    let (past, mut last_id): (fn(i64) -> Cursor, i64) = match (query.before, query.after) {
        (Some(_), Some(_)) => return Err(bad_request("give either before or after")),
        (_, Some(id)) => (Cursor::After, id),
        (before, None) => (Cursor::Before, before.unwrap_or(i64::MAX)),
    };
    let mut page = Vec::new();
    while page.len() < limit {
        let limit = EVENTS_AT_ONCE.min(limit - page.len());
        let part = EventQuery { filter: query.filter(), period: period.clone(), cursor: past(last_id), limit };
        let events = reader(app)?.events(part).map_err(refusal)?;
        let Some(last) = events.last() else { break };
        last_id = last.id;
        page.extend(events.into_iter().map(|event| render(Some(event.id), event.fields)));
    }
    Ok(page)
}

pub async fn totals(app: State<Arc<AppState>>, query: Query<HistoryQuery>) -> Result<Response, ErrorResponse> {
    run_blocking(move || {
        let deadline = Instant::now() + TOTALS_TIME_LIMIT;
        let filter = query.filter();
        query.refuse_unknown()?;
        names::check(&app, &filter)?;
        let bounds = query.bounds(&schedule(&app))?;
        let rules = wanted_rules(&app.appliance.config(), &filter);
        let mut periods = Vec::new();
        for first in (0..bounds.len() - 1).step_by(PERIODS_AT_ONCE) {
            if Instant::now() > deadline {
                return Err(refusal(HistoryError::TooSlow));
            }
            let part = bounds.iter().copied().skip(first).take(PERIODS_AT_ONCE + 1).collect();
            for mut report in reader(&app)?.totals(filter.clone(), part).map_err(refusal)? {
                for (camera, rules) in &rules {
                    rules.fill(&mut report.cameras.entry(camera.clone()).or_default().totals);
                }
                periods.push(serde_json::to_string(&report).map_err(internal_error)?);
            }
        }
        Ok(json_text(format!("{{\"periods\":[{}]}}", periods.join(","))))
    })
    .await?
}

/// By camera. These are in the totals even when they are zero.
fn wanted_rules(config: &Config, filter: &Filter) -> Vec<(String, RuleTallies)> {
    let is_wanted = |wanted: &Option<String>, name: &String| wanted.as_ref().is_none_or(|wanted| wanted == name);
    let cameras = config.cameras.iter().filter(|camera| is_wanted(&filter.camera, &camera.name));
    let with_rules = cameras.filter_map(|camera| {
        let mut rules = RuleTallies::of(camera);
        rules.0.retain(|(rule, _)| is_wanted(&filter.rule, rule));
        (!rules.0.is_empty()).then(|| (camera.name.clone(), rules))
    });
    with_rules.collect()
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

fn json_text(text: String) -> Response {
    ([(header::CONTENT_TYPE, "application/json")], text).into_response()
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
