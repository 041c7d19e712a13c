//! What the body of an HTTP answer holds, told by its bytes, since cameras label it wrongly or not at all.

use super::jpegs::{self, JpegSplitter};
use crate::pipeline::file::still_picture_type;

/// Holds the longest signature of a picture.
const SIGNATURE_BYTES: usize = 12;
/// More text than this before the first picture is not a part's head.
const MAX_TEXT_BYTES: usize = 64 << 10;
const MAX_PICTURE_BYTES: usize = 64 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Content {
    /// JPEG pictures, with or without text between them.
    Jpegs,
    /// One picture of this media type.
    Still(&'static str),
    /// Something for `parsebin` to find out.
    Other,
}

impl Content {
    /// `None` while more bytes could change the answer.
    pub fn of(head: &[u8], has_ended: bool) -> Option<Self> {
        let is_text = |byte: &u8| byte.is_ascii_whitespace() || (b' '..0xff).contains(byte);
        let binary = &head[head.iter().take_while(|byte| is_text(byte)).count()..];
        match still_picture_type(head) {
            _ if head.len() < SIGNATURE_BYTES && !has_ended => None,
            Some(media_type) => Some(Self::Still(media_type)),
            None if binary.starts_with(jpegs::START) => Some(Self::Jpegs),
            None if binary.len() < jpegs::START.len() && head.len() < MAX_TEXT_BYTES && !has_ended => None,
            None => Some(Self::Other),
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("a picture is larger than {} MiB", MAX_PICTURE_BYTES >> 20)]
pub(super) struct PictureTooLarge;

/// Gathers the pictures of one answer.
#[derive(Default)]
pub(super) struct Body {
    jpegs: JpegSplitter,
    still: Vec<u8>,
    jpegs_given: usize,
}

impl Body {
    /// The pictures that these bytes complete.
    pub fn push(&mut self, content: Content, bytes: &[u8]) -> Result<Vec<Vec<u8>>, PictureTooLarge> {
        if self.jpegs.held_bytes() + self.still.len() + bytes.len() > MAX_PICTURE_BYTES {
            return Err(PictureTooLarge);
        }
        match content {
            Content::Jpegs => self.jpegs.push(bytes),
            _ => self.still.extend_from_slice(bytes),
        }
        let pictures: Vec<_> = std::iter::from_fn(|| self.jpegs.next_picture()).collect();
        self.jpegs_given += pictures.len();
        Ok(pictures)
    }

    /// The picture that the answer's end completes, and whether the answer held exactly one.
    pub fn finish(self, content: Content) -> (Option<Vec<u8>>, bool) {
        let still = Some(self.still).filter(|bytes| still_picture_type(bytes).map(Content::Still) == Some(content));
        let is_snapshot = still.is_some() || self.jpegs_given == 1;
        (still, is_snapshot)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_text_may_come_before_the_first_jpeg() {
        for (head, content) in [
            (&b"\xff\xd8\xff\xe0\0\x10JFIF\0\x01"[..], Some(Content::Jpegs)),
            (b"--a\r\n\r\n21 \xc2\xb0C\r\n--a\r\n\r\n\xff\xd8\xff", Some(Content::Jpegs)),
            (b"--frame\r\n\r\n\xff\xd8", None),
            (b"\x89PNG\r\n\x1a\n\0\0\0\x0d", Some(Content::Still("image/png"))),
            (b"RIFF\0\0\0\0AVI \xff\xd8\xff", Some(Content::Other)),
            (b"--frame\r\n\r\n\0\0\0\x01", Some(Content::Other)),
            (&[b'a'; MAX_TEXT_BYTES], Some(Content::Other)),
        ] {
            assert_eq!(Content::of(head, false), content);
        }
        assert_eq!(Content::of(b"<html></html>", true), Some(Content::Other));
    }

    #[test]
    fn a_picture_that_never_ends_is_refused() {
        let mut body = Body::default();
        body.push(Content::Jpegs, b"\xff\xd8\xff\xda\0\x02").unwrap();
        assert!(body.push(Content::Jpegs, &vec![0; MAX_PICTURE_BYTES]).is_err());
    }
}
