//! What to tell someone who wrote a key that its table does not have.

use serde_json::Value;

use super::schema::forms;
use crate::config::problems::join;

/// Comparing two words costs the product of their lengths.
const MAX_COMPARED_CHARS: usize = 100;

#[derive(Debug, thiserror::Error)]
pub enum Advice<'a> {
    #[error("did you mean `{0}`?")]
    Misspelt(&'a str),
    #[error("it belongs {}", .0.join(" or "))]
    Misplaced(Vec<String>),
    #[error("the keys here are {}", .0.join(", "))]
    Unknown(Vec<&'a str>),
}

impl<'a> Advice<'a> {
    /// The key of the same table that was probably meant.
    pub fn meant(&self) -> Option<&'a str> {
        match self {
            Self::Misspelt(name) => Some(name),
            Self::Misplaced(_) | Self::Unknown(_) => None,
        }
    }
}

pub fn advise<'a>(written: &str, table: &'a Value, root: &Value) -> Advice<'a> {
    let keys: Vec<&str> = table["properties"].as_object().into_iter().flatten().map(|(name, _)| &**name).collect();
    let places = places_of(written, root, root, "");
    let is_one_letter_off = |name: &str| {
        written.len() <= 2 * name.len() + 4 && strsim::damerau_levenshtein(name, &written.to_lowercase()) <= 1
    };
    match nearest(written, keys.iter().copied()) {
        Some(name) if places.is_empty() || is_one_letter_off(name) => Advice::Misspelt(name),
        _ if places.is_empty() => Advice::Unknown(keys),
        _ => Advice::Misplaced(places),
    }
}

/// The tables in `schema` that have this key, in words. `path` is where that schema is.
fn places_of(key: &str, root: &Value, schema: &Value, path: &str) -> Vec<String> {
    let is_table = |schema| forms(root, schema).iter().any(|form| form["properties"].is_object());
    let mut places = Vec::new();
    for form in forms(root, schema) {
        let (tables, header) = match form.get("items") {
            Some(item) => (forms(root, item), format!("under [[{path}]]")),
            None if path.is_empty() => (vec![form], "at the top level".into()),
            None => (vec![form], format!("under [{path}]")),
        };
        for (name, inner) in tables.iter().filter_map(|table| table["properties"].as_object()).flatten() {
            let inner_path = join(path, name);
            if name == key && is_table(&inner["items"]) {
                places.push(format!("in a header of its own, [[{inner_path}]]"));
            } else if name == key {
                places.push(header.clone());
            }
            places.extend(places_of(key, root, inner, &inner_path));
        }
    }
    places
}

/// The known word that `written` most likely misspells.
pub fn nearest<'a>(written: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let written: String = written.to_lowercase().chars().take(MAX_COMPARED_CHARS).collect();
    let similarity = |word: &str| {
        let word: String = word.to_lowercase().chars().take(MAX_COMPARED_CHARS).collect();
        let is_part = written.len().min(word.len()) >= 3 && (word.starts_with(&written) || written.starts_with(&word));
        strsim::normalized_damerau_levenshtein(&written, &word) + if is_part { 0.4 } else { 0.0 }
    };
    let best = known.into_iter().map(|word| (similarity(word), word)).max_by(|a, b| a.0.total_cmp(&b.0));
    best.filter(|(similarity, _)| *similarity >= 0.5).map(|(_, word)| word)
}
