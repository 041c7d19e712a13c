//! Turns the bytes of a user's file or message into text.
//!
//! Text is UTF-8, or UTF-16 where a byte-order mark says so. No code page is guessed, since a wrong guess changes
//! names without a word.

/// The bytes are in another encoding, or are not text. The message quotes none of them, as they may be a password.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("line {line} is not valid text: save it as UTF-8")]
pub struct InvalidText {
    /// The first line at fault, counted from 1.
    pub line: usize,
}

/// The text without its byte-order mark, and with every line ending in `\n`.
pub fn decode(bytes: &[u8]) -> Result<String, InvalidText> {
    let (text, has_errors) = decode_with_replacement(bytes);
    // UTF-16 that lacks its mark passes for UTF-8 with a NUL beside each letter.
    match text.find(|c| c == '\0' || (has_errors && c == char::REPLACEMENT_CHARACTER)) {
        Some(at) => Err(InvalidText { line: text[..at].matches('\n').count() + 1 }),
        None => Ok(text),
    }
}

/// [`decode`], with U+FFFD for bytes that are not valid. It is for text of which only the ASCII is used.
pub fn decode_lossy(bytes: &[u8]) -> String {
    decode_with_replacement(bytes).0
}

fn decode_with_replacement(bytes: &[u8]) -> (String, bool) {
    let (text, _, has_errors) = encoding_rs::UTF_8.decode(bytes);
    (text.replace("\r\n", "\n").replace('\r', "\n"), has_errors)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_code_page_and_unmarked_utf16_are_refused_at_their_first_bad_line() {
        assert_eq!(decode(b"a\r\nb\rname = '\xf8emen'\n\xe9"), Err(InvalidText { line: 3 }));
        assert_eq!(decode(b"a\0\n\0"), Err(InvalidText { line: 1 }));
        assert_eq!(decode(b"\xff\xfea\0\n\0b"), Err(InvalidText { line: 2 }));
    }

    #[test]
    fn a_replacement_character_that_was_saved_properly_is_text() {
        assert_eq!(decode("a\u{fffd}".as_bytes()).unwrap(), "a\u{fffd}");
    }
}
