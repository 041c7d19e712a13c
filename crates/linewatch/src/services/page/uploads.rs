//! The models that have come through the page. Storing one changes nothing: a patch must then name it.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use linewatch_core::config::Config;
use linewatch_link::commands::ModelKey;
use linewatch_web::Upload;
use sha2::{Digest, Sha256};
use tokio::sync::watch;

use crate::download::{MAX_BYTES, SPARE_BYTES};

const FOLDER: &str = "uploads";
/// Beside those that the configuration names.
const MAX_UNUSED: usize = 4;
const MAX_STEM_CHARS: usize = 48;

/// Newest first.
pub fn list(state_dir: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(state_dir.join(FOLDER)).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut models: Vec<_> = paths.filter(|path| path.extension().is_some_and(|it| it == "onnx")).collect();
    models.sort_by_cached_key(|path| std::cmp::Reverse(fs::metadata(path).and_then(|it| it.modified()).ok()));
    models
}

/// It waits for the sender and the disk. Nothing is kept of one that is cut short, or lacks a signature that it needs.
pub fn receive(in_force: &watch::Receiver<Arc<Config>>, mut upload: Upload) -> Result<PathBuf, String> {
    let config = in_force.borrow().clone();
    if !(1..=MAX_BYTES).contains(&upload.length) {
        return Err(format!("a model has from 1 byte to {} MiB", MAX_BYTES >> 20));
    }
    let unwritable = |error: io::Error| format!("the model cannot be stored: {error}");
    let mut file = tempfile::tempfile_in(&config.node.state_dir).map_err(unwritable)?;
    let room = rustix::fs::fstatvfs(&file).map_or(u64::MAX, |disk| disk.f_bavail.saturating_mul(disk.f_frsize));
    // It is on the disk twice while it is given its name.
    if room < 2 * upload.length + SPARE_BYTES {
        return Err("the disk has too little room for this model".into());
    }
    let mut digest = Sha256::new();
    let mut received = 0;
    while let Some(piece) = upload.pieces.blocking_recv() {
        file.write_all(&piece).map_err(unwritable)?;
        digest.update(&piece);
        received += piece.len() as u64;
    }
    if received != upload.length {
        return Err(format!("only {received} of {} bytes arrived", upload.length));
    }
    let sha256 = format!("{:x}", digest.finalize());
    if let Some(key) = config.mqtt.as_ref().and_then(|mqtt| mqtt.model_key.as_ref()) {
        ModelKey::read(key)?.verify(&sha256, upload.signature.as_deref())?;
    }
    store(in_force, &upload.name, &sha256, file).map_err(unwritable)
}

/// The file's name has its checksum, so that no file which a revision names is ever written over.
pub fn store(
    in_force: &watch::Receiver<Arc<Config>>,
    name: &str,
    sha256: &str,
    mut model: impl io::Read + io::Seek,
) -> io::Result<PathBuf> {
    let folder = in_force.borrow().node.state_dir.join(FOLDER);
    fs::create_dir_all(&folder)?;
    let path = folder.join(format!("{}-{sha256:.12}.onnx", stem_of(name)));
    if path.exists() {
        return Ok(path);
    }
    let mut copy = tempfile::NamedTempFile::new_in(&folder)?;
    model.rewind()?;
    io::copy(&mut model, copy.as_file_mut())?;
    copy.as_file().sync_all()?;
    copy.persist(&path)?;
    fs::File::open(&folder)?.sync_all()?;
    // Read last, since an old file may have been put in use while this one arrived or was taught.
    let config = in_force.borrow().clone();
    let is_named = |file: &PathBuf| config.models.values().chain([&config.model]).any(|model| model.path == *file);
    let unused = list(&config.node.state_dir).into_iter().filter(|file| *file != path && !is_named(file));
    for old in unused.skip(MAX_UNUSED - 1) {
        fs::remove_file(old)?;
    }
    Ok(path)
}

fn stem_of(name: &str) -> String {
    let letters = name.strip_suffix(".onnx").unwrap_or(name).chars().take(MAX_STEM_CHARS);
    letters.map(|letter| if letter.is_alphanumeric() || letter == '-' { letter } else { '_' }).collect()
}
