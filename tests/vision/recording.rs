//! `linewatch record`.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use linewatch_tests::files::program;
use linewatch_tests::process::{sole_error, succeed};
use linewatch_tests::wait;
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use crate::detect::{command, record, results};
use crate::rtsp_server::{PASSWORD, RtspServer, Stream};

/// Its last group is a key frame alone, which needs no reordering.
const VIDEO: &str = "videotestsrc num-buffers=11 ! video/x-raw,format=I420,width=64,height=64";

fn save(source: impl AsRef<std::ffi::OsStr>, out: &Path) -> Command {
    let mut command = Command::new(program("linewatch"));
    command.arg("record").arg("--out").arg(out).arg(source);
    command
}

#[test]
fn every_coded_frame_is_saved_without_encoding_and_no_file_is_written_over() {
    let folder = TempDir::new().unwrap();
    let h264 = "x264enc threads=1 speed-preset=ultrafast key-int-max=5 bframes=2 b-adapt=false ! mpegtsmux";
    // An MP4 file ends when its last frame is decoded, which for reordered frames is before the last is shown.
    for (coding, name, least) in [(h264, "h264.mp4", 10), (h264, "h264.mkv", 11), ("jpegenc ! avimux", "jpeg.mp4", 11)]
    {
        let [source, out] = ["source", name].map(|name| folder.path().join(name));
        record(&format!("{VIDEO} ! {coding}"), &source);
        assert!(succeed(&mut save(&source, &out)).contains("as the camera coded it"));
        assert!(sole_error(&save(&source, &out).output().unwrap(), 2).contains("exists"));
        let frames = results(&mut command(&out)).len();
        assert!((least..=11).contains(&frames), "{name}: {frames}");
    }
    let out = folder.path().join("none.mp4");
    sole_error(&save(folder.path().join("absent.mp4"), &out).output().unwrap(), 2);
    assert!(!out.exists());
}

#[test]
fn a_cameras_stream_is_saved_until_an_interrupt_or_the_cameras_failure() {
    let folder = TempDir::new().unwrap();
    let mut camera = RtspServer::start(Stream { fps: 25, ..Stream::default() });
    for status in [0, 1] {
        let out = folder.path().join(format!("{status}.mp4"));
        let child = save(camera.url(), &out).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        wait::until("a fragment", || fs::read(&out).ok().filter(|bytes| bytes.windows(4).any(|word| word == b"mdat")));
        if status == 0 {
            kill_process(Pid::from_child(&child), Signal::INT).unwrap();
        } else {
            camera.kill();
        }
        let output = child.wait_with_output().unwrap();
        assert!(
            output.status.code() == Some(status) && !String::from_utf8_lossy(&output.stderr).contains(PASSWORD),
            "{output:?}"
        );
        assert_eq!(results(command(&out).args(["--frames", "5"]))[0].width, 160);
    }
}
