//! SRT, UDP and RTMP, against senders on loopback.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::time::Duration;

use gstreamer as gst;
use gstreamer::prelude::*;
use linewatch_core::camera::CameraFault;
use linewatch_core::config::camera::CaptureSpec;
use linewatch_core::secret::{Password, Secret};
use tempfile::TempDir;

use crate::cameras::Watched;
use crate::files::TWENTY_FRAMES;
use crate::{capture, read_all, record, spec};

/// Sends H.264 in MPEG-TS until it is dropped.
struct Sender(gst::Element);

impl Sender {
    fn start(sink: &str) -> Self {
        drop(capture());
        let video = "videotestsrc is-live=true ! video/x-raw,format=I420,width=96,height=64";
        let encoding = "x264enc tune=zerolatency key-int-max=5 ! mpegtsmux alignment=7";
        let pipeline = gst::parse::launch(&format!("{video} ! {encoding} ! {sink} async=false")).unwrap();
        pipeline.set_state(gst::State::Playing).unwrap();
        Self(pipeline)
    }
}

impl Drop for Sender {
    fn drop(&mut self) {
        let _ = self.0.set_state(gst::State::Null);
    }
}

fn free_udp_port() -> u16 {
    UdpSocket::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

#[track_caller]
fn assert_streams(spec: &CaptureSpec) {
    let camera = Watched::start(spec);
    while camera.frame() < 5 {}
}

#[track_caller]
fn assert_fails(source: &str, fault: CameraFault) {
    let error = read_all(&spec(source), |_| ()).unwrap_err();
    assert!(error.fault == fault && !error.detail.contains("hunter"), "{error:?}");
}

#[test]
fn a_udp_stream_is_joined_in_the_middle_and_a_port_in_use_is_reported() {
    let port = free_udp_port();
    let _sender = Sender::start(&format!("udpsink host=127.0.0.1 port={port}"));
    assert_streams(&spec(format!("udp://127.0.0.1:{port}")));
    let taken = UdpSocket::bind("127.0.0.1:0").unwrap();
    assert_fails(&format!("udp://{}", taken.local_addr().unwrap()), CameraFault::Unavailable);
}

#[test]
fn an_srt_sender_is_called_with_a_passphrase_from_the_url_or_the_settings() {
    let port = free_udp_port();
    let listener = format!("srtsink uri=srt://127.0.0.1:{port}?mode=listener localaddress=127.0.0.1");
    let _sender = Sender::start(&format!("{listener} passphrase=hunter2&hunter2 wait-for-connection=false"));
    let url = format!("srt://127.0.0.1:{port}?streamid=hunter2");
    assert_streams(&spec(format!("{url}&passphrase=hunter2%26hunter2")));
    assert_streams(&CaptureSpec { password: Some(Password::Inline(Secret::new("hunter2&hunter2"))), ..spec(&url) });
    assert_fails(&format!("{url}&passphrase=hunter3hunter3"), CameraFault::LoginRefused);
    assert_fails(&url, CameraFault::LoginRefused);
}

#[test]
fn an_srt_sender_may_call_the_node() {
    let port = free_udp_port();
    let camera = Watched::start(&spec(format!("srt://127.0.0.1:{port}?mode=listener")));
    let _sender = Sender::start(&format!("srtsink uri=srt://127.0.0.1:{port}?mode=caller"));
    while camera.frame() < 5 {}
}

/// An RTMP message in one chunk.
fn message(kind: u8, stream: u8, time: &[u8], body: &[u8]) -> Vec<u8> {
    let channel = if kind == 1 { 2 } else { 3 };
    [&[channel], time, &(body.len() as u32).to_be_bytes()[1..], &[kind, stream, 0, 0, 0], body].concat()
}

fn text(text: &str) -> Vec<u8> {
    [&[2, 0, text.len() as u8], text.as_bytes()].concat()
}

fn number(number: f64) -> Vec<u8> {
    [&[0], &number.to_be_bytes()[..]].concat()
}

fn command(stream: u8, name: &str, transaction: f64, argument: &[u8]) -> Vec<u8> {
    message(20, stream, &[0; 3], &[&text(name), &number(transaction), &[5][..], argument].concat())
}

fn status(code: &str) -> Vec<u8> {
    [b"\x03\0\x04code", &text(code)[..], b"\0\x0bdescription", &text("about hunter2"), b"\0\0\x09"].concat()
}

/// Answers the one conversation that a player has, and plays a file's tags. It has no `hunter3`, and sends `hunter4`
/// under the wrong stream's number.
fn play(client: &mut TcpStream, flv: &[u8]) -> std::io::Result<()> {
    let mut greeting = [0; 1537];
    client.read_exact(&mut greeting)?;
    client.write_all(&[&greeting[..], &greeting[1..]].concat())?;
    client.read_exact(&mut greeting[1..])?;
    let mut reader = client.try_clone()?;
    let mut read_through = |end: &[u8]| {
        let mut heard = Vec::new();
        while !heard.ends_with(end) {
            let mut byte = [0];
            reader.read_exact(&mut byte)?;
            heard.extend(byte);
        }
        std::io::Result::Ok(())
    };
    read_through(b"connect")?;
    client.write_all(&message(1, 0, &[0; 3], &0xffff_u32.to_be_bytes()))?;
    client.write_all(&command(0, "_result", 1.0, &status("NetConnection.Connect.Success")))?;
    read_through(b"createStream")?;
    client.write_all(&command(0, "_result", 2.0, &number(1.0)))?;
    read_through(b"hunter")?;
    let mut digit = [0];
    client.read_exact(&mut digit)?;
    let code = if &digit != b"3" { "NetStream.Play.Start" } else { "NetStream.Play.StreamNotFound" };
    client.write_all(&command(1, "onStatus", 0.0, &status(code)))?;
    let mut tags = &flv[13..];
    while let &[kind, high, middle, low, ..] = tags {
        let length = u32::from_be_bytes([0, high, middle, low]) as usize;
        client.write_all(&message(kind, u8::from(&digit != b"4"), &tags[4..7], &tags[11..][..length]))?;
        tags = &tags[15 + length..];
        std::thread::sleep(Duration::from_millis(20));
    }
    std::io::copy(client, &mut std::io::sink()).map(drop)
}

#[test]
fn an_rtmp_stream_is_played_and_no_failure_shows_its_key() {
    let folder = TempDir::new().unwrap();
    let clip = record(folder.path(), "clip.flv", &format!("{TWENTY_FRAMES} ! x264enc ! flvmux streamable=true"));
    let flv = std::fs::read(clip).unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let server = listener.local_addr().unwrap();
    std::thread::spawn(move || listener.incoming().flatten().for_each(|mut client| drop(play(&mut client, &flv))));
    assert_streams(&spec(format!("rtmp://{server}/live/hunter2")));
    let misnumbered = spec(format!("rtmp://{server}/live/hunter4"));
    assert_streams(&CaptureSpec { timeout: Duration::from_secs(1), ..misnumbered });
    assert_fails(&format!("rtmp://{server}/live/hunter3"), CameraFault::NotFound);
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    assert_fails(&format!("rtmp://{closed}/live/hunter2"), CameraFault::Refused);
}
