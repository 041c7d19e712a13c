//! Where a camera's pictures come from, read from the one string that users type.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};

use super::stream::{SrtAddress, UdpAddress};
use crate::config::authority::Authority;
use crate::redact;

const KINDS: &str = "a file, rtsp://, http://, srt://, rtmp://, udp://, /dev/videoN, csi://N, gige://NAME, \
    gst:PIPELINE or builtin:conveyor";

/// A user name and password, neither of them encoded.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Login {
    /// The user name.
    pub user: String,
    /// The password.
    pub password: String,
}

/// A stream on the network.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Address {
    /// The scheme, host and port: all that is ever shown, since some cameras take their password in the path.
    pub origin: String,
    /// The path and query.
    pub path: String,
    /// The logins to try in turn. There are two when the URL's may or may not be percent-encoded.
    pub logins: Vec<Login>,
}

/// A kind of source and what identifies it. Neither `Display` nor `Debug` shows a secret.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    /// A video or a still picture.
    File(PathBuf),
    /// An RTSP stream.
    Rtsp(Address),
    /// An MJPEG or other stream over HTTP, or a URL that gives one picture a request.
    Http(Address),
    /// A USB or other V4L2 device.
    V4l2(PathBuf),
    /// A Jetson's CSI sensor, through Argus.
    Csi(u8),
    /// A GigE Vision camera through Aravis, by name or address; the first one found when empty.
    Gige(String),
    /// A GStreamer description whose last element gives video.
    Pipeline(String),
    /// The generated conveyor scene.
    Conveyor,
    /// An SRT stream.
    Srt(SrtAddress),
    /// A stream on an RTMP server.
    Rtmp(Address),
    /// An MPEG transport stream in UDP datagrams.
    Udp(UdpAddress),
}

impl Source {
    /// Whether it is a file or the built-in scene, whose frames wait to be read and say nothing about the present.
    pub fn is_recording(&self) -> bool {
        matches!(self, Self::File(_) | Self::Conveyor)
    }

    /// Its address, if it is of a kind that takes a user name and password.
    pub fn address(&self) -> Option<&Address> {
        match self {
            Self::Rtsp(address) | Self::Http(address) | Self::Rtmp(address) => Some(address),
            _ => None,
        }
    }

    /// Whether it opens a port on the node, and takes video from whoever sends it there.
    pub fn listens(&self) -> bool {
        matches!(self, Self::Udp(_) | Self::Srt(SrtAddress { listens: true, .. }))
    }
}

impl FromStr for Source {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        if text.is_empty() || text.contains('\0') {
            return Err(format!("must be {KINDS}"));
        }
        let (scheme, rest) = text.split_once(':').unwrap_or_default();
        let scheme = scheme.to_ascii_lowercase();
        let address = |rest| {
            Address::parse(&scheme, rest)
                .ok_or_else(|| format!("has no valid host and port; write {scheme}://HOST[:PORT]/PATH"))
        };
        match (scheme.as_str(), rest.strip_prefix("//")) {
            ("builtin", _) if rest.eq_ignore_ascii_case("conveyor") => Ok(Self::Conveyor),
            ("builtin", _) => Err("is not built in; only builtin:conveyor is".into()),
            ("gst", _) if rest.trim().is_empty() => Err("needs a GStreamer description after gst:".into()),
            ("gst", _) => Ok(Self::Pipeline(rest.trim().into())),
            ("rtsp" | "rtsps", Some(rest)) => address(rest).map(Self::Rtsp),
            ("http" | "https", Some(rest)) => address(rest).map(Self::Http),
            ("rtmp" | "rtmps", Some(rest)) => match address(rest)? {
                address if address.path.trim_matches('/').contains('/') => Ok(Self::Rtmp(address)),
                _ => Err(format!("names no stream; write {scheme}://HOST[:PORT]/APPLICATION/STREAM")),
            },
            ("srt", Some(rest)) => Ok(Self::Srt(SrtAddress::parse(rest)?)),
            ("udp", Some(rest)) => Ok(Self::Udp(UdpAddress::parse(rest)?)),
            ("rtsp" | "rtsps" | "http" | "https" | "rtmp" | "rtmps" | "srt" | "udp", None) => {
                Err(format!("needs // after {scheme}:"))
            }
            ("v4l2", Some(device)) => Ok(Self::V4l2(device.into())),
            ("csi", Some(id)) => id.parse().map(Self::Csi).map_err(|_| "needs a sensor number, as in csi://0".into()),
            ("gige", Some(name)) => Ok(Self::Gige(name.into())),
            ("file", Some(path)) => Ok(Self::File(percent_decode_str(path).decode_utf8_lossy().as_ref().into())),
            (_, Some(_)) => Err(format!("is of no known kind; it must be {KINDS}")),
            _ if text.starts_with("/dev/video") || text.starts_with("/dev/v4l/") => Ok(Self::V4l2(text.into())),
            _ => Ok(Self::File(text.into())),
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) | Self::V4l2(path) => formatter.write_str(&redact::value(&path.to_string_lossy())),
            Self::Rtsp(address) | Self::Http(address) | Self::Rtmp(address) => formatter.write_str(&address.origin),
            Self::Srt(address) => write!(formatter, "srt://{}", address.endpoint),
            Self::Udp(address) => write!(formatter, "udp://{}", address.endpoint),
            Self::Csi(sensor) => write!(formatter, "csi://{sensor}"),
            Self::Gige(name) if redact::may_hold_a_secret(name) => write!(formatter, "gige://{}", redact::ELLIPSIS),
            Self::Gige(name) => write!(formatter, "gige://{name}"),
            Self::Pipeline(description) => {
                let first_element = description.split(|c: char| !c.is_ascii_alphanumeric()).next();
                write!(formatter, "gst:{}", first_element.unwrap_or_default())
            }
            Self::Conveyor => formatter.write_str("builtin:conveyor"),
        }
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

impl Address {
    /// The URL without its login.
    pub fn url(&self) -> String {
        format!("{}{}", self.origin, self.path)
    }

    /// The path stays as it was written: `url` would re-encode it, and some cameras compare it byte by byte.
    fn parse(scheme: &str, rest: &str) -> Option<Self> {
        let (login, location) = match end_of_login(rest) {
            Some(at) => (Some(&rest[..at]), &rest[at + 1..]),
            None => (None, rest),
        };
        let (authority, path) = split_authority(location);
        Authority::parse(authority)?;
        let logins = login.map(readings).unwrap_or_default();
        Some(Self { origin: format!("{scheme}://{authority}"), path: path.into(), logins })
    }
}

/// The `@` that ends the login. A raw password may hold `@` and `/`, and so may a path, so the hosts decide:
/// the first `@` before an IP address, or else the last one before anything that could be a host.
fn end_of_login(rest: &str) -> Option<usize> {
    let authority_from = |start: usize| Authority::parse(split_authority(&rest[start..]).0);
    if authority_from(0).is_some_and(|authority| authority.port.is_none() || authority.is_address) {
        return None;
    }
    let mut candidates = rest.match_indices('@').filter_map(|(at, _)| Some((at, authority_from(at + 1)?)));
    let certain = candidates.clone().find(|(_, authority)| authority.is_address);
    certain.or_else(|| candidates.rfind(|(_, authority)| authority.host.parse::<u64>().is_err())).map(|(at, _)| at)
}

fn split_authority(location: &str) -> (&str, &str) {
    location.split_at(location.find(['/', '?']).unwrap_or(location.len()))
}

/// `user:password` as percent-encoded text, then as raw text if that differs.
fn readings(login: &str) -> Vec<Login> {
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let decode =
        |text: &str| percent_decode_str(text).decode_utf8().ok().filter(|text| !text.contains('\0')).map(String::from);
    let decoded = decode(user).zip(decode(password)).map(|(user, password)| Login { user, password });
    let mut logins: Vec<_> =
        decoded.into_iter().chain([Login { user: user.into(), password: password.into() }]).collect();
    logins.dedup();
    logins
}

#[cfg(test)]
mod tests {
    use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

    use super::*;

    fn address(url: &str) -> Address {
        match url.parse().unwrap() {
            Source::Rtsp(address) | Source::Http(address) => address,
            other => panic!("{other} is no network source"),
        }
    }

    #[test]
    fn each_kind_of_source_is_recognised() {
        for (text, source) in [
            (" clips/a b:c.mp4 ", Source::File("clips/a b:c.mp4".into())),
            ("file:///clips/a%20b.mp4", Source::File("/clips/a b.mp4".into())),
            ("/dev/v4l/by-id/usb-cam", Source::V4l2("/dev/v4l/by-id/usb-cam".into())),
            ("v4l2:///dev/infeed", Source::V4l2("/dev/infeed".into())),
            ("CSI://1", Source::Csi(1)),
            ("gige://Basler-2100", Source::Gige("Basler-2100".into())),
            ("gst: videotestsrc ! queue", Source::Pipeline("videotestsrc ! queue".into())),
            ("builtin:conveyor", Source::Conveyor),
        ] {
            assert_eq!(text.parse(), Ok(source));
        }
    }

    #[test]
    fn a_mistaken_source_is_refused_without_quoting_it() {
        for text in
            ["", "rtps://u:hunter2@cam", "rtsp:/u:hunter2@cam", "rtsp://u:hunter2", "rtsp://cam:99999/", "csi://x"]
        {
            assert!(!text.parse::<Source>().unwrap_err().contains("hunter2"), "{text}");
        }
    }

    #[test]
    fn an_at_sign_in_the_path_is_not_a_login() {
        for url in
            ["rtsp://cam/a@b", "rtsp://10.0.0.5:554/a@b.c", "rtsp://cam.example:554/ch@1", "http://[::1]/v?u=a@b"]
        {
            assert_eq!((address(url).url().as_str(), address(url).logins.len()), (url, 0));
        }
        assert_eq!(address("rtsp://u:p@10.0.0.5/a@b").url(), "rtsp://10.0.0.5/a@b");
    }

    #[test]
    fn any_password_is_found_in_a_url_raw_or_encoded_and_never_shown() {
        let alphabet: Vec<char> = "@:/?#%! &=+\\\"'é40aZ".chars().collect();
        let mut random = fastrand::Rng::with_seed(5);
        for _ in 0..2000 {
            let password: String = (0..random.usize(1..12)).filter_map(|_| random.choice(&alphabet)).collect();
            let host = random.choice(["10.0.0.5:554", "cam.example", "[::1]:8554"]).unwrap();
            for written in [password.clone(), utf8_percent_encode(&password, NON_ALPHANUMERIC).to_string()] {
                let url = format!("rtsp://admin:{written}@{host}/live?key=1");
                let found = address(&url);
                assert_eq!(found.url(), format!("rtsp://{host}/live?key=1"), "{url}");
                assert!(found.logins.iter().any(|login| login.user == "admin" && login.password == password), "{url}");
                assert_eq!(format!("{:?}", Source::Rtsp(found)), format!("rtsp://{host}"));
            }
        }
    }
}
