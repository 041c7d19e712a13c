//! Signing in and out, and the check that comes before every other route.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Json;
use axum::extract::{ConnectInfo, Request, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use linewatch_core::time::Timestamp;
use serde::Deserialize;
use serde_json::json;

use crate::access::{AccessError, check_origin, text_of};
use crate::app_state::AppState;
use crate::error_response::internal_error;
use crate::listener::Connection;
use crate::sessions::lifetime_s;

/// The sign-in page, and the files that it needs.
const OPEN_PATHS: [&str; 6] = ["/sign-in", "/sign-in.js", "/api.js", "/text.js", "/style.css", "/icon.svg"];
const BASIC: &str = "Basic realm=\"Linewatch\", charset=\"UTF-8\"";
/// A disk that has stalled must not keep anyone from signing in to see that.
const SAVE_TIMEOUT: Duration = Duration::from_secs(2);

/// Whether a request came with a sign-in. A browser cannot be made to forget a basic login.
#[derive(Clone, Copy)]
pub struct HasSession(pub bool);

pub async fn check_access(
    app: State<Arc<AppState>>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    mut request: Request,
    next: Next,
) -> Response {
    if OPEN_PATHS.contains(&request.uri().path()) {
        return next.run(request).await;
    }
    let session = match token_in(request.headers()) {
        Some(token) => app.sessions.role_of(&token, &app.access, Timestamp::now()),
        None => Err(AccessError::Password),
    };
    let has_session = HasSession(session.is_ok());
    let role = match app.access.check(request.method(), request.headers(), session, peer.ip(), Instant::now()) {
        Ok(role) => role,
        Err(error) => return refusal(error, &request),
    };
    if let Some(connection) = request.extensions().get::<Arc<Connection>>() {
        connection.slot.admit();
    }
    request.extensions_mut().insert(role);
    request.extensions_mut().insert(has_session);
    next.run(request).await
}

/// A browser is sent to the sign-in page. A program is asked for a basic login, at which a browser would open a dialog.
/// So is a browser at `/?basic`, which then gives the login in its address.
fn refusal(error: AccessError, request: &Request) -> Response {
    let headers = request.headers();
    // `Accept` would not tell, since Java's client asks for HTML too.
    let is_a_browser = ["upgrade-insecure-requests", "sec-fetch-user"].iter().any(|name| headers.contains_key(*name));
    let wants_basic = error.needs_sign_in() && request.uri().query() == Some("basic");
    if error.needs_sign_in() && is_a_browser && !wants_basic && request.uri().path() == "/" {
        return Redirect::to("sign-in").into_response();
    }
    let mut response = error.into_response();
    if wants_basic || (error == AccessError::Password && !headers.contains_key("linewatch-page")) {
        response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static(BASIC));
    }
    response
}

#[derive(Deserialize)]
pub struct Login {
    password: String,
}

pub async fn sign_in(
    app: State<Arc<AppState>>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    headers: HeaderMap,
    Json(login): Json<Login>,
) -> Response {
    let checked = check_origin(&headers)
        .and_then(|()| app.access.role_with(login.password.as_bytes(), peer.ip(), Instant::now()));
    let role = match checked {
        Ok(role) => role,
        Err(AccessError::Password) => return (StatusCode::UNAUTHORIZED, "that password is wrong").into_response(),
        Err(error) => return error.into_response(),
    };
    let token = match app.sessions.begin(role, &app.access, Timestamp::now()) {
        Ok(token) => token,
        Err(error) => return internal_error(error).into_response(),
    };
    if let Some(earlier) = token_in(&headers) {
        app.sessions.end(&earlier);
    }
    save(&app).await;
    ([(header::SET_COOKIE, cookie(&headers, &token, lifetime_s(role)))], Json(json!({ "role": role }))).into_response()
}

pub async fn sign_out(app: State<Arc<AppState>>, headers: HeaderMap) -> Response {
    if let Err(error) = check_origin(&headers) {
        return error.into_response();
    }
    if token_in(&headers).is_some_and(|token| app.sessions.end(&token)) {
        save(&app).await;
    }
    (StatusCode::NO_CONTENT, [(header::SET_COOKIE, cookie(&headers, "", 0))]).into_response()
}

async fn save(app: &AppState) {
    let sessions = app.sessions.clone();
    let saving = tokio::task::spawn_blocking(move || {
        if let Err(error) = sessions.save() {
            tracing::warn!("a sign-in or sign-out lasts only until a restart, since it cannot be saved: {error}");
        }
    });
    let _ = tokio::time::timeout(SAVE_TIMEOUT, saving).await;
}

/// A browser gives a cookie to every port of a host, and tunnels to several nodes differ only in their ports.
fn cookie_name(headers: &HeaderMap) -> String {
    let port = text_of(headers, "host").and_then(|host| host.rsplit_once(':')?.1.parse::<u16>().ok());
    format!("linewatch-{}", port.unwrap_or_default())
}

fn cookie(headers: &HeaderMap, token: &str, lifetime_s: i64) -> String {
    let is_over_tls = text_of(headers, "origin").is_some_and(|origin| origin.starts_with("https:"));
    let secure = if is_over_tls { "; Secure" } else { "" };
    format!("{}={token}; Path=/; Max-Age={lifetime_s}; HttpOnly; SameSite=Lax{secure}", cookie_name(headers))
}

fn token_in(headers: &HeaderMap) -> Option<String> {
    let start = format!("{}=", cookie_name(headers));
    let cookies = text_of(headers, "cookie")?;
    cookies.split(';').find_map(|cookie| cookie.trim().strip_prefix(start.as_str())).map(String::from)
}
