//! One scene in many codecs, containers and pixel formats. Each gives the same boxes, or a refusal that names its cause.

use std::path::Path;
use std::time::Duration;

use linewatch_conveyor::{Conveyor, HEIGHT, WIDTH};
use linewatch_core::detection::FrameDetections;
use tempfile::TempDir;

use crate::detect::{command, record, refusal, results};

const FRAMES: usize = 2;

/// A file's name, the pixel format that is encoded, and what writes it.
const VIDEOS: &[(&str, &str, &str)] = &[
    ("h264.mp4", "I420", "x264enc ! mp4mux"),
    ("h264-444.mkv", "Y444", "x264enc ! matroskamux"),
    ("h264-10-bit.ts", "I422_10LE", "x264enc ! mpegtsmux"),
    ("h264.avi", "NV12", "x264enc ! avimux"),
    ("h264.mpg", "I420", "x264enc ! mpegpsmux"),
    ("h264-and-sound.flv", "I420", "x264enc ! mux. audiotestsrc num-buffers=9 ! avenc_aac ! flvmux name=mux"),
    ("h265.mov", "I420", "x265enc speed-preset=ultrafast option-string=log-level=none ! h265parse ! qtmux"),
    ("wide-pixels.mp4", "I420,width=320,height=360,pixel-aspect-ratio=2/1", "x264enc ! mp4mux"),
    ("narrow-pixels.mkv", "I420,width=720,height=360,pixel-aspect-ratio=8/9", "x264enc ! matroskamux"),
    ("mpeg1.mpg", "I420", "mpeg2enc ! mpegvideoparse ! mpegpsmux"),
    ("mpeg2.ts", "I420", "mpeg2enc quantisation=2 format=3 ! mpegvideoparse ! mpegtsmux"),
    ("mpeg4.mp4", "I420", "avenc_mpeg4 bitrate=8000000 ! mp4mux fragment-duration=1000"),
    ("mpeg4.avi", "I420", "avenc_mpeg4 bitrate=8000000 ! avimux"),
    ("mpeg4.mkv", "I420", "avenc_mpeg4 bitrate=8000000 ! matroskamux"),
    ("divx3.avi", "I420", "avenc_msmpeg4 bitrate=8000000 ! avimux"),
    ("msmpeg4v2.avi", "I420", "avenc_msmpeg4v2 bitrate=8000000 ! avimux"),
    ("wmv7.avi", "I420", "avenc_wmv1 bitrate=8000000 ! avimux"),
    ("wmv8.wmv", "I420", "avenc_wmv2 bitrate=8000000 ! asfmux"),
    ("sorenson.flv", "I420", "avenc_flv bitrate=8000000 ! flvmux"),
    ("vp8.webm", "I420", "vp8enc deadline=1 target-bitrate=8000000 ! webmmux"),
    ("vp9.webm", "I420", "vp9enc deadline=1 cpu-used=8 target-bitrate=8000000 ! webmmux"),
    ("theora.ogv", "I420", "theoraenc keyframe-force=1 ! oggmux"),
    ("ffv1.mkv", "Y42B", "avenc_ffv1 ! matroskamux"),
    ("huffyuv.avi", "Y42B", "avenc_huffyuv ! avimux"),
    ("prores.mov", "I422_10LE", "avenc_prores ! qtmux"),
    ("mjpeg.avi", "Y42B,colorimetry=1:4:0:0", "jpegenc ! avimux"),
    ("uyvy.mov", "UYVY", "qtmux"),
    ("raw.y4m", "I420", "y4menc"),
];

const PICTURES: &[(&str, &str, &str)] = &[
    ("444.jpg", "Y444,colorimetry=1:4:0:0", "jpegenc"),
    ("alpha.png", "RGBA", "pngenc"),
    ("picture.bmp", "BGR", "avenc_bmp"),
    ("picture.tiff", "RGB", "avenc_tiff"),
    ("picture.ppm", "RGB", "pnmenc"),
    ("picture.webp", "RGB", "webpenc speed=0"),
];

/// The parts' labels go by colour too, so these are compared with the scene in 8-bit grey.
const GREY_PICTURES: &[(&str, &str, &str)] = &[
    ("grey-16.png", "GRAY16_BE", "pngenc"),
    ("grey-16.tiff", "GRAY16_LE", "avenc_tiff"),
    ("grey-16.mkv", "GRAY16_LE", "avenc_ffv1 ! matroskamux"),
];

struct Scene {
    folder: TempDir,
}

impl Scene {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        std::fs::write(folder.path().join("scene.rgb"), Conveyor::new(1).frame(Duration::from_secs(3))).unwrap();
        Self { folder }
    }

    fn record(&self, (name, format, writer): (&str, &str, &str), frames: usize) -> std::path::PathBuf {
        let raw = self.folder.path().join("scene.rgb");
        let file = self.folder.path().join(name);
        let source = format!("multifilesrc location={} num-buffers={frames}", raw.display());
        let parser = format!("rawvideoparse width={WIDTH} height={HEIGHT} format=rgb");
        record(
            &format!("{source} ! {parser} ! videoconvert ! videoscale ! video/x-raw,format={format} ! {writer}"),
            &file,
        );
        file
    }

    fn assert_same_boxes(&self, reference_format: &str, encodings: &[(&str, &str, &str)], frames: usize) {
        let reference = &boxes(&self.record(("reference.png", reference_format, "pngenc"), 1))[0];
        assert!(reference.detections.len() >= 3, "{reference:?}");
        for encoding in encodings {
            let found = boxes(&self.record(*encoding, frames));
            assert_eq!(found.len(), frames, "{encoding:?}");
            for result in &found {
                assert_eq!((result.width, result.height), (WIDTH, HEIGHT), "{encoding:?}");
                let is_same = has_all_of(result, reference) && has_all_of(reference, result);
                assert!(is_same, "{encoding:?} gives {result:?}, not {reference:?}");
            }
        }
    }
}

fn boxes(file: &Path) -> Vec<FrameDetections> {
    results(&mut command(file))
}

/// A box near the threshold may come and go with a codec's noise.
fn has_all_of(result: &FrameDetections, other: &FrameDetections) -> bool {
    other.detections.iter().filter(|wanted| wanted.score > 0.6).all(|wanted| {
        result.detections.iter().any(|found| found.label == wanted.label && found.bounds.iou(&wanted.bounds) > 0.85)
    })
}

#[test]
fn every_kind_of_video_gives_the_same_boxes() {
    Scene::new().assert_same_boxes("RGB", VIDEOS, FRAMES);
}

#[test]
fn every_kind_of_picture_gives_the_same_boxes() {
    let scene = Scene::new();
    scene.assert_same_boxes("RGB", PICTURES, 1);
    scene.assert_same_boxes("GRAY8", GREY_PICTURES, 1);
}

#[test]
fn a_codec_that_cannot_be_read_is_named_and_so_is_the_package_that_is_really_missing() {
    let scene = Scene::new();
    let avi = scene.record(("mpeg4.avi", "I420", "avenc_mpeg4 ! avimux"), 1);
    let wmv = scene.record(("wmv8.wmv", "I420", "avenc_wmv2 ! asfmux"), 1);
    for (file, hidden_plugin, cause) in [
        (&avi, "libav", "video/mpeg, mpegversion 4: install gstreamer1.0-libav"),
        (&wmv, "libav", "video/x-wmv, wmvversion 2: install gstreamer1.0-libav"),
        (&wmv, "asf", "video/x-ms-asf: install gstreamer1.0-plugins-ugly"),
    ] {
        let message = refusal(command(file).envs(without_plugin(scene.folder.path(), hidden_plugin)));
        assert!(message.contains(cause), "{message}");
    }

    let mut bytes = std::fs::read(&avi).unwrap();
    while let Some(at) = bytes.windows(4).position(|code| code == b"DIVX") {
        bytes[at..at + 4].copy_from_slice(b"ZZ99");
    }
    std::fs::write(&avi, bytes).unwrap();
    let message = refusal(&mut command(&avi));
    assert!(message.contains("fourcc ZZ99") && !message.contains("install "), "{message}");
}

/// The environment of a GStreamer that has the few plugins which these files need, less one.
fn without_plugin(folder: &Path, hidden: &str) -> [(&'static str, std::path::PathBuf); 2] {
    let plugins = folder.join(format!("without-{hidden}"));
    if std::fs::create_dir(&plugins).is_ok() {
        let inspect = std::process::Command::new("gst-inspect-1.0").arg("coreelements").output().unwrap();
        let details = String::from_utf8(inspect.stdout).unwrap();
        let installed = Path::new(details.split_whitespace().find(|word| word.ends_with(".so")).unwrap());
        let common = ["coreelements", "app", "playback", "typefindfunctions", "videoconvertscale", "videoconvert"];
        let names = common.into_iter().chain(["videoscale", "videoparsersbad", "avi", "asf", "libav"]);
        for file in names.filter(|name| *name != hidden).map(|name| format!("libgst{name}.so")) {
            std::os::unix::fs::symlink(installed.with_file_name(&file), plugins.join(file)).unwrap();
        }
    }
    [("GST_REGISTRY", plugins.join("registry")), ("GST_PLUGIN_SYSTEM_PATH", plugins)]
}
