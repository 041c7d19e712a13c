//! `linewatch model pull` against a hub on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use linewatch_conveyor::MODEL;
use serde_json::Value;

use super::{assert_fails, linewatch, succeed};

/// Serves the built-in model as `acme/parts`, behind a redirect as the real hub does.
struct Hub {
    url: String,
    sha256: String,
    /// The offset past which it sends nothing.
    breaks_at: AtomicUsize,
    /// The offset at which each download began.
    starts: Mutex<Vec<usize>>,
}

impl Hub {
    fn start(folder: &Path) -> Arc<Self> {
        let report =
            succeed(linewatch(folder).args(["model", "inspect", "builtin:conveyor", "--json", "--device", "cpu"]));
        let sha256 = serde_json::from_str::<Value>(&report).unwrap()["sha256"].as_str().unwrap().to_owned();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let hub = Arc::new(Self { url, sha256, breaks_at: MODEL.len().into(), starts: Mutex::default() });
        let server = hub.clone();
        std::thread::spawn(move || listener.incoming().for_each(|stream| server.answer(stream.unwrap())));
        hub
    }

    fn answer(&self, mut stream: TcpStream) {
        let request: Vec<String> =
            BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let range =
            request.iter().find_map(|line| line.strip_prefix("range: bytes=")?.trim_end_matches('-').parse().ok());
        let start = range.unwrap_or(0);
        let size = MODEL.len();
        let (head, body) = match request[0].split(' ').nth(1).unwrap() {
            "/acme/parts/resolve/main/onnx/model.onnx" => {
                let described = format!("x-linked-etag: \"{}\"\r\nx-linked-size: {size}", self.sha256);
                (format!("302 Found\r\nlocation: /store\r\ncontent-length: 0\r\n{described}"), &[][..])
            }
            "/store" => {
                self.starts.lock().unwrap().push(start);
                let status = range.map_or("200 OK".into(), |_| {
                    format!("206 Partial\r\ncontent-range: bytes {start}-{}/{size}", size - 1)
                });
                (format!("{status}\r\ncontent-length: {}", size - start), &MODEL[start..self.breaks_at.load(SeqCst)])
            }
            _ => ("404 Not Found\r\ncontent-length: 0".into(), &[][..]),
        };
        stream.write_all(&[format!("HTTP/1.1 {head}\r\nconnection: close\r\n\r\n").as_bytes(), body].concat()).unwrap();
    }

    fn pull(&self, folder: &Path, arguments: &[&str]) -> Command {
        let mut command = linewatch(folder);
        command
            .args(["model", "pull"])
            .args(arguments)
            .env("HF_ENDPOINT", &self.url)
            .env("NO_PROXY", "*")
            .env_remove("HF_TOKEN");
        command
    }
}

#[test]
fn a_broken_download_resumes_and_a_whole_one_is_not_repeated() {
    let folder = tempfile::tempdir().unwrap();
    let hub = Hub::start(folder.path());
    let path = folder.path().join("parts/model.onnx");
    hub.breaks_at.store(1000, SeqCst);
    assert_fails(&mut hub.pull(folder.path(), &["acme/parts"]), 1, &["1000 bytes", "resume"]);
    assert!(!path.exists());

    hub.breaks_at.store(MODEL.len(), SeqCst);
    hub.starts.lock().unwrap().clear();
    for name in ["acme/parts", "acme/parts/onnx/model.onnx"] {
        assert_eq!(succeed(&mut hub.pull(folder.path(), &[name])), "parts/model.onnx\n");
    }
    assert_eq!(*hub.starts.lock().unwrap(), [1000]);
    assert!(std::fs::read(path).unwrap() == MODEL);
}

#[test]
fn a_wrong_checksum_leaves_nothing_and_a_wrong_name_is_explained() {
    let folder = tempfile::tempdir().unwrap();
    let hub = Hub::start(folder.path());
    assert_fails(
        &mut hub.pull(folder.path(), &["acme/parts", "--sha256", &"0".repeat(64)]),
        1,
        &[&hub.sha256, "discarded"],
    );
    assert_eq!(std::fs::read_dir(folder.path().join("parts")).unwrap().count(), 0);
    assert_fails(&mut hub.pull(folder.path(), &["acme/other"]), 2, &["acme/other", "model.onnx"]);
    assert_fails(&mut hub.pull(folder.path(), &["acme/../x.onnx"]), 2, &["OWNER/REPOSITORY"]);
    assert_fails(&mut hub.pull(folder.path(), &["yolox-s"]), 1, &["pull detr-resnet-50"]);
}

#[test]
fn a_download_goes_on_when_nobody_reads_its_progress() {
    let folder = tempfile::tempdir().unwrap();
    let hub = Hub::start(folder.path());
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    assert_eq!(succeed(hub.pull(folder.path(), &["acme/parts"]).stderr(writer)), "parts/model.onnx\n");
}
