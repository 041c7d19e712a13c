//! How a table says what is wrong with its values.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::path::Path;

/// The longest name of a node, camera or rule, in characters.
const MAX_NAME_CHARS: usize = 64;

/// A table of a configuration file. The reader has already checked keys, types and ranges against its schema.
pub trait Table {
    /// Reports what a schema cannot express.
    fn validate(&self, problems: &mut Problems);

    /// Makes the table's file names absolute. `base` is the folder of the configuration file.
    fn resolve_paths(&mut self, _base: &Path) {}
}

/// Mistakes, each under the dotted key that holds it, such as `camera.0.fps`.
#[derive(Debug, Default)]
pub struct Problems {
    table: String,
    found: Vec<(String, String)>,
}

impl Problems {
    /// Everything that is wrong with `table`, as keys and messages.
    pub fn of(table: &impl Table) -> Vec<(String, String)> {
        let mut problems = Self::default();
        table.validate(&mut problems);
        problems.into_list()
    }

    /// Notes a mistake in `key` of the present table, or in the table itself if `key` is empty.
    pub fn add(&mut self, key: &str, message: impl Display) {
        self.found.push((join(&self.table, key), message.to_string()));
    }

    /// Validates the table under `key`.
    pub fn nested(&mut self, key: &str, table: &impl Table) {
        let inner = join(&self.table, key);
        let outer = std::mem::replace(&mut self.table, inner);
        table.validate(self);
        self.table = outer;
    }

    /// Validates each table of the list under `key`.
    pub fn each(&mut self, key: &str, tables: &[impl Table]) {
        for (index, table) in tables.iter().enumerate() {
            self.nested(&format!("{key}.{index}"), table);
        }
    }

    /// Notes each table of the list under `key` that has the name of an earlier one.
    pub fn unique_names<'a>(&mut self, key: &str, names: impl Iterator<Item = &'a String>) {
        let mut seen = BTreeSet::new();
        for (index, name) in names.enumerate().filter(|&(_, name)| !seen.insert(name)) {
            self.add(&format!("{key}.{index}.name"), format!("an earlier `{key}` is named {name:?} too"));
        }
    }

    /// The keys and their messages.
    pub fn into_list(self) -> Vec<(String, String)> {
        self.found
    }

    /// Checks a name that becomes one level of an MQTT topic.
    pub fn name(&mut self, key: &str, name: &str) {
        if name.trim().is_empty() {
            self.add(key, "the name is empty");
        } else if name.chars().count() > MAX_NAME_CHARS {
            self.add(key, format!("a name has at most {MAX_NAME_CHARS} characters"));
        } else if let Some(bad) = invalid_topic_char(name) {
            self.add(key, format!("the name {name:?} contains {bad:?}, which an MQTT topic cannot hold"));
        }
    }
}

/// The first character that one level of a topic cannot hold. Brokers drop a client whose topic has a control
/// character or a Unicode non-character.
pub(super) fn invalid_topic_char(name: &str) -> Option<char> {
    let is_noncharacter = |c: char| matches!(c as u32, 0xfdd0..=0xfdef) || c as u32 & 0xfffe == 0xfffe;
    name.chars().find(|&c| "/+#".contains(c) || c.is_control() || is_noncharacter(c))
}

/// The dotted key of `key` inside `table`.
pub(super) fn join(table: &str, key: &str) -> String {
    let dot = if table.is_empty() || key.is_empty() { "" } else { "." };
    format!("{table}{dot}{key}")
}
