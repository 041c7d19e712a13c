//! The configurations that have been in force, whichever way each came.

use std::io;
use std::path::Path;
use std::sync::Arc;

use linewatch_core::revision::{Author, ConfigHealth, Revision};
use linewatch_core::time::Timestamp;
use serde::{Deserialize, Serialize};

use super::tree::{self, Tree, diff, secrets};
use crate::state::records;

const FILE: &str = "revisions.json";
const MAX_REVISIONS: usize = 50;
/// The file is written whole, and a text may have 1 MiB.
const MAX_TEXT_BYTES: usize = 4 << 20;

/// A revision with its text.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredRevision {
    /// Its number, checksum, author and changes.
    #[serde(flatten)]
    pub summary: Revision,
    /// When it was made.
    pub time: Timestamp,
    text: String,
}

impl StoredRevision {
    /// Its tables as JSON, without secrets.
    pub fn settings(&self) -> serde_json::Value {
        secrets::hide(&self.tree()).into()
    }

    /// Its tables as TOML, without secrets. Comments are left out, since people note passwords in them.
    pub fn shown_text(&self) -> String {
        tree::render(&secrets::hide(&self.tree()))
    }

    pub(super) fn tree(&self) -> Tree {
        tree::parse(&self.text).unwrap_or_default()
    }

    pub(super) fn text(&self) -> &str {
        &self.text
    }
}

/// The newest ones may be only proposed: they count once their configuration has worked and has been saved.
#[derive(Debug, Clone, Default)]
pub struct Revisions {
    /// Oldest first.
    list: Vec<Arc<StoredRevision>>,
    /// The number of the newest that counts.
    committed: u64,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
struct Record {
    revisions: Vec<Arc<StoredRevision>>,
}

impl Revisions {
    pub fn read(state_dir: &Path) -> Self {
        let Record { revisions: list } = records::read(&state_dir.join(FILE)).unwrap_or_default();
        Self { committed: list.last().map_or(0, |last| last.summary.revision), list }
    }

    /// Writes the proposed ones too.
    pub fn write(&self, state_dir: &Path) -> io::Result<()> {
        if Self::read(state_dir).list == self.list {
            return Ok(());
        }
        records::write(&state_dir.join(FILE), &Record { revisions: self.list.clone() })
    }

    /// Oldest first.
    pub fn list(&self) -> &[Arc<StoredRevision>] {
        &self.list
    }

    pub fn latest(&self) -> Option<&Arc<StoredRevision>> {
        self.list.last()
    }

    /// That of the latest, or 0.
    pub fn number(&self) -> u64 {
        self.latest().map_or(0, |latest| latest.summary.revision)
    }

    pub fn numbered(&self, number: u64) -> Option<&Arc<StoredRevision>> {
        self.list.iter().find(|stored| stored.summary.revision == number)
    }

    /// Proposes a revision, unless `text` says what the latest does.
    pub fn followed_by(mut self, text: &str, author: Author) -> Self {
        let new = tree::parse(text).unwrap_or_default();
        let changes = match self.latest().map(|latest| latest.tree()) {
            Some(old) if old == new => return self,
            Some(old) => diff::changes(&old, &new),
            None => Vec::new(),
        };
        let summary = Revision { revision: self.number() + 1, sha256: tree::checksum(&new), author, changes };
        self.list.push(Arc::new(StoredRevision { summary, time: Timestamp::now(), text: text.into() }));
        while self.list.len() > MAX_REVISIONS || self.text_bytes() > MAX_TEXT_BYTES {
            self.list.remove(0);
        }
        self
    }

    pub fn without_proposed(&self) -> Self {
        let list = self.list.iter().filter(|stored| stored.summary.revision <= self.committed);
        Self { list: list.cloned().collect(), committed: self.committed }
    }

    /// Makes the proposed ones count, and gives them.
    pub fn commit(&mut self) -> Vec<Revision> {
        let before = self.committed;
        self.committed = self.number();
        self.list.iter().map(|stored| &stored.summary).filter(|summary| summary.revision > before).cloned().collect()
    }

    pub fn health(&self) -> Option<ConfigHealth> {
        let StoredRevision { summary, time, .. } = &**self.latest()?;
        let Revision { revision, sha256, author, .. } = summary;
        Some(ConfigHealth { revision: *revision, sha256: sha256.clone(), route: author.route, since: *time })
    }

    fn text_bytes(&self) -> usize {
        self.list.iter().map(|stored| stored.text.len()).sum()
    }
}

#[cfg(test)]
mod tests {
    use linewatch_core::revision::Route;

    use super::*;

    #[test]
    fn only_a_change_of_meaning_is_a_revision_and_the_oldest_go() {
        let dir = tempfile::tempdir().unwrap();
        let with = |revisions: Revisions, text: &str| revisions.followed_by(text, Route::File.into());
        let mut revisions = with(with(Revisions::default(), "model.score = 1"), "# why\n[model]\nscore = 1.0");
        assert_eq!((revisions.commit().len(), revisions.commit().len()), (1, 0));
        assert_eq!(with(revisions.clone(), "model.score = 2").without_proposed().number(), 1);

        for score in 2..=60 {
            revisions = with(revisions, &format!("model.score = {score}"));
        }
        revisions.write(dir.path()).unwrap();
        let stored = Revisions::read(dir.path());
        assert_eq!((stored.list()[0].summary.revision, stored.without_proposed().number()), (11, 60));
        assert_eq!(stored.latest().unwrap().summary.changes, ["model.score: 59 -> 60"]);
    }
}
