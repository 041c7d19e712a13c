//! The front of a pipeline: each kind of source, up to the parser that finds its video.

use std::sync::atomic::{AtomicBool, Ordering};

use gstreamer as gst;
use gstreamer::prelude::*;
use linewatch_core::camera::CameraFault;
use linewatch_core::config::camera::{Address, CaptureSpec, DeviceFormat, Login, Source, Transport};

use super::stream::{self, UDP_BUFFER_BYTES};
use super::{PipelineSpec, file, http};
use crate::dependencies::{Dependency, init, is_installed};
use crate::elements::{filter, make, missing, require, set_if_present, set_text};
use crate::error::CaptureError;
use crate::gpu::NVMM_FEATURE;

/// How long RTP waits for a packet that is out of order. Packets in order are not delayed.
const REORDER_WINDOW_MS: &str = "200";
/// The share by which a USB camera's rate may differ from `capture_fps`.
const RATE_TOLERANCE: f64 = 0.005;

/// Checks what can be checked without opening a camera: that plugins are installed, and files and secrets readable.
pub fn preflight(spec: &CaptureSpec) -> Result<(), CaptureError> {
    check(spec).map_err(|error| error.of(&spec.source))
}

fn check(spec: &CaptureSpec) -> Result<(), CaptureError> {
    init()?;
    let kind = match &spec.source {
        Source::File(path) => file::check(path).map(|()| "file")?,
        Source::Rtsp(address) => login(spec, address, 0).map(|_| "rtsp")?,
        Source::Http(address) => login(spec, address, 0).map(|_| "http")?,
        Source::Rtmp(address) => login(spec, address, 0).map(|_| "rtmp")?,
        Source::Srt(address) => stream::passphrase(spec, address).map(|_| "srt")?,
        Source::Udp(_) => "udp",
        Source::V4l2(_) => "v4l2",
        Source::Csi(_) => "csi",
        Source::Gige(_) => "gige",
        Source::Pipeline(description) => launch(description).map(|_| "pipeline")?,
        Source::Conveyor => "conveyor",
    };
    let absent: Vec<_> = Dependency::elements_of_source(kind).filter(|element| !is_installed(element)).collect();
    let Some((first, others)) = absent.split_first() else { return Ok(()) };
    let mut error = missing(first);
    if !others.is_empty() {
        error.detail = format!("{}. It also lacks {}", error.detail, others.join(", "));
    }
    Err(error)
}

/// A pipeline that feeds the source into the parser given back.
pub(super) fn build(plan: &PipelineSpec) -> Result<(gst::Pipeline, gst::Element), CaptureError> {
    let spec = &plan.spec;
    if let Source::Pipeline(description) = &spec.source {
        return launch(description);
    }
    check(spec)?;
    let (source, caps) = match &spec.source {
        Source::File(path) => (with("filesrc", "location", &path.to_string_lossy())?, None),
        Source::Rtsp(address) => (network("rtspsrc", address, plan)?, None),
        Source::Http(address) => (network("souphttpsrc", address, plan)?, None),
        Source::Rtmp(address) => {
            (stream::rtmp(address, login(spec, address, plan.login)?, plan.uses_older_source)?, None)
        }
        Source::Srt(address) => (stream::srt(spec, address)?, None),
        Source::Udp(address) => (stream::udp(address)?, None),
        Source::V4l2(path) => (with("v4l2src", "device", &path.to_string_lossy())?, Some(device_caps(spec))),
        Source::Csi(sensor) => (with("nvarguscamerasrc", "sensor-id", &sensor.to_string())?, Some(device_caps(spec))),
        Source::Gige(name) if name.is_empty() => (make("aravissrc")?, Some(device_caps(spec))),
        Source::Gige(name) => (with("aravissrc", "camera-name", name)?, Some(device_caps(spec))),
        Source::Conveyor | Source::Pipeline(_) => (plan.capture.conveyor.element(plan.wanted.clone())?, None),
    };
    let pipeline = gst::Pipeline::new();
    let parser = make("parsebin")?;
    let between = match (&spec.source, caps) {
        (Source::File(path), _) => file::before_parser(path, &source)?,
        (Source::Http(_), _) => Some(http::framer(plan.polls_snapshots())?),
        (_, caps) => caps.as_ref().map(filter).transpose()?,
    };
    let chain: Vec<_> = [&source].into_iter().chain(&between).chain([&parser]).collect();
    pipeline.add_many(&chain)?;
    if matches!(spec.source, Source::Rtsp(_)) {
        link_first_video_stream(&source, &parser);
    } else {
        gst::Element::link_many(chain)?;
    }
    Ok((pipeline, parser))
}

fn with(element: &str, property: &str, value: &str) -> Result<gst::Element, CaptureError> {
    let element = make(element)?;
    set_text(&element, property, value);
    Ok(element)
}

/// The login for this attempt: the settings, over one reading of the URL's login.
fn login(spec: &CaptureSpec, address: &Address, reading: usize) -> Result<Option<Login>, CaptureError> {
    let in_url = address.logins.get(reading);
    let Some(user) = spec.username.clone().or_else(|| in_url.map(|login| login.user.clone())) else { return Ok(None) };
    let password = match &spec.password {
        Some(stored) => {
            stored.read().map_err(|error| CaptureError::new(CameraFault::LoginRefused, error))?.expose().into()
        }
        None => in_url.map(|login| login.password.clone()).unwrap_or_default(),
    };
    Ok(Some(Login { user, password }))
}

/// The login goes in properties, never in the URL, so that nothing encodes it twice or quotes it in an error.
fn network(element: &str, address: &Address, plan: &PipelineSpec) -> Result<gst::Element, CaptureError> {
    let source = with(element, "location", &address.url().replace(' ', "%20"))?;
    if let Some(login) = login(&plan.spec, address, plan.login)? {
        set_text(&source, "user-id", &login.user);
        set_text(&source, "user-pw", &login.password);
    }
    if matches!(plan.spec.source, Source::Rtsp(_)) {
        let transport = if plan.spec.transport == Transport::Udp { "udp" } else { "tcp" };
        let tls = if address.origin.starts_with("rtsps") { "+tls" } else { "" };
        set_if_present(&source, "protocols", &format!("{transport}{tls}"));
        set_if_present(&source, "latency", REORDER_WINDOW_MS);
        set_if_present(&source, "udp-buffer-size", UDP_BUFFER_BYTES);
        set_if_present(&source, "tcp-timeout", &plan.spec.timeout.as_micros().to_string());
        // The supervisor keeps the deadlines and reconnects.
        set_if_present(&source, "timeout", "0");
        set_if_present(&source, "udp-reconnect", "false");
    } else {
        source.set_property("name", http::SOURCE_NAME);
        // A camera is on the local network, whatever proxy the environment names.
        set_text(&source, "proxy", "");
        set_if_present(&source, "is-live", "true");
        set_if_present(&source, "do-timestamp", "true");
        set_if_present(&source, "retries", "0");
        if plan.spec.frame_per_part {
            set_if_present(&source, "timeout", "0");
        }
    }
    Ok(source)
}

/// Sets up only the first video stream, so that audio and metadata cost nothing and need no plugin.
fn link_first_video_stream(source: &gst::Element, parser: &gst::Element) {
    let chosen = AtomicBool::new(false);
    source.connect("select-stream", false, move |arguments| {
        let caps = arguments.get(2).and_then(|value| value.get::<gst::Caps>().ok());
        let is_video =
            caps.is_some_and(|caps| caps.structure(0).is_some_and(|s| s.get::<&str>("media") == Ok("video")));
        Some((is_video && !chosen.swap(true, Ordering::Relaxed)).to_value())
    });
    let parser = parser.downgrade();
    source.connect_pad_added(move |_, pad| {
        if let Some(input) = parser.upgrade().and_then(|parser| parser.static_pad("sink")) {
            // If this fails, the source reports that its stream is not linked.
            let _ = pad.link(&input);
        }
    });
}

/// What a device is asked for, best first.
fn device_caps(spec: &CaptureSpec) -> gst::Caps {
    let media_types: &[&str] = match (&spec.source, spec.format) {
        (Source::Gige(_), _) => &["video/x-raw", "video/x-bayer"],
        (Source::Csi(_), _) | (_, Some(DeviceFormat::Raw)) => &["video/x-raw"],
        (_, Some(DeviceFormat::Mjpeg)) => &["image/jpeg"],
        (_, None) => &["image/jpeg", "video/x-raw", "video/x-bayer", "video/x-h264"],
    };
    let mut caps = gst::Caps::new_empty();
    for media_type in media_types {
        let mut structure = gst::Structure::new_empty(*media_type);
        if let Some([width, height]) = spec.resolution {
            structure.set("width", width as i32);
            structure.set("height", height as i32);
        }
        if let Some(fps) = spec.capture_fps {
            structure.set_value("framerate", frame_rate(fps, &spec.source));
        }
        let features = matches!(spec.source, Source::Csi(_)).then(|| gst::CapsFeatures::new([NVMM_FEATURE]));
        caps.make_mut().append_structure_full(structure, features);
    }
    caps
}

fn frame_rate(fps: f64, source: &Source) -> gst::glib::SendValue {
    let fraction = |fps: f64| gst::Fraction::new((fps * 1000.0).round() as i32, 1000);
    if matches!(source, Source::V4l2(_)) {
        // A USB camera lists exact fractions, such as 30000/1001, which nobody would write.
        gst::FractionRange::new(fraction(fps * (1.0 - RATE_TOLERANCE)), fraction(fps * (1.0 + RATE_TOLERANCE)))
            .to_send_value()
    } else {
        fraction(fps).to_send_value()
    }
}

/// The user's description, with our parser in place of any final `appsink`.
fn launch(description: &str) -> Result<(gst::Pipeline, gst::Element), CaptureError> {
    const PARSER: &str = "linewatch-parser";
    require("parsebin")?;
    let description = match description.rsplit_once('!') {
        Some((front, last)) if last.split_whitespace().next() == Some("appsink") => front,
        _ => description,
    };
    let mut context = gst::ParseContext::new();
    let whole = format!("{description} ! parsebin name={PARSER}");
    let pipeline =
        gst::parse::launch_full(&whole, Some(&mut context), gst::ParseFlags::FATAL_ERRORS).map_err(|error| {
            let message = super::description::without_values(description, error.message());
            let mistaken = || CaptureError::bad_stream(format!("the description is wrong: {message}"));
            let missing = context.missing_elements();
            let mut named = missing.iter().filter(|element| super::description::names(description, element));
            named.find_map(|element| require(element).err()).unwrap_or_else(mistaken)
        })?;
    let pipeline = pipeline.downcast::<gst::Pipeline>().ok();
    let parser = pipeline.as_ref().and_then(|pipeline| pipeline.by_name(PARSER));
    pipeline
        .zip(parser)
        .ok_or_else(|| CaptureError::bad_stream("the description must end in an element that gives video"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_device_is_asked_for_its_capture_rate() {
        init().unwrap();
        let caps = |source: &str, fps| {
            device_caps(&CaptureSpec { capture_fps: Some(fps), ..CaptureSpec::new(source.parse().unwrap()) })
        };
        assert_eq!(caps("csi://0", 21.0).to_string(), "video/x-raw(memory:NVMM), framerate=(fraction)21/1");
        assert!(caps("gige://", 7.5).to_string().ends_with("video/x-bayer, framerate=(fraction)15/2"));
        for (fps, offered, fits) in [(30.0, "30000/1001", true), (29.97, "30000/1001", true), (24.0, "25/1", false)] {
            let offer: gst::Caps = format!("image/jpeg,framerate={offered}").parse().unwrap();
            assert_eq!(caps("/dev/video0", fps).can_intersect(&offer), fits, "{fps} and {offered}");
        }
    }

    #[test]
    fn a_usb_camera_is_asked_for_mjpeg_first_and_a_csi_camera_for_gpu_memory() {
        init().unwrap();
        let caps = |source: &str, format| {
            let spec =
                CaptureSpec { resolution: Some([1280, 720]), format, ..CaptureSpec::new(source.parse().unwrap()) };
            device_caps(&spec).to_string()
        };
        assert!(caps("/dev/video0", None).starts_with("image/jpeg, width=(int)1280, height=(int)720; video/x-raw"));
        assert_eq!(caps("/dev/video0", Some(DeviceFormat::Raw)), "video/x-raw, width=(int)1280, height=(int)720");
        assert_eq!(caps("csi://0", None), "video/x-raw(memory:NVMM), width=(int)1280, height=(int)720");
    }
}
