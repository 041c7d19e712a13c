//! The Python literals that Ultralytics writes as metadata.

use serde_json::Value;

const MAX_DEPTH: usize = 8;

/// A number or a constant comes back as a string of its spelling.
pub(super) fn parse(text: &str) -> Option<Value> {
    let mut rest = text;
    value(&mut rest, 0).filter(|_| rest.trim().is_empty())
}

fn take(rest: &mut &str, symbol: char) -> bool {
    rest.trim_start().strip_prefix(symbol).map(|after| *rest = after).is_some()
}

fn value(rest: &mut &str, depth: usize) -> Option<Value> {
    if depth > MAX_DEPTH {
        return None;
    }
    if take(rest, '{') {
        let entry = |rest: &mut &str| Some((scalar(rest)?, take(rest, ':').then(|| value(rest, depth + 1))??));
        return items(rest, '}', entry).map(Value::from_iter);
    }
    match [('[', ']'), ('(', ')')].into_iter().find(|&(open, _)| take(rest, open)) {
        Some((_, close)) => items(rest, close, |rest| value(rest, depth + 1)).map(Value::Array),
        None => scalar(rest).map(Value::String),
    }
}

fn items<T>(rest: &mut &str, close: char, item: impl Fn(&mut &str) -> Option<T>) -> Option<Vec<T>> {
    let mut items = Vec::new();
    while !take(rest, close) {
        items.push(item(rest)?);
        if !take(rest, ',') {
            return take(rest, close).then_some(items);
        }
    }
    Some(items)
}

fn scalar(rest: &mut &str) -> Option<String> {
    let Some(quote) = ['\'', '"'].into_iter().find(|&quote| take(rest, quote)) else {
        let (word, after) = rest.split_at(rest.find([',', ':', ']', '}', ')']).unwrap_or(rest.len()));
        *rest = after;
        return Some(word.trim().to_owned()).filter(|word| !word.is_empty());
    };
    let mut text = String::new();
    let mut letters = rest.chars();
    loop {
        match letters.next()? {
            letter if letter == quote => break,
            '\\' => text.push(escaped(&mut letters)?),
            letter => text.push(letter),
        }
    }
    *rest = letters.as_str();
    Some(text)
}

fn escaped(letters: &mut std::str::Chars<'_>) -> Option<char> {
    let digits = match letters.next()? {
        'n' | 'r' | 't' => return Some(' '),
        'x' => 2,
        'u' => 4,
        'U' => 8,
        letter => return Some(letter),
    };
    let code = u32::from_str_radix(&letters.take(digits).collect::<String>(), 16).ok()?;
    Some(char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_quotes_escapes_constants_and_nesting() {
        let parsed = parse(r#"{0: "driver's cab", 1: 'a\'b, c', 2: 'caf\xe9', 'nms': True, 's': (1, [2,]),}"#).unwrap();
        let texts = ["0", "1", "2", "nms"].map(|key| parsed.get(key).unwrap().as_str().unwrap());
        assert_eq!(texts, ["driver's cab", "a'b, c", "café", "True"]);
        assert!(matches!(parsed.get("s"), Some(Value::Array(items)) if items.len() == 2));
    }

    #[test]
    fn broken_and_deep_literals_are_refused() {
        for text in ["", "{0: 'a'", "{0 'a'}", "['a' 'b']", "[,]", "'a' b", &"[".repeat(100_000)] {
            assert_eq!(parse(text), None, "{text:.20}");
        }
    }
}
