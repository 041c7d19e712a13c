//! The element behind an HTTP source. It turns MJPEG and snapshots into one whole picture a buffer, and lets any
//! other stream through untouched.

mod body;
mod jpegs;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use gstreamer as gst;
use gstreamer::prelude::*;

use self::body::{Body, Content};

/// The name of the source that is started again for each snapshot.
pub(super) const SOURCE_NAME: &str = "linewatch-http";
/// The name of the message that asks for that.
pub(super) const SNAPSHOT_ENDED: &str = "linewatch-snapshot-ended";

/// With `polls`, an answer that holds one picture does not end the stream, so that one decoder serves them all.
pub(super) fn framer(polls: bool) -> Result<gst::Element, gst::glib::BoolError> {
    let output = gst::Pad::builder(gst::PadDirection::Src).name("src").build();
    let for_buffers = Arc::new(Framer { output: output.clone(), polls, state: Mutex::default() });
    let for_events = Arc::clone(&for_buffers);
    let input = gst::Pad::builder(gst::PadDirection::Sink)
        .name("sink")
        .chain_function(move |_, _, buffer| for_buffers.handle_buffer(buffer))
        .event_function(move |_, _, event| for_events.handle_event(event))
        .build();
    // An empty bin is the one element that does nothing but hold pads.
    let element = gst::Bin::new().upcast::<gst::Element>();
    element.add_pad(&input)?;
    element.add_pad(&output)?;
    Ok(element)
}

struct Framer {
    output: gst::Pad,
    polls: bool,
    /// Never held while pushing, since a demultiplexer may seek from within that call.
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    content: Option<Content>,
    /// What has come while the content is unknown.
    head: Vec<u8>,
    segment: Option<gst::Event>,
    body: Body,
}

impl Framer {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn content(&self) -> Option<Content> {
        self.state().content
    }

    fn handle_buffer(&self, buffer: gst::Buffer) -> Result<gst::FlowSuccess, gst::FlowError> {
        if let Some(content) = self.content() {
            return self.push(content, buffer);
        }
        self.state().head.extend_from_slice(&buffer.map_readable().map_err(|_| gst::FlowError::Error)?);
        self.begin_once_known(false)
    }

    fn handle_event(&self, event: gst::Event) -> bool {
        match (event.type_(), self.content()) {
            (gst::EventType::Eos, _) => return self.handle_end(event),
            (gst::EventType::Segment, None) => self.state().segment = Some(event),
            // The requests for snapshots make one stream.
            (_, Some(Content::Jpegs | Content::Still(_))) if event.is_sticky() => {}
            _ => return self.output.push_event(event),
        }
        true
    }

    fn begin_once_known(&self, has_ended: bool) -> Result<gst::FlowSuccess, gst::FlowError> {
        let mut state = self.state();
        state.content = Content::of(&state.head, has_ended);
        let Some(content) = state.content else { return Ok(gst::FlowSuccess::Ok) };
        let mut head = gst::Buffer::from_mut_slice(std::mem::take(&mut state.head));
        head.make_mut().set_offset(0);
        let segment = state.segment.take();
        drop(state);
        // A decoder takes each buffer for a whole picture when the segment is one of time.
        let announce = |media_type: &str| {
            let caps = gst::event::Caps::new(&gst::Caps::new_empty_simple(media_type));
            vec![caps, gst::event::Segment::new(&gst::FormattedSegment::<gst::ClockTime>::new())]
        };
        let events = match content {
            Content::Jpegs => announce("image/jpeg"),
            Content::Still(media_type) => announce(media_type),
            Content::Other => Vec::from_iter(segment),
        };
        for event in events {
            self.output.push_event(event);
        }
        self.push(content, head)
    }

    fn push(&self, content: Content, buffer: gst::Buffer) -> Result<gst::FlowSuccess, gst::FlowError> {
        if content == Content::Other {
            return self.output.push(buffer);
        }
        let pictures = self.state().body.push(content, &buffer.map_readable().map_err(|_| gst::FlowError::Error)?);
        let pictures = pictures.map_err(|error| {
            self.post(gst::message::Error::new(gst::StreamError::Failed, &error.to_string()));
            gst::FlowError::Error
        })?;
        pictures.into_iter().try_fold(gst::FlowSuccess::Ok, |_, picture| self.push_picture(picture))
    }

    fn push_picture(&self, picture: Vec<u8>) -> Result<gst::FlowSuccess, gst::FlowError> {
        let mut buffer = gst::Buffer::from_mut_slice(picture);
        buffer.make_mut().set_pts(self.output.parent_element().and_then(|element| element.current_running_time()));
        self.output.push(buffer)
    }

    fn handle_end(&self, end: gst::Event) -> bool {
        let is_flowing = self.state().head.is_empty() || self.begin_once_known(true).is_ok();
        let content = self.content().unwrap_or(Content::Other);
        let (last, is_snapshot) = std::mem::take(&mut self.state().body).finish(content);
        let is_flowing = is_flowing && last.is_none_or(|picture| self.push_picture(picture).is_ok());
        if self.polls && is_snapshot && is_flowing {
            self.post(gst::message::Application::new(gst::Structure::new_empty(SNAPSHOT_ENDED)));
            return true;
        }
        self.output.push_event(end)
    }

    fn post(&self, message: gst::Message) {
        if let Some(element) = self.output.parent_element() {
            // This fails only once the pipeline has gone.
            let _ = element.post_message(message);
        }
    }
}
