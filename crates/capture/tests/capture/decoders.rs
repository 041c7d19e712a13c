//! A decoder that takes frames and gives none is replaced.

use std::sync::LazyLock;
use std::time::Duration;

use gstreamer as gst;
use gstreamer::glib;
use gstreamer::prelude::*;
use gstreamer::subclass::prelude::*;
use linewatch_capture::CameraEvent;
use linewatch_core::config::camera::CaptureSpec;

use crate::cameras::Watched;
use crate::{capture, read_all, spec};

/// Claims the top rank for Sorenson's codec, which no other test of this process reads.
#[derive(Default)]
pub struct Silent;

glib::wrapper! {
    pub struct SilentDecoder(ObjectSubclass<Silent>) @extends gst::Element, gst::Object;
}

#[glib::object_subclass]
impl ObjectSubclass for Silent {
    const NAME: &'static str = "SilentDecoder";
    type Type = SilentDecoder;
    type ParentType = gst::Element;
}

impl ObjectImpl for Silent {
    fn constructed(&self) {
        self.parent_constructed();
        for template in Self::pad_templates() {
            let pad = gst::Pad::builder_from_template(template);
            let is_input = template.direction() == gst::PadDirection::Sink;
            let pad = if is_input { pad.chain_function(|_, _, _| Ok(gst::FlowSuccess::Ok)) } else { pad };
            self.obj().add_pad(&pad.build()).unwrap();
        }
    }
}

impl GstObjectImpl for Silent {}

impl ElementImpl for Silent {
    fn metadata() -> Option<&'static gst::subclass::ElementMetadata> {
        static METADATA: LazyLock<gst::subclass::ElementMetadata> = LazyLock::new(|| {
            gst::subclass::ElementMetadata::new("Silent", "Codec/Decoder/Video", "Gives nothing", "Tests")
        });
        Some(&METADATA)
    }

    fn pad_templates() -> &'static [gst::PadTemplate] {
        static TEMPLATES: LazyLock<[gst::PadTemplate; 2]> = LazyLock::new(|| {
            [("sink", gst::PadDirection::Sink, "video/x-flash-video"), ("src", gst::PadDirection::Src, "video/x-raw")]
                .map(|(name, direction, caps)| {
                    gst::PadTemplate::new(name, direction, gst::PadPresence::Always, &caps.parse().unwrap()).unwrap()
                })
        });
        &*TEMPLATES
    }
}

#[test]
fn a_silent_decoder_gives_way_to_the_next_in_a_recording_and_in_a_live_stream() {
    drop(capture());
    gst::Element::register(None, "silentdec", gst::Rank::PRIMARY + 100, SilentDecoder::static_type()).unwrap();
    let source = |how: &str| spec(format!("gst:videotestsrc {how} ! video/x-raw,width=96,height=64 ! avenc_flv"));
    assert_eq!(read_all(&source("num-buffers=5"), |picture| picture.number()), Ok(vec![0, 1, 2, 3, 4]));

    let camera = Watched::start(&CaptureSpec { timeout: Duration::from_millis(500), ..source("is-live=true") });
    let info = camera.next(|report| if let CameraEvent::Streaming(info) = report { Some(info) } else { None });
    assert_eq!(info.decoder.as_deref(), Some("avdec_flv"));
    assert!(info.fallback.unwrap().contains("silentdec was given some"));
}
