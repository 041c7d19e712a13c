//! A pipeline's messages: what they say of its source, and its errors in words that hold no secret.

use std::sync::atomic::Ordering;
use std::sync::{Arc, PoisonError};

use gstreamer as gst;
use gstreamer::prelude::*;
use linewatch_core::camera::CameraFault;
use linewatch_core::config::camera::Source;

use super::codec::{no_decoder, undecoded_stream};
use super::description::without_values;
use super::{CallbackState, http, parser};
use crate::error::CaptureError;
use crate::login;

/// Handles messages as they are posted, so that none piles up and no main loop is needed.
pub(super) fn watch(pipeline: &gst::Pipeline, shared: Arc<CallbackState>) {
    pipeline.bus().expect("a pipeline has a bus").set_sync_handler(move |_, message| {
        match message.view() {
            gst::MessageView::Error(error) => {
                shared.has_element_failed.fetch_or(shared.error.get().is_none(), Ordering::Release);
                shared.fail(CaptureError::from_bus(error, &shared.plan.spec.source));
            }
            gst::MessageView::Element(report) if report.has_name("http-headers") => {
                let challenges = report.structure().map(login::http_challenges).unwrap_or_default();
                *shared.challenges.lock().unwrap_or_else(PoisonError::into_inner) = challenges;
                shared.is_open.store(true, Ordering::Release);
            }
            // An RTSP camera has agreed to play.
            gst::MessageView::Progress(step) if matches!(step.get(), (gst::ProgressType::Complete, "request", _)) => {
                shared.is_open.store(true, Ordering::Release);
            }
            gst::MessageView::Application(request) if request.has_name(http::SNAPSHOT_ENDED) => {
                shared.is_polled.store(true, Ordering::Release);
                shared.rewind();
            }
            gst::MessageView::StreamStatus(status) if status.get().0 == gst::StreamStatusType::Enter => {
                // A task gives its name to its thread, and a thread to those that it starts.
                if let Some(task) = status.stream_status_object().and_then(|task| task.get::<gst::Object>().ok()) {
                    task.set_property("name", &shared.plan.thread_name);
                }
                parser::wait_until_plugged(&status.get().1, &shared);
            }
            _ => {}
        }
        gst::BusSyncReply::Drop
    });
}

impl CaptureError {
    fn login_refused() -> Self {
        Self::new(CameraFault::LoginRefused, "login refused: check the user name and password")
    }

    /// Sorts the failure of an SRT, RTMP or UDP source. Its words may be the server's, which may quote the stream's
    /// key, so they too are only searched.
    fn of_stream(kind: gst::ResourceError, source: &Source, words: &str) -> Option<Self> {
        use gst::ResourceError::{NotAuthorized, Read};

        let (fault, detail) = match (source, kind) {
            (Source::Srt(_), _) if kind == NotAuthorized || words.contains("authenticate") => {
                (CameraFault::LoginRefused, "the passphrase is wrong, missing or not wanted")
            }
            (Source::Rtmp(_), NotAuthorized) => {
                (CameraFault::LoginRefused, "login refused: check the login and the stream's key")
            }
            (Source::Rtmp(_), _) if words.contains("stream not found") => {
                (CameraFault::NotFound, "the server has no such stream")
            }
            (_, Read) if source.listens() => (CameraFault::Disconnected, "the connection was lost"),
            _ if source.listens() => {
                (CameraFault::Unavailable, "the port is in use, or the address or interface is not this node's")
            }
            (Source::Srt(_), _) if words.contains("timeout") => {
                (CameraFault::TimedOut, "the sender did not answer in time")
            }
            (Source::Srt(_) | Source::Rtmp(_), _) => (CameraFault::Refused, "no connection could be made or kept"),
            _ => return None,
        };
        Some(Self::new(fault, detail))
    }

    /// Sorts a pipeline's error. Its debug text may quote the URL, so that is searched but never passed on.
    fn from_bus(message: &gst::message::Error, source: &Source) -> Self {
        use gst::{ResourceError as Resource, StreamError as Stream};

        let error = message.error();
        let debug = message.debug().unwrap_or_default();
        let is_network = matches!(source, Source::Rtsp(_) | Source::Http(_));
        let text = match source {
            Source::Rtsp(address) | Source::Http(address) if address.path.len() > 1 => {
                error.message().replace(&address.path, "")
            }
            Source::Pipeline(description) => without_values(description, error.message()),
            _ => linewatch_core::redact::quoted(&error.message().replace('\'', "\"")),
        };
        let text = text.lines().next().unwrap_or_default().trim_end_matches('.');
        let status = message.details().and_then(|details| {
            ["rtsp-status-code", "http-status-code"].iter().find_map(|field| details.get::<u32>(*field).ok())
        });
        match status {
            Some(401 | 403) => return Self::login_refused(),
            Some(404) => return Self::new(CameraFault::NotFound, "the camera has no stream at this path"),
            Some(461) => return Self::new(CameraFault::Refused, "the camera does not offer this transport"),
            Some(status @ 300..) => {
                return Self::new(CameraFault::Refused, format!("the camera answered with status {status}"));
            }
            _ => {}
        }
        let class = message.src().and_then(|src| src.downcast_ref::<gst::Element>()?.factory());
        if class.is_some_and(|factory| ["Decoder", "Converter"].iter().any(|kind| factory.klass().contains(kind))) {
            // However a decoder fails, another one may do better.
            return Self::bad_stream(format!("the video cannot be read: {text}"));
        }
        // Where a stream has a parser but no decoder, `parsebin` gives up.
        if let Some(stream) = undecoded_stream(&debug) {
            return no_decoder(&stream);
        }
        if let Some(error) = error.kind().and_then(|kind| Self::of_stream(kind, source, &format!("{text} {debug}"))) {
            return error;
        }
        match (error.kind::<Resource>(), error.kind::<Stream>()) {
            (Some(Resource::NotAuthorized), _) if is_network => Self::login_refused(),
            (Some(_), _) if is_network && debug.contains("Timeout") => {
                Self::new(CameraFault::TimedOut, "the camera did not answer in time")
            }
            (Some(_), _) if is_network && debug.contains("Parse error") => Self::bad_stream("the answer is not RTSP"),
            (Some(Resource::NotFound), _) => Self::new(CameraFault::NotFound, text),
            (Some(Resource::OpenRead | Resource::OpenReadWrite), _) if is_network => {
                Self::new(CameraFault::Refused, "no connection could be made")
            }
            (Some(Resource::Read | Resource::Write), _) if !matches!(source, Source::File(_)) => {
                Self::new(CameraFault::Disconnected, text)
            }
            (Some(_), _) => Self::new(CameraFault::Unavailable, text),
            (_, Some(Stream::TypeNotFound | Stream::WrongType)) => {
                Self::bad_stream("this is not a video or picture of any known format")
            }
            (_, Some(Stream::CodecNotFound)) => Self::new(CameraFault::NoDecoder, text),
            _ if error.matches(gst::CoreError::MissingPlugin) => Self::new(CameraFault::MissingPlugin, text),
            // All that the HTTP source says when its connection fails.
            _ if matches!(source, Source::Http(_)) && debug.contains("reason error") => {
                Self::new(CameraFault::Refused, "no connection could be made or kept")
            }
            _ if debug.contains("not-linked") => Self::no_video(),
            _ if debug.contains("not-negotiated") => {
                Self::bad_stream("the source has no format or size that is asked for and can be decoded")
            }
            _ => Self::bad_stream(format!("the video cannot be read: {text}")),
        }
    }
}
