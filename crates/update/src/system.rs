//! The machine's files and programs, all found under one root.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::error::{Result, StepError};

#[derive(Clone)]
pub struct System {
    root: PathBuf,
}

impl System {
    pub fn new(root: PathBuf) -> Self {
        Self { root }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn path(&self, from_root: impl AsRef<Path>) -> PathBuf {
        self.root.join(from_root)
    }

    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(self.path(program));
        command.stdin(Stdio::null());
        command
    }

    /// Runs a program for its output. A failure is described by the last thing that the program said.
    pub fn run(&self, program: &str, arguments: &[impl AsRef<OsStr>]) -> Result<String> {
        let output = self.command(program).args(arguments).output().at(&self.path(program))?;
        let printed = String::from_utf8_lossy(&output.stdout).into_owned();
        if output.status.success() {
            return Ok(printed);
        }
        let errors = String::from_utf8_lossy(&output.stderr);
        let last = printed.lines().chain(errors.lines()).rfind(|line| !line.trim().is_empty());
        Err(match last {
            Some(line) => StepError::Program(line.trim().trim_start_matches("error: ").to_owned()),
            None => StepError::ExitStatus(program.to_owned(), output.status),
        })
    }

    /// Reboots into the slot that has been chosen.
    pub fn reboot(&self) -> Result<()> {
        let failed = |error| StepError::Reboot(Box::new(error));
        self.run("usr/bin/systemctl", &["reboot"]).map(drop).map_err(failed)
    }

    pub fn boot_id(&self) -> Result<String> {
        let path = self.path("proc/sys/kernel/random/boot_id");
        Ok(fs::read_to_string(&path).at(&path)?.trim().to_owned())
    }

    /// The running release.
    pub fn version(&self) -> Option<String> {
        let text = fs::read_to_string(self.path("etc/os-release")).ok()?;
        text.lines().find_map(|line| Some(line.strip_prefix("VERSION_ID=")?.trim_matches(['"', '\'']).to_owned()))
    }
}

/// Names the file in an I/O error.
pub trait WithPath<T> {
    fn at(self, path: &Path) -> Result<T>;
}

impl<T, E: Into<io::Error>> WithPath<T> for std::result::Result<T, E> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|error| StepError::File(path.to_owned(), error.into()))
    }
}

/// Removes a file, if it is there, so that a power cut does not bring it back.
pub fn remove_durably(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed.and_then(|()| path.parent().map_or(Ok(()), |up| File::open(up)?.sync_all())).at(path),
    }
}
