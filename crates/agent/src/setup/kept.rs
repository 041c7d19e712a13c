//! The text with the changes that could not go into the configuration file. An edit of the file is merged with it.

use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::{Deserialize, Serialize};

use super::tree::merge::{Conflict, merge};
use super::tree::{self, render, rewrite};
use crate::error::Error;
use crate::state::records;

const FILE: &str = "kept-config.json";
const MAX_CONFLICTS_SHOWN: usize = 5;

#[derive(PartialEq, Serialize, Deserialize)]
struct Record {
    in_place_of: String,
    text: String,
    /// Release 0.1.0 wrote none. It left a record behind once the file was edited, and that must not come back.
    #[serde(default)]
    base: Option<Base>,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Base {
    /// Another configuration may share the state folder.
    config_file: PathBuf,
    /// What the changes were made to. It differs from `in_place_of` only if that is not TOML.
    text: String,
}

/// The record of one configuration file.
pub struct Kept<'a> {
    path: PathBuf,
    config_file: &'a Path,
}

impl<'a> Kept<'a> {
    pub fn new(state_dir: &Path, config_file: &'a Path) -> Self {
        Self { path: state_dir.join(FILE), config_file }
    }

    /// Whether this user is kept from the record, or from seeing if there is one.
    pub fn is_forbidden(&self) -> bool {
        fs::File::open(&self.path).is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied)
    }

    /// The text to use while the file holds `file_text`.
    pub fn apply_to(&self, file_text: &str) -> Result<String, Error> {
        let Some(record) = records::read::<Record>(&self.path) else { return Ok(file_text.into()) };
        if record.in_place_of == file_text {
            return Ok(record.text);
        }
        let base = self.base_of(&record).and_then(tree::parse);
        // A file that is not TOML is left for the reader to explain.
        let (Some(base), Some(ours), Some(theirs)) = (base, tree::parse(&record.text), tree::parse(file_text)) else {
            return Ok(file_text.into());
        };
        match merge(&base, &ours, &theirs) {
            Ok(merged) if merged == theirs => Ok(file_text.into()),
            Ok(merged) => Ok(rewrite(file_text, &merged).unwrap_or_else(|| render(&merged))),
            Err(conflicts) => Err(Error::Conflict { conflicts: describe(&conflicts), record: self.path.clone() }),
        }
    }

    /// Makes `text` the one to use while the file holds `file_text`. `earlier` was in force before it.
    pub fn write(&self, file_text: &str, text: &str, earlier: &str) -> io::Result<()> {
        let old = records::read::<Record>(&self.path);
        let old_base = old.as_ref().and_then(|old| self.base_of(old));
        if text == file_text {
            let is_ours = old_base.is_some() || old.as_ref().is_some_and(|old| old.in_place_of == file_text);
            return if is_ours { fs::remove_file(&self.path) } else { Ok(()) };
        }
        let base = if tree::parse(file_text).is_some() { file_text } else { old_base.unwrap_or(earlier) };
        let base = Some(Base { config_file: self.config_file.into(), text: base.into() });
        let record = Record { in_place_of: file_text.into(), text: text.into(), base };
        if old.as_ref() == Some(&record) { Ok(()) } else { records::write(&self.path, &record) }
    }

    fn base_of<'record>(&self, record: &'record Record) -> Option<&'record str> {
        record.base.as_ref().filter(|base| base.config_file == self.config_file).map(|base| base.text.as_str())
    }
}

fn describe(conflicts: &[Conflict]) -> String {
    let one =
        |Conflict { place, ours, theirs }: &Conflict| format!("{place} is {theirs} in the file and {ours} in force");
    let mut parts: Vec<_> = conflicts.iter().take(MAX_CONFLICTS_SHOWN).map(one).collect();
    if conflicts.len() > MAX_CONFLICTS_SHOWN {
        parts.push(format!("{} more differ", conflicts.len() - MAX_CONFLICTS_SHOWN));
    }
    parts.join("; ")
}

#[cfg(test)]
mod tests {
    use super::*;

    const FILE_TEXT: &str = "[model]\npath = 'a.onnx'\n";
    const SCORE: &str = "score = 0.4\n";

    #[test]
    fn a_record_of_another_file_or_one_that_release_0_1_0_left_behind_is_not_merged() {
        let dir = tempfile::tempdir().unwrap();
        let [own, other] = ["/own.toml", "/other.toml"].map(|file| Kept::new(dir.path(), Path::new(file)));
        let text = format!("{FILE_TEXT}{SCORE}");
        let edited = FILE_TEXT.replace("a.onnx", "b.onnx");
        own.write(FILE_TEXT, &text, FILE_TEXT).unwrap();
        other.write(&edited, &edited, &edited).unwrap();
        assert_eq!(own.apply_to(&edited).unwrap(), format!("{edited}{SCORE}"));
        assert_eq!(other.apply_to(&edited).unwrap(), edited);

        records::write(&own.path, &serde_json::json!({"in_place_of": FILE_TEXT, "text": text})).unwrap();
        assert_eq!((own.apply_to(FILE_TEXT).unwrap(), own.apply_to(&edited).unwrap()), (text, edited));
    }

    #[test]
    fn a_change_that_stood_in_for_a_broken_file_outlasts_its_mending() {
        let dir = tempfile::tempdir().unwrap();
        let kept = Kept::new(dir.path(), Path::new("/own.toml"));
        let text = format!("{FILE_TEXT}{SCORE}");
        kept.write("[model", &text, FILE_TEXT).unwrap();
        assert_eq!([kept.apply_to("[model").unwrap(), kept.apply_to(FILE_TEXT).unwrap()], [text.clone(), text]);
    }
}
