//! Passes a model's file on as it arrives, so that it is never held in memory.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Query, State};
use axum::http::{HeaderMap, StatusCode};
use axum::{Extension, Json};
use futures_util::StreamExt;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use crate::access::text_of;
use crate::app_state::AppState;
use crate::error_response::ErrorResponse;
use crate::listener::Connection;

/// A model's file on its way in.
pub struct Upload {
    /// Its name as the sender gave it, which may be any text.
    pub name: String,
    /// Its signature, in Base64.
    pub signature: Option<String>,
    /// How many bytes it has. Fewer come if the connection is cut.
    pub length: u64,
    /// Its contents.
    pub pieces: mpsc::Receiver<Vec<u8>>,
}

#[derive(Deserialize)]
pub struct UploadQuery {
    name: String,
    signature: Option<String>,
}

pub async fn model(
    app: State<Arc<AppState>>,
    Extension(connection): Extension<Arc<Connection>>,
    Query(UploadQuery { name, signature }): Query<UploadQuery>,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Value>, ErrorResponse> {
    let length = text_of(&headers, "content-length").and_then(|text| text.parse::<u64>().ok());
    let length = length.ok_or_else(|| (StatusCode::LENGTH_REQUIRED, "the model's length is needed".to_owned()))?;
    let busy = |_| (StatusCode::CONFLICT, "another model is being uploaded".to_owned());
    let _only_one = app.uploading.try_lock().map_err(busy)?;
    let (sender, pieces) = mpsc::channel(4);
    let stored = app.appliance.store_model(Upload { name, signature, length, pieces });
    let passing_on = async move {
        let mut arriving = body.into_data_stream();
        while let Some(Ok(piece)) = arriving.next().await {
            connection.note_progress();
            if sender.send(piece.to_vec()).await.is_err() {
                break;
            }
        }
    };
    let (stored, ()) = tokio::join!(stored, passing_on);
    let path = stored.map_err(|reason| (StatusCode::UNPROCESSABLE_ENTITY, reason))?;
    Ok(Json(json!({ "path": path.to_string_lossy() })))
}
