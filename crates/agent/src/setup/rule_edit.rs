//! Changing one rule in the text of a configuration, and nothing around it. Pure.

use linewatch_core::command::{Rule, RuleChange};
use linewatch_core::config::camera::CameraConfig;
use linewatch_core::config::rules::{LineConfig, ZoneConfig};
use linewatch_core::config::{Config, Problems};
use serde::Serialize;
use serde_json::{Map, Value as Json};
use toml_edit::{Array, ArrayOfTables, DocumentMut, InlineTable, Item, Table, TableLike, Value};

use super::tree::{comments, to_toml};
use crate::error::EditError;

type Fields = Map<String, Json>;

/// One element of a camera's `zone` or `line` list.
struct Splice {
    list: &'static str,
    /// `None` adds one.
    index: Option<usize>,
    /// What the text says or implies now.
    old: Fields,
    /// `None` removes it.
    new: Option<Fields>,
}

/// The text after the change. `config` is what `text` says.
pub fn apply(text: &str, config: &Config, change: &RuleChange) -> Result<String, EditError> {
    let found = config.cameras.iter().enumerate().find(|(_, camera)| camera.name == change.camera);
    let (index, camera) = found.ok_or_else(|| EditError::NoSuchCamera(change.camera.clone()))?;
    let mut camera = camera.clone();
    let splice = plan(&mut camera, change)?;
    let mistakes: Vec<_> = Problems::of(&camera).into_iter().map(|(_, message)| message).collect();
    if !mistakes.is_empty() {
        return Err(EditError::Invalid(mistakes));
    }
    // The parser's own message would quote a line, which may hold a password.
    let mut document: DocumentMut = text.parse().map_err(|_| EditError::Layout)?;
    let table = document.get_mut("camera").and_then(|cameras| cameras.get_mut(index)).ok_or(EditError::Layout)?;
    if let Some(removed) = splice.write(table).ok_or(EditError::Layout)? {
        comments::keep_above_removed_table(&removed, &mut document);
    }
    Ok(comments::keep_above_added_table(text, document.to_string()))
}

/// Makes the change in `camera`, and says how the text must follow.
fn plan(camera: &mut CameraConfig, RuleChange { replaces, rule, .. }: &RuleChange) -> Result<Splice, EditError> {
    let zone = camera.zones.iter().position(|zone| Some(&zone.name) == replaces.as_ref());
    let line = camera.lines.iter().position(|line| Some(&line.name) == replaces.as_ref());
    if let (Some(name), None) = (replaces, zone.or(line)) {
        return Err(EditError::NoSuchRule(name.clone()));
    }
    match (rule, zone, line) {
        (Some(Rule::Zone(new)), _, None) => Ok(splice("zone", &mut camera.zones, zone, Some(new))),
        (Some(Rule::Line(new)), None, _) => Ok(splice("line", &mut camera.lines, line, Some(new))),
        (None, Some(_), _) => Ok(splice::<ZoneConfig>("zone", &mut camera.zones, zone, None)),
        (None, _, Some(_)) => Ok(splice::<LineConfig>("line", &mut camera.lines, line, None)),
        (None, None, None) => Err(EditError::Empty),
        (Some(_), ..) => Err(EditError::ChangesKind),
    }
}

fn splice<T: Serialize + Default + Clone>(
    list: &'static str,
    rules: &mut Vec<T>,
    index: Option<usize>,
    new: Option<&T>,
) -> Splice {
    let old = index.map(|index| rules.remove(index)).unwrap_or_default();
    rules.extend(new.cloned());
    Splice { list, index, old: fields(&old), new: new.map(fields) }
}

/// Goes through text, so that 0.1 as an `f32` stays 0.1.
fn fields(rule: &impl Serialize) -> Fields {
    serde_json::to_string(rule).and_then(|json| serde_json::from_str(&json)).unwrap_or_default()
}

impl Splice {
    /// Gives the table that was removed, if any, or `None` if the text is not laid out as expected.
    fn write(self, camera: &mut Item) -> Option<Option<Table>> {
        let empty = if camera.is_table() { ArrayOfTables::new().into() } else { Array::new().into() };
        let list = camera.as_table_like_mut()?.entry(self.list).or_insert(empty);
        let index = match (list, self.index, &self.new) {
            (Item::ArrayOfTables(tables), Some(index), None) => return Some(Some(tables.remove(index))),
            (Item::Value(Value::Array(values)), Some(index), None) => {
                values.remove(index);
                return Some(None);
            }
            (_, Some(index), _) => index,
            (Item::ArrayOfTables(tables), None, _) => {
                tables.push(Table::new());
                tables.len() - 1
            }
            (Item::Value(Value::Array(values)), None, _) => {
                values.push(InlineTable::new());
                values.len() - 1
            }
            _ => return None,
        };
        let rule = camera.get_mut(self.list)?.get_mut(index)?.as_table_like_mut()?;
        write_differences(rule, &self.old, &self.new?);
        Some(None)
    }
}

fn write_differences(rule: &mut dyn TableLike, old: &Fields, new: &Fields) {
    for key in old.keys().filter(|key| !new.contains_key(*key)) {
        rule.remove(key);
    }
    let mut changed: Vec<_> = new.iter().filter(|(key, value)| old.get(*key) != Some(value)).collect();
    changed.sort_by_key(|(key, _)| (*key != "name", *key != "points"));
    for (key, value) in changed {
        let value = to_toml(value);
        match rule.get_mut(key).and_then(Item::as_value_mut) {
            Some(written) => comments::assign(written, value),
            None => drop(rule.insert(key, value.into())),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const TEXT: &str = r#"# Cell 7
[[camera]]
name = "a"   # the infeed
source = "builtin:conveyor"
# fps = 5

[[camera.line]]
name = "gate"
# measured on site
points = [[0.5, 0], [0.5, 1]]   # keep clear of the guard

[model] # ours
path = "builtin:conveyor"

[[camera]]
name = "b"
source = "builtin:conveyor"
zone = [{ name = "bin", points = [[0, 0], [1, 0], [1, 1]] }]
# the end
"#;

    fn parse(text: &str) -> Config {
        Config::parse(text, "/".as_ref()).unwrap_or_else(|error| panic!("{error}\n{text}"))
    }

    fn edited(text: &str, change: Json) -> Result<String, String> {
        apply(text, &parse(text), &serde_json::from_value(change).unwrap()).map_err(|error| error.to_string())
    }

    #[test]
    fn only_the_changed_value_is_touched() {
        let line = json!({"name": "gate", "points": [[0.1, 0.2], [0.5, 1]]});
        let after = edited(TEXT, json!({"camera": "a", "replaces": "gate", "rule": {"line": line}}));
        assert_eq!(after.unwrap(), TEXT.replace("[[0.5, 0], [0.5, 1]]", "[[0.1, 0.2], [0.5, 1.0]]"));
    }

    #[test]
    fn limits_and_key_points_are_written_as_a_person_would() {
        let line = json!({"name": "gate", "points": [[0.5, 0], [0.5, 1]], "keypoint": 2, "within": {"area": [1, 2.5]}});
        let after = edited(TEXT, json!({"camera": "a", "replaces": "gate", "rule": {"line": line}})).unwrap();
        assert!(after.contains("keypoint = 2\nwithin = { area = [1.0, 2.5] }\n"), "{after}");
    }

    #[test]
    fn a_setting_that_is_commented_out_stays_with_its_camera() {
        let text = "model.path = 'a'\n[[camera]]\nname = 'a'\nsource = 'builtin:conveyor'\n# min_fps = 2\n";
        let line = json!({"name": "gate", "points": [[0.5, 0], [0.5, 1]]});
        let after = edited(text, json!({"camera": "a", "rule": {"line": line}})).unwrap();
        assert!(after.starts_with(text), "{after}");
    }

    #[test]
    fn mistakes_are_refused_in_plain_words() {
        let add = |rule| edited(TEXT, json!({"camera": "a", "rule": rule})).unwrap_err();
        assert!(add(json!({"line": {"name": "gate", "points": [[0, 0], [1, 1]]}})).contains("two rules named"));
        assert!(add(json!({"zone": {"name": "z", "points": [[0, 0], [1, 1], [1, 0], [0, 1]]}})).contains("cross"));
        assert!(edited(TEXT, json!({"camera": "b", "replaces": "gate"})).unwrap_err().contains("no zone or line"));
    }

    #[test]
    fn any_run_of_changes_reads_back_and_keeps_the_comments_around_it() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut text = TEXT.to_owned();
        for step in 0..150 {
            let mut expected = parse(&text);
            let camera = &mut expected.cameras[rng.usize(..2)];
            let zones = camera.zones.iter().map(|zone| (zone.name.clone(), true));
            let mut rules: Vec<_> = zones.chain(camera.lines.iter().map(|line| (line.name.clone(), false))).collect();
            rng.shuffle(&mut rules);
            let old = rules.pop().filter(|_| rng.u8(..5) < 3);
            let name = format!("{}{step}", rng.choice(["\"", "é ", "]\\", "'='"]).unwrap());
            let rule = match old.as_ref().map_or(rng.bool(), |(_, is_zone)| *is_zone) {
                _ if old.is_some() && rng.bool() => Json::Null,
                true => json!({"zone": {
                    "name": name, "points": [[0, 0], [1, 0], [rng.f32(), 1]], "dwell_alarm_s": rng.bool().then_some(2),
                }}),
                false => json!({"line": {"name": name, "points": [[0, 0], [1, rng.f32()]], "snapshot": rng.bool()}}),
            };
            let change = json!({"camera": camera.name, "replaces": old.map(|(name, _)| name), "rule": rule});
            plan(camera, &serde_json::from_value(change.clone()).unwrap()).unwrap();
            text = edited(&text, change).unwrap();

            let mut actual = parse(&text);
            for camera in expected.cameras.iter_mut().chain(&mut actual.cameras) {
                camera.zones.sort_by(|one, other| one.name.cmp(&other.name));
                camera.lines.sort_by(|one, other| one.name.cmp(&other.name));
            }
            assert_eq!(actual, expected, "{text}");
            for comment in ["# Cell 7", "# the infeed", "# fps = 5", "# ours", "# the end"] {
                assert_eq!(text.matches(comment).count(), 1, "{comment} in {text}");
            }
        }
    }
}
