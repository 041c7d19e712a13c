//! Tells a wrong password from a way of logging in that GStreamer lacks, by the camera's challenges.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

use gstreamer as gst;
use linewatch_core::config::camera::Address;

use crate::error::CaptureError;

const HEADER: &str = "www-authenticate";
const RTSP_PORT: u16 = 554;
const RTSP_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_ANSWER_BYTES: u64 = 8192;

/// The refusal, in the light of what the camera offered.
pub(crate) fn explain(refusal: CaptureError, challenges: &[String]) -> CaptureError {
    let Some(scheme) = challenges.iter().find_map(|challenge| unsupported_scheme(challenge)) else { return refusal };
    let detail = if challenges.iter().all(|challenge| unsupported_scheme(challenge).is_some()) {
        format!("login refused: the camera asks for {scheme}, which GStreamer cannot answer; allow Digest MD5 on it")
    } else {
        format!("{refusal}. If they are right, turn off {scheme} on the camera, since GStreamer cannot answer it")
    };
    CaptureError { detail, ..refusal }
}

/// The names are our own, so that no text of the camera's is repeated.
fn unsupported_scheme(challenge: &str) -> Option<&'static str> {
    let challenge = challenge.to_ascii_lowercase();
    let uses = |algorithm: &str| challenge.replace(['"', ' '], "").contains(&format!("algorithm={algorithm}"));
    match challenge.split_whitespace().next()? {
        "digest" if uses("sha-256") || uses("sha256") => Some("Digest SHA-256"),
        "digest" if uses("sha-512") => Some("Digest SHA-512-256"),
        "ntlm" => Some("NTLM"),
        "negotiate" => Some("Negotiate"),
        "bearer" => Some("a Bearer token"),
        _ => None,
    }
}

/// The challenges in the HTTP source's report of an answer.
pub(crate) fn http_challenges(report: &gst::StructureRef) -> Vec<String> {
    let Ok(headers) = report.get::<gst::Structure>("response-headers") else { return Vec::new() };
    let values = headers.iter().filter(|(name, _)| name.eq_ignore_ascii_case(HEADER));
    let repeated =
        values.flat_map(|(_, value)| value.get::<gst::Array>().map_or(vec![value.clone()], |all| all.to_vec()));
    repeated.filter_map(|value| value.get().ok()).collect()
}

/// The RTSP source does not report the answer, so the camera is asked once more. No login is sent, so this does not
/// count toward locking the account.
pub(crate) fn rtsp_challenges(address: &Address) -> Option<Vec<String>> {
    let authority = address.origin.strip_prefix("rtsp://")?;
    let with_port = authority.to_socket_addrs().or_else(|_| format!("{authority}:{RTSP_PORT}").to_socket_addrs());
    let mut stream = with_port.ok()?.find_map(|camera| TcpStream::connect_timeout(&camera, RTSP_TIMEOUT).ok())?;
    stream.set_read_timeout(Some(RTSP_TIMEOUT)).ok()?;
    let url = address.url().replace(' ', "%20").replace(char::is_control, "");
    stream
        .write_all(format!("DESCRIBE {url} RTSP/1.0\r\nCSeq: 1\r\nAccept: application/sdp\r\n\r\n").as_bytes())
        .ok()?;
    let lines = BufReader::new(stream.take(MAX_ANSWER_BYTES)).lines().map_while(Result::ok);
    let challenge = |line: String| {
        line.split_once(':').filter(|(name, _)| name.eq_ignore_ascii_case(HEADER)).map(|(_, value)| value.to_owned())
    };
    Some(lines.take_while(|line| !line.is_empty()).filter_map(challenge).collect())
}
