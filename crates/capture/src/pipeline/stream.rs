//! The sources of SRT, RTMP and UDP streams.

use gstreamer as gst;
use gstreamer::prelude::*;
use linewatch_core::camera::CameraFault;
use linewatch_core::config::camera::{Address, CaptureSpec, Login, Source, SrtAddress, UdpAddress};

use crate::dependencies::is_installed;
use crate::elements::{make, set_if_present, set_text};
use crate::error::CaptureError;

/// Holds the key frame of a 4K camera, where the system's limit allows.
pub(super) const UDP_BUFFER_BYTES: &str = "4194304";

/// The `password` setting, or else the URL's passphrase.
pub(super) fn passphrase(spec: &CaptureSpec, address: &SrtAddress) -> Result<Option<String>, CaptureError> {
    let Some(stored) = &spec.password else { return Ok(address.passphrase.clone()) };
    let secret = stored.read().map_err(|error| CaptureError::new(CameraFault::LoginRefused, error))?;
    if !SrtAddress::PASSPHRASE_BYTES.contains(&secret.expose().len()) {
        return Err(CaptureError::new(CameraFault::LoginRefused, "an SRT passphrase must be 10 to 79 bytes long"));
    }
    Ok(Some(secret.expose().into()))
}

/// The options go in properties, so that the URL holds no secret and GStreamer sees none that was not checked.
pub(super) fn srt(spec: &CaptureSpec, address: &SrtAddress) -> Result<gst::Element, CaptureError> {
    let source = make("srtsrc")?;
    let mode = if address.listens { "listener" } else { "caller" };
    set_text(&source, "uri", &format!("srt://{}?mode={mode}", address.endpoint));
    for (property, value) in [
        ("localaddress", address.listens.then(|| address.endpoint.host.clone())),
        ("passphrase", passphrase(spec, address)?),
        ("streamid", address.stream_id.clone()),
        ("latency", address.latency_ms.map(|latency| latency.to_string())),
    ] {
        value.inspect(|value| set_text(&source, property, value));
    }
    // The supervisor reconnects, and must hear why.
    set_if_present(&source, "auto-reconnect", "false");
    Ok(source)
}

/// Whether the older RTMP source could be tried. It takes video that is sent under the wrong stream's number, as
/// FFmpeg's server sends it, but checks no certificate and takes no login as a property.
pub(super) fn suits_older_rtmp_source(spec: &CaptureSpec) -> bool {
    let is_plain = |address: &Address| address.origin.starts_with("rtmp:") && address.logins.is_empty();
    matches!(&spec.source, Source::Rtmp(address) if is_plain(address))
        && spec.username.is_none()
        && is_installed("rtmpsrc")
}

pub(super) fn rtmp(address: &Address, login: Option<Login>, is_older: bool) -> Result<gst::Element, CaptureError> {
    let source = make(if is_older { "rtmpsrc" } else { "rtmp2src" })?;
    set_text(&source, "location", &address.url().replace(' ', "%20"));
    if let Some(login) = login {
        set_text(&source, "username", &login.user);
        set_text(&source, "password", &login.password);
    }
    Ok(source)
}

pub(super) fn udp(address: &UdpAddress) -> Result<gst::Element, CaptureError> {
    let source = make("udpsrc")?;
    set_text(&source, "address", &address.endpoint.host);
    source.set_property("port", i32::from(address.endpoint.port));
    if let Some(interface) = &address.interface {
        set_text(&source, "multicast-iface", interface);
    }
    set_if_present(&source, "buffer-size", UDP_BUFFER_BYTES);
    Ok(source)
}
