//! `linewatch detect --annotate`.

use std::fs;

use tempfile::TempDir;

use crate::detect::{command, record, refusal, results};

#[test]
fn a_picture_has_an_outline_where_each_box_is() {
    let folder = TempDir::new().unwrap();
    let picture = folder.path().join("boxes.PNG");
    let pixels = folder.path().join("boxes.rgb");
    let found = results(command("builtin:conveyor").args(["--frames", "1,2", "--annotate"]).arg(&picture)).remove(0);
    record(
        &format!("filesrc location={} ! pngdec ! videoconvert ! video/x-raw,format=RGB", picture.display()),
        &pixels,
    );
    let rgb = fs::read(pixels).unwrap();
    let width = found.width as usize;
    assert_eq!(rgb.len(), width * found.height as usize * 3);
    // The best box is drawn last, so nothing covers it. The scene has noise, so only an outline is of one colour.
    let bounds = found.detections[0].bounds;
    let edge = &rgb[bounds.y2 as usize * width * 3..][(bounds.x1 as usize + 1) * 3..(bounds.x2 as usize - 1) * 3];
    assert!(edge.len() > 30 && edge.chunks(3).all(|pixel| pixel == &edge[..3] && pixel.iter().any(|it| *it > 200)));
}

#[test]
fn a_video_has_every_frame_even_of_an_odd_size() {
    let folder = TempDir::new().unwrap();
    let clip = folder.path().join("odd.avi");
    record("videotestsrc num-buffers=5 ! video/x-raw,format=I420,width=97,height=63 ! jpegenc ! avimux", &clip);
    for name in ["pièces vues.mp4", "boxes.mkv"] {
        let video = folder.path().join(name);
        assert_eq!(results(command(&clip).arg("--annotate").arg(&video)).len(), 5);
        let sizes: Vec<_> = results(&mut command(&video)).iter().map(|frame| (frame.width, frame.height)).collect();
        assert_eq!(sizes, [(98, 64); 5], "{name}");
    }
}

#[test]
fn an_unusable_name_is_refused_and_the_source_is_never_overwritten() {
    let folder = TempDir::new().unwrap();
    let source = folder.path().join("still.png");
    let link = folder.path().join("link.png");
    record("videotestsrc num-buffers=1 ! pngenc", &source);
    std::os::unix::fs::symlink(&source, &link).unwrap();
    let before = fs::read(&source).unwrap();
    for (name, words) in [("link.png", "the source itself"), ("out.gif", ".mp4"), ("absent/out.jpg", "cannot write")] {
        let message = refusal(command(&source).arg("--annotate").arg(folder.path().join(name)));
        assert!(message.contains(words), "{message}");
    }
    assert_eq!(fs::read(&source).unwrap(), before);
}
