//! Reading every frame once, and what is said when that cannot be done.

use linewatch_capture::preflight;
use linewatch_core::camera::CameraFault;
use linewatch_core::frame::Pixels;
use tempfile::TempDir;

use crate::{capture, read_all, record, spec};

pub const TWENTY_FRAMES: &str =
    "videotestsrc num-buffers=20 pattern=ball ! video/x-raw,format=I420,width=96,height=64,framerate=25/1";
const SOUND: &str = "audiotestsrc num-buffers=40 ! audioconvert ! avenc_aac ! aacparse";
/// Adobe's segment, a comment that looks like the header of an RGB frame, and the header of a frame of four components.
const CMYK_HEADERS: &[u8] = b"\xff\xd8\xff\xee\0\x0eAdobe\0\x64\0\0\0\0\0\
    \xff\xfe\0\x0c\xff\xc0\0\x11\x08\0\x08\0\x08\x03\
    \xff\xc0\0\x14\x08\0\x08\0\x08\x04C\x11\0M\x11\0Y\x11\0K\x11\0";

#[test]
fn every_frame_is_read_in_order_on_its_own_timestamp_from_any_container() {
    let folder = TempDir::new().unwrap();
    for (name, description) in [
        ("reordered.mp4", format!("{TWENTY_FRAMES} ! x264enc bframes=3 b-adapt=false ! mp4mux")),
        ("sound-first.mp4", format!("{SOUND} ! mux. {TWENTY_FRAMES} ! x264enc ! mp4mux name=mux")),
        ("sound.ts", format!("{SOUND} ! mux. {TWENTY_FRAMES} ! x264enc ! mpegtsmux name=mux")),
        ("bare.h264", format!("{TWENTY_FRAMES} ! x264enc ! video/x-h264,stream-format=byte-stream")),
        ("mjpeg.avi", format!("{TWENTY_FRAMES} ! jpegenc ! avimux")),
        ("raw.mkv", format!("{TWENTY_FRAMES} ! matroskamux")),
    ] {
        let file = record(folder.path(), name, &description);
        let frames = read_all(&spec(file), |picture| (picture.number(), picture.position().as_millis() as u64));
        assert_eq!(frames, Ok((0..20).map(|number| (number, number * 40)).collect()), "{name}");
    }
}

#[test]
fn video_is_found_behind_sound_that_begins_earlier() {
    let folder = TempDir::new().unwrap();
    let late = TWENTY_FRAMES.replace("videotestsrc", "videotestsrc timestamp-offset=300000000");
    let file = record(folder.path(), "sound.flv", &format!("{SOUND} ! mux. {late} ! x264enc ! flvmux name=mux"));
    assert_eq!(read_all(&spec(file), |_| ()).map(|frames| frames.len()), Ok(20));
}

#[test]
fn a_recorders_program_stream_is_read_though_it_does_not_name_its_codec() {
    const PACK: &[u8] = b"\0\0\x01\xba\x44\0\x04\0\x04\x01\x01\x89\xc3\xf8";
    /// The flags and the presentation time of a packet.
    const TIME: &[u8] = b"\x80\x80\x05\x21\0\x01\0\x01";
    let folder = TempDir::new().unwrap();
    for (header, encoding) in [
        (vec![], "x264enc ! video/x-h264,stream-format=byte-stream"),
        ([&b"IMKH"[..], &[1; 36]].concat(), "x265enc option-string=log-level=none"),
        (vec![], "mpeg2enc format=3"),
    ] {
        let file = record(folder.path(), "export.mp4", &format!("{TWENTY_FRAMES} ! {encoding}"));
        let packet = |(index, video): (usize, &[u8])| {
            let flags = if index == 0 { TIME } else { b"\x80\0\0" };
            [PACK, b"\0\0\x01\xe0", &((flags.len() + video.len()) as u16).to_be_bytes(), flags, video].concat()
        };
        let packets: Vec<_> = std::fs::read(&file).unwrap().chunks(500).enumerate().flat_map(packet).collect();
        std::fs::write(&file, [header, packets].concat()).unwrap();
        assert_eq!(read_all(&spec(file), |_| ()).map(|frames| frames.len()), Ok(20), "{encoding}");
    }
}

#[test]
fn timestamps_that_go_backwards_neither_reorder_frames_nor_turn_time_back() {
    let source = format!("gst:{TWENTY_FRAMES} ! join. {TWENTY_FRAMES} ! concat name=join adjust-base=false");
    let positions = read_all(&spec(source), |picture| picture.position().as_millis()).unwrap();
    assert_eq!(positions, (0..40).map(|number| number * 40).collect::<Vec<_>>());
}

#[test]
fn the_generated_scene_is_drawn_for_each_frames_time() {
    let mut reader = capture().read(&spec("builtin:conveyor")).unwrap();
    for level in 0..30 {
        let picture = reader.next_picture().unwrap().unwrap();
        assert!(matches!(picture.frame().pixels, Pixels::Host([rgb, ..]) if rgb.data == [level; 32 * 24 * 3]));
    }
}

#[test]
fn a_file_that_is_no_video_is_refused_by_name_with_the_cause() {
    let folder = TempDir::new().unwrap();
    let write = |name: &str, bytes: &[u8]| {
        std::fs::write(folder.path().join(name), bytes).unwrap();
        folder.path().join(name)
    };
    let whole =
        std::fs::read(record(folder.path(), "whole.mp4", &format!("{TWENTY_FRAMES} ! x264enc ! mp4mux"))).unwrap();
    let mut random = fastrand::Rng::with_seed(2);
    let huge = "videotestsrc num-buffers=1 ! video/x-raw,format=GRAY8,width=8200,height=16";
    for (file, cause) in [
        (folder.path().join("absent.mp4"), "no such file"),
        (folder.path().to_owned(), "folder"),
        (write("empty.mp4", b""), "empty"),
        (write("text.mp4", &b"This is a note, not a video.\n".repeat(9)), "not a video"),
        (write("noise.mp4", &std::iter::repeat_with(|| random.u8(..)).take(50_000).collect::<Vec<_>>()), "not a video"),
        (write("truncated.mp4", &whole[..whole.len() / 2]), "cannot be read"),
        (write("broken.jpg", b"\xff\xd8\xff\xe0\0\x10JFIF\0\x01\x01\0\0\x01\0\x01\0\0\xff\xd9"), "no frame"),
        (write("print.jpg", CMYK_HEADERS), "CMYK"),
        (record(folder.path(), "sound.mp4", &format!("{SOUND} ! mp4mux")), "no video"),
        (record(folder.path(), "huge.png", &format!("{huge} ! pngenc")), "8200x16 is outside the limit"),
        (record(folder.path(), "huge.jpg", &format!("{huge} ! jpegenc")), "8200x16 is outside the limit"),
    ] {
        let message = read_all(&spec(&file), |_| ()).unwrap_err().to_string();
        assert!(message.starts_with(file.to_str().unwrap()) && message.contains(cause), "{message}");
    }
}

#[test]
fn a_damaged_file_gives_frames_or_an_error_but_never_hangs() {
    let folder = TempDir::new().unwrap();
    let mut random = fastrand::Rng::with_seed(9);
    for muxer in ["mp4mux", "matroskamux", "mpegtsmux"] {
        let file = record(folder.path(), "clip", &format!("{TWENTY_FRAMES} ! x264enc ! {muxer}"));
        let whole = std::fs::read(&file).unwrap();
        for _ in 0..8 {
            let mut damaged = whole.clone();
            (0..10).for_each(|_| damaged[random.usize(..whole.len())] = random.u8(..));
            std::fs::write(&file, damaged).unwrap();
            let outcome = read_all(&spec(&file), |picture| picture.frame().validate().unwrap());
            assert!(!outcome.is_err_and(|error| error.fault == CameraFault::TimedOut));
        }
    }
}

#[test]
fn a_missing_plugin_is_named_with_its_package_and_a_wrong_description_hides_its_values() {
    let error = preflight(&spec("gst:nvarguscamerasrc ! nvvidconv ! appsink")).unwrap_err();
    assert!(error.fault == CameraFault::MissingPlugin && error.detail.contains("nvidia-l4t-gstreamer"), "{error}");
    let error = preflight(&spec("gst:videotestsrc pattern=hunter2")).unwrap_err().to_string();
    assert!(error.contains("pattern") && !error.contains("hunter2"), "{error}");
}
