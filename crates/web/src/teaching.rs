//! The routes by which a model is taught.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::app_state::AppState;
use crate::error_response::ErrorResponse;

/// What a model is to be taught from.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Lesson {
    /// The camera that good parts pass.
    pub camera: String,
    /// The classes whose objects are taught. Without any, the whole picture is.
    #[serde(default)]
    pub labels: Vec<String>,
    /// How many pictures to take. Without it, those of the last lesson are used again.
    pub pictures: Option<usize>,
    /// Whether each picture waits to be asked for, so that parts can be changed by hand.
    #[serde(default)]
    pub by_hand: bool,
    /// The score to which the limit is moved.
    pub limit: Option<f32>,
}

/// What is asked of a lesson that is by hand.
#[derive(Debug, Clone, Copy)]
pub enum PictureStep {
    /// Adds the camera's next frame.
    Take,
    /// Deletes the latest picture.
    TakeBack,
}

pub async fn status(app: State<Arc<AppState>>) -> Json<Value> {
    Json(app.appliance.teaching())
}

/// A body of `null` gives up the lesson that is under way.
pub async fn set(app: State<Arc<AppState>>, Json(lesson): Json<Option<Lesson>>) -> Result<Json<Value>, ErrorResponse> {
    app.appliance.teach(lesson).map_err(|reason| (StatusCode::UNPROCESSABLE_ENTITY, reason))?;
    Ok(Json(app.appliance.teaching()))
}

pub async fn take_picture(app: State<Arc<AppState>>) -> Result<Json<Value>, ErrorResponse> {
    step(&app, PictureStep::Take).await
}

pub async fn take_picture_back(app: State<Arc<AppState>>) -> Result<Json<Value>, ErrorResponse> {
    step(&app, PictureStep::TakeBack).await
}

async fn step(app: &AppState, step: PictureStep) -> Result<Json<Value>, ErrorResponse> {
    app.appliance.step_lesson(step).await.map_err(|reason| (StatusCode::UNPROCESSABLE_ENTITY, reason))?;
    Ok(Json(app.appliance.teaching()))
}
