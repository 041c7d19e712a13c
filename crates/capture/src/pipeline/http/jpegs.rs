//! Cuts whole JPEG pictures out of a stream by their own markers.
//!
//! Cameras disagree on everything between the pictures: where the boundary stands, how lines end, which headers a
//! part has, and whether its length is true. So none of that is read.

pub(super) const START: &[u8] = b"\xff\xd8\xff";

const START_OF_IMAGE: u8 = 0xd8;
const END_OF_IMAGE: u8 = 0xd9;
const START_OF_SCAN: u8 = 0xda;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
enum Place {
    #[default]
    BetweenPictures,
    /// Among segments that follow one another without a gap. One may hold a thumbnail, with markers of its own.
    Headers,
    /// After the first scan's header, where coded data stands between the markers.
    Scans,
}

#[derive(Default)]
pub(super) struct JpegSplitter {
    /// Begins with the picture that is under way.
    bytes: Vec<u8>,
    /// How far it has been read. This is past the end while the rest of a segment is awaited.
    read: usize,
    place: Place,
}

impl JpegSplitter {
    pub fn push(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    pub fn held_bytes(&self) -> usize {
        self.bytes.len()
    }

    /// The next picture, once all of it has come.
    pub fn next_picture(&mut self) -> Option<Vec<u8>> {
        loop {
            match self.place {
                Place::BetweenPictures => self.skip_to_start()?,
                Place::Headers => {}
                Place::Scans => {
                    let rest = self.bytes.get(self.read..)?;
                    self.read += rest.iter().position(|byte| *byte == 0xff).unwrap_or(rest.len());
                }
            }
            match (self.place, self.bytes.get(self.read..)?) {
                (_, [] | [0xff]) => return None,
                (_, [0xff, 0xff, ..]) => self.read += 1,
                (_, [0xff, END_OF_IMAGE, ..]) => return Some(self.take(self.read + 2)),
                // Some cameras leave out the end's marker. A decoder ignores what follows the last block.
                (Place::Scans, [0xff, START_OF_IMAGE, ..]) => return Some(self.take(self.read)),
                // A stuffed byte or a restart, which has no length.
                (Place::Scans, [0xff, 0 | 1 | 0xd0..=0xd7, ..]) => self.read += 2,
                (_, [0xff, _] | [0xff, _, _]) => return None,
                (_, &[0xff, marker, high, low, ..]) if marker != START_OF_IMAGE => {
                    self.read += 2 + usize::from(u16::from_be_bytes([high, low]));
                    if marker == START_OF_SCAN {
                        self.place = Place::Scans;
                    }
                }
                // The headers are broken, and the next picture may begin inside what they claimed.
                _ => drop(self.take(2)),
            }
        }
    }

    fn skip_to_start(&mut self) -> Option<()> {
        let start = self.bytes.windows(START.len()).position(|bytes| bytes == START);
        self.bytes.drain(..start.unwrap_or(self.bytes.len().saturating_sub(START.len())));
        start?;
        self.read = 2;
        self.place = Place::Headers;
        Some(())
    }

    fn take(&mut self, length: usize) -> Vec<u8> {
        self.place = Place::BetweenPictures;
        let rest = self.bytes.split_off(length);
        std::mem::replace(&mut self.bytes, rest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A thumbnail, then two scans with a table between them, stuffed bytes and restarts.
    const PICTURE: &[u8] = b"\xff\xd8\xff\xe1\0\x08\xff\xd8\xff\0\xff\xd9\xff\xff\xda\0\x02a\xff\0b\xff\xd0c\
        \xff\xc4\0\x04\xff\xd9\xff\xda\0\x02d\xff\xd9";

    fn split(stream: &[u8], random: &mut fastrand::Rng) -> Vec<Vec<u8>> {
        let mut splitter = JpegSplitter::default();
        let mut pictures = Vec::new();
        for piece in stream.chunks(random.usize(1..60)) {
            splitter.push(piece);
            pictures.extend(std::iter::from_fn(|| splitter.next_picture()));
        }
        pictures
    }

    #[test]
    fn pictures_come_out_whole_whatever_is_between_them_and_however_they_arrive() {
        let gaps: [&[u8]; 5] =
            [b"", b"\r\n--a\r\n\r\n", b"\0\0\xff", b"\xff\xd9\xff\xd8a", b"\xff\xd8\xff\xe0\0\x04ab--a"];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let stream: Vec<_> = (0..5).flat_map(|_| [random.choice(gaps).unwrap(), PICTURE].concat()).collect();
            assert_eq!(split(&stream, &mut random), [PICTURE; 5]);
        }
    }

    #[test]
    fn a_picture_without_an_end_is_ended_by_the_next() {
        let endless = &PICTURE[..PICTURE.len() - 2];
        let stream = [endless, PICTURE, endless].concat();
        assert_eq!(split(&stream, &mut fastrand::Rng::with_seed(2)), [endless, PICTURE]);
    }

    #[test]
    fn after_any_bytes_the_stream_is_found_again() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..500 {
            let noise = (0..40).filter_map(|_| random.choice([0xff, 0xff, 0xd8, 0xd9, 0xda, 0, 0, 2]));
            let stream: Vec<_> = noise.chain([0; 0x10002]).chain(PICTURE.repeat(3)).collect();
            assert_eq!(split(&stream, &mut random).last().unwrap(), PICTURE);
        }
    }
}
