//! The width and height that a coded frame claims in its own header.

/// Metadata before a JPEG's size is not followed further than this.
const MAX_JPEG_HEADER_BYTES: usize = 4 << 20;
const JPEG_START: &[u8] = b"\xff\xd8";

type Size = [u32; 2];

/// Reads the headers of one stream.
pub(super) enum HeaderReader {
    /// Without a parser a picture comes in pieces, so its start is kept until the size is in it.
    Jpeg { unfinished: Vec<u8> },
    /// The header is in a frame's first piece.
    Whole(fn(&[u8]) -> Option<Size>),
}

impl HeaderReader {
    pub fn of(media_type: &str) -> Option<Self> {
        Some(match media_type {
            "image/jpeg" => Self::Jpeg { unfinished: Vec::new() },
            "image/png" => Self::Whole(png),
            "image/bmp" => Self::Whole(bmp),
            "image/tiff" => Self::Whole(tiff),
            "image/webp" => Self::Whole(webp),
            "video/x-vp8" => Self::Whole(vp8),
            "video/x-vp9" => Self::Whole(vp9),
            _ => return None,
        })
    }

    /// The size that this piece of the stream states, if it states one.
    pub fn read(&mut self, piece: &[u8]) -> Option<Size> {
        let unfinished = match self {
            Self::Whole(read) => return read(piece),
            Self::Jpeg { unfinished } => unfinished,
        };
        let mut header = std::mem::take(unfinished);
        let start = if header.is_empty() || header.len() > MAX_JPEG_HEADER_BYTES {
            // Decoders pass over whatever comes before the picture.
            &piece[piece.windows(2).position(|pair| pair == JPEG_START)?..]
        } else if piece.starts_with(JPEG_START) {
            piece
        } else {
            header.extend_from_slice(piece);
            &header
        };
        let size = jpeg(start);
        if size.is_none() {
            *unfinished = start.to_vec();
        }
        size
    }
}

fn big_endian(bytes: &[u8], at: usize, length: usize) -> Option<u32> {
    Some(bytes.get(at..)?.get(..length)?.iter().fold(0, |number, &byte| number << 8 | u32::from(byte)))
}

fn little_endian(bytes: &[u8], at: usize, length: usize) -> Option<u32> {
    Some(big_endian(bytes, at, length)?.swap_bytes() >> (32 - 8 * length))
}

/// Goes from segment to segment, so that a thumbnail is not taken for the picture.
fn jpeg(bytes: &[u8]) -> Option<Size> {
    let mut at = 0;
    loop {
        at += match (bytes.get(at)?, bytes.get(at + 1)?) {
            (0xff, 0xc0..=0xc3 | 0xc5..=0xc7 | 0xc9..=0xcb | 0xcd..=0xcf) => {
                return Some([big_endian(bytes, at + 7, 2)?, big_endian(bytes, at + 5, 2)?]);
            }
            (0xff, 0x02..=0xcf | 0xda..=0xfe) => 2 + big_endian(bytes, at + 2, 2)? as usize,
            // Padding, markers without a segment, and stray bytes.
            _ => 1,
        };
    }
}

fn png(bytes: &[u8]) -> Option<Size> {
    let header = bytes.strip_prefix(b"\x89PNG\r\n\x1a\n\0\0\0\x0dIHDR")?;
    Some([big_endian(header, 0, 4)?, big_endian(header, 4, 4)?])
}

fn bmp(bytes: &[u8]) -> Option<Size> {
    const OS2_HEADER_BYTES: u32 = 12;
    let header = bytes.strip_prefix(b"BM")?.get(12..)?;
    let length = if little_endian(header, 0, 4)? == OS2_HEADER_BYTES { 2 } else { 4 };
    // A negative height says that the top row comes first.
    let side = |at| Some(little_endian(header, at, length)?.cast_signed().unsigned_abs());
    Some([side(4)?, side(4 + length)?])
}

fn tiff(bytes: &[u8]) -> Option<Size> {
    const WIDTH_TAG: u32 = 256;
    const HEIGHT_TAG: u32 = 257;
    const SHORT: u32 = 3;
    let number = match bytes.get(..4)? {
        b"II*\0" => little_endian,
        b"MM\0*" => big_endian,
        _ => return None,
    };
    let directory = number(bytes, 4, 4)? as usize;
    let entries = (0..number(bytes, directory, 2)? as usize).map(|index| directory + 2 + 12 * index);
    let value = |entry| number(bytes, entry + 8, if number(bytes, entry + 2, 2)? == SHORT { 2 } else { 4 });
    let side = |tag| entries.clone().filter(|&entry| number(bytes, entry, 2) == Some(tag)).filter_map(value).max();
    Some([side(WIDTH_TAG)?, side(HEIGHT_TAG)?])
}

fn webp(bytes: &[u8]) -> Option<Size> {
    let chunk = bytes.strip_prefix(b"RIFF")?.get(4..)?.strip_prefix(b"WEBP")?;
    match chunk.get(..4)? {
        b"VP8 " => vp8(chunk.get(8..)?),
        b"VP8L" => little_endian(chunk, 9, 4).map(|bits| [bits, bits >> 14].map(|side| (side & 0x3fff) + 1)),
        b"VP8X" => Some([little_endian(chunk, 12, 3)? + 1, little_endian(chunk, 15, 3)? + 1]),
        _ => None,
    }
}

/// Only a key frame states a size.
fn vp8(bytes: &[u8]) -> Option<Size> {
    let is_key_frame = bytes.first()? & 1 == 0;
    let header = bytes.get(3..)?.strip_prefix(b"\x9d\x01\x2a").filter(|_| is_key_frame)?;
    Some([little_endian(header, 0, 2)? & 0x3fff, little_endian(header, 2, 2)? & 0x3fff])
}

/// Reads a key frame's uncompressed header. Other frames are bound to the size of those that they refer to.
fn vp9(bytes: &[u8]) -> Option<Size> {
    const FRAME_MARKER: u32 = 2;
    const SYNC_CODE: u32 = 0x49_8342;
    const RGB: u32 = 7;
    let mut rest = u128::from_be_bytes(*bytes.first_chunk()?);
    let mut bits = |count: u32| {
        let taken = rest.checked_shr(128 - count).unwrap_or(0) as u32;
        rest <<= count;
        taken
    };
    let marker = bits(2);
    let profile = bits(1) + 2 * bits(1);
    bits((profile == 3).into());
    let is_new_key_frame = bits(2) == 0;
    bits(2);
    if marker != FRAME_MARKER || !is_new_key_frame || bits(24) != SYNC_CODE {
        return None;
    }
    // The bit depth, the colour space, and then its range and subsampling.
    bits((profile >= 2).into());
    let has_subsampling = profile % 2;
    let is_rgb = bits(3) == RGB;
    bits(if is_rgb { has_subsampling } else { 1 + 3 * has_subsampling });
    Some([bits(16) + 1, bits(16) + 1])
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A thumbnail of 8x8 inside a segment, a stray byte and padding come before the size.
    const JPEG: &[u8] =
        b"\xff\xd8\xff\xe1\0\x0d\xff\xd8\xff\xc0\0\x11\x08\0\x08\0\x08\x07\xff\xff\xc2\0\x11\x08\0\x10\x27\x10";
    /// Each claims 10000x16.
    const HEADERS: [(&str, &[u8]); 10] = [
        ("image/jpeg", JPEG),
        ("image/png", b"\x89PNG\r\n\x1a\n\0\0\0\x0dIHDR\0\0\x27\x10\0\0\0\x10"),
        ("image/bmp", b"BM\0\0\0\0\0\0\0\0\0\0\0\0\x28\0\0\0\x10\x27\0\0\xf0\xff\xff\xff"),
        ("image/tiff", b"II*\0\x08\0\0\0\x02\0\0\x01\x03\0\x01\0\0\0\x10\x27\0\0\x01\x01\x04\0\x01\0\0\0\x10\0\0\0"),
        ("image/tiff", b"MM\0*\0\0\0\x08\0\x02\x01\0\0\x03\0\0\0\x01\x27\x10\0\0\x01\x01\0\x04\0\0\0\x01\0\0\0\x10"),
        ("image/webp", b"RIFF\0\0\0\0WEBPVP8X\x0a\0\0\0\0\0\0\0\x0f\x27\0\x0f\0\0"),
        ("image/webp", b"RIFF\0\0\0\0WEBPVP8L\x05\0\0\0\x2f\x0f\xe7\x03\0"),
        ("image/webp", b"RIFF\0\0\0\0WEBPVP8 \x0a\0\0\0\x10\0\0\x9d\x01\x2a\x10\x27\x10\0"),
        ("video/x-vp8", b"\x10\0\0\x9d\x01\x2a\x10\x27\x10\0"),
        ("video/x-vp9", b"\x82\x49\x83\x42\x02\x70\xf0\0\xf0\0\0\0\0\0\0\0"),
    ];

    #[test]
    fn each_format_gives_its_size_and_no_damage_causes_a_panic() {
        let mut random = fastrand::Rng::with_seed(3);
        for (media_type, header) in HEADERS {
            let mut reader = HeaderReader::of(media_type).unwrap();
            assert_eq!(reader.read(header), Some([10_000, 16]), "{media_type}");
            for _ in 0..500 {
                let mut damaged = header.to_vec();
                damaged[random.usize(..header.len())] = random.u8(..);
                reader.read(&damaged);
                reader.read(&damaged[..random.usize(..header.len())]);
                assert_eq!(reader.read(header), Some([10_000, 16]), "{media_type} after {damaged:?}");
            }
        }
    }

    #[test]
    fn a_jpeg_is_read_after_stray_bytes_and_in_pieces() {
        let stream = [b"\r\n", JPEG].concat();
        for cut in 7..stream.len() {
            let mut reader = HeaderReader::of("image/jpeg").unwrap();
            let (first, second) = stream.split_at(cut);
            if !second.starts_with(JPEG_START) {
                assert_eq!([reader.read(first), reader.read(second)], [None, Some([10_000, 16])], "{cut}");
            }
        }
    }
}
