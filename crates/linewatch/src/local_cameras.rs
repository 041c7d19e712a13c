//! Finds the cameras that are attached to the board, without opening any.

use std::fs;
use std::path::{Path, PathBuf};

/// The source and the name of each USB and CSI camera.
pub fn list(root: &Path) -> Vec<(String, String)> {
    let entries = |folder| fs::read_dir(root.join(folder)).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut nodes: Vec<_> = entries("sys/class/video4linux").collect();
    nodes.sort_by_key(|node| (node.as_os_str().len(), node.clone()));
    let mut sensors = 0..;
    let camera = |node: PathBuf| {
        let read = |file| fs::read_to_string(node.join(file)).map(|text| text.trim().to_owned()).ok();
        let device = node.file_name()?.to_str().filter(|name| name.starts_with("video"))?;
        // A camera's further nodes carry only metadata.
        let name = read("name").filter(|_| read("index").as_deref() == Some("0"))?;
        if name.starts_with("vi-output") {
            return Some((format!("csi://{}", sensors.next()?), name));
        }
        // Numbers change with the order in which cameras wake, but the socket that one is plugged into does not.
        let by_socket =
            entries("dev/v4l/by-path").filter(|link| fs::read_link(link).is_ok_and(|it| it.ends_with(device)));
        let stable = by_socket.min().and_then(|link| Some(format!("/dev/v4l/by-path/{}", link.file_name()?.to_str()?)));
        Some((stable.unwrap_or(format!("/dev/{device}")), name))
    };
    nodes.into_iter().filter_map(camera).collect()
}
