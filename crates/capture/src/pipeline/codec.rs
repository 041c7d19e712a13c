//! Names a stream's codec, and says what would decode it.

use gstreamer as gst;
use linewatch_core::camera::CameraFault;

use crate::dependencies::Dependency;
use crate::error::CaptureError;

/// The media type, with whatever tells its codecs apart: `video/mpeg, mpegversion 4`.
pub(crate) fn describe(stream: &gst::StructureRef) -> String {
    let mut words = vec![stream.name().to_string()];
    for (field, value) in stream.iter() {
        let shown = match field.as_str() {
            "fourcc" => value.get::<i32>().ok().map(|code| code.to_le_bytes().escape_ascii().to_string()),
            "profile" | "encoding-name" => value.get::<&str>().ok().map(|text| format!("{text:.32}")),
            name if name.ends_with("version") => value.get::<i32>().ok().map(|version| version.to_string()),
            _ => None,
        };
        words.extend(shown.map(|shown| format!("{field} {shown}")));
    }
    words.join(", ")
}

pub(crate) fn no_decoder(stream: &gst::StructureRef) -> CaptureError {
    // MPEG's container has the media type of its codecs.
    let is_program_stream = stream.name() == "video/mpeg" && stream.get("systemstream") == Ok(true);
    let dependency =
        if is_program_stream { Dependency::of_element("mpegpsdemux") } else { Dependency::of_format(stream.name()) };
    let mut codec = stream.to_owned();
    let advice = match dependency.filter(|dependency| !dependency.is_known_to_be_installed()) {
        Some(dependency) => {
            // The package is needed whatever the profile.
            codec.remove_field("profile");
            dependency.advice()
        }
        None => "no package is known to add it, so use another codec, such as H.264".into(),
    };
    CaptureError::new(CameraFault::NoDecoder, format!("nothing installed decodes {}: {advice}", describe(&codec)))
}

/// The stream that `parsebin` gave up on. It names that only in an error's debug text, as caps in brackets.
pub(crate) fn undecoded_stream(debug: &str) -> Option<gst::Structure> {
    let (_, missing) = debug.split_once("no suitable plugins found")?;
    let start = ["(video/", "(image/"].iter().find_map(|prefix| missing.find(prefix))? + 1;
    let line = missing[start..].lines().next()?.trim_end();
    let media_type = line.split([',', ')']).next()?;
    line.strip_suffix(')').and_then(|caps| caps.parse().ok()).or_else(|| media_type.parse().ok())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::dependencies::init;

    #[test]
    fn the_codec_is_named_and_no_package_that_is_installed_is_asked_for() {
        init().unwrap();
        let debug = "gstparsebin.c(3500): no suitable plugins found:\nMissing parser: Ut (Video) \
            (video/x-avi-unknown, fourcc=(int)1196575829, dvversion=(int)2, width=(int)64)\n";
        let error = no_decoder(&undecoded_stream(debug).unwrap()).detail;
        assert!(error.contains("video/x-avi-unknown, fourcc ULRG, dvversion 2: no package"), "{error}");
    }
}
