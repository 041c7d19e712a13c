//! What the `SOURCE` arguments name.

use std::path::Path;

use linewatch_capture::{PictureFolder, is_named_as_a_picture};
use linewatch_core::config::camera::Source;

use crate::failure::Failure;

/// How often a camera that gives one picture a request is asked, unless its table has a rate.
pub const SNAPSHOT_FPS: f64 = 15.0;

/// One source to read.
pub struct Input {
    pub source: Source,
    /// The `picture` of its lines. A video or stream that is read alone has none.
    pub name: Option<String>,
}

/// The sources in the order given, with each folder's pictures in its place.
pub fn expand(arguments: &[String]) -> Result<Vec<Input>, Failure> {
    let is_alone = arguments.len() == 1;
    let mut inputs = Vec::new();
    for argument in arguments {
        match argument.parse().map_err(|mistake| Failure::bad_input(format!("the source {mistake}")))? {
            Source::File(path) if path.is_dir() => {
                let folder = PictureFolder::list(&path)?;
                if let Some(warning) = folder.warning() {
                    tracing::warn!("{warning}");
                }
                inputs.extend(folder.pictures.iter().map(|picture| named(picture)));
            }
            Source::File(path) if !is_alone || is_named_as_a_picture(&path) => inputs.push(named(&path)),
            source if is_alone => inputs.push(Input { source, name: None }),
            source => {
                let why = "only files and folders can be read one after another, so give this source alone";
                return Err(Failure::bad_input(format!("{source}: {why}")));
            }
        }
    }
    Ok(inputs)
}

fn named(path: &Path) -> Input {
    let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    Input { source: Source::File(path.into()), name: Some(name) }
}
