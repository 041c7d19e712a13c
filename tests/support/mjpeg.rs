//! What an MJPEG camera sends over HTTP.

/// The response's head.
pub const HEADER: &[u8] = b"HTTP/1.0 200 OK\r\nContent-Type: multipart/x-mixed-replace; boundary=f\r\n\r\n";

/// One frame of the stream.
pub fn part(jpeg: &[u8]) -> Vec<u8> {
    let header = format!("--f\r\nContent-Type: image/jpeg\r\nContent-Length: {}\r\n\r\n", jpeg.len());
    [header.as_bytes(), jpeg, b"\r\n"].concat()
}
