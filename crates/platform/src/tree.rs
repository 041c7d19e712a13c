//! A file system root: the real one, or a folder that nothing may escape.

use std::fs::{self, OpenOptions};
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Component, Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::str::FromStr;
use std::time::{Duration, Instant};

use rustix::fs::OFlags;
use rustix::process::{Pid, Signal};

/// Far above the largest file read, which is `nvpmodel.conf`.
const MAX_BYTES: u64 = 1 << 20;
const MAX_SOCKET_PATH_BYTES: usize = 107;
const MAX_LINKS: u32 = 40;
const PROGRAM_FOLDERS: [&str; 4] = ["usr/sbin", "usr/bin", "sbin", "bin"];

/// The root under which the board is read and set. Paths given to it are as the board would see them.
#[derive(Debug, Clone)]
pub struct Tree(PathBuf);

impl Tree {
    /// Fails unless `root` is a folder.
    pub fn open(root: &Path) -> Result<Self, String> {
        let real =
            fs::canonicalize(root).map_err(|error| format!("cannot open the root {}: {error}", root.display()))?;
        if real.is_dir() { Ok(Self(real)) } else { Err(format!("the root {} is not a folder", root.display())) }
    }

    /// Whether this is the machine itself.
    pub fn is_host(&self) -> bool {
        self.0 == Path::new("/")
    }

    /// Where `path` really is. Links are followed as if the tree were `/`, so the result is always inside it.
    pub fn locate(&self, path: impl AsRef<Path>) -> io::Result<PathBuf> {
        let mut real = self.0.clone();
        let mut links = 0;
        self.walk(&mut real, path.as_ref(), &mut links)?;
        Ok(real)
    }

    fn walk(&self, real: &mut PathBuf, path: &Path, links: &mut u32) -> io::Result<()> {
        for component in path.components() {
            match component {
                Component::RootDir => real.clone_from(&self.0),
                Component::ParentDir if *real != self.0 => _ = real.pop(),
                Component::Normal(name) => {
                    real.push(name);
                    if let Ok(target) = fs::read_link(&real) {
                        *links += 1;
                        if *links > MAX_LINKS {
                            return Err(rustix::io::Errno::LOOP.into());
                        }
                        real.pop();
                        self.walk(real, &target, links)?;
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// A path to open: on the host the kernel follows the links.
    fn path_to_open(&self, path: &Path) -> io::Result<PathBuf> {
        if self.is_host() { Ok(self.0.join(path)) } else { self.locate(path) }
    }

    /// A file's text, trimmed. It is read once: a node that says "try again" is an error, not a wait.
    pub fn read(&self, path: impl AsRef<Path>) -> io::Result<String> {
        read_located(&self.path_to_open(path.as_ref())?)
    }

    /// A file's one value.
    pub fn value<T: FromStr>(&self, path: impl AsRef<Path>) -> Option<T> {
        self.read(path).ok()?.parse().ok()
    }

    /// Whether there is such a file or folder.
    pub fn has(&self, path: impl AsRef<Path>) -> bool {
        self.path_to_open(path.as_ref()).is_ok_and(|path| path.exists())
    }

    /// Writes to a node that exists and is meant to be written, as sysfs demands even of root.
    pub fn write(&self, path: impl AsRef<Path>, value: u64) -> io::Result<()> {
        let path = self.path_to_open(path.as_ref())?;
        if fs::metadata(&path)?.permissions().readonly() {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        let mut file = OpenOptions::new().write(true).custom_flags(OFlags::NONBLOCK.bits() as i32).open(path)?;
        let text = format!("{value}\n");
        file.write_all(text.as_bytes())?;
        // In a plain folder, cut the old value's tail only now, so that a reader never finds the file empty.
        if self.is_host() { Ok(()) } else { file.set_len(text.len() as u64) }
    }

    /// The entries of a folder whose names begin with `prefix`, in natural order.
    pub fn list(&self, folder: impl AsRef<Path>, prefix: &str) -> Vec<PathBuf> {
        let entries = self.path_to_open(folder.as_ref()).and_then(fs::read_dir).into_iter().flatten().flatten();
        let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
        let mut names: Vec<_> = names.filter(|name| name.starts_with(prefix)).collect();
        names.sort_by(|a, b| (a.len(), a).cmp(&(b.len(), b)));
        names.into_iter().map(|name| folder.as_ref().join(name)).collect()
    }

    /// Calls `connect_or_bind` with a name for the socket at `path` that fits a socket address, however deep the tree is.
    pub fn with_socket<T>(&self, path: &str, connect_or_bind: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
        let path = self.locate(path)?;
        match path.parent().zip(path.file_name()).filter(|_| path.as_os_str().len() > MAX_SOCKET_PATH_BYTES) {
            Some((folder, name)) => {
                let folder = fs::File::open(folder)?;
                connect_or_bind(&Path::new("/proc/self/fd").join(folder.as_raw_fd().to_string()).join(name))
            }
            None => connect_or_bind(&path),
        }
    }

    /// The kernel's identifier of this boot.
    pub fn boot_id(&self) -> String {
        self.read("proc/sys/kernel/random/boot_id").unwrap_or_default()
    }

    /// Runs one of the tree's own programs with `input`, and gives its status and all that it printed.
    /// It is killed, with its children, at the deadline.
    pub fn run(
        &self,
        name: &str,
        arguments: &[&str],
        input: &str,
        timeout: Duration,
    ) -> Result<(ExitStatus, String), String> {
        let folder = PROGRAM_FOLDERS.iter().map(|folder| Path::new(folder).join(name)).find(|path| self.has(path));
        let program = folder.ok_or_else(|| format!("{name} is not installed"))?;
        let failed = |error: io::Error| format!("cannot run {name}: {error}");
        let (mut output, writer) = io::pipe().map_err(failed)?;
        rustix::fs::fcntl_setfl(&output, OFlags::NONBLOCK).map_err(|error| failed(error.into()))?;
        let mut child = Command::new(self.path_to_open(&program).map_err(failed)?)
            .args(arguments)
            .current_dir(&self.0)
            .env_remove("NOTIFY_SOCKET")
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(writer.try_clone().map_err(failed)?)
            .stderr(writer)
            .spawn()
            .map_err(failed)?;
        // A program that asks nothing may be gone already.
        child.stdin.take().map(|mut stdin| stdin.write_all(input.as_bytes()));
        let deadline = Instant::now() + timeout;
        let mut printed = Vec::new();
        loop {
            let status = child.try_wait().map_err(failed)?;
            (&mut output).take(MAX_BYTES / 16 - printed.len() as u64).read_to_end(&mut printed).ok();
            if let Some(status) = status {
                return Ok((status, String::from_utf8_lossy(&printed).trim().to_owned()));
            }
            if Instant::now() >= deadline {
                rustix::process::kill_process_group(Pid::from_child(&child), Signal::KILL).ok();
                // One stuck in the kernel dies late or never, so another thread reaps it.
                std::thread::spawn(move || child.wait());
                return Err(format!("{name} did not finish in {} s and was killed", timeout.as_secs()));
            }
            std::thread::sleep(Duration::from_millis(20));
        }
    }
}

/// Reads a path that [`Tree::locate`] gave.
pub(crate) fn read_located(path: &Path) -> io::Result<String> {
    let file = OpenOptions::new().read(true).custom_flags(OFlags::NONBLOCK.bits() as i32).open(path)?;
    let mut bytes = Vec::with_capacity(64);
    file.take(MAX_BYTES).read_to_end(&mut bytes)?;
    Ok(linewatch_core::text::decode_lossy(&bytes).trim().to_owned())
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    #[test]
    fn no_link_leads_out_of_a_tree() {
        let outer = tempfile::tempdir().unwrap();
        let root = outer.path().join("root");
        fs::create_dir_all(root.join("etc")).unwrap();
        fs::write(outer.path().join("outside"), "1").unwrap();
        fs::write(root.join("etc/real"), "7\n").unwrap();
        symlink("/etc/real", root.join("absolute")).unwrap();
        symlink("../../outside", root.join("etc/up")).unwrap();
        symlink(outer.path().join("outside"), root.join("away")).unwrap();
        symlink("loop", root.join("loop")).unwrap();
        let tree = Tree::open(&root).unwrap();
        assert_eq!(tree.value("absolute"), Some(7));
        for path in ["etc/up", "away", "../outside", "loop"] {
            assert!(tree.read(path).is_err() && tree.write(path, 2).is_err(), "{path}");
        }
        assert_eq!(tree.run("sh", &[], "", Duration::from_secs(1)).unwrap_err(), "sh is not installed");
    }

    #[test]
    fn a_socket_works_in_a_tree_too_deep_for_its_address() {
        use std::os::unix::net::{UnixListener, UnixStream};

        let root = tempfile::Builder::new().prefix(&"deep".repeat(30)).tempdir().unwrap();
        let tree = Tree::open(root.path()).unwrap();
        let _listener = tree.with_socket("socket", |path| UnixListener::bind(path)).unwrap();
        assert!(tree.with_socket("socket", |path| UnixStream::connect(path)).is_ok() && tree.has("socket"));
    }

    #[test]
    fn a_program_that_hangs_is_killed_at_the_deadline() {
        let root = tempfile::tempdir().unwrap();
        let program = root.path().join("bin/nvpmodel");
        fs::create_dir(root.path().join("bin")).unwrap();
        fs::write(&program, "#!/bin/sh\nsleep 600\n").unwrap();
        fs::set_permissions(&program, fs::Permissions::from_mode(0o755)).unwrap();
        let error = Tree::open(root.path()).unwrap().run("nvpmodel", &[], "", Duration::from_secs(1)).unwrap_err();
        assert_eq!(error, "nvpmodel did not finish in 1 s and was killed");
    }
}
