//! MJPEG as cameras really send it, snapshot URLs, and logins that cannot be answered.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use linewatch_capture::{CameraEvent, Picture};
use linewatch_core::camera::CameraFault;
use linewatch_core::config::camera::CaptureSpec;
use tempfile::TempDir;

use crate::cameras::{Watched, serve};
use crate::files::TWENTY_FRAMES;
use crate::{capture, read_all, record, spec};

fn pixels(picture: &Picture) -> Vec<u8> {
    picture.rgb((160, 120)).unwrap()
}

/// A noisy picture, too large for one read from a socket, and its pixels as read from a file.
fn picture(encoder: &str) -> (Vec<u8>, Vec<u8>) {
    let folder = TempDir::new().unwrap();
    let noise = "videotestsrc num-buffers=1 pattern=snow ! video/x-raw,width=160,height=120";
    let file = record(folder.path(), "picture", &format!("{noise} ! {encoder}"));
    (std::fs::read(&file).unwrap(), read_all(&spec(file), pixels).unwrap().remove(0))
}

/// A camera that answers every request with this body, and the count of its requests.
fn serve_body(content_type: &'static str, body: Vec<u8>) -> (CaptureSpec, Arc<AtomicUsize>) {
    let requests = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&requests);
    let port = serve(move |_, client| {
        counter.fetch_add(1, Ordering::Relaxed);
        write!(client, "HTTP/1.1 200 OK\r\nContent-Type: {content_type}\r\nConnection: close\r\n\r\n")?;
        body.chunks(1000).try_for_each(|piece| client.write_all(piece))
    });
    (spec(format!("http://127.0.0.1:{port}/video")), requests)
}

#[test]
fn mjpeg_is_read_whatever_stands_between_its_pictures() {
    let (jpeg, expected) = picture("jpegenc");
    for (before, after) in [
        ("--frame\r\nContent-Type: image/jpeg\r\n\r\n", "\r\n"),
        ("Content-Type: image/jpeg\r\n\r\n", "\r\n--frame\r\n"),
        ("--frame\r\n\r\n", "\r\n"),
        ("--frame\r\nContent-Type: text/plain\r\n\r\nhello\r\n--frame\r\nContent-Type: image/jpeg\r\n\r\n", "\r\n"),
        ("other\ncontent-length: 7\n\n", "\0\0\0"),
        ("", ""),
    ] {
        let part = [before.as_bytes(), &jpeg, after.as_bytes()].concat();
        let (camera, _) = serve_body("multipart/x-mixed-replace; boundary=frame", part.repeat(3));
        assert_eq!(read_all(&camera, |picture| pixels(picture) == expected), Ok(vec![true; 3]), "{before:?}");
    }
}

#[test]
fn a_snapshot_url_gives_one_whole_picture_or_is_polled_no_faster_than_wanted() {
    for encoder in ["jpegenc", "pngenc", "avenc_bmp"] {
        let (file, expected) = picture(encoder);
        let (camera, requests) = serve_body("application/octet-stream", file);
        assert_eq!(read_all(&camera, |picture| pixels(picture) == expected), Ok(vec![true]), "{encoder}");
        requests.store(0, Ordering::Relaxed);
        let began = Instant::now();
        let mut reader = capture().read_polling(&camera, 20.0).unwrap();
        assert!((0..5).all(|_| pixels(&reader.next_picture().unwrap().unwrap()) == expected), "{encoder}");
        let requests = requests.load(Ordering::Relaxed);
        assert!(requests as f64 <= 1.0 + began.elapsed().as_secs_f64() * 20.0, "{encoder}: {requests}");
    }
}

#[test]
fn a_snapshot_camera_is_one_stream_even_if_it_is_asked_less_often_than_its_timeout() {
    let (camera, _) = serve_body("image/jpeg", picture("jpegenc").0);
    let camera = Watched::start(&CaptureSpec { timeout: Duration::from_secs(1), ..camera });
    camera.camera.set_wanted_fps(0.8);
    assert_eq!(camera.frame(), 0);
    for _ in 0..2 {
        assert!(camera.next(|report| Some(matches!(report, CameraEvent::Frame(_)))));
    }
}

#[test]
fn half_a_snapshot_is_no_frame() {
    let (jpeg, _) = picture("jpegenc");
    let (camera, _) = serve_body("image/jpeg", jpeg[..jpeg.len() / 2].to_vec());
    assert_eq!(read_all(&camera, |_| ()).unwrap_err().fault, CameraFault::BadStream);
}

#[test]
fn a_container_over_http_is_left_to_its_demultiplexer() {
    let folder = TempDir::new().unwrap();
    for encoding in ["jpegenc ! matroskamux streamable=true", "x264enc ! mpegtsmux", "pngenc ! multipartmux"] {
        let file = record(folder.path(), "clip", &format!("{TWENTY_FRAMES} ! videoconvert ! {encoding}"));
        let (camera, _) = serve_body("video/any", std::fs::read(file).unwrap());
        assert_eq!(read_all(&camera, |_| ()).map(|frames| frames.len()), Ok(20), "{encoding}");
    }
}

#[test]
fn a_way_to_log_in_that_gstreamer_lacks_is_named() {
    const SHA_256: &str = "WWW-Authenticate: Digest realm=\"a\", nonce=\"b\", algorithm=\"SHA-256\"\r\n";
    const MD5: &str = "WWW-Authenticate: Digest realm=\"SHA-256\", nonce=\"b\"\r\n";
    for (scheme, version) in [("http", "HTTP/1.1"), ("rtsp", "RTSP/1.0")] {
        for (challenges, names_it, doubts_the_password) in
            [(SHA_256.into(), true, false), (format!("{MD5}{SHA_256}"), true, true), (MD5.into(), false, true)]
        {
            let port = serve(move |request, client| {
                let mut request = request.to_owned();
                // An RTSP client tries again on the same connection.
                while !request.is_empty() {
                    let after = request.split("CSeq: ").nth(1).unwrap_or("0");
                    let number: String = after.chars().take_while(char::is_ascii_digit).collect();
                    write!(
                        client,
                        "{version} 401 Unauthorized\r\nCSeq: {number}\r\n{challenges}Content-Length: 0\r\n"
                    )?;
                    if scheme == "http" {
                        return write!(client, "Connection: close\r\n\r\n");
                    }
                    write!(client, "\r\n")?;
                    request = crate::cameras::read_head(client);
                }
                Ok(())
            });
            let error = read_all(&spec(format!("{scheme}://u:p@127.0.0.1:{port}/video")), |_| ()).unwrap_err();
            let seen = (error.fault, error.detail.contains("SHA-256"), error.detail.contains("password"));
            assert_eq!(seen, (CameraFault::LoginRefused, names_it, doubts_the_password), "{error}");
        }
    }
}
