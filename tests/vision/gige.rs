//! GigE Vision, against Aravis's fake camera.

use std::process::Command;

use linewatch_tests::files;

use crate::detect::{command, results};

/// Discovery broadcasts on every interface, so both ends run in a network namespace that has only loopback.
/// They also get a process namespace, which ends the camera with the command.
const IN_NAMESPACE: [&str; 7] = ["--map-root-user", "--net", "--pid", "--fork", "--kill-child", "sh", "-c"];
const WITH_CAMERA: &str = r#"ip link set lo up || exit
    arv-fake-gv-camera-0.8 --interface 127.0.0.1 >&2 &
    for attempt in 1 2 3 4 5; do "$@" && exit; done; exit 1"#;

#[test]
fn aravis_fake_camera_delivers_frames() {
    let available = "ip link set lo up && command -v arv-fake-gv-camera-0.8 && gst-inspect-1.0 aravissrc";
    if !Command::new("unshare").args(IN_NAMESPACE).arg(available).output().is_ok_and(|output| output.status.success()) {
        return files::skip("needs aravis-tools, iproute2 and the right to make a network namespace");
    }
    let detect = command("gige://127.0.0.1");
    let mut isolated = Command::new("unshare");
    isolated.args(IN_NAMESPACE).args([WITH_CAMERA, "sh"]).arg(detect.get_program()).args(detect.get_args());
    let frames: Vec<_> =
        results(isolated.args(["--frames", "0,3"])).iter().map(|result| (result.frame, result.width)).collect();
    assert_eq!(frames, [(0, 512), (3, 512)]);
}
