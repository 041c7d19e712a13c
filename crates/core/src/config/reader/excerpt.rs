//! What a message shows of the line at fault.
//!
//! That line may be mistyped in any way, so it is shown only as far as it is known to be harmless.

use std::collections::BTreeSet;

use crate::redact::{self, ELLIPSIS};

/// What ends a value or begins another, whichever side of a quote it is on.
const SEPARATORS: [char; 11] = ['"', '\'', '“', '”', '„', '‘', '’', '«', '»', '{', ','];
/// The one key whose value never has the signs of a secret.
const PASSWORD: &str = "password";
/// A table that holds only a password, which people write in its place.
const VIEWER: &str = "viewer";

/// `keys` are those of every table.
pub fn of(line: &str, keys: &BTreeSet<&str>) -> String {
    let is_harmless = |key: &str| key.split('.').all(|key| key != PASSWORD && key != VIEWER && keys.contains(key));
    let line = without_comment(line);
    let (key, value) = split_key(line);
    if !line.starts_with('[') && !is_harmless(key) {
        return if key == PASSWORD { format!("{PASSWORD} = {ELLIPSIS}") } else { ELLIPSIS.into() };
    }
    let mut shown = line.len() - value.len();
    if !value.trim_start().starts_with(|c| c == '[' || SEPARATORS.contains(&c)) {
        // Without quotes, only a number is surely no password, nor a comment that has lost its `#`.
        let rest = value.trim_start_matches(|c: char| c.is_ascii_digit() || " .,+-".contains(c));
        return if rest.is_empty() { line.into() } else { format!("{}{ELLIPSIS}", &line[..line.len() - rest.len()]) };
    }
    for piece in value.split_inclusive(SEPARATORS) {
        let is_entry = line[..shown].ends_with(['{', ',']);
        let (key, value) = split_key(piece.trim_start());
        let value = if is_entry && is_harmless(key) { value } else { piece };
        let value = value.trim_end_matches(SEPARATORS).trim();
        if redact::may_hold_a_secret(value) || value.contains("//") || value.contains(PASSWORD) {
            return format!("{}{ELLIPSIS}", &line[..shown]);
        }
        shown += piece.len();
    }
    line.into()
}

/// For a line whose key is unknown, and so may be a misspelt `password`.
pub fn without_value(line: &str, keys: &BTreeSet<&str>) -> String {
    match split_key(line) {
        (key, value) if !key.is_empty() && line[..line.len() - value.len()].ends_with('=') => {
            format!("{key} = {ELLIPSIS}")
        }
        _ => of(line, keys),
    }
}

/// The bare key that `text` begins with, and what follows it and its `=`.
fn split_key(text: &str) -> (&str, &str) {
    let end = text.find(|c: char| !c.is_ascii_alphanumeric() && !"_-.".contains(c));
    let (key, rest) = text.split_at(end.unwrap_or(text.len()));
    (key, rest.trim_start().strip_prefix('=').unwrap_or(rest))
}

/// People note passwords in comments. A `#` that begins a word counts as one even where a quote is missing.
fn without_comment(line: &str) -> &str {
    let mut is_in_quotes = false;
    let is_comment = |&(at, c): &(usize, char)| {
        is_in_quotes ^= c == '"' || c == '\'';
        c == '#' && (!is_in_quotes || line[..at].ends_with([' ', '\t']))
    };
    line[..line.char_indices().find(is_comment).map_or(line.len(), |(at, _)| at)].trim_end()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_is_shown_as_far_as_it_is_harmless() {
        let keys = ["fps", "source", "tls", "ca", "password", "name"].into();
        for (line, shown) in [
            ("fps = 0,5 # was hunter2", "fps = 0,5"),
            ("name = \"#7\"", "name = \"#7\""),
            ("fps = 5 was hunter2", "fps = 5 …"),
            ("[[camera.zone]", "[[camera.zone]"),
            ("source = 'builtin:conveyor", "source = 'builtin:conveyor"),
            ("tls = { ca = 'a.pem', pasword = 'hunter2' }", "tls = { ca = 'a.pem',…"),
            ("source = \"rtsp://cam/\"hunter2\"", "source = \"…"),
            ("password\"hunter2\"", "password = …"),
            ("assword = \"hunter2", "…"),
            ("\"hunter2\"", "…"),
        ] {
            assert_eq!(of(line, &keys), shown);
        }
    }
}
