//! The thread that cuts clips and writes them. It alone waits for the disk.

use std::fs::File;
use std::io;
use std::sync::mpsc::Receiver;

use linewatch_capture::{ClipError, CodedRing, Footage};
use linewatch_core::evidence::{CappedFolder, Evidence};

use crate::pipe::AgentPipe;
use crate::protocol::{ClipOrder, Message, instant};

/// Orders that may wait for the disk. Each is small, since its video is cut only when its turn comes.
pub(crate) const MAX_WAITING: usize = 256;
/// Clips leave this much of the disk to the events and totals.
const RESERVE_MB: u64 = 100;

/// Why a clip was not saved.
#[derive(Debug, thiserror::Error)]
pub(crate) enum SaveError {
    #[error(transparent)]
    Cut(#[from] ClipError),
    #[error(transparent)]
    Disk(#[from] io::Error),
    #[error("the disk does not keep up")]
    Behind,
}

/// Saves each order's clip from its ring, until no more can come.
pub(crate) fn serve(jobs: &Receiver<(ClipOrder, CodedRing)>, pipe: &AgentPipe) {
    let mut folder = None;
    for (order, ring) in jobs {
        let folder = folder.get_or_insert_with(|| CappedFolder::open(Evidence::Clip, &order.state_dir));
        let outcome = save(&order, &ring, folder);
        pipe.try_push(answer(&order, outcome));
    }
}

pub(crate) fn answer(order: &ClipOrder, outcome: Result<(), SaveError>) -> Message {
    Message::Clip { camera: order.camera.clone(), outcome: outcome.map_err(|error| error.to_string()) }
}

fn save(order: &ClipOrder, ring: &CodedRing, folder: &mut CappedFolder) -> Result<(), SaveError> {
    let footage = ring.cut(instant(order.from), instant(order.event_at), instant(order.to))?;
    Ok(folder.save(&order.name, footage.bytes(), order.max_bytes, |file| write(&footage, file))?)
}

fn write(footage: &Footage, file: &File) -> io::Result<()> {
    let disk = rustix::fs::fstatvfs(file)?;
    if disk.f_bavail.saturating_mul(disk.f_frsize) < footage.bytes() + RESERVE_MB * 1_000_000 {
        return Err(io::Error::other(format!("it would leave under {RESERVE_MB} MB of the disk free")));
    }
    footage.write(file).map_err(io::Error::other)?;
    // The index comes last, so a clip that a power cut has shortened could not be played at all.
    file.sync_data()
}
