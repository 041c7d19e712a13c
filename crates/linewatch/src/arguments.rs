//! Keeps the secrets in a command line out of its error messages, which end up in logs and in tickets.

use std::ffi::OsString;

use linewatch_core::redact;

/// `message` with each argument that is a URL, rightly typed or not, cut to what may be shown of it.
pub fn hide_urls(message: &str, arguments: impl IntoIterator<Item = OsString>) -> String {
    arguments.into_iter().fold(message.to_owned(), |message, argument| {
        let argument = argument.to_string_lossy();
        let option = argument.split_once('=').filter(|(name, _)| name.starts_with("--"));
        let value = option.map_or(&*argument, |(_, value)| value);
        if !redact::is_like_a_url(value) {
            return message;
        }
        let shown = redact::value(value);
        message.replace(value, &shown).replace(&value.escape_debug().to_string(), &shown)
    })
}
