//! Holds a TOML document against a JSON Schema: converts what is unambiguous, and reports the rest.

use std::collections::BTreeMap;

use serde_json::Value;
use toml::de::{DeArray, DeTable, DeValue};

use super::mistake::{DECIMAL_COMMA, Findings};
use super::tree::{Content, Node};
use crate::config::problems::join;

/// The parts of `document` that fit `schema`.
pub fn document(document: &DeValue<'_>, schema: &Value, findings: &mut Findings<'_>) -> Node {
    let node = Conformer { root: schema, findings }.value(document, schema, "", None);
    node.unwrap_or(Node { offset: None, damaged: true, content: Content::Table(BTreeMap::new()) })
}

struct Conformer<'a, 'text> {
    root: &'a Value,
    findings: &'a mut Findings<'text>,
}

impl<'a> Conformer<'a, '_> {
    /// `key` is how messages name the value.
    fn value(&mut self, value: &DeValue<'_>, schema: &'a Value, key: &str, offset: Option<usize>) -> Option<Node> {
        let forms = self.forms(schema);
        let form = |kind| forms.iter().copied().find(|form| allows(form, kind));
        let node = |content| Some(Node { offset, damaged: false, content });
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
            _ => match plain(value, &forms) {
                Ok(plain) => node(Content::Plain(plain)),
                Err(complaint) => {
                    self.findings.add(offset, format!("{key} {complaint}"));
                    None
                }
            },
        }
    }

    fn table(&mut self, table: &DeTable<'_>, schema: &'a Value, offset: Option<usize>) -> Node {
        let mut entries = BTreeMap::new();
        let mut damaged = self.findings.has_syntax_errors();
        for (key, value) in table {
            let written: &str = key.get_ref();
            let at = Some(key.span().start);
            let known = match (schema["properties"].get(written), &schema["additionalProperties"]) {
                (None, Value::Bool(false)) => self.unknown_key(written, schema, at),
                (property, others) => Some((written, property.unwrap_or(others))),
            };
            // A misspelt key is read as the right one, so that its value is checked too.
            let known = known.filter(|&(name, _)| name == written || !table.contains_key(name));
            match known
                .and_then(|(name, schema)| Some((name, self.value(value.get_ref(), schema, &format!("`{name}`"), at)?)))
            {
                Some((name, node)) => drop(entries.insert(name.to_owned(), node)),
                None => damaged = true,
            }
        }
        if !damaged {
            let required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
            for key in required.filter(|key| !entries.contains_key(*key)) {
                let missing =
                    if offset.is_some() { format!("this table needs `{key}`") } else { format!("`{key}` is missing") };
                self.findings.add(offset, missing);
                damaged = true;
            }
        }
        Node { offset, damaged, content: Content::Table(entries) }
    }

    /// Reports the key, and gives the one that was probably meant.
    fn unknown_key(&mut self, written: &str, schema: &'a Value, at: Option<usize>) -> Option<(&'a str, &'a Value)> {
        let properties = || schema["properties"].as_object().into_iter().flatten();
        let nearest = nearest(written, properties().map(|(name, _)| name.as_str()));
        let is_a_slip = nearest.is_some_and(|name| strsim::damerau_levenshtein(name, &written.to_lowercase()) <= 1);
        let homes = if is_a_slip { Vec::new() } else { self.homes(written, self.root, "") };
        let nearest = nearest.filter(|_| homes.is_empty());
        let advice = match nearest {
            Some(name) => format!("did you mean `{name}`?"),
            None if !homes.is_empty() => format!("it belongs {}", homes.join(" or ")),
            None => {
                let names: Vec<_> = properties().map(|(name, _)| name.as_str()).collect();
                format!("the keys here are {}", names.join(", "))
            }
        };
        self.findings.unknown_key(at, format!("unknown key `{}`: {advice}", written.escape_debug()));
        nearest.map(|name| (name, &schema["properties"][name]))
    }

    /// The tables in `schema` that have this key, in words. `path` is where that schema is.
    fn homes(&self, key: &str, schema: &'a Value, path: &str) -> Vec<String> {
        let mut homes = Vec::new();
        for form in self.forms(schema) {
            let (tables, header) = match form.get("items") {
                Some(item) => (self.forms(item), format!("under [[{path}]]")),
                None if path.is_empty() => (vec![form], "at the top level".into()),
                None => (vec![form], format!("under [{path}]")),
            };
            for (name, inner) in tables.iter().filter_map(|table| table["properties"].as_object()).flatten() {
                let inner_path = join(path, name);
                if name == key {
                    let is_tables = inner
                        .get("items")
                        .is_some_and(|item| self.forms(item).iter().any(|it| it["properties"].is_object()));
                    homes.push(if is_tables {
                        format!("in a header of its own, [[{inner_path}]]")
                    } else {
                        header.clone()
                    });
                }
                homes.extend(self.homes(key, inner, &inner_path));
            }
        }
        homes
    }

    fn list(&mut self, items: &DeArray<'_>, schema: &'a Value, key: &str, at: Option<usize>) -> Option<Vec<Node>> {
        if let Some(length) = schema["minItems"].as_u64().filter(|&length| schema["maxItems"] == length)
            && length != items.len() as u64
        {
            let has_commas = items.len() as u64 > length && items.iter().all(|item| item.get_ref().is_integer());
            let hint = if has_commas { format!(" ({DECIMAL_COMMA})") } else { String::new() };
            self.findings.add(at, format!("{key} needs {length} values, not {}{hint}", items.len()));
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

    /// The alternatives that a schema allows, with references followed.
    fn forms(&self, schema: &'a Value) -> Vec<&'a Value> {
        if let Some(target) = schema["$ref"].as_str().and_then(|name| self.root.pointer(name.strip_prefix('#')?)) {
            return self.forms(target);
        }
        match ["anyOf", "oneOf", "allOf"].iter().find_map(|keyword| schema[keyword].as_array()) {
            Some(alternatives) => alternatives.iter().flat_map(|alternative| self.forms(alternative)).collect(),
            None => vec![schema],
        }
    }
}

/// The known word that `written` is most likely a slip for.
pub fn nearest<'a>(written: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let written: String = written.to_lowercase().chars().take(100).collect();
    let likeness = |word: &str| {
        let word = word.to_lowercase();
        let is_part = written.len().min(word.len()) >= 3 && (word.starts_with(&written) || written.starts_with(&word));
        strsim::normalized_damerau_levenshtein(&written, &word) + if is_part { 0.4 } else { 0.0 }
    };
    let best = known.into_iter().map(|word| (likeness(word), word)).max_by(|a, b| a.0.total_cmp(&b.0));
    best.filter(|(likeness, _)| *likeness >= 0.5).map(|(_, word)| word)
}

fn allows(form: &Value, kind: &str) -> bool {
    match &form["type"] {
        Value::Array(kinds) => kinds.iter().any(|one| one == kind),
        Value::Null => true,
        one => one == kind,
    }
}

/// Converts a single value. A complaint never repeats text, which may be a password.
fn plain(value: &DeValue<'_>, forms: &[&Value]) -> Result<Value, String> {
    let allowed = |kind| forms.iter().any(|form| allows(form, kind));
    let numeric = ["number", "integer"].iter().find_map(|kind| forms.iter().find(|form| allows(form, kind)));
    let number = match value {
        DeValue::String(text) if allowed("string") => return Ok(choice(text, forms).into()),
        DeValue::Boolean(flag) if allowed("boolean") => return Ok((*flag).into()),
        DeValue::Integer(whole) if numeric.is_none() && allowed("string") => return Ok(whole.to_string().into()),
        DeValue::Integer(whole) => i128::from_str_radix(whole.as_str(), whole.radix()).ok().map(|whole| whole as f64),
        DeValue::Float(real) => real.as_str().parse().ok(),
        DeValue::String(text) => match text.trim().to_lowercase().as_str() {
            flag @ ("true" | "false") if allowed("boolean") => return Ok((flag == "true").into()),
            text if numeric.is_some() && text.contains(',') => {
                return Err(format!("must be a number ({DECIMAL_COMMA})"));
            }
            text => text.parse().ok(),
        },
        _ => None,
    };
    if let Some((number, form)) = number.zip(numeric) {
        return in_range(number, form);
    }
    let kinds = [
        ("string", "text in quotes"),
        ("number", "a number"),
        ("integer", "a whole number"),
        ("boolean", "true or false"),
        ("array", "a list in square brackets"),
        ("object", "a table"),
    ];
    let expected: Vec<_> = kinds.iter().filter(|(kind, _)| allowed(kind)).map(|(_, words)| *words).collect();
    Err(format!("must be {}", expected.join(" or ")))
}

/// The schema's spelling of a choice. Other text is unchanged.
fn choice(text: &str, forms: &[&Value]) -> String {
    let fold = |word: &str| word.trim().to_lowercase().replace(['-', ' '], "_");
    let listed = |form: &&Value| form["const"].is_string() || form["enum"].is_array();
    let choices = forms.iter().flat_map(|form| form["enum"].as_array().into_iter().flatten().chain([&form["const"]]));
    match choices.filter_map(Value::as_str).find(|choice| fold(choice) == fold(text)) {
        Some(choice) => choice.to_owned(),
        // It may be an alias, which a schema does not list.
        None if forms.iter().filter(|form| allows(form, "string")).all(listed) => text.to_lowercase(),
        None => text.to_owned(),
    }
}

fn in_range(number: f64, form: &Value) -> Result<Value, String> {
    let low = form["minimum"].as_f64();
    let high = form["maximum"].as_f64();
    if !(number as f32).is_finite() {
        return Err("must be an ordinary number".into());
    }
    if low.is_some_and(|low| number < low) || high.is_some_and(|high| number > high) {
        let bound = |word, limit: Option<f64>| limit.map(|limit| format!("{word} {limit}"));
        let bounds: Vec<_> = [bound("at least", low), bound("at most", high)].into_iter().flatten().collect();
        return Err(format!("must be {}, not {number}", bounds.join(" and ")));
    }
    match (allows(form, "number"), number.fract() == 0.0) {
        (true, _) => Ok(number.into()),
        (false, true) => Ok((number as i64).into()),
        (false, false) => Err(format!("must be a whole number, not {number}")),
    }
}
