//! Whatever shape a picture arrives in, boxes are in its upright pixels. The conveyor knows where its parts are.

use std::path::PathBuf;
use std::time::Duration;

use linewatch_conveyor::{Conveyor, HEIGHT, WIDTH};
use linewatch_core::detection::{BoundingBox, FrameDetections};
use tempfile::TempDir;

use crate::detect::{command, record, results};

const MOMENT: Duration = Duration::from_secs(3);

/// One frame of the scene, and its parts.
struct Scene {
    folder: TempDir,
    parts: Vec<BoundingBox>,
}

impl Scene {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let mut conveyor = Conveyor::new(1);
        std::fs::write(folder.path().join("scene.rgb"), conveyor.frame(MOMENT)).unwrap();
        let whole = conveyor.parts(MOMENT).into_iter().filter(|part| part.visible >= 1.0);
        Self { folder, parts: whole.map(|part| part.bounds).collect() }
    }

    fn record(&self, name: &str, steps: &str) -> PathBuf {
        let raw = self.folder.path().join("scene.rgb");
        let file = self.folder.path().join(name);
        let source =
            format!("filesrc location={} ! rawvideoparse width={WIDTH} height={HEIGHT} format=rgb", raw.display());
        record(&format!("{source} ! {steps}"), &file);
        file
    }

    /// Checks the parts that lie within a frame that shows this region of the scene, and that no box leaves it.
    #[track_caller]
    fn assert_found(&self, result: &FrameDetections, region: [u32; 4]) {
        let [left, top, right, bottom] = region.map(|edge| edge as f32);
        let across = result.width as f32 / (right - left);
        let down = result.height as f32 / (bottom - top);
        let frame = BoundingBox::from([0.0, 0.0, result.width as f32, result.height as f32]);
        let is_inside = |part: &BoundingBox, slack: f32| {
            part.x1 >= -slack && part.y1 >= -slack && part.x2 <= frame.x2 + slack && part.y2 <= frame.y2 + slack
        };
        let moved = self.parts.iter().map(|part| {
            BoundingBox::from([
                (part.x1 - left) * across,
                (part.y1 - top) * down,
                (part.x2 - left) * across,
                (part.y2 - top) * down,
            ])
        });
        let expected: Vec<_> = moved.filter(|part| is_inside(part, 3.0)).collect();
        assert!(
            !expected.is_empty() && result.detections.iter().all(|found| is_inside(&found.bounds, 0.0)),
            "{result:?}"
        );
        for part in expected {
            assert!(
                result.detections.iter().any(|found| found.bounds.iou(&part) > 0.7),
                "{part:?} is not in {result:?}"
            );
        }
    }
}

const WHOLE: [u32; 4] = [0, 0, WIDTH, HEIGHT];

#[test]
fn odd_grey_ten_bit_full_range_and_rotated_pictures_give_right_boxes() {
    let scene = Scene::new();
    let jpeg = "videoconvert ! video/x-raw,format=I420,colorimetry=1:4:0:0 ! jpegenc";
    let on_its_side =
        format!("videoflip video-direction=90l ! taginject tags=image-orientation=rotate-90 ! {jpeg} ! jifmux");
    for (name, steps, size) in [
        ("odd.png", "videoscale ! video/x-raw,width=709,height=399 ! pngenc", (709, 399)),
        ("grey.png", "videoconvert ! video/x-raw,format=GRAY8 ! pngenc", (WIDTH, HEIGHT)),
        ("ten-bit.mp4", "videoconvert ! video/x-raw,format=I420_10LE ! x264enc ! mp4mux", (WIDTH, HEIGHT)),
        ("full.mp4", "videoconvert ! video/x-raw,format=I420,colorimetry=1:3:5:1 ! x264enc ! mp4mux", (WIDTH, HEIGHT)),
        ("rotated.jpg", &on_its_side, (WIDTH, HEIGHT)),
    ] {
        let result = &results(&mut command(scene.record(name, steps)))[0];
        assert_eq!((result.width, result.height), size, "{name}");
        scene.assert_found(result, WHOLE);
    }
}

#[test]
fn boxes_follow_a_change_of_size_and_are_not_shifted_in_portrait_or_landscape() {
    let scene = Scene::new();
    // The model's input is not square, so each of these is padded differently.
    let regions = [WHOLE, [160, 0, 440, HEIGHT], [0, 100, WIDTH, 260]];
    let parts = regions.map(|[left, top, right, bottom]| {
        let crop = format!("videocrop left={left} top={top} right={} bottom={}", WIDTH - right, HEIGHT - bottom);
        let encode = "videoconvert ! video/x-raw,format=I420 ! x264enc ! video/x-h264,stream-format=byte-stream";
        std::fs::read(scene.record("part.h264", &format!("{crop} ! {encode}"))).unwrap()
    });
    let file = scene.folder.path().join("joined.h264");
    std::fs::write(&file, parts.concat()).unwrap();
    let results = results(&mut command(file));
    assert_eq!(results.len(), regions.len());
    results.iter().zip(regions).for_each(|(result, region)| scene.assert_found(result, region));
}

#[test]
fn a_box_that_reaches_into_the_padding_is_clipped_not_discarded() {
    let scene = Scene::new();
    let right = scene.parts.iter().map(|part| part.x2 as u32 - 2).filter(|edge| *edge < 560).max().unwrap();
    let file = scene.record("cut.png", &format!("videocrop right={} ! pngenc", WIDTH - right));
    scene.assert_found(&results(&mut command(file))[0], [0, 0, right, HEIGHT]);
}
