//! A frame past the limit is refused by its header, wherever in a stream it comes and whatever its container says.

use tempfile::TempDir;

use crate::{read_all, record, spec};

const SMALL: &str = "videotestsrc num-buffers=2 ! video/x-raw,format=I420,width=64,height=16";
const WIDE: &str = "videotestsrc num-buffers=2 ! video/x-raw,format=I420,width=8208,height=16";

#[test]
fn a_container_that_understates_the_size_does_not_hide_it() {
    let folder = TempDir::new().unwrap();
    for (encoder, media_type) in
        [("jpegenc", "image/jpeg"), ("x264enc", "video/x-h264"), ("vp8enc", "video/x-vp8"), ("vp9enc", "video/x-vp9")]
    {
        let understated = format!("{WIDE} ! {encoder} ! capssetter caps={media_type},width=64 ! matroskamux");
        let error = read_all(&spec(record(folder.path(), "clip.mkv", &understated)), |_| ()).unwrap_err();
        assert!(error.detail.contains("8208x16 is outside the limit"), "{encoder}: {error}");
    }
}

#[test]
fn a_later_frame_that_only_claims_to_be_huge_is_refused_by_that_claim() {
    let folder = TempDir::new().unwrap();
    let good = std::fs::read(record(folder.path(), "good.jpg", &format!("{SMALL} ! jpegenc snapshot=true"))).unwrap();
    let mut huge = good.clone();
    let size = good.windows(2).position(|marker| marker == b"\xff\xc0").unwrap() + 5;
    // The decoder would refuse this size in its own words, so the message shows that it never got the frame.
    huge[size..size + 4].fill(0xff);
    for (index, picture) in [&good, &good, &huge].into_iter().enumerate() {
        std::fs::write(folder.path().join(format!("{index}.jpg")), picture).unwrap();
    }
    let source = format!("gst:multifilesrc location={}/%d.jpg caps=image/jpeg,framerate=25/1", folder.path().display());
    let error = read_all(&spec(source), |_| ()).unwrap_err();
    assert!(error.detail.contains("65535x65535 is outside the limit"), "{error}");
}
