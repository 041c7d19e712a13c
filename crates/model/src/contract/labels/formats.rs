//! The formats of a list of class names. Its first lines tell which, since `.txt` is used for all of them.

use saphyr_parser::{Event, Parser};
use serde_json::Value;

use super::{MAX_CLASSES, from_pairs, is_valid_name};
use crate::contract::literal;

/// The names in JSON, a Python literal, a data set's YAML, one line with separators, or one name a line.
pub(in crate::contract) fn parse(text: &str) -> Option<Vec<String>> {
    let lines: Vec<&str> = text.split(['\n', '\r']).filter(|line| is_content(line.trim())).collect();
    let names = if is_bracketed(lines.first()?) {
        from_brackets(&lines.join(" "))?
    } else if let Some(start) = lines.iter().position(|line| line.starts_with("names:")) {
        from_data_set(&lines[start..])?
    } else if let [line] = lines[..]
        && line.contains([',', ';'])
    {
        line.trim().trim_end_matches([',', ';']).split([',', ';']).map(unquoted).collect()
    } else {
        from_lines(&lines)?
    };
    ((1..=MAX_CLASSES).contains(&names.len()) && names.iter().all(|name| is_valid_name(name))).then_some(names)
}

/// Not blank, a comment, or the fence of a block that was copied from Markdown.
fn is_content(line: &str) -> bool {
    !line.is_empty() && !["#", "// ", "```"].iter().any(|start| line.starts_with(start))
}

fn is_bracketed(text: &str) -> bool {
    text.trim_start().starts_with(['[', '{'])
}

/// JSON, or else what Python prints for a list or a dictionary.
fn from_brackets(text: &str) -> Option<Vec<String>> {
    serde_json::from_str(text).ok().and_then(from_value).or_else(|| from_value(literal::parse(text)?))
}

/// A list, a map from class numbers, or either of them under its usual key.
fn from_value(all: Value) -> Option<Vec<String>> {
    let name = |value: &Value| Some(value.as_str()?.replace(['\n', '\r', '\t'], " "));
    match all.get("id2label").or(all.get("names")).unwrap_or(&all) {
        Value::Array(items) => items.iter().map(name).collect(),
        Value::Object(entries) => from_pairs(
            entries.iter().map(|(class, value)| Some((class.parse().ok()?, name(value)?))).collect::<Option<_>>()?,
        ),
        _ => None,
    }
}

/// The value of the `names` key on the first line. These files are edited by hand, so it is read without its
/// indentation and without the other keys, where a Windows path in double quotes would be an error.
fn from_data_set(lines: &[&str]) -> Option<Vec<String>> {
    let below = lines[1..].iter().copied().take_while(|line| line.starts_with([' ', '\t', '-', ']', '}']));
    let value: Vec<&str> = std::iter::once(lines[0].strip_prefix("names:")?).chain(below).map(str::trim).collect();
    let uncommented = value.iter().filter_map(|line| line.split(" #").next()).map(str::trim);
    let uncommented: Vec<&str> = uncommented.filter(|line| !line.is_empty() && !line.starts_with('#')).collect();
    let is_inline = is_bracketed(uncommented.first()?);
    match read_yaml(&value.join("\n")) {
        Some(Yaml::List(names)) => Some(names),
        Some(Yaml::Map(pairs)) if is_inline => from_pairs(pairs),
        Some(Yaml::Map(pairs)) => from_numbered_lines(pairs),
        // What is not quite YAML, such as `0:nut`, is read as it would be in a file of its own.
        None if is_inline => from_brackets(&uncommented.join(" ")),
        None => from_lines(&uncommented),
    }
}

enum Yaml {
    List(Vec<String>),
    Map(Vec<(usize, String)>),
}

/// One flat list or map. The parser's events keep a name's spelling, where a document would make `007` a number.
fn read_yaml(text: &str) -> Option<Yaml> {
    let mut collection = None;
    let mut scalars = Vec::new();
    for event in Parser::new_from_str(text) {
        match event.ok()?.0 {
            // An anchor or a tag on a name is an unquoted `&` or `!` that belongs to it.
            Event::Scalar(text, _, 0, None) if is_valid_name(&text) => scalars.push(text.into_owned()),
            start @ (Event::SequenceStart(..) | Event::MappingStart(..)) if collection.is_none() => {
                collection = Some(start)
            }
            Event::Scalar(..) | Event::SequenceStart(..) | Event::MappingStart(..) | Event::Alias(_) => return None,
            // A further document has no part in the names.
            Event::DocumentEnd => break,
            _ => {}
        }
    }
    if let Event::SequenceStart(..) = collection? {
        return Some(Yaml::List(scalars));
    }
    let pairs = scalars.as_chunks().0.iter().map(|[class, name]| Some((class.parse().ok()?, name.clone())));
    pairs.collect::<Option<_>>().map(Yaml::Map)
}

/// One name a line, where every line may start with a dash or with its number.
fn from_lines(lines: &[&str]) -> Option<Vec<String>> {
    let with_number = |line: &&str| {
        let (number, name) = line.trim().split_once([':', ' ', '\t', ','])?;
        Some((number.parse::<usize>().ok()?, unquoted(name)))
    };
    match lines.iter().map(with_number).collect::<Option<Vec<_>>>() {
        Some(pairs) if counts_from_one(&pairs) || pairs.iter().any(|&(number, _)| number == 0) => {
            from_numbered_lines(pairs)
        }
        // Other numbers belong to the names, as in "10 mm bolt".
        _ => Some(lines.iter().map(|line| unquoted(line.trim().strip_prefix("- ").unwrap_or(line))).collect()),
    }
}

fn from_numbered_lines(pairs: Vec<(usize, String)>) -> Option<Vec<String>> {
    if counts_from_one(&pairs) { Some(pairs.into_iter().map(|(_, name)| name).collect()) } else { from_pairs(pairs) }
}

fn counts_from_one(pairs: &[(usize, String)]) -> bool {
    pairs.iter().map(|&(number, _)| number).eq(1..=pairs.len())
}

fn unquoted(name: &str) -> String {
    let name = name.trim();
    ['"', '\''].iter().find_map(|&quote| name.strip_prefix(quote)?.strip_suffix(quote)).unwrap_or(name).to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_can_be_part_of_a_name() {
        assert_eq!(parse("10 mm bolt\n8 mm bolt").unwrap(), ["10 mm bolt", "8 mm bolt"]);
    }

    #[test]
    fn comments_and_fences_are_not_names() {
        for text in ["// parts\n[\"nut\", \"bolt\"]", "```json\n[\"nut\", \"bolt\"]\n```\n"] {
            assert_eq!(parse(text).unwrap(), ["nut", "bolt"], "{text}");
        }
    }

    #[test]
    fn each_format_has_its_own_quotes_and_escapes() {
        for text in [
            r#"["driver's #1", "\ud83d\udd29 \u00e9"]"#,
            r#"{0: 'driver\'s #1', 1: '\U0001f529 \xe9'}"#,
            "names:\n- 'driver''s #1' # a comment\n- \"\\U0001F529 \\xE9\"\n",
            "names: &classes\n  0: \"driver's #1\"\n  1: 🔩 é\n",
        ] {
            assert_eq!(parse(text).unwrap(), ["driver's #1", "🔩 é"], "{text}");
        }
    }

    #[test]
    fn a_name_that_looks_like_a_number_or_a_constant_keeps_its_spelling() {
        for text in ["[0.50, null, true]", "names: [0.50, null, true]", "names:\n- 0.50\n- null\n- true"] {
            assert_eq!(parse(text).unwrap(), ["0.50", "null", "true"], "{text}");
        }
    }

    #[test]
    fn a_data_set_that_was_edited_by_hand_is_read() {
        for text in [
            "train: \"C:\\Users\\data\"\nnames:\n\t0: nut\n\t1: bolt\n",
            "names: # two\n- nut\n   - bolt\n",
            "names:\n  1: nut\n  2: bolt\n",
            "names:\n  0:nut\n  1:bolt\n",
            "names: {0:nut,1:bolt}\n",
            "names: [\n  nut,\n  bolt,\n]\n",
        ] {
            assert_eq!(parse(text).unwrap(), ["nut", "bolt"], "{text}");
        }
        assert_eq!(parse("names:\n- !stop now\n- &co\n").unwrap(), ["!stop now", "&co"]);
    }

    #[test]
    fn random_text_gives_valid_names_or_none() {
        let pieces = [
            "{",
            "}",
            "[",
            "]",
            ":",
            ",",
            "'",
            "\"",
            "\\",
            "\\x",
            "\n",
            " ",
            "- ",
            "names:",
            "0",
            "1",
            "99999999999",
            "é",
            "a",
        ];
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..50_000 {
            let text: String = (0..random.usize(..14)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            assert!(parse(&text).is_none_or(|names| !names.is_empty() && names.iter().all(|name| !name.is_empty())));
        }
    }
}
