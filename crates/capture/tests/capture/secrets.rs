//! What GStreamer says about a mistyped source holds no secret.

use linewatch_capture::preflight;
use linewatch_core::config::camera::CaptureSpec;

use crate::{read_all, spec};

#[test]
fn no_slip_in_a_source_brings_its_password_into_the_refusal() {
    let mut random = fastrand::Rng::with_seed(14);
    for template in [
        "gst:rtspsrc location=rtsp://admin:§@127.0.0.1/live ! queue",
        "gst:souphttpsrc user-id=admin user-pw=§ ! queue",
        "gst:souphttpsrc user-pw=\"§\" is-live=true ! queue",
        "rtsp://admin:§@127.0.0.1/live",
    ] {
        for _ in 0..400 {
            let mut text: Vec<char> = template.chars().collect();
            let at = random.usize(..text.len());
            let stray = random.choice([None, None, Some(' '), Some('!'), Some('"'), Some('='), Some(';'), Some('x')]);
            text.splice(at..at + random.usize(..2), stray.flatten());
            let text = String::from_iter(text).replace('§', "hunter2");
            // Nothing is opened, so it does not matter what address the slip has made.
            let refusal = text.parse().ok().and_then(|source| preflight(&CaptureSpec::new(source)).err());
            assert!(!format!("{refusal:?}").contains("hunter2"), "{text}: {refusal:?}");
        }
    }
}

#[test]
fn a_source_that_fails_once_it_is_opened_does_not_quote_its_secret() {
    for source in ["gst:multifilesrc location=/absent/hunter2", "/dev/video-admin:hunter2@camera"] {
        let error = read_all(&spec(source), |_| ()).unwrap_err();
        assert!(!error.detail.contains("hunter2"), "{error}");
    }
}
