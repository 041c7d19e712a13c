//! What a Jetson's converter, `nvvidconv`, is asked to make.

use gstreamer as gst;

/// The converter can only leave this format as it is, or make I420 of it.
const MONOCHROME: &str = "GRAY8";

/// Whether a stream is raw and monochrome. The converter cannot make the RGBA of it that the GPU route needs.
pub(super) fn is_monochrome(caps: &gst::Caps) -> bool {
    caps.structure(0).is_some_and(|structure| structure.get::<&str>("format") == Ok(MONOCHROME))
}

/// The format in which frames are copied to the host.
pub(super) fn copied_format(is_monochrome: bool, overrides_colour: bool) -> &'static str {
    if is_monochrome {
        MONOCHROME
    } else if overrides_colour {
        // An override has no effect on RGB.
        "NV12"
    } else {
        // The converter turns YUV into BT.601 and drops the label, after which HD video would be taken for BT.709.
        "RGBA"
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frames_are_copied_as_rgba_unless_they_are_monochrome_or_relabelled() {
        gst::init().unwrap();
        let format = |caps: &str, overrides| copied_format(is_monochrome(&caps.parse().unwrap()), overrides);
        assert_eq!(format("video/x-h264", false), "RGBA");
        assert_eq!(format("video/x-raw(memory:NVMM),format=NV12,colorimetry=bt709", false), "RGBA");
        assert_eq!(format("video/x-raw(memory:NVMM),format=NV12", true), "NV12");
        assert_eq!(format("video/x-raw(memory:NVMM),format=GRAY8", true), "GRAY8");
    }
}
