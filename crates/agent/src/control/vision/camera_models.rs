//! The models that a camera's frames go through: its detector, and then its classifier.

use linewatch_core::config::DEFAULT_MODEL;
use linewatch_core::config::camera::CameraConfig;
use linewatch_worker::protocol::LoadedModels;

pub fn names_of(camera: &CameraConfig) -> impl Iterator<Item = &str> {
    [camera.model.as_deref().unwrap_or(DEFAULT_MODEL)].into_iter().chain(camera.classifier.as_deref())
}

pub fn digests_of<'a>(camera: &CameraConfig, models: &'a LoadedModels) -> Vec<&'a str> {
    names_of(camera).filter_map(|name| Some(models.get(name)?.digest.as_str())).collect()
}
