//! A source whose frames are drawn by the program.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use gstreamer as gst;
use gstreamer::prelude::*;
use gstreamer_app as gst_app;
use gstreamer_video as gst_video;

use crate::elements::make;
use crate::error::CaptureError;

type Painter = Box<dyn FnMut(Duration, &mut [u8]) + Send>;

/// The rate at which a camera's frames are wanted, shared with its source. It starts out unknown.
#[derive(Clone, Default)]
pub(crate) struct WantedRate(Arc<AtomicU64>);

impl WantedRate {
    /// Above this the scene runs at its own rate like any camera. At or under it, the machine may be an emulator
    /// that cannot afford to draw frames only to skip them.
    const LOW_FPS: f64 = 2.0;
    /// The rate of a camera that states none.
    const USUAL_FPS: f64 = 15.0;
    /// The lowest rate that a camera may state.
    const SLOWEST_FPS: f64 = 0.01;

    pub fn set(&self, fps: f64) {
        self.0.store(fps.to_bits(), Ordering::Relaxed);
    }

    fn get(&self) -> f64 {
        f64::from_bits(self.0.load(Ordering::Relaxed))
    }

    pub fn is_known(&self) -> bool {
        self.get() > 0.0
    }

    /// The time from one request for a snapshot to the next.
    pub fn interval(&self) -> Duration {
        let fps = if self.is_known() { self.get().max(Self::SLOWEST_FPS) } else { Self::USUAL_FPS };
        Duration::from_secs_f64(fps.recip())
    }

    /// How far to advance a scene of this rate between drawings: a second at most.
    fn step(&self, scene_fps: u32) -> u64 {
        let wanted = self.get();
        let is_low = wanted > 0.0 && wanted <= Self::LOW_FPS;
        if is_low { ((f64::from(scene_fps) / wanted.max(1.0)) as u64).max(1) } else { 1 }
    }
}

/// An endless scene in packed RGB.
#[derive(Clone)]
pub struct Generator {
    width: u32,
    height: u32,
    fps: u16,
    start: Arc<dyn Fn() -> Painter + Send + Sync>,
}

impl Generator {
    /// Each pipeline calls `start` once, for a function that draws the scene at a given time.
    /// The width must be a multiple of 4, so that rows have no padding.
    pub fn new<Paint>(width: u32, height: u32, fps: u16, start: impl Fn() -> Paint + Send + Sync + 'static) -> Self
    where
        Paint: FnMut(Duration, &mut [u8]) + Send + 'static,
    {
        Self { width, height, fps: fps.max(1), start: Arc::new(move || Box::new(start())) }
    }

    /// An element that draws a frame whenever the pipeline wants one, into recycled buffers.
    pub(crate) fn element(&self, wanted: WantedRate) -> Result<gst::Element, CaptureError> {
        let info = gst_video::VideoInfo::builder(gst_video::VideoFormat::Rgb, self.width, self.height)
            .fps(i32::from(self.fps))
            .build()?;
        let caps = info.to_caps()?;
        let pool = gst::BufferPool::new();
        let mut config = pool.config();
        config.set_params(Some(&caps), info.size() as u32, 0, 0);
        pool.set_config(config)?;
        pool.set_active(true)?;

        let element = make("appsrc")?;
        let source = element.downcast_ref::<gst_app::AppSrc>().expect("appsrc makes an AppSrc");
        source.set_caps(Some(&caps));
        source.set_format(gst::Format::Time);
        let mut paint = (self.start)();
        let fps = u32::from(self.fps);
        let mut number = 0;
        let draw = move |source: &gst_app::AppSrc, _| {
            let time = Duration::from_secs(number) / fps;
            number += wanted.step(fps);
            let Ok(mut buffer) = pool.acquire_buffer(None) else { return };
            let writable = buffer.make_mut();
            writable.set_pts(gst::ClockTime::try_from(time).ok());
            if let Ok(mut pixels) = writable.map_writable() {
                paint(time, &mut pixels);
            }
            // This fails only while the pipeline stops.
            let _ = source.push_buffer(buffer);
        };
        source.set_callbacks(gst_app::AppSrcCallbacks::builder().need_data(draw).build());
        Ok(element)
    }
}
