//! The files: `outbox.redb`, and a marker that exists while events are being sent that it does not hold.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::MetadataExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

use linewatch_core::counts::{CounterKey, Totals};
use linewatch_core::time::Timestamp;
use redb::{Builder, Database, ReadableDatabase, ReadableTable, TableDefinition};

use crate::chunk::Chunk;
use crate::copy::Snapshot;
use crate::ledger::{FORMAT, Ledger};
use crate::overlay::Overlay;
use crate::salvage::Salvage;

pub const FILE: &str = "outbox.redb";
pub const MARKER: &str = "outbox.unsaved";
const SCRATCH: &str = "outbox.new";

/// One row, `ledger`, as JSON.
pub const META: TableDefinition<&str, &str> = TableDefinition::new("meta");
pub const CHUNKS: TableDefinition<u64, &[u8]> = TableDefinition::new("events");
/// Keyed by a [`CounterKey`] as JSON.
pub const COUNTERS: TableDefinition<&str, u64> = TableDefinition::new("counters");

/// redb's default is 1 GiB. A queue is read once, in order, so a cache gains little.
const CACHE_BYTES: usize = 2 << 20;

/// Enough for a new file and its first commits.
const ROOM_BYTES: usize = 256 << 10;

/// `EIO`, which has no `ErrorKind` of its own.
const DEVICE_ERROR: i32 = 5;

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    /// The disk is full, read-only or failing, and may recover.
    #[error("{0}")]
    Io(io::Error),
    /// The file cannot be trusted.
    #[error("{0}")]
    Corrupt(String),
}

impl Fault {
    pub fn is_full(&self) -> bool {
        matches!(self, Self::Io(error) if matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded))
    }

    pub fn is_device_error(&self) -> bool {
        matches!(self, Self::Io(error) if error.raw_os_error() == Some(DEVICE_ERROR))
    }
}

impl From<redb::Error> for Fault {
    fn from(error: redb::Error) -> Self {
        match error {
            redb::Error::Io(error)
                if !matches!(error.kind(), ErrorKind::InvalidData | ErrorKind::UnexpectedEof | ErrorKind::NotFound) =>
            {
                Self::Io(error)
            }
            redb::Error::PreviousIo | redb::Error::DatabaseAlreadyOpen => Self::Io(io::Error::other(error.to_string())),
            other => Self::Corrupt(other.to_string()),
        }
    }
}

/// What one commit changes.
pub struct Changes<'a> {
    pub ledger: &'a Ledger,
    /// The newest event of the last commit that succeeded.
    pub saved_seq: u64,
    /// The events up to this one are needed no more.
    pub removable_seq: u64,
    pub chunks: &'a [Chunk],
    pub totals: &'a Totals,
    /// The counters that the file lacks, or has wrong.
    pub changed: &'a BTreeSet<CounterKey>,
}

/// How the file is held.
enum Access {
    /// There is no file.
    Absent,
    /// redb refuses all work after an error, so the file is opened again for the next.
    Closed,
    Reading(Database),
    Writing(Database),
    /// The file is damaged. It keeps its name until a new one is whole, so a restart salvages it again.
    Salvaged {
        salvage: Salvage,
        set_aside_as: String,
    },
}

pub struct Disk {
    folder: PathBuf,
    access: Access,
}

impl Disk {
    pub fn new(folder: &Path) -> Self {
        Self { folder: folder.to_owned(), access: Access::Absent }
    }

    /// Verifies and reads the file, if there is one, without changing it.
    pub fn load(&mut self) -> Result<Option<Snapshot>, Fault> {
        self.set_access(Access::Closed);
        if !self.folder.join(FILE).try_exists().map_err(Fault::Io)? {
            self.access = Access::Absent;
            return Ok(None);
        }
        let database = self.open_verified()?;
        let snapshot = read_snapshot(&database);
        self.access = Access::Reading(database);
        snapshot.map(Some)
    }

    /// What a damaged file says, if it says anything that could be true.
    pub fn read_unverified(&self) -> Option<Snapshot> {
        let overlay = Overlay::open(&self.folder.join(FILE)).ok()?;
        guarded(|| Ok(read_snapshot(&builder().create_with_backend(overlay)?).ok())).ok()?
    }

    fn open_verified(&self) -> Result<Database, Fault> {
        guarded(|| {
            let mut database = builder().create_with_backend(Overlay::open(&self.folder.join(FILE))?)?;
            database.check_integrity()?;
            Ok(database)
        })
    }

    /// The chunk that holds `seq`, or else the first after it.
    pub fn chunk_from(&mut self, seq: u64) -> Result<Option<Chunk>, Fault> {
        let chunk = match &self.access {
            Access::Absent => return Ok(None),
            Access::Salvaged { salvage, .. } => return salvage.chunk_from(seq).map_err(Fault::Io),
            Access::Closed => {
                self.access = Access::Reading(self.open_verified()?);
                return self.chunk_from(seq);
            }
            Access::Reading(database) | Access::Writing(database) => guarded(|| read_chunk(database, seq)),
        };
        chunk.inspect_err(|_| self.set_access(Access::Closed))
    }

    /// Commits the changes and removes the chunks that are gone.
    pub fn commit(&mut self, changes: &Changes<'_>) -> Result<(), Fault> {
        let committed = match &self.access {
            Access::Absent | Access::Salvaged { .. } => return self.create(changes),
            Access::Closed | Access::Reading(_) => {
                self.set_access(Access::Closed);
                self.access = Access::Writing(guarded(|| Ok(builder().open(self.folder.join(FILE))?))?);
                return self.commit(changes);
            }
            Access::Writing(database) => guarded(|| write(database, changes, None)),
        };
        committed.inspect_err(|_| self.set_access(Access::Closed))
    }

    /// The file gets its name only when it is whole, so a power cut now cannot look like corruption later.
    fn create(&mut self, changes: &Changes<'_>) -> Result<(), Fault> {
        let scratch = self.folder.join(SCRATCH);
        let every_counter = changes.totals.keys().cloned().collect();
        let changes = Changes { changed: &every_counter, ..*changes };
        let created = guarded(|| {
            fs::create_dir_all(&self.folder)?;
            File::create(&scratch)?;
            let database = builder().create(&scratch)?;
            if let Access::Salvaged { salvage, set_aside_as } = &self.access {
                write(&database, &changes, Some(salvage))?;
                self.set_aside(set_aside_as)?;
            } else {
                write(&database, &changes, None)?;
            }
            fs::rename(&scratch, self.folder.join(FILE))?;
            Ok(database)
        });
        let _ = fs::remove_file(scratch);
        self.set_access(Access::Writing(created?));
        self.sync_folder().map_err(Fault::Io)
    }

    /// Gives the file a second name, so that there is no moment without an outbox, or else renames it.
    fn set_aside(&self, name: &str) -> io::Result<()> {
        let [old, new] = [FILE, name].map(|name| self.folder.join(name));
        match fs::hard_link(&old, &new) {
            Err(error) if !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::AlreadyExists) => {
                fs::rename(old, new)
            }
            _ => Ok(()),
        }
    }

    /// Whether there is room for a commit. Asking is much cheaper than a commit that fails.
    pub fn has_room(&self) -> bool {
        let scratch = self.folder.join(SCRATCH);
        let written = File::create(&scratch).and_then(|mut file| file.write_all(&vec![0xff; ROOM_BYTES]));
        fs::remove_file(scratch).is_ok() && written.is_ok()
    }

    /// Removes the file if that makes room for a new one, and says whether it did.
    pub fn reclaim(&mut self) -> bool {
        let path = self.folder.join(FILE);
        let is_large = path.metadata().is_ok_and(|file| file.blocks() * 512 >= ROOM_BYTES as u64);
        let is_removed = is_large && fs::remove_file(path).is_ok();
        if is_removed {
            self.set_access(Access::Absent);
        }
        is_removed
    }

    pub fn search(&self) -> io::Result<Salvage> {
        Salvage::search(&self.folder.join(FILE))
    }

    /// Reads from `salvage` until the next commit has made a new file of it. Gives the name that the old one gets then.
    pub fn replace_with(&mut self, salvage: Salvage) -> String {
        let name = |number: i64| format!("outbox.corrupt-{number}.redb");
        let mut number = Timestamp::now().unix_ms() / 1000;
        while self.folder.join(name(number)).exists() {
            number += 1;
        }
        self.set_access(Access::Salvaged { salvage, set_aside_as: name(number) });
        name(number)
    }

    pub fn is_marked(&self) -> bool {
        self.folder.join(MARKER).exists()
    }

    /// Makes or removes the marker. It is empty, so it fits on a full disk.
    pub fn set_marked(&self, marked: bool) -> io::Result<()> {
        let path = self.folder.join(MARKER);
        if marked { File::create(path).map(drop) } else { fs::remove_file(path) }.and_then(|()| self.sync_folder())
    }

    fn sync_folder(&self) -> io::Result<()> {
        File::open(&self.folder)?.sync_all()
    }

    fn set_access(&mut self, access: Access) {
        let old = std::mem::replace(&mut self.access, access);
        let _ = catch_unwind(AssertUnwindSafe(|| drop(old)));
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        self.set_access(Access::Closed);
    }
}

fn builder() -> Builder {
    let mut builder = Builder::new();
    builder.set_cache_size(CACHE_BYTES);
    builder
}

fn read_snapshot(database: &Database) -> Result<Snapshot, Fault> {
    let (ledger, totals) = guarded(|| {
        let transaction = database.begin_read()?;
        let ledger = transaction.open_table(META)?.get("ledger")?.map(|row| row.value().to_owned());
        let mut totals = Totals::new();
        for row in transaction.open_table(COUNTERS)?.iter()? {
            let (key, value) = row?;
            // A kind of counter that a later release added stays in the file, untouched.
            totals.extend(serde_json::from_str(key.value()).map(|key| (key, value.value())));
        }
        Ok((ledger.unwrap_or_default(), totals))
    })?;
    let reason = match serde_json::from_str::<Ledger>(&ledger) {
        Ok(ledger) if ledger.is_plausible() => return Ok(Snapshot { ledger, totals }),
        Ok(ledger) if ledger.format == FORMAT => "its ledger contradicts itself".into(),
        Ok(ledger) => format!("it has format {}, and this release reads {FORMAT}", ledger.format),
        Err(error) => format!("its ledger cannot be read: {error}"),
    };
    Err(Fault::Corrupt(reason))
}

fn read_chunk(database: &Database, seq: u64) -> Result<Option<Chunk>, redb::Error> {
    let table = database.begin_read()?.open_table(CHUNKS)?;
    let Some((key, row)) = table.range(seq..)?.next().transpose()? else { return Ok(None) };
    let damaged = || redb::Error::Corrupted(format!("the events up to {} fail their checksum", key.value()));
    Chunk::from_row(key.value(), row.value()).filter(|chunk| chunk.last_seq >= seq).map(Some).ok_or_else(damaged)
}

fn write(database: &Database, changes: &Changes<'_>, salvage: Option<&Salvage>) -> Result<(), redb::Error> {
    let mut transaction = database.begin_write()?;
    // Otherwise damage to the newest commit would silently bring back the one before, and reuse its numbers.
    transaction.set_two_phase_commit(true);
    {
        let mut chunks = transaction.open_table(CHUNKS)?;
        chunks.retain_in(..=changes.removable_seq, |_, _| false)?;
        chunks.retain_in(changes.saved_seq + 1.., |_, _| false)?;
        let mut next_seq = changes.ledger.gone + 1;
        while let Some(salvage) = salvage
            && let Some(chunk) = salvage.chunk_from(next_seq)?
        {
            chunks.insert(chunk.last_seq, chunk.to_row().as_slice())?;
            next_seq = chunk.last_seq + 1;
        }
        for chunk in changes.chunks.iter().filter(|chunk| chunk.last_seq > changes.ledger.gone) {
            chunks.insert(chunk.last_seq, chunk.to_row().as_slice())?;
        }
        let mut counters = transaction.open_table(COUNTERS)?;
        for key in changes.changed {
            let value = changes.totals.get(key).copied().unwrap_or(0);
            let key = serde_json::to_string(key).map_err(io::Error::from)?;
            if value == 0 { counters.remove(key.as_str()) } else { counters.insert(key.as_str(), value) }?;
        }
        let ledger = serde_json::to_string(changes.ledger).map_err(io::Error::from)?;
        transaction.open_table(META)?.insert("ledger", ledger.as_str())?;
    }
    Ok(transaction.commit()?)
}

/// redb can panic on a damaged file.
fn guarded<T>(work: impl FnOnce() -> Result<T, redb::Error>) -> Result<T, Fault> {
    let outcome = catch_unwind(AssertUnwindSafe(work));
    Ok(outcome.map_err(|_| Fault::Corrupt("its structure is damaged".into()))??)
}
