//! Checks a TOML document against a JSON Schema: converts what is unambiguous, and reports the rest.

use std::collections::BTreeMap;

use serde_json::Value;
use toml::de::{DeArray, DeTable, DeValue};

use super::mistake::{DECIMAL_COMMA, MistakeList};
use super::scalar;
use super::schema::{allows, forms};
use super::tree::{Content, Node};
use super::unknown_key::advise;

/// The parts of `document` that fit `schema`.
pub fn document(document: &DeValue<'_>, schema: &Value, mistakes: &mut MistakeList<'_>) -> Node {
    let node = Conformer { root: schema, mistakes }.value(document, schema, "", None);
    node.unwrap_or(Node { offset: None, has_mistake: true, content: Content::Table(BTreeMap::new()) })
}

struct Conformer<'a, 'text> {
    root: &'a Value,
    mistakes: &'a mut MistakeList<'text>,
}

impl<'a> Conformer<'a, '_> {
    /// `key` is how messages name the value.
    fn value(&mut self, value: &DeValue<'_>, schema: &'a Value, key: &str, offset: Option<usize>) -> Option<Node> {
        // Text that runs over lines in a broken file has lost its closing quote, and holds the settings that follow.
        let has_run_on = self.mistakes.has_syntax_errors() && value.as_str().is_some_and(|text| text.contains('\n'));
        if has_run_on || self.mistakes.is_full() {
            return None;
        }
        let forms = forms(self.root, schema);
        let form = |kind| forms.iter().copied().find(|form| allows(form, kind));
        let node = |content| Some(Node { offset, has_mistake: false, content });
        match (value, form("object"), form("array")) {
            (DeValue::Table(table), Some(first), _) => {
                let knows_a_key =
                    |form: &&Value| table.keys().any(|key| form["properties"].get(&**key.get_ref()).is_some());
                Some(self.table(table, forms.iter().copied().find(knows_a_key).unwrap_or(first), offset))
            }
            (DeValue::Array(items), _, Some(form)) => node(Content::List(self.list(items, form, key, offset)?)),
            // One item where a list is meant: `labels = "person"`, or `[camera]` for `[[camera]]`.
            (DeValue::Table(_) | DeValue::String(_), _, Some(list)) if form("string").is_none() => {
                node(Content::List(vec![self.value(value, &list["items"], key, offset)?]))
            }
            _ => match scalar::convert(value, &forms) {
                Ok(converted) => node(Content::Scalar(converted)),
                Err(error) => {
                    self.mistakes.add(offset, format!("{key} {error}"));
                    None
                }
            },
        }
    }

    fn table(&mut self, table: &DeTable<'_>, schema: &'a Value, offset: Option<usize>) -> Node {
        let mut entries = BTreeMap::new();
        let mut has_mistake = self.mistakes.has_syntax_errors();
        for (key, value) in table {
            if self.mistakes.is_full() {
                break;
            }
            let written: &str = key.get_ref();
            let at = Some(key.span().start);
            let known = match (schema["properties"].get(written), &schema["additionalProperties"]) {
                (None, Value::Bool(false)) => {
                    let advice = advise(written, schema, self.root);
                    self.mistakes.unknown_key(at, written, &advice);
                    advice.meant().map(|name| (name, &schema["properties"][name]))
                }
                (property, others) => Some((written, property.unwrap_or(others))),
            };
            // A misspelt key is read as the right one, so that its value is checked too.
            let known = known.filter(|&(name, _)| name == written || !table.contains_key(name));
            match known
                .and_then(|(name, schema)| Some((name, self.value(value.get_ref(), schema, &format!("`{name}`"), at)?)))
            {
                Some((name, node)) => drop(entries.insert(name.to_owned(), node)),
                None => has_mistake = true,
            }
        }
        if !has_mistake {
            let required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
            for key in required.filter(|key| !entries.contains_key(*key)) {
                let missing =
                    if offset.is_some() { format!("this table needs `{key}`") } else { format!("`{key}` is missing") };
                self.mistakes.add(offset, missing);
                has_mistake = true;
            }
        }
        Node { offset, has_mistake, content: Content::Table(entries) }
    }

    fn list(&mut self, items: &DeArray<'_>, schema: &'a Value, key: &str, at: Option<usize>) -> Option<Vec<Node>> {
        if let Some(length) = schema["minItems"].as_u64().filter(|&length| schema["maxItems"] == length)
            && length != items.len() as u64
        {
            let has_commas = items.len() as u64 > length && items.iter().all(|item| item.get_ref().is_integer());
            let hint = if has_commas { format!(" ({DECIMAL_COMMA})") } else { String::new() };
            self.mistakes.add(at, format!("{key} needs {length} values, not {}{hint}", items.len()));
            return None;
        }
        let nodes: Vec<_> = (items.iter().enumerate())
            .map(|(index, item)| {
                let schema = schema["prefixItems"].get(index).unwrap_or(&schema["items"]);
                self.value(item.get_ref(), schema, &format!("an item of {key}"), Some(item.span().start))
            })
            .collect();
        nodes.into_iter().collect()
    }
}
