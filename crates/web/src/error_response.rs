//! How a route answers when it fails.

use axum::http::StatusCode;

pub type ErrorResponse = (StatusCode, String);

/// Keeps long work off the thread that serves the other requests.
pub async fn run_blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, ErrorResponse> {
    tokio::task::spawn_blocking(work).await.map_err(internal_error)
}

pub fn internal_error(error: impl ToString) -> ErrorResponse {
    (StatusCode::INTERNAL_SERVER_ERROR, error.to_string())
}
