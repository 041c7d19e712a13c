//! Reads a TOML file as people save it, and reports all its mistakes at once.
//!
//! 1. `file` reads the text.
//! 2. The TOML parser goes on past errors of syntax.
//! 3. `conform` checks each value against the target type's JSON Schema, and keeps its place in the file.
//! 4. serde builds the type. Whatever it refuses is reported and taken out, and it tries again.
//! 5. [`Table::validate`] checks the rest.

mod conform;
mod excerpt;
mod file;
mod mistake;
mod scalar;
mod schema;
mod tree;
mod unknown_key;

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use toml::de::{DeTable, DeValue};

use super::{Problems, Table};
pub use file::{decode_text, read_text, read_text_lossy};
use mistake::MistakeList;
pub use mistake::{ConfigError, Mistake};
use tree::Node;
pub use unknown_key::nearest;

/// Reads and validates a file.
pub fn load<T: Table + JsonSchema + DeserializeOwned>(file: &Path) -> Result<T, ConfigError> {
    load_and_check(file, |_, _| ())
}

/// [`load`], with more checks whose problems are reported alongside.
pub fn load_and_check<T: Table + JsonSchema + DeserializeOwned>(
    file: &Path,
    check: impl FnOnce(&T, &mut Problems),
) -> Result<T, ConfigError> {
    parse_and_check(&read_text(file)?, &folder_of(file), check).map_err(|error| error.in_file(file))
}

/// The absolute folder to which the file names in `file` are relative.
pub fn folder_of(file: &Path) -> PathBuf {
    let absolute = std::path::absolute(file).unwrap_or_else(|_| file.to_owned());
    absolute.parent().unwrap_or(Path::new("/")).to_owned()
}

/// Validates `text`, whose file names are relative to the folder `base`.
pub fn parse<T: Table + JsonSchema + DeserializeOwned>(text: &str, base: &Path) -> Result<T, ConfigError> {
    parse_and_check(text, base, |_, _| ())
}

/// [`parse`], with more checks whose problems are reported alongside. They see resolved paths.
pub fn parse_and_check<T: Table + JsonSchema + DeserializeOwned>(
    text: &str,
    base: &Path,
    check: impl FnOnce(&T, &mut Problems),
) -> Result<T, ConfigError> {
    file::check_size(text.len())?;
    let schema = schemars::schema_for!(T).to_value();
    let mut mistakes = MistakeList::new(text, schema::keys(&schema));
    let (document, syntax_errors) = DeTable::parse_recoverable(text);
    for error in syntax_errors {
        mistakes.syntax(error.span().map_or(0, |span| span.start), error.message());
    }
    let mut root = conform::document(&DeValue::Table(document.into_inner()), &schema, &mut mistakes);
    let Some(mut table) = build::<T>(&mut root, text.len(), &mut mistakes) else { return Err(mistakes.into_error()) };
    table.resolve_paths(base);
    let mut problems = Problems::default();
    table.validate(&mut problems);
    check(&table, &mut problems);
    for (key, message) in problems.into_list() {
        let steps: Vec<_> = key.split('.').filter(|step| !step.is_empty()).map(str::to_owned).collect();
        let (node, exact) = root.nearest(&steps);
        if exact || !node.has_mistake {
            mistakes
                .add(node.offset, steps.last().filter(|_| !exact).map_or(message.clone(), |key| named(key, &message)));
        }
    }
    if mistakes.is_empty() { Ok(table) } else { Err(mistakes.into_error()) }
}

/// A message about a key that is not in the file must name it, since its line cannot.
fn named(key: &str, message: &str) -> String {
    if message.contains(key) { message.to_owned() } else { format!("`{key}`: {message}") }
}

/// Builds as much of the type as can be built, so that the valid parts are still validated.
fn build<T: DeserializeOwned>(root: &mut Node, text_bytes: usize, mistakes: &mut MistakeList<'_>) -> Option<T> {
    /// Each attempt goes through the whole text, so a long one gets few.
    const MAX_BYTES_TRIED: usize = 2 << 20;
    for _ in 0..(MAX_BYTES_TRIED / text_bytes.max(1)).min(mistake::MAX_MISTAKES * 4) {
        if mistakes.is_full() {
            break;
        }
        let error = match serde_path_to_error::deserialize(root.to_json()) {
            Ok(table) => return Some(table),
            Err(error) => error,
        };
        let steps: Vec<_> = error.path().iter().map(|step| step.to_string().trim_matches(['[', ']']).into()).collect();
        let (node, _) = root.nearest(&steps);
        let message = crate::redact::quoted(&error.inner().to_string());
        // A table that fails for want of what was taken out of it has been reported already.
        if !node.has_mistake {
            mistakes
                .add(node.offset, message.replace("unknown variant", "unknown choice").replace(" field `", " key `"));
        }
        if !root.remove(&steps) {
            break;
        }
    }
    None
}
