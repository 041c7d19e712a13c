//! Why a step of an update fails. The messages are the `reason` of its events.

use std::io;
use std::path::PathBuf;
use std::process::ExitStatus;

use semver::Version;

use crate::slot::Slot;

pub type Result<T> = std::result::Result<T, StepError>;

#[derive(Debug, thiserror::Error)]
pub enum StepError {
    // Files and programs.
    #[error("{}: {}", .0.display(), .1)]
    File(PathBuf, io::Error),
    /// A program failed, and this is its last line.
    #[error("{0}")]
    Program(String),
    #[error("/{0} ended with {1}")]
    ExitStatus(String, ExitStatus),
    #[error("the reboot failed, so the switch waits for the next boot: {0}")]
    Reboot(Box<Self>),
    #[error("cannot lock the {0}: {1}")]
    Lock(&'static str, io::Error),

    // Requests.
    #[error("another update is under way")]
    Busy,
    #[error("the request is malformed or too long")]
    MalformedRequest,
    #[error("a bundle must be an HTTP or HTTPS URL; only root may install a file")]
    SourceNotAllowed,
    #[error("the other slot holds no release that is known to work")]
    OtherSlotBad,
    #[error("the other slot is already chosen for the next boot")]
    OtherSlotChosen,
    #[error("the running release is still on trial or being rolled back")]
    OnTrial,

    // RAUC and its handlers.
    #[error("RAUC's status: {0}")]
    RaucStatus(serde_json::Error),
    #[error("RAUC must have two bootable slots, of which one is running")]
    NotTwoSlots,
    #[error("{0}")]
    Install(String),
    #[error("{0} is not set: this step is for RAUC to run")]
    NotRunByRauc(String),
    #[error("the bundle is for {made_for}, and this board is {board}")]
    OtherBoard { made_for: String, board: String },
    #[error("the bundle's version \"{0}\" is not like 1.2.3")]
    BadVersion(String),
    #[error("the bundle's version {offered} is older than the running {running}")]
    OlderVersion { offered: Version, running: Version },
    #[error("no install is on record")]
    NoInstall,

    // The checks of a new release.
    #[error("its fingerprint cannot be read: {0}")]
    Fingerprint(serde_json::Error),
    #[error("{0} (after {1} s)")]
    TimedOut(Box<Self>, u64),
    #[error("a check of the new release hung")]
    CheckHung,
    #[error("the self-test failed: {0}")]
    SelfTest(Box<Self>),
    #[error("the model does not run: {0}")]
    Model(Box<Self>),
    /// What the new release does worse than the old one.
    #[error("{0}")]
    Regression(String),

    // A Jetson's boot chain.
    #[error("{} is missing: the EFI partition is not mounted", .0.display())]
    EfiNotMounted(PathBuf),
    #[error("{}: {} bytes, where 8 or 12 were expected", .0.display(), .1)]
    VariableLength(PathBuf, usize),
    #[error("nvbootctrl did not choose slot {0}")]
    SlotNotChosen(Slot),
    #[error("slot {0} is the last bootable one")]
    LastBootableSlot(Slot),
    #[error("this board was flashed without redundant root filesystems")]
    NoRedundancy,
    #[error("nvbootctrl did not print \"{0}\" with A or B")]
    SlotNotPrinted(String),
}
