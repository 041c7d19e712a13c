//! The stored pictures and clips, whole or by range, which is how a player seeks.

use std::io::{self, SeekFrom};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use linewatch_core::evidence::{Evidence, marked_name};
use serde::Deserialize;
use tokio::fs::File;
use tokio::io::{AsyncReadExt, AsyncSeekExt, Take};

use crate::app_state::AppState;

/// A file is sent in pieces of this size, so that a slow viewer holds little memory.
const PIECE_BYTES: u64 = 64 * 1024;

#[derive(Deserialize)]
pub struct SnapshotQuery {
    #[serde(default)]
    marked: bool,
}

pub async fn snapshot(
    app: State<Arc<AppState>>,
    Path(name): Path<String>,
    query: Query<SnapshotQuery>,
    headers: HeaderMap,
) -> Response {
    let folder = app.appliance.snapshot_dir();
    let (file, absence) = match query.marked {
        true => (marked_name(&name), "there is no such marked snapshot: they are saved while snapshots.marked is true"),
        false => (name.clone(), "there is no such snapshot"),
    };
    let path = Evidence::Snapshot.is_name(&name).then(|| folder.join(file));
    send(path, "image/jpeg", &headers).await.unwrap_or_else(|| (StatusCode::NOT_FOUND, absence).into_response())
}

pub async fn clip(app: State<Arc<AppState>>, Path(name): Path<String>, headers: HeaderMap) -> Response {
    let absence = "there is no such clip: it is written once it has ended, and deleted when the folder is full";
    let path = Evidence::Clip.is_name(&name).then(|| clip_dir(&app).join(name));
    send(path, "video/mp4", &headers).await.unwrap_or_else(|| (StatusCode::NOT_FOUND, absence).into_response())
}

pub fn clip_dir(app: &AppState) -> PathBuf {
    Evidence::Clip.folder(&app.appliance.config().node.state_dir)
}

/// Gives nothing if there is no such file.
async fn send(path: Option<PathBuf>, content_type: &'static str, headers: &HeaderMap) -> Option<Response> {
    let mut file = File::open(path?).await.ok()?;
    let length = file.metadata().await.ok()?.len();
    let asked = headers.get(header::RANGE).and_then(|range| wanted_range(range.to_str().ok()?, length));
    if asked.as_ref().is_some_and(Range::is_empty) {
        let whole = [(header::CONTENT_RANGE, format!("bytes */{length}"))];
        return Some((StatusCode::RANGE_NOT_SATISFIABLE, whole).into_response());
    }
    let status = if asked.is_some() { StatusCode::PARTIAL_CONTENT } else { StatusCode::OK };
    let part =
        asked.as_ref().map(|it| [(header::CONTENT_RANGE, format!("bytes {}-{}/{length}", it.start, it.end - 1))]);
    let Range { start, end } = asked.unwrap_or(0..length);
    file.seek(SeekFrom::Start(start)).await.ok()?;
    let description = [
        (header::CONTENT_TYPE, content_type.to_owned()),
        (header::CONTENT_LENGTH, (end - start).to_string()),
        (header::ACCEPT_RANGES, "bytes".to_owned()),
    ];
    let body = Body::from_stream(futures_util::stream::try_unfold(file.take(end - start), next_piece));
    Some((status, part, description, body).into_response())
}

async fn next_piece(mut rest: Take<File>) -> io::Result<Option<(Vec<u8>, Take<File>)>> {
    let mut piece = Vec::with_capacity(rest.limit().min(PIECE_BYTES) as usize);
    let length = rest.read_buf(&mut piece).await?;
    Ok((length > 0).then_some((piece, rest)))
}

/// The part of a file that a `Range` header asks for, which is empty if it lies outside. A header that is not one
/// range of bytes gives `None`, and is to be ignored.
fn wanted_range(header: &str, length: u64) -> Option<Range<u64>> {
    match header.strip_prefix("bytes=")?.trim().split_once('-')? {
        ("", tail) => Some(length.saturating_sub(tail.parse().ok()?)..length),
        (first, "") => Some(first.parse().ok()?..length),
        (first, last) => {
            let first: u64 = first.parse().ok()?;
            let last: u64 = last.parse().ok()?;
            (first <= last).then(|| first..last.saturating_add(1).min(length))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_is_cut_to_the_file_and_any_other_header_is_ignored() {
        for (header, range) in [
            ("bytes=0-0", 0..1),
            ("bytes=10-", 10..100),
            ("bytes=-10", 90..100),
            ("bytes=-500", 0..100),
            ("bytes=90-18446744073709551615", 90..100),
        ] {
            assert_eq!(wanted_range(header, 100), Some(range), "{header}");
        }
        for outside in ["bytes=100-", "bytes=200-300", "bytes=-0"] {
            assert!(wanted_range(outside, 100).unwrap().is_empty(), "{outside}");
        }
        for ignored in ["", "bytes=-", "bytes=5-4", "bytes=0-1,5-6", "frames=0-1", "bytes=a-b"] {
            assert_eq!(wanted_range(ignored, 100), None, "{ignored}");
        }
    }
}
