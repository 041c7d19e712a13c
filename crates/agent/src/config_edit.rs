//! A request to change the configuration's text.

use linewatch_core::revision::Author;

#[derive(Debug, Clone)]
pub struct ConfigEdit {
    pub kind: EditKind,
    /// The revision that the sender has read. The edit is refused if there is a later one.
    pub if_revision: Option<u64>,
    /// A table under `models` that is made first, for a model that is being fetched.
    pub adds_model: Option<String>,
    pub author: Author,
}

#[derive(Debug, Clone)]
pub enum EditKind {
    /// A whole text.
    Replace(String),
    /// A text with only what changes. There may be none beside an added model.
    Patch(Option<String>),
    Rollback(RollbackTarget),
}

#[derive(Debug, Clone)]
pub enum RollbackTarget {
    Previous,
    Number(u64),
    /// The first digits of a revision's checksum, in lower case.
    Checksum(String),
    /// The present one, less the changes of the roll-out or request with this name.
    Without(String),
}
