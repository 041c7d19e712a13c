//! What may be said about a `gst:` description. Any of its values may be a password, and GStreamer quotes them.

use linewatch_core::redact::{self, ELLIPSIS};

/// Whether `word` stands where an element's or a property's name does, and so is no part of a value.
pub(crate) fn names(description: &str, word: &str) -> bool {
    let (before_values, _) = description.split_once('=').unwrap_or((description, ""));
    // Once values have begun, only a `!` that stands alone is surely a link.
    let links = before_values.split('!').chain(description.split(" ! "));
    let elements = links.filter_map(|link| link.split_whitespace().next());
    let properties = description.split_whitespace().filter_map(|setting| Some(setting.split_once('=')?.0));
    let is_name = word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    is_name && elements.chain(properties).any(|name| name == word)
}

/// GStreamer's message, up to the first value that it quotes.
pub(crate) fn without_values(description: &str, message: &str) -> String {
    let mut shown = 0;
    for (index, piece) in message.split('"').enumerate() {
        // An element is called by its kind and a number.
        let is_name = || names(description, piece) || names(description, piece.trim_end_matches(char::is_numeric));
        if index % 2 == 1 && !is_name() {
            return redact::urls(&format!("{}{ELLIPSIS}\"", &message[..shown]));
        }
        shown += piece.len() + 1;
    }
    redact::urls(message)
}
