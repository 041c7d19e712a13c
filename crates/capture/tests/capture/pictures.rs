//! Every layout, colour description and orientation must show the same upright picture.

use std::path::{Path, PathBuf};

use linewatch_capture::Picture;
use linewatch_core::config::camera::{CaptureSpec, ColorRange, MatrixName};
use linewatch_core::frame::{PixelFormat, Pixels};
use tempfile::TempDir;

use crate::{read_all, record, spec};

/// The quarters of the test card: top left, top right, bottom left, bottom right.
const CARD: [[u8; 3]; 4] = [[200, 30, 30], [30, 200, 30], [30, 30, 200], [230, 230, 230]];

/// A description that gives one frame of the card, ready to be converted.
fn card(folder: &Path, width: usize, height: usize) -> String {
    let quarter = |index: usize| CARD[index / width * 2 / height * 2 + index % width * 2 / width];
    let file = folder.join(format!("{width}x{height}.rgb"));
    std::fs::write(&file, (0..width * height).flat_map(quarter).collect::<Vec<_>>()).unwrap();
    let layout = format!("width={width} height={height} format=rgb plane-strides=<{}>", width * 3);
    format!(
        "filesrc location={} ! rawvideoparse {layout} frame-size={} ! videoconvert",
        file.display(),
        width * height * 3
    )
}

/// The upright size, and the colour at the middle of each quarter, as an independent decoder sees the snapshot.
fn quarters(folder: &Path, picture: &Picture) -> ((u32, u32), [[u8; 3]; 4]) {
    let file = folder.join("snapshot.jpg");
    std::fs::write(&file, picture.jpeg(128).unwrap()).unwrap();
    let decode = format!("gst:filesrc location={} ! jpegdec ! videoconvert ! video/x-raw,format=RGB", file.display());
    let colours = read_all(&spec(decode), |snapshot| {
        let frame = snapshot.frame();
        let Pixels::Host([plane, ..]) = frame.pixels else { unreachable!() };
        assert_eq!(frame.width.max(frame.height), 128);
        [(1, 1), (3, 1), (1, 3), (3, 3)].map(|(x, y)| {
            let start = frame.height as usize * y / 4 * plane.stride + frame.width as usize * x / 4 * 3;
            plane.data[start..start + 3].try_into().unwrap()
        })
    });
    (picture.frame().upright_size(), colours.unwrap()[0])
}

/// The largest error in any channel, against the card's quarters in this order.
fn error(colours: [[u8; 3]; 4], order: [usize; 4]) -> u8 {
    colours.iter().flatten().zip(order.iter().flat_map(|index| CARD[*index])).map(|(a, b)| a.abs_diff(b)).max().unwrap()
}

#[track_caller]
fn assert_shows(folder: &Path, spec: &CaptureSpec, size: (u32, u32), order: [usize; 4]) {
    let seen = read_all(spec, |picture| quarters(folder, picture)).unwrap();
    assert!(seen.len() == 1 && seen[0].0 == size && error(seen[0].1, order) <= 8, "{spec:?}: {seen:?}");
}

fn clip(folder: &Path, name: &str, (width, height): (u32, u32), encoding: &str) -> PathBuf {
    record(folder, name, &format!("{} ! {encoding}", card(folder, width as usize, height as usize)))
}

#[test]
fn padded_rows_and_odd_sizes_are_read_at_the_buffers_own_stride() {
    let folder = TempDir::new().unwrap();
    for format in ["NV12", "I420", "YV12", "YUY2", "Y444", "RGB", "BGR", "RGBx", "BGRA", "P010_10LE", "I420_10LE"] {
        let source = format!("gst:{} ! video/x-raw,format={format}", card(folder.path(), 135, 77));
        assert_shows(folder.path(), &spec(source), (135, 77), [0, 1, 2, 3]);
    }
}

#[test]
fn a_decoders_padding_and_crop_are_honoured() {
    let folder = TempDir::new().unwrap();
    for (name, size, encoding) in [
        ("wide.mp4", (406, 154), "video/x-raw,format=I420 ! x264enc ! mp4mux"),
        (
            "portrait.mkv",
            (154, 406),
            "video/x-raw,format=I420 ! x265enc option-string=log-level=none ! h265parse ! matroskamux",
        ),
        ("ten-bit.mp4", (406, 154), "video/x-raw,format=I420_10LE ! x264enc ! mp4mux"),
        ("odd.webm", (405, 153), "vp8enc ! webmmux"),
        ("odd.jpg", (405, 153), "video/x-raw,format=I420,colorimetry=1:4:0:0 ! jpegenc"),
        ("odd.png", (405, 153), "pngenc"),
        ("odd.bmp", (405, 153), "video/x-raw,format=BGR ! avenc_bmp"),
        ("odd.tif", (405, 153), "video/x-raw,format=RGB ! avenc_tiff"),
    ] {
        assert_shows(folder.path(), &spec(clip(folder.path(), name, size, encoding)), size, [0, 1, 2, 3]);
    }
}

#[test]
fn grey_and_bayer_cameras_give_frames() {
    for (caps, format) in [
        ("video/x-raw,format=GRAY8", Some(PixelFormat::Gray)),
        ("video/x-raw,format=GRAY16_LE", None),
        ("video/x-bayer", None),
    ] {
        let source = format!("gst:videotestsrc num-buffers=1 ! {caps},width=66,height=50");
        let frames =
            read_all(&spec(source), |picture| (picture.frame().format, picture.frame().upright_size())).unwrap();
        assert_eq!(frames, [(format.unwrap_or(frames[0].0), (66, 50))]);
    }
}

#[test]
fn pixels_that_are_not_square_are_stretched_unless_their_label_is_absurd() {
    let folder = TempDir::new().unwrap();
    for (ratio, width) in [("2/1", 256), ("3/4", 96), ("1001/1000", 128), ("100/1", 128)] {
        let labelled = format!("video/x-raw,format=I420 ! capssetter caps=video/x-raw,pixel-aspect-ratio={ratio}");
        let raw = format!("gst:{} ! {labelled}", card(folder.path(), 128, 128));
        for source in [format!("{raw} ! x264enc"), raw] {
            assert_shows(folder.path(), &spec(source), (width, 128), [0, 1, 2, 3]);
        }
    }
}

#[test]
fn colours_follow_the_streams_matrix_and_range() {
    let folder = TempDir::new().unwrap();
    for colorimetry in ["bt601", "bt709", "bt2020", "1:4:16:4", "1:3:5:1"] {
        let encoding =
            format!("video/x-raw,format=I420,colorimetry={colorimetry} ! x264enc quantizer=5 pass=quant ! mp4mux");
        let file = clip(folder.path(), "bars.mp4", (128, 96), &encoding);
        assert_shows(folder.path(), &spec(file), (128, 96), [0, 1, 2, 3]);
    }
}

#[test]
fn a_wrong_colour_label_can_be_overridden() {
    let folder = TempDir::new().unwrap();
    // The second needs converting, so the correction must come before that.
    for format in ["I420", "Y444"] {
        let full_bt709 = format!("{} ! video/x-raw,format={format},colorimetry=1:3:5:1", card(folder.path(), 128, 96));
        let mislabelled = spec(format!("gst:{full_bt709} ! capssetter caps=video/x-raw,colorimetry=bt601"));
        let seen = read_all(&mislabelled, |picture| quarters(folder.path(), picture).1).unwrap();
        assert!(error(seen[0], [0, 1, 2, 3]) > 15);
        let corrected =
            CaptureSpec { color_matrix: Some(MatrixName::Bt709), color_range: Some(ColorRange::Full), ..mislabelled };
        assert_shows(folder.path(), &corrected, (128, 96), [0, 1, 2, 3]);
    }
}

#[test]
fn each_orientation_tag_turns_the_picture_as_gstreamers_own_flip_does() {
    let folder = TempDir::new().unwrap();
    for tag in ["rotate", "flip-rotate"].iter().flat_map(|kind| [0, 90, 180, 270].map(|turn| format!("{kind}-{turn}")))
    {
        let tagged = format!("gst:{} ! taginject tags=image-orientation={tag}", card(folder.path(), 128, 96));
        let flipped = format!("{tagged} ! videoflip video-direction=auto");
        let untouched = CaptureSpec { rotate: Some(0), ..spec(flipped) };
        let [ours, theirs] =
            [spec(tagged), untouched].map(|spec| read_all(&spec, |picture| quarters(folder.path(), picture)).unwrap());
        assert_eq!(ours, theirs, "{tag}");
    }
}

#[test]
fn a_videos_rotation_a_photographs_exif_and_the_rotate_setting_turn_it_upright() {
    let folder = TempDir::new().unwrap();
    let tag = "taginject tags=image-orientation=rotate-90";
    let photograph = format!("video/x-raw,format=I420,colorimetry=1:4:0:0 ! {tag} ! jpegenc ! jifmux");
    assert_shows(
        folder.path(),
        &spec(clip(folder.path(), "phone.jpg", (128, 96), &photograph)),
        (96, 128),
        [2, 0, 3, 1],
    );

    let video = clip(folder.path(), "phone.mp4", (128, 96), "video/x-raw,format=I420 ! x264enc ! mp4mux");
    assert_shows(folder.path(), &CaptureSpec { rotate: Some(270), ..spec(&video) }, (96, 128), [1, 3, 0, 2]);
    // A phone writes its rotation into the matrix of the track header.
    let mut bytes = std::fs::read(&video).unwrap();
    let matrix = bytes.windows(4).position(|name| name == b"tkhd").unwrap() + 44;
    bytes[matrix..matrix + 20].copy_from_slice([0, 1 << 16, 0, -1 << 16, 0].map(i32::to_be_bytes).as_flattened());
    std::fs::write(&video, bytes).unwrap();
    assert_shows(folder.path(), &spec(&video), (96, 128), [2, 0, 3, 1]);
}

#[test]
fn geometry_is_taken_from_every_frame_when_the_size_changes_in_mid_stream() {
    let folder = TempDir::new().unwrap();
    let sizes = [(128, 96), (406, 154), (96, 128)];
    let encoding = "video/x-raw,format=I420 ! x264enc ! video/x-h264,stream-format=byte-stream";
    let parts = sizes.map(|size| std::fs::read(clip(folder.path(), "part.h264", size, encoding)).unwrap());
    let file = folder.path().join("joined.h264");
    std::fs::write(&file, parts.concat()).unwrap();
    let seen = read_all(&spec(file), |picture| quarters(folder.path(), picture)).unwrap();
    assert_eq!(seen.iter().map(|(size, _)| *size).collect::<Vec<_>>(), sizes);
    assert!(seen.iter().all(|(_, colours)| error(*colours, [0, 1, 2, 3]) <= 8), "{seen:?}");
}
