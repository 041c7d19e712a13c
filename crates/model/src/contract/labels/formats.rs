//! The formats of a list of class names. Its first lines tell which, since `.txt` is used for all of them.

use std::collections::HashMap;

use saphyr_parser::{Event, Parser};
use serde_json::Value;

use super::{MAX_CLASSES, from_pairs, is_valid_name};
use crate::contract::literal;

/// The likeliest of the [`readings`].
pub(in crate::contract) fn parse(text: &str) -> Option<Vec<String>> {
    readings(text).into_iter().next()
}

/// The names in JSON, a Python literal, a data set's YAML, one line with separators, or one name a line.
///
/// Plain lines cannot show whether `#` starts a comment, or a number belongs to its name. So they have several
/// readings, likeliest first, among which the model's number of classes decides.
pub(super) fn readings(text: &str) -> Vec<Vec<String>> {
    let lines = |hash_starts_name: fn(char) -> bool| -> Vec<&str> {
        text.split(['\n', '\r']).filter(|line| is_content(line.trim(), hash_starts_name)).collect()
    };
    let uncommented = lines(|_| false);
    let mut all = Vec::new();
    if uncommented.first().is_some_and(|line| is_bracketed(line)) {
        all.extend(from_brackets(&uncommented.join(" ")));
    } else if let Some(start) = uncommented.iter().position(|line| line.starts_with("names:")) {
        all.extend(from_data_set(&uncommented[start..]));
    } else {
        for lines in [lines(|next| next.is_ascii_digit()), uncommented, lines(char::is_alphanumeric)] {
            if let [line] = lines[..]
                && line.contains([',', ';'])
            {
                all.push(line.trim().trim_end_matches([',', ';']).split([',', ';']).map(unquoted).collect());
            }
            all.extend(from_lines(&lines));
            if lines.iter().all(|line| Numbered::new(line).is_some_and(|line| line.may_be_one_name)) {
                all.push(verbatim(&lines));
            }
        }
    }
    all.retain(|names| (1..=MAX_CLASSES).contains(&names.len()) && names.iter().all(|name| is_valid_name(name)));
    all
}

/// Not blank, a comment, or the fence of a block that was copied from Markdown.
fn is_content(line: &str, hash_starts_name: fn(char) -> bool) -> bool {
    match line.strip_prefix('#') {
        Some(rest) => rest.starts_with(hash_starts_name),
        None => !line.is_empty() && !["// ", "```"].iter().any(|start| line.starts_with(start)),
    }
}

/// Whether a line opens a list or a map, unlike the name `[A] grade`.
fn is_bracketed(line: &str) -> bool {
    let is_tagged_name = line.split_once([']', '}']).is_some_and(|(tag, rest)| {
        !tag.contains(['"', '\'', ',']) && rest.trim_start().starts_with(char::is_alphanumeric)
    });
    line.trim_start().starts_with(['[', '{']) && !is_tagged_name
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
    let uncommented = value.iter().copied().map(without_comment);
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

/// A line up to its comment. The `#` of `#6 screw` starts none.
fn without_comment(line: &str) -> &str {
    let is_comment = |&at: &usize| !line[at + 2..].starts_with(|next: char| next.is_ascii_digit());
    line[..line.match_indices(" #").map(|(at, _)| at).find(is_comment).unwrap_or(line.len())].trim()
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
        let (event, span) = event.ok()?;
        match event {
            // A name that is missing, or that YAML took for a comment, has no width.
            Event::Scalar(..) if span.start == span.end => return None,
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

/// A line that starts with a number.
struct Numbered {
    number: usize,
    rest: String,
    /// Nothing sets the number apart that a name such as `2 euro` or `1,5 litre` would not have.
    may_be_one_name: bool,
}

impl Numbered {
    fn new(line: &str) -> Option<Self> {
        let line = line.trim();
        let (number, rest) = line.split_once([':', ' ', '\t', ','])?;
        let may_be_one_name =
            line[number.len()..].starts_with(' ') || rest.starts_with(|next: char| next.is_ascii_digit());
        Some(Self { number: number.parse().ok()?, rest: unquoted(rest), may_be_one_name })
    }
}

/// One name a line, where every line may start with a dash or with its number.
fn from_lines(lines: &[&str]) -> Option<Vec<String>> {
    match lines.iter().map(|line| Numbered::new(line)).collect::<Option<Vec<_>>>() {
        Some(lines) if numbers_are_classes(&lines) => {
            from_numbered_lines(lines.into_iter().map(|line| (line.number, line.rest)).collect())
        }
        _ => Some(verbatim(lines)),
    }
}

/// Whether the numbers count the classes, rather than belong to names such as `10 mm bolt` or `2 euro`.
fn numbers_are_classes(lines: &[Numbered]) -> bool {
    let numbers = || lines.iter().map(|line| line.number);
    if numbers().eq(0..lines.len()) {
        return true;
    }
    let mut uses: HashMap<&str, usize> = HashMap::new();
    lines.iter().for_each(|line| *uses.entry(&line.rest).or_default() += 1);
    let alike: usize = uses.values().filter(|&&count| count > 1).sum();
    // A lone name needs no number, and names that only their numbers tell apart need theirs.
    let are_names = lines.iter().all(|line| line.may_be_one_name) && (lines.len() == 1 || 2 * alike >= lines.len());
    !are_names && (numbers().eq(1..=lines.len()) || numbers().any(|number| number == 0))
}

fn verbatim(lines: &[&str]) -> Vec<String> {
    let items: Option<Vec<_>> = lines.iter().map(|line| line.trim().strip_prefix("- ")).collect();
    items.as_deref().unwrap_or(lines).iter().map(|name| unquoted(name)).collect()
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
