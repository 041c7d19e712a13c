//! The pictures in a folder.

use std::io;
use std::path::{Path, PathBuf};

use linewatch_core::camera::CameraFault;
use linewatch_core::config::camera::Source;

use crate::error::CaptureError;

const ENDINGS: [&str; 10] = ["jpg", "jpeg", "png", "bmp", "tif", "tiff", "webp", "ppm", "pgm", "pnm"];
const ENDINGS_IN_WORDS: &str = ".jpg, .png, .bmp, .tif, .webp or .ppm";
/// The most entries that one message names.
const LISTED: usize = 5;

/// Whether a file's name ends as a still picture's does.
pub fn is_named_as_a_picture(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ENDINGS.iter().any(|known| ending.eq_ignore_ascii_case(known)))
}

/// What a folder holds, in the order of the names. Hidden entries, which file managers leave behind, are ignored.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PictureFolder {
    /// The files that are named as pictures. There is at least one, and none has been opened.
    pub pictures: Vec<PathBuf>,
    /// All other files, and the folders within.
    pub strays: Vec<PathBuf>,
}

impl PictureFolder {
    /// Lists a folder. One with no picture in it is an error.
    pub fn list(folder: &Path) -> Result<Self, CaptureError> {
        let refuse = |fault, detail: String| CaptureError::new(fault, detail).of(&Source::File(folder.into()));
        let mut entries = visible_entries(folder)
            .map_err(|error| refuse(CameraFault::Unavailable, format!("the folder cannot be read: {error}")))?;
        entries.sort();
        let (pictures, strays): (Vec<_>, Vec<_>) =
            entries.into_iter().partition(|path| is_named_as_a_picture(path) && path.is_file());
        if pictures.is_empty() {
            let others = if strays.is_empty() { String::new() } else { format!(", only {}", names(&strays)) };
            let advice = format!("Name the folder that has the {ENDINGS_IN_WORDS} files directly in it");
            return Err(refuse(CameraFault::NotFound, format!("the folder holds no picture{others}. {advice}")));
        }
        Ok(Self { pictures, strays })
    }

    /// A warning that names the strays and says what to do, if there are any.
    pub fn warning(&self) -> Option<String> {
        let folder = Source::File(self.strays.first()?.parent()?.into());
        Some(format!(
            "{folder}: left out {}. Only {ENDINGS_IN_WORDS} files directly in the folder are read: \
             move the rest away, or convert what is meant to be read",
            names(&self.strays)
        ))
    }
}

fn visible_entries(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut entries = Vec::new();
    for entry in folder.read_dir()? {
        let entry = entry?;
        if !entry.file_name().as_encoded_bytes().starts_with(b".") {
            entries.push(entry.path());
        }
    }
    Ok(entries)
}

fn names(paths: &[PathBuf]) -> String {
    let name = |path: &PathBuf| format!("{:?}", path.file_name().unwrap_or_default());
    let listed = paths.iter().take(LISTED).map(name).collect::<Vec<_>>().join(", ");
    if paths.len() > LISTED { format!("{listed} and {} more", paths.len() - LISTED) } else { listed }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pictures_are_listed_by_name_and_everything_else_that_is_visible_is_named() {
        let folder = tempfile::tempdir().unwrap();
        for name in ["b.PNG", "a.jpeg", "notes.txt", ".DS_Store", "._a.jpeg"] {
            std::fs::write(folder.path().join(name), "x").unwrap();
        }
        std::fs::create_dir(folder.path().join("old.jpg")).unwrap();
        let listed = PictureFolder::list(folder.path()).unwrap();
        assert_eq!(listed.pictures, ["a.jpeg", "b.PNG"].map(|name| folder.path().join(name)));
        assert!(listed.warning().unwrap().contains(r#"left out "notes.txt", "old.jpg". Only"#));
    }

    #[test]
    fn a_folder_without_pictures_is_refused_with_what_it_does_hold() {
        let folder = tempfile::tempdir().unwrap();
        let refusal = || PictureFolder::list(folder.path()).unwrap_err().to_string();
        assert!(refusal().contains("holds no picture. Name the folder"), "{}", refusal());
        (0..7).for_each(|number| std::fs::create_dir(folder.path().join(number.to_string())).unwrap());
        assert!(refusal().contains(r#"only "0", "1", "2", "3", "4" and 2 more."#), "{}", refusal());
    }
}
