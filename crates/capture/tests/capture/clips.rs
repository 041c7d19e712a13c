//! Clips, cut from a camera's coded stream and read back.

use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use linewatch_capture::{CameraEvent, CodedRing, Picture};
use tempfile::TempDir;

use crate::{capture, read_all, record, spec};

/// The test pattern has noise in one corner, so no two frames are alike.
const VIDEO: &str = "video/x-raw,format=I420,width=64,height=64,framerate=50/1";
const H264: &str = "x264enc threads=1 speed-preset=ultrafast key-int-max=7 bframes=2 b-adapt=false";
const H265: &str = "x265enc tune=zerolatency speed-preset=ultrafast key-int-max=7 option-string=log-level=none";

fn fingerprint(picture: &Picture) -> u64 {
    let mut hasher = DefaultHasher::new();
    picture.rgb((64, 64)).unwrap().hash(&mut hasher);
    hasher.finish()
}

/// Watches a source for 40 frames. Gives its ring, and each frame's fingerprint and time.
fn watch(source: &Path) -> (CodedRing, Vec<(u64, Instant)>) {
    let ring = CodedRing::default();
    ring.keep(Some(Duration::from_secs(600)));
    let (sender, frames) = mpsc::channel();
    let report = move |report| match report {
        CameraEvent::Frame(picture) => _ = sender.send(Ok((fingerprint(&picture), picture.decoded_at()))),
        CameraEvent::Failed(error) => _ = sender.send(Err(error)),
        _ => {}
    };
    let _camera = capture().watch_keeping("clips", &spec(source), ring.clone(), report).unwrap();
    (ring, frames.iter().take(40).map(Result::unwrap).collect())
}

fn assert_clip_has_the_very_frames(source: &Path, folder: &Path) {
    let (ring, seen) = watch(source);
    assert_eq!(ring.unusable_codec(), None);
    let footage = ring.cut(seen[17].1, seen[20].1, seen[28].1).unwrap();
    let clip = folder.join("clip.mp4");
    footage.write(&File::create(&clip).unwrap()).unwrap();
    let read = read_all(&spec(&clip), fingerprint).unwrap();
    let wanted: Vec<_> = seen[17..=28].iter().map(|(fingerprint, _)| *fingerprint).collect();
    let start = read.windows(wanted.len()).position(|frames| frames == wanted);
    assert!(start.is_some_and(|start| start < 7), "{}: at {start:?} of {} frames", source.display(), read.len());
}

#[test]
fn a_clip_of_a_live_stream_has_the_very_frames_that_were_decoded() {
    let folder = TempDir::new().unwrap();
    for encoding in [
        format!("{H264} ! video/x-h264,stream-format=avc"),
        format!("{H264} ! mpegtsmux"),
        format!("{H265} ! h265parse"),
    ] {
        let source = format!("gst:videotestsrc is-live=true ! {VIDEO} ! {encoding}");
        assert_clip_has_the_very_frames(Path::new(&source), folder.path());
    }
}

#[test]
fn a_clip_of_a_file_goes_on_where_the_file_begins_again() {
    let folder = TempDir::new().unwrap();
    for (name, encoding) in [("a.mkv", format!("{H264} ! matroskamux")), ("b.avi", "jpegenc ! avimux".into())] {
        let file = record(folder.path(), name, &format!("videotestsrc num-buffers=24 ! {VIDEO} ! {encoding}"));
        assert_clip_has_the_very_frames(&file, folder.path());
    }
}

#[test]
fn a_raw_source_says_that_it_has_no_clips() {
    let (ring, seen) = watch(Path::new(&format!("gst:videotestsrc is-live=true ! {VIDEO}")));
    assert_eq!(ring.unusable_codec().as_deref(), Some("video/x-raw"));
    assert!(ring.cut(seen[0].1, seen[1].1, seen[2].1).is_err());
    ring.keep(None);
    assert_eq!(ring.unusable_codec(), None);
}
