//! Just enough of an HTTP client to send exactly the headers that a test means to.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::Value;

use crate::wait;

/// A response.
pub struct Reply {
    /// Its status code.
    pub status: u16,
    /// Its status line and headers.
    pub head: String,
    /// All that follows them, with any chunks joined.
    pub body: Vec<u8>,
}

impl Reply {
    /// The body as text.
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    /// The body, which must be JSON.
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_else(|_| panic!("{} {}", self.status, self.text()))
    }
}

/// Connects to a port on loopback, once something listens there.
pub fn connect(port: u16) -> TcpStream {
    let stream = wait::until("the page's port", || TcpStream::connect(("127.0.0.1", port)).ok());
    stream.set_read_timeout(Some(wait::TIMEOUT)).unwrap();
    stream
}

/// `line` is a method and a path.
pub fn exchange(mut stream: impl Read + Write, line: &str, headers: &[&str], body: &str) -> Reply {
    let host = if headers.iter().any(|header| header.starts_with("Host:")) { "" } else { "Host: localhost\r\n" };
    let headers: String = headers.iter().map(|header| format!("{header}\r\n")).collect();
    let length = body.len();
    let request =
        format!("{line} HTTP/1.1\r\n{host}{headers}Connection: close\r\nContent-Length: {length}\r\n\r\n{body}");
    // A server that refuses early may close before all is written, or reset after its answer.
    let _ = stream.write_all(request.as_bytes());
    let mut reply = Vec::new();
    let _ = stream.read_to_end(&mut reply);
    let end = reply.windows(4).position(|bytes| bytes == b"\r\n\r\n").unwrap();
    let body = reply.split_off(end + 4);
    let head = String::from_utf8(reply).unwrap();
    let body = if head.contains("transfer-encoding: chunked") { join_chunks(&body) } else { body };
    Reply { status: head[9..12].parse().unwrap(), head, body }
}

/// It panics on a body that was broken off.
fn join_chunks(mut chunks: &[u8]) -> Vec<u8> {
    let mut body = Vec::new();
    loop {
        let line = chunks.windows(2).position(|bytes| bytes == b"\r\n").unwrap();
        let length = usize::from_str_radix(str::from_utf8(&chunks[..line]).unwrap(), 16).unwrap();
        if length == 0 {
            return body;
        }
        body.extend_from_slice(&chunks[line + 2..][..length]);
        chunks = &chunks[line + length + 4..];
    }
}

/// Requests a path.
pub fn get(port: u16, path: &str) -> Reply {
    exchange(connect(port), &format!("GET {path}"), &[], "")
}

/// Waits until `/healthz` passes.
pub fn wait_until_serving(port: u16) {
    wait::until("/healthz to pass", || (get(port, "/healthz").status == 200).then_some(()));
}
