//! The files: `outbox.redb`, and a marker that exists while events are being sent that it does not hold.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

use linewatch_core::counts::{CounterKey, Totals};
use linewatch_core::time::Timestamp;
use redb::{Builder, Database, ReadableDatabase, ReadableTable, TableDefinition};

use crate::chunk::Chunk;
use crate::ledger::{FORMAT, Ledger};
use crate::overlay::Overlay;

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

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    /// The disk is full, read-only or failing, and may recover.
    #[error("{0}")]
    Io(io::Error),
    /// The file cannot be trusted.
    #[error("{0}")]
    Corrupt(String),
}

impl From<redb::Error> for Fault {
    fn from(error: redb::Error) -> Self {
        match error {
            redb::Error::Io(error) if !matches!(error.kind(), ErrorKind::InvalidData | ErrorKind::UnexpectedEof) => {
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
    pub chunks: &'a [Chunk],
    /// Zero removes a counter.
    pub counters: Vec<(&'a CounterKey, u64)>,
}

pub struct Disk {
    folder: PathBuf,
    database: Option<Database>,
    writable: bool,
}

impl Disk {
    pub fn new(folder: &Path) -> Self {
        Self { folder: folder.to_owned(), database: None, writable: false }
    }

    /// Verifies and reads the file, if there is one, without changing it. Chunks can be read afterwards.
    pub fn load(&mut self) -> Result<Option<(Ledger, Totals)>, Fault> {
        self.close();
        let overlay = match Overlay::open(&self.folder.join(FILE)) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            opened => opened.map_err(Fault::Io)?,
        };
        let (database, ledger, totals) = guarded(|| {
            let mut database = builder().create_with_backend(overlay)?;
            database.check_integrity()?;
            let transaction = database.begin_read()?;
            let ledger = transaction.open_table(META)?.get("ledger")?.map(|row| row.value().to_owned());
            let mut totals = Totals::new();
            for row in transaction.open_table(COUNTERS)?.iter()? {
                let (key, value) = row?;
                // A kind of counter that a later release added stays in the file, untouched.
                totals.extend(serde_json::from_str(key.value()).map(|key| (key, value.value())));
            }
            Ok((database, ledger.unwrap_or_default(), totals))
        })?;
        self.database = Some(database);
        match serde_json::from_str::<Ledger>(&ledger) {
            Ok(ledger) if ledger.format == FORMAT => Ok(Some((ledger, totals))),
            Ok(ledger) => {
                Err(Fault::Corrupt(format!("it has format {}, and this release reads {FORMAT}", ledger.format)))
            }
            Err(error) => Err(Fault::Corrupt(format!("its ledger cannot be read: {error}"))),
        }
    }

    /// The chunk that holds `seq`, or else the first after it.
    pub fn chunk_from(&self, seq: u64) -> Result<Option<Chunk>, Fault> {
        let Some(database) = &self.database else { return Ok(None) };
        guarded(|| {
            let table = database.begin_read()?.open_table(CHUNKS)?;
            let Some((key, row)) = table.range(seq..)?.next().transpose()? else { return Ok(None) };
            let damaged = || redb::Error::Corrupted(format!("the events up to {} fail their checksum", key.value()));
            Chunk::from_row(key.value(), row.value()).map(Some).ok_or_else(damaged)
        })
    }

    /// Commits the changes and removes the chunks that are gone. After a failure, call [`Disk::load`].
    pub fn commit(&mut self, changes: &Changes<'_>) -> Result<(), Fault> {
        let path = self.folder.join(FILE);
        if !self.writable {
            self.close();
            if !path.exists() {
                self.create(changes)?;
            }
            self.database = Some(guarded(|| Ok(builder().open(path)?))?);
            self.writable = true;
        }
        self.database.iter().try_for_each(|database| guarded(|| write(database, changes)))
    }

    /// The file gets its name only when it is whole, so a power cut now cannot look like corruption later.
    fn create(&self, changes: &Changes<'_>) -> Result<(), Fault> {
        let scratch = self.folder.join(SCRATCH);
        let created = guarded(|| {
            File::create(&scratch)?;
            write(&builder().create(&scratch)?, changes)?;
            fs::rename(&scratch, self.folder.join(FILE))?;
            Ok(self.sync_folder()?)
        });
        let _ = fs::remove_file(scratch);
        created
    }

    /// Whether a megabyte can be written. Asking is much cheaper than a failed commit, which means reading the file anew.
    pub fn has_room(&self) -> bool {
        let scratch = self.folder.join(SCRATCH);
        let written = File::create(&scratch).and_then(|mut file| file.write_all(&vec![0xff; 1 << 20]));
        fs::remove_file(scratch).is_ok() && written.is_ok()
    }

    /// Renames the file and gives its new name.
    pub fn set_aside(&mut self) -> io::Result<String> {
        self.close();
        let name = |number: i64| format!("outbox.corrupt-{number}.redb");
        let mut number = Timestamp::now().unix_ms() / 1000;
        while self.folder.join(name(number)).exists() {
            number += 1;
        }
        fs::rename(self.folder.join(FILE), self.folder.join(name(number))).map(|()| name(number))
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

    fn close(&mut self) {
        self.writable = false;
        let database = self.database.take();
        let _ = catch_unwind(AssertUnwindSafe(|| drop(database)));
    }
}

fn builder() -> Builder {
    let mut builder = Builder::new();
    builder.set_cache_size(CACHE_BYTES);
    builder
}

fn write(database: &Database, changes: &Changes<'_>) -> Result<(), redb::Error> {
    let mut transaction = database.begin_write()?;
    // Otherwise damage to the newest commit would silently bring back the one before, and reuse its numbers.
    transaction.set_two_phase_commit(true);
    {
        let mut chunks = transaction.open_table(CHUNKS)?;
        chunks.retain_in(..=changes.ledger.gone, |_, _| false)?;
        for chunk in changes.chunks.iter().filter(|chunk| chunk.last_seq > changes.ledger.gone) {
            chunks.insert(chunk.last_seq, chunk.to_row().as_slice())?;
        }
        let mut counters = transaction.open_table(COUNTERS)?;
        for &(key, value) in &changes.counters {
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
