//! Keeps secrets out of messages that repeat what a user wrote.
//!
//! A mistyped URL cannot be parsed, so nothing says where its password or token is. Text is therefore shown only up to
//! the first sign that it may be a URL, a login or a list of settings.

use std::borrow::Cow;

use super::authority::Authority;
use super::camera::Source;

/// Stands for what is left out.
pub const ELLIPSIS: &str = "…";

/// What may be shown of a file name, a URL or any other value.
pub fn value(text: &str) -> Cow<'_, str> {
    let Some(sign) = first_sign(text) else { return text.into() };
    match text.parse() {
        Ok(Source::Rtsp(address) | Source::Http(address) | Source::Rtmp(address)) => address.origin.into(),
        _ => format!("{}{ELLIPSIS}", &text[..text[..sign].rfind('/').map_or(0, |slash| slash + 1)]).into(),
    }
}

/// A message in which each value in double quotes, and the one that serde calls unknown, has been through [`value`].
pub fn quoted(message: &str) -> String {
    if let Some((before, rest)) = message.split_once("unknown variant `") {
        let (written, after) = rest.split_at(rest.rfind("`, expected").unwrap_or(rest.len()));
        return format!("{before}unknown variant `{}{after}", value(written));
    }
    let mut shown = String::new();
    let mut rest = message;
    while let Some((before, inside)) = rest.split_once('"') {
        let (written, after) = inside.split_at(closing_quote(inside));
        let quote = if after.is_empty() { "" } else { "\"" };
        shown.push_str(&format!("{before}\"{}{quote}", value(written)));
        rest = &after[quote.len()..];
    }
    shown + rest
}

/// Another program's message, with `(URL)` for each word that is one, however it has been cut or encoded.
pub fn urls(message: &str) -> String {
    let shown = |word| if is_like_a_url(word) { "(URL)" } else { word };
    message.split(' ').map(shown).collect::<Vec<_>>().join(" ")
}

/// Whether this is a URL with or without a typing mistake. No file that somebody meant is named so.
pub fn is_like_a_url(text: &str) -> bool {
    let has_in_order = |first, then| text.split_once(first).is_some_and(|(_, rest)| rest.contains(then));
    let has_scheme = ["http", "https", "rtsp", "rtsps", "rtmp", "rtmps", "srt"]
        .iter()
        .any(|scheme| text.contains(&format!("{scheme}//")));
    has_scheme || text.contains(":/") || [(":", "@"), ("//", "@"), ("?", "=")].iter().any(|&(a, b)| has_in_order(a, b))
}

/// Whether [`value`] would leave something out.
pub fn may_hold_a_secret(text: &str) -> bool {
    first_sign(text).is_some()
}

fn first_sign(text: &str) -> Option<usize> {
    if is_only_an_address(text) {
        return None;
    }
    let has_login = text.contains('@');
    let has_slash = text.contains('/');
    let is_sign = |&(at, c): &(usize, char)| {
        let next = text[at + c.len_utf8()..].chars().next().unwrap_or(' ');
        match c {
            '@' | '=' | '\n' => true,
            '/' => next == '/',
            ':' | ';' | '?' if has_login => true,
            // A time of day.
            ':' if next.is_ascii_digit() && text[..at].ends_with(|c: char| c.is_ascii_digit()) => false,
            // Punctuation in a name, which never has a slash.
            ':' | ';' | '?' => next != ' ' || has_slash,
            _ => false,
        }
    };
    text.char_indices().find(is_sign).map(|(at, _)| at)
}

/// A host with or without its scheme and port, or something built in.
fn is_only_an_address(text: &str) -> bool {
    let is_word = |word: &str| word.bytes().all(|byte| byte.is_ascii_alphanumeric());
    let address = text.split_once("://").filter(|(scheme, _)| is_word(scheme)).map_or(text, |(_, rest)| rest);
    text.strip_prefix("builtin:").is_some_and(is_word) || Authority::parse(address.trim_end_matches('/')).is_some()
}

/// Where text that `{:?}` wrote ends, or else its length.
fn closing_quote(text: &str) -> usize {
    let mut is_escaped = false;
    let is_end = |byte| {
        let was_escaped = is_escaped;
        is_escaped = byte == b'\\' && !was_escaped;
        byte == b'"' && !was_escaped
    };
    text.bytes().position(is_end).unwrap_or(text.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ordinary_values_are_shown_whole() {
        for text in ["/clips/a b 12:30:05.mp4", "Line 1: infeed", "mqtt://a:1", "[::]:80", "builtin:conveyor", "ok?"] {
            assert_eq!(value(text), text);
            assert!(text.contains("://") || !is_like_a_url(text), "{text}");
        }
    }

    #[test]
    fn a_value_is_shown_up_to_what_may_be_a_secret() {
        assert_eq!(value("rtsp://admin:hunter2@cam:554/a?key=1"), "rtsp://cam:554");
        assert_eq!(value("/etc/site/rtsp//admin:hunter2@cam/a"), "/etc/site/…");
        assert_eq!(value("user1:23/45@cam"), "…");
        assert_eq!(quoted(r#"no "a", only "u:hun\"ter2@cam" or "b"#), r#"no "a", only "…" or "b"#);
        assert_eq!(quoted("unknown variant `u:a`b@c`, expected `tcp`"), "unknown variant `…`, expected `tcp`");
        assert_eq!(urls("cannot stream https://me:pw@host/a?t=1: HTTP 404"), "cannot stream (URL) HTTP 404");
    }
}
