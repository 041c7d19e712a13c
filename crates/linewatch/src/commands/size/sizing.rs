//! Whether a load of cameras fits an engine's capacity.

use std::fmt;

use serde::Serialize;

/// What is asked of the engine.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct Load {
    pub cameras: u32,
    pub fps: f64,
    /// Models run on each frame.
    pub models: u32,
    /// Each model's inferences for a frame, which is more than one in tiles.
    pub passes: u32,
    /// The share of capacity kept free for decoding and tracking.
    pub headroom_percent: f64,
}

#[derive(Debug, Serialize)]
pub struct Sizing {
    #[serde(flatten)]
    load: Load,
    /// The time that one inference occupies the engine.
    latency_ms: f64,
    required_per_s: f64,
    capacity_per_s: f64,
    /// The capacity less the headroom.
    usable_per_s: f64,
    fits: bool,
    /// The most cameras that fit at this frame rate.
    max_cameras: u64,
    /// The highest frame rate that fits with these cameras, rounded down to a tenth.
    max_fps: f64,
}

impl Sizing {
    pub fn new(load: Load, latency_ms: f64) -> Self {
        /// Keeps a load that fits exactly from failing by a rounding error.
        const SLACK: f64 = 1.0 + 1e-9;
        let cameras = f64::from(load.cameras);
        let per_frame = f64::from(load.models) * f64::from(load.passes);
        let required_per_s = cameras * load.fps * per_frame;
        let capacity_per_s = 1000.0 / latency_ms;
        let usable_per_s = capacity_per_s * (100.0 - load.headroom_percent) / 100.0;
        Self {
            load,
            latency_ms,
            required_per_s,
            capacity_per_s,
            usable_per_s,
            fits: required_per_s <= usable_per_s * SLACK,
            max_cameras: (usable_per_s * SLACK / (load.fps * per_frame)) as u64,
            max_fps: (10.0 * usable_per_s * SLACK / (cameras * per_frame)).floor() / 10.0,
        }
    }
}

impl fmt::Display for Sizing {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Load { cameras, fps, models, passes, headroom_percent } = self.load;
        let tiles = if passes > 1 { format!(" x passes {passes}") } else { String::new() };
        let Self { latency_ms, required_per_s, capacity_per_s, usable_per_s, max_cameras, max_fps, .. } = self;
        writeln!(out, "{}", if self.fits { "It fits." } else { "It does not fit." })?;
        writeln!(
            out,
            "Needed:   {required_per_s:.1} inferences a second (cameras {cameras} x fps {fps} x models {models}{tiles})"
        )?;
        writeln!(
            out,
            "Capacity: {capacity_per_s:.1} at {latency_ms:.2} ms each; {usable_per_s:.1} with {headroom_percent}% kept free"
        )?;
        writeln!(out, "At most:  {max_cameras} cameras at {fps} fps, or {cameras} at {max_fps} fps")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn headroom_decides_a_load_that_bare_capacity_would_take() {
        let load = Load { cameras: 8, fps: 30.0, models: 1, passes: 1, headroom_percent: 30.0 };
        let sizing = Sizing::new(load, 4.0);
        assert_eq!((sizing.required_per_s, sizing.capacity_per_s, sizing.fits), (240.0, 250.0, false));
        assert_eq!((sizing.max_cameras, sizing.max_fps), (5, 21.8));
        assert!(Sizing::new(Load { headroom_percent: 4.0, ..load }, 4.0).fits);
        assert_eq!(Sizing::new(Load { passes: 9, ..load }, 4.0).required_per_s, 2160.0);
    }

    #[test]
    fn what_it_says_would_fit_does() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..1000 {
            let cameras = rng.u32(1..20);
            let fps = f64::from(rng.u8(1..61));
            let models = rng.u32(1..4);
            let load = Load { cameras, fps, models, passes: rng.u32(1..10), headroom_percent: rng.u8(..90).into() };
            let latency_ms = rng.u8(1..20).into();
            let Sizing { max_cameras, max_fps, .. } = Sizing::new(load, latency_ms);
            let fits = |load| Sizing::new(load, latency_ms).fits;
            assert!(fits(Load { cameras: max_cameras as u32, ..load }) && fits(Load { fps: max_fps, ..load }));
            assert!(
                !fits(Load { cameras: max_cameras as u32 + 1, ..load }) && !fits(Load { fps: max_fps + 0.11, ..load })
            );
        }
    }
}
