//! `linewatch detect`: its output, and its answers to bad input.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use linewatch_core::detection::FrameDetections;
use linewatch_tests::files;
use linewatch_tests::process::sole_error;
use tempfile::TempDir;

pub fn command(source: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(files::program("linewatch"));
    command.args(["detect", "--model", "builtin:conveyor", "--device", "cpu"]).arg(source);
    command
}

#[track_caller]
pub fn results(command: &mut Command) -> Vec<FrameDetections> {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    output.stdout.lines().map(|line| serde_json::from_str(&line.unwrap()).unwrap()).collect()
}

/// Writes what a pipeline gives to `file`.
pub fn record(description: &str, file: &Path) {
    let mut launch = Command::new("gst-launch-1.0");
    launch
        .arg("-q")
        .args(description.split_whitespace())
        .args(["!", "filesink"])
        .arg(format!("location={}", file.display()));
    assert!(launch.status().unwrap().success(), "{description}");
}

fn seven_frames(folder: &TempDir) -> std::path::PathBuf {
    let file = folder.path().join("clip.mp4");
    record("videotestsrc num-buffers=7 ! video/x-raw,format=I420,width=96,height=64 ! x264enc ! mp4mux", &file);
    file
}

/// The first line of the one error that a refused command prints, without its prefix.
#[track_caller]
pub fn refusal(command: &mut Command) -> String {
    sole_error(&command.output().unwrap(), 2).lines().next().unwrap().into()
}

#[test]
fn every_frame_gives_a_line_or_only_those_asked_for() {
    let folder = TempDir::new().unwrap();
    let clip = seven_frames(&folder);
    let numbers = |command: &mut Command| results(command).iter().map(|result| result.frame).collect::<Vec<_>>();
    assert_eq!(numbers(&mut command(&clip)), [0, 1, 2, 3, 4, 5, 6]);
    assert_eq!(numbers(command(&clip).args(["--frames", "6, 2,2"])), [2, 6]);
    assert_eq!(numbers(command("builtin:conveyor").args(["--frames", "3"])), [3]);
    assert_eq!(refusal(command(&clip).args(["--frames", "1,7"])), "there is no frame 7: the last is 6");
}

/// A folder with two pictures, which are 64 and 96 pixels wide.
fn two_pictures() -> TempDir {
    let folder = TempDir::new().unwrap();
    for (name, width, encoder) in [("b.png", 96, "pngenc"), ("a.JPG", 64, "jpegenc")] {
        let picture = format!("videotestsrc num-buffers=1 ! video/x-raw,width={width},height=64 ! {encoder}");
        record(&picture, &folder.path().join(name));
    }
    folder
}

#[test]
fn each_picture_of_a_folder_or_list_gives_a_line_with_its_name_whatever_lies_between() {
    let folder = two_pictures();
    let file = |name: &str| folder.path().join(name);
    let run = |command: &mut Command| {
        let output = command.output().unwrap();
        let lines = output.stdout.lines().map(|line| serde_json::from_str(&line.unwrap()).unwrap());
        let summary = |line: serde_json::Value| format!("{} {}", line["picture"].as_str().unwrap(), line["width"]);
        (lines.map(summary).collect::<Vec<_>>().join(", "), output)
    };
    assert_eq!(run(command(file("b.png")).arg(file("a.JPG"))).0, "b.png 96, a.JPG 64");

    std::fs::write(file("notes.txt"), "night shift").unwrap();
    let (lines, output) = run(&mut command(folder.path()));
    assert_eq!(lines, "a.JPG 64, b.png 96");
    assert!(output.status.success() && String::from_utf8_lossy(&output.stderr).contains("left out \"notes.txt\""));

    std::fs::write(file("aa.jpg"), "").unwrap();
    let (lines, output) = run(&mut command(folder.path()));
    assert_eq!(lines, "a.JPG 64, b.png 96");
    assert!(sole_error(&output, 2).starts_with("1 of 3 files could not be read"));
    assert!(String::from_utf8_lossy(&output.stderr).contains("aa.jpg: the file is empty"));
    assert!(refusal(command(file("b.png")).arg("builtin:conveyor")).ends_with("give this source alone"));
}

#[test]
fn several_pictures_are_annotated_into_another_folder() {
    let folder = two_pictures();
    let out = TempDir::new().unwrap();
    let annotate = |out: &Path| {
        let mut command = command(folder.path());
        command.arg("--annotate").arg(out);
        command
    };
    results(&mut annotate(out.path()));
    assert_eq!(results(&mut command(out.path())).iter().map(|copy| copy.width).collect::<Vec<_>>(), [64, 96]);
    assert!(refusal(&mut annotate(folder.path())).contains("the sources themselves are in this folder"));
    assert!(refusal(&mut annotate(&out.path().join("one.jpg"))).contains("need a folder"));
    assert!(refusal(annotate(out.path()).arg(folder.path().join("b.png"))).contains("two sources"));
}

#[test]
fn it_ends_quietly_when_its_reader_has_had_enough() {
    let mut process = command("builtin:conveyor").stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    assert!(BufReader::new(process.stdout.take().unwrap()).lines().next().is_some());
    assert!(process.wait().unwrap().success());
}

#[test]
fn a_source_that_cannot_be_read_is_one_error_that_names_it_and_no_password() {
    let folder = TempDir::new().unwrap();
    let clip = seven_frames(&folder);
    std::fs::write(&clip, &std::fs::read(&clip).unwrap()[..1000]).unwrap();
    assert!(refusal(&mut command(&clip)).contains("clip.mp4: the video cannot be read"));
    std::fs::write(&clip, b"GIF89a").unwrap();
    assert!(refusal(&mut command(&clip)).contains("clip.mp4: GIF is not read"));
    assert_eq!(refusal(&mut command("absent.mp4")), "absent.mp4: there is no such file");
    assert!(refusal(&mut command("rtps://camera")).contains("no known kind"));
    let port = linewatch_tests::wait::free_port();
    let message = refusal(&mut command(format!("rtsp://admin:hunter2@127.0.0.1:{port}/hunter2")));
    assert_eq!(message, format!("rtsp://127.0.0.1:{port}: no connection could be made"));
}

#[test]
fn a_recording_that_was_cut_short_gives_its_frames_and_a_warning() {
    let folder = TempDir::new().unwrap();
    let clip = folder.path().join("cut.mp4");
    let noise = "videotestsrc num-buffers=10 pattern=snow ! video/x-raw,format=I420,width=96,height=64,framerate=1/1";
    record(&format!("{noise} ! x264enc ! mp4mux faststart=true"), &clip);
    let whole = std::fs::read(&clip).unwrap();
    let warns = || String::from_utf8_lossy(&command(&clip).output().unwrap().stderr).contains("may be truncated");
    assert!(!warns());
    std::fs::write(&clip, &whole[..whole.len() / 2]).unwrap();
    assert!(warns() && (2..7).contains(&results(&mut command(&clip)).len()));
}

#[test]
fn a_missing_plugin_is_named_with_its_package() {
    let folder = TempDir::new().unwrap();
    let clip = seven_frames(&folder);
    let description = Command::new("gst-inspect-1.0").arg("coreelements").output().unwrap().stdout;
    let description = String::from_utf8(description).unwrap();
    let installed =
        Path::new(description.split_whitespace().find(|word| word.ends_with(".so")).unwrap()).parent().unwrap();
    let steps: [(&[&str], &str); 4] = [
        (
            &["coreelements"],
            "GStreamer lacks parsebin: install gstreamer1.0-plugins-base. \
             It also lacks videoconvert, videoscale, appsink, appsrc, typefindfunctions",
        ),
        (
            &["playback", "app", "videoconvert", "videoconvertscale", "typefindfunctions"],
            "video/quicktime: install gstreamer1.0-plugins-good",
        ),
        (&["isomp4"], "video/x-h264: install gstreamer1.0-libav"),
        (&["libav"], "h264parse: install gstreamer1.0-plugins-bad"),
    ];
    let refuse_with = |added: &[&str], message: &str| {
        for file in added.iter().map(|plugin| format!("libgst{plugin}.so")).filter(|file| installed.join(file).exists())
        {
            std::os::unix::fs::symlink(installed.join(&file), folder.path().join(&file)).unwrap();
        }
        let mut command = command(&clip);
        command
            .env("GST_PLUGIN_SYSTEM_PATH_1_0", folder.path())
            .env("GST_REGISTRY_1_0", folder.path().join("registry"));
        let refusal = refusal(&mut command);
        assert!(refusal.ends_with(message), "{refusal}");
    };
    steps.into_iter().for_each(|(added, message)| refuse_with(added, message));
    std::fs::remove_file(folder.path().join("libgstlibav.so")).unwrap();
    refuse_with(&["videoparsersbad"], "video/x-h264: install gstreamer1.0-libav");
}
