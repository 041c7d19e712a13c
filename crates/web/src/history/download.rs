//! Streams the events of a period as CSV, a page at a time.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use axum::Extension;
use axum::body::Body;
use axum::extract::{Query, State};
use axum::http::header;
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use linewatch_core::history::{Cursor, EventQuery, HistoryError, HistoryReader};
use linewatch_core::schedule::Schedule;
use linewatch_core::time::Timestamp;
use tokio::task::spawn_blocking;

use super::query::HistoryQuery;
use super::{EVENTS_AT_ONCE, names, page, reader, refusal, schedule};
use crate::app_state::AppState;
use crate::error_response::{ErrorResponse, internal_error, run_blocking};
use crate::export;
use crate::listener::Connection;

const CONTENT_TYPE: &str = "text/csv; charset=utf-8";

struct Download {
    reader: Arc<dyn HistoryReader>,
    query: EventQuery,
    schedule: Schedule,
    connection: Arc<Connection>,
}

impl Download {
    /// The next rows, and what gives those after them. An error breaks off the answer, so that it cannot look whole.
    fn next_rows(mut self) -> io::Result<Option<(Vec<u8>, Self)>> {
        let events = self.reader.events(self.query.clone()).map_err(io::Error::other)?;
        let Some(last) = events.last() else { return Ok(None) };
        self.query.cursor = Cursor::After(last.id);
        self.connection.note_progress();
        let rows = export::rows(events.into_iter().map(|event| event.fields), &self.schedule)?;
        Ok(Some((rows, self)))
    }
}

pub async fn events_csv(
    app: State<Arc<AppState>>,
    Extension(connection): Extension<Arc<Connection>>,
    query: Query<HistoryQuery>,
) -> Result<Response, ErrorResponse> {
    run_blocking(move || {
        names::check_events(&app, &query.filter())?;
        let reader = reader(&app).and_then(|reader| reader.extent().map(|_| reader).map_err(refusal));
        match reader {
            Ok(reader) if query.limit.is_none() => whole_period(reader, schedule(&app), connection, &query),
            _ => one_page(&app, &query),
        }
    })
    .await?
}

fn one_page(app: &AppState, query: &HistoryQuery) -> Result<Response, ErrorResponse> {
    let schedule = schedule(app);
    let mut rows = page(app, query, |_, event| export::rows([event], &schedule))?;
    if query.after.is_none() {
        rows.reverse();
    }
    let rows = rows.into_iter().collect::<Result<Vec<_>, _>>().map_err(internal_error)?.concat();
    let headers =
        [(header::CONTENT_TYPE, CONTENT_TYPE), (header::CONTENT_DISPOSITION, "attachment; filename=\"events.csv\"")];
    Ok((headers, [export::heading(), rows].concat()).into_response())
}

fn whole_period(
    reader: Arc<dyn HistoryReader>,
    schedule: Schedule,
    connection: Arc<Connection>,
    query: &HistoryQuery,
) -> Result<Response, ErrorResponse> {
    let extent = reader.extent().map_err(refusal)?;
    let now = Timestamp::now();
    let [earliest, latest] = extent.seen.unwrap_or([now; 2]);
    let all = earliest.max(extent.events_from)..Timestamp::from_unix_ms(latest.max(now).unix_ms() + 1);
    let period = query.period(&schedule, all)?;
    let reports = match reader.totals(query.filter(), vec![period.start, period.end]) {
        Err(HistoryError::TooSlow) => Vec::new(),
        reports => reports.map_err(refusal)?,
    };
    let is_complete = period.start >= extent.events_from && reports.first().is_some_and(|report| report.complete);
    let headers = [
        ("content-type", CONTENT_TYPE.to_owned()),
        ("content-disposition", format!("attachment; filename=\"{}\"", file_name(&period, is_complete))),
        ("linewatch-from", period.start.to_string()),
        ("linewatch-to", period.end.to_string()),
        ("linewatch-complete", is_complete.to_string()),
    ];
    let cursor = Cursor::After(query.after.unwrap_or(0));
    let query = EventQuery { filter: query.filter(), period, cursor, limit: EVENTS_AT_ONCE };
    let rows = stream::try_unfold(Download { reader, query, schedule, connection }, |download| async {
        spawn_blocking(move || download.next_rows()).await.map_err(io::Error::other)?
    });
    Ok((headers, Body::from_stream(stream::iter([Ok(export::heading())]).chain(rows))).into_response())
}

/// A file's name is all that says its period once it has been saved.
fn file_name(period: &Range<Timestamp>, is_complete: bool) -> String {
    let [from, to] = [period.start, period.end].map(|time| time.to_string()[..19].replace(':', ""));
    format!("events_{from}Z_{to}Z{}.csv", if is_complete { "" } else { "_incomplete" })
}
