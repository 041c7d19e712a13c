//! What each address answers.

use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, Query, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Extension, Json, Router};
use linewatch_core::command::Reply;
use linewatch_core::health::Health;
use linewatch_core::time::Timestamp;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::access::{AccessError, Role};
use crate::app_state::AppState;
use crate::error_response::{ErrorResponse, internal_error};
use crate::sign_in::HasSession;
use crate::{PageRequest, RuleChange, assets, files, history, metrics, sign_in, teaching, upload};

const MAX_BODY_BYTES: usize = 64 * 1024;
/// On every answer. The policy lets the page load nothing from elsewhere and run no inline script.
const HEADERS: [(&str, &str); 5] = [
    ("content-security-policy", "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"),
    ("x-content-type-options", "nosniff"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("cache-control", "no-store"),
];

pub fn router(app: Arc<AppState>) -> Router {
    let page = assets::all().fold(Router::new(), |router, (path, kind, text)| {
        router.route(&path, get(move || async move { with_content_type(kind, text) }))
    });
    page.route("/metrics", get(metrics))
        .route("/api/state", get(state))
        .route("/api/history", get(history::readings))
        .route("/api/totals", get(history::totals))
        .route("/api/preview", get(preview))
        .route("/api/events", get(history::events))
        .route("/api/events.csv", get(history::events_csv))
        .route("/api/snapshots/{name}", get(files::snapshot))
        .route("/api/clips/{name}", get(files::clip))
        .route("/api/settings", get(settings))
        .route("/api/plc", get(plc_signals))
        .route("/api/models", post(upload::model))
        .route("/api/teaching", get(teaching::status).post(teaching::set).layer(DefaultBodyLimit::max(MAX_BODY_BYTES)))
        .route("/api/teaching/picture", post(teaching::take_picture).delete(teaching::take_picture_back))
        .route("/api/doctor", post(findings))
        .route("/api/support.tar", get(support_archive))
        .route("/api/command", post(command).layer(DefaultBodyLimit::max(MAX_BODY_BYTES)))
        .route("/api/rules", post(change_rule).layer(DefaultBodyLimit::max(MAX_BODY_BYTES)))
        .route("/api/mark_wrong", post(mark_wrong).layer(DefaultBodyLimit::max(MAX_BODY_BYTES)))
        .layer(middleware::from_fn_with_state(app.clone(), sign_in::check_access))
        // Added after the access check, because these come without a password.
        .route("/api/sign-in", post(sign_in::sign_in).layer(DefaultBodyLimit::max(MAX_BODY_BYTES)))
        .route("/api/sign-out", post(sign_in::sign_out))
        .route("/healthz", get(healthz))
        .layer(middleware::map_response(add_headers))
        .with_state(app)
}

async fn add_headers(mut response: Response) -> Response {
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

fn with_content_type(kind: &'static str, body: impl IntoResponse) -> Response {
    ([(header::CONTENT_TYPE, kind)], body).into_response()
}

/// A camera or broker that is down does not fail the probe, since restarting this node would not fix it.
async fn healthz(app: State<Arc<AppState>>) -> (StatusCode, &'static str) {
    match app.appliance.health().borrow().vision.ready {
        true => (StatusCode::OK, "ok\n"),
        false => (StatusCode::SERVICE_UNAVAILABLE, "the model is not serving\n"),
    }
}

/// The agent cannot publish health while it is borrowed, so nothing is rendered from the borrow.
fn latest_health(app: &AppState) -> Arc<Health> {
    app.appliance.health().borrow().clone()
}

async fn metrics(app: State<Arc<AppState>>) -> Response {
    with_content_type(metrics::CONTENT_TYPE, metrics::render(&latest_health(&app), &app.appliance.counts()))
}

async fn state(
    app: State<Arc<AppState>>,
    Extension(role): Extension<Role>,
    Extension(HasSession(has_session)): Extension<HasSession>,
) -> Json<Value> {
    let update = app.appliance.update().await.unwrap_or_default();
    // Read first, so that it is never newer than the rules.
    let revision = app.appliance.revision();
    let config = app.appliance.config();
    let counts = app.appliance.counts();
    let health = latest_health(&app);
    // Fields are picked one by one because a camera's table can hold a password.
    let cameras = config.cameras.iter().map(|camera| {
        json!({
            "name": camera.name,
            "source": camera.source.to_string(),
            "fps": camera.fps,
            "alarms": camera.alarms,
            "zones": camera.zones,
            "lines": camera.lines,
            "masks": camera.masks,
            "region": camera.region,
            "counts": counts.get(&camera.name),
        })
    });
    Json(json!({
        "health": *health,
        "cameras": cameras.collect::<Vec<_>>(),
        "update": update,
        "revision": revision,
        "role": role,
        "has_session": has_session,
        "now": Timestamp::now(),
        "timezone": config.shifts.as_ref().map_or("UTC", |shifts| shifts.timezone.as_str()),
        "has_shifts": config.shifts.as_ref().is_some_and(|shifts| !shifts.starts.is_empty()),
    }))
}

/// It has user names, addresses and paths, which are not for everyone who may look.
async fn settings(app: State<Arc<AppState>>, Extension(role): Extension<Role>) -> Result<Response, ErrorResponse> {
    if role == Role::Viewer {
        return Ok(AccessError::OnlyViewing.into_response());
    }
    Ok(Json(app.appliance.settings().await.map_err(internal_error)?).into_response())
}

async fn plc_signals(app: State<Arc<AppState>>) -> Result<Json<Value>, ErrorResponse> {
    app.appliance.plc_signals().await.map(Json).map_err(internal_error)
}

async fn findings(app: State<Arc<AppState>>) -> Result<Json<Value>, ErrorResponse> {
    app.appliance.findings().await.map(Json).map_err(internal_error)
}

/// It has the service's log, which is not for everyone who may look.
async fn support_archive(
    app: State<Arc<AppState>>,
    Extension(role): Extension<Role>,
) -> Result<Response, ErrorResponse> {
    if role == Role::Viewer {
        return Ok(AccessError::OnlyViewing.into_response());
    }
    let tar = app.appliance.support_archive().await.map_err(internal_error)?;
    let name = [(header::CONTENT_DISPOSITION, "attachment; filename=\"linewatch-support.tar\"")];
    Ok(with_content_type("application/x-tar", (name, tar)))
}

/// A refusal is a reply like any other, as it is on the broker.
async fn command(app: State<Arc<AppState>>, Json(fields): Json<Map<String, Value>>) -> Response {
    let allowed = PageRequest::read(&fields).and_then(|request| match app.access.password_of(Role::Editor) {
        Some(_) => Ok(request),
        None => request.check_without_password(&app.appliance.config()).map(|()| request),
    });
    let request = match allowed {
        Ok(request) => request,
        Err(refusal) => {
            let id = fields.get("id").and_then(Value::as_str).map(String::from);
            return Json(Reply::new(id, Err(refusal))).into_response();
        }
    };
    match app.commands.run(&*app.appliance, request).await {
        Some(reply) => Json(reply).into_response(),
        None => (StatusCode::ACCEPTED, Json(json!({ "running": true }))).into_response(),
    }
}

#[derive(Deserialize)]
struct CameraQuery {
    camera: String,
}

async fn preview(
    app: State<Arc<AppState>>,
    query: Query<CameraQuery>,
    headers: HeaderMap,
) -> Result<Response, ErrorResponse> {
    const UNKNOWN: &str = "there is no such camera";
    let preview = app.previews.get(&*app.appliance, &query.camera).await;
    // A camera that is down or has just been deleted is an ordinary state of the page, not an error for its console.
    let preview = preview.or_else(|| headers.contains_key("linewatch-page").then(|| Err(UNKNOWN.into())));
    Ok(match preview.ok_or((StatusCode::NOT_FOUND, UNKNOWN.into()))? {
        Ok(preview) => with_content_type("application/octet-stream", preview),
        Err(reason) => with_content_type("application/octet-stream", format!("{}\n", json!({ "unavailable": reason }))),
    })
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Mark {
    camera: String,
    snapshot: Option<String>,
}

async fn mark_wrong(app: State<Arc<AppState>>, Json(mark): Json<Mark>) -> Result<StatusCode, ErrorResponse> {
    let marked = app.appliance.mark_wrong(mark.camera, mark.snapshot).await;
    marked.map(|()| StatusCode::NO_CONTENT).map_err(|reason| (StatusCode::UNPROCESSABLE_ENTITY, reason))
}

async fn change_rule(app: State<Arc<AppState>>, Json(change): Json<RuleChange>) -> Result<Json<Value>, ErrorResponse> {
    let saved_in = app.appliance.change_rule(change).await;
    Ok(Json(json!({ "saved_in": saved_in.map_err(|reason| (StatusCode::UNPROCESSABLE_ENTITY, reason))? })))
}
