//! Stretches a picture whose pixels are not square to the shape at which it is shown, which is how a model knows things.

use gstreamer as gst;
use linewatch_core::frame::MAX_FRAME_SIDE;

use crate::elements::{filter, make, rewrite_caps};
use crate::error::CaptureError;

const FIELD: &str = "pixel-aspect-ratio";
/// No format has pixels further from square than this, so such a label is a mistake.
const MAX_STRETCH: f64 = 4.0;
/// A smaller difference is left by an encoder that rounded the picture's size.
const MIN_STRETCH: f64 = 1.01;

pub(super) fn is_anamorphic(stream: &gst::StructureRef) -> bool {
    let Ok(ratio) = stream.get::<gst::Fraction>(FIELD) else { return false };
    let ratio = f64::from(ratio.numer()) / f64::from(ratio.denom());
    let shown_width = f64::from(stream.get::<i32>("width").unwrap_or(1)) * ratio;
    (MIN_STRETCH..=MAX_STRETCH).contains(&ratio.max(ratio.recip())) && shown_width <= f64::from(MAX_FRAME_SIDE)
}

/// Elements that keep the height and change the width. Square pixels pass through untouched.
pub(super) fn square_pixels() -> Result<[gst::Element; 2], CaptureError> {
    let square = gst::Fraction::new(1, 1);
    let scaler = make("videoscale")?;
    rewrite_caps(&scaler, "sink", move |structure| {
        if !is_anamorphic(structure) {
            structure.set(FIELD, square);
        }
    });
    Ok([scaler, filter(&gst::Caps::builder("video/x-raw").field(FIELD, square).build())?])
}
