//! Replaces files so that a power cut leaves the old content or the new.
//!
//! A write first removes the temporary files that earlier writes of the same file left behind, so crashes leave at
//! most one. If two writes of one file overlap, the earlier may therefore fail; the file is whole either way.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::Path;

/// Replaces a file, or creates it. It gets the permissions of any new file: 0666 less the umask.
pub fn write_durably(path: &Path, content: &[u8]) -> io::Result<()> {
    replace(path, content, 0o666, None)
}

/// Replaces a file, or creates it, so that only its owner can read it.
pub fn write_private(path: &Path, content: &[u8]) -> io::Result<()> {
    replace(path, content, 0o600, None)
}

/// Replaces a user's file. It may hold passwords, so it keeps its owner and mode, and a link to it stays a link.
/// A read-only file is refused with [`io::ErrorKind::PermissionDenied`].
pub fn replace_keeping_owner(path: &Path, content: &[u8]) -> io::Result<()> {
    let target = path.canonicalize()?;
    let old = target.metadata()?;
    if old.permissions().readonly() {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    replace(&target, content, 0o600, Some(&old))
}

/// The new file is created with `mode`, and then takes the owner and mode of `old`.
fn replace(path: &Path, content: &[u8], mode: u32, old: Option<&Metadata>) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let (folder, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
    let prefix = OsString::from_iter([".".as_ref(), name, ".partial-".as_ref()]);
    remove_leftovers(folder, &prefix)?;

    let mut new =
        tempfile::Builder::new().prefix(&prefix).permissions(Permissions::from_mode(mode)).tempfile_in(folder)?;
    if let Some(old) = old {
        fchown(new.as_file(), Some(old.uid()), Some(old.gid()))?;
        new.as_file().set_permissions(old.permissions())?;
    }
    new.as_file_mut().write_all(content)?;
    new.as_file().sync_all()?;
    new.persist(&path)?;
    File::open(folder)?.sync_all()
}

fn remove_leftovers(folder: &Path, prefix: &OsStr) -> io::Result<()> {
    for entry in fs::read_dir(folder)?.flatten() {
        if entry.file_name().as_encoded_bytes().starts_with(prefix.as_encoded_bytes()) {
            // One that cannot be removed is no reason to lose the write.
            fs::remove_file(entry.path()).ok();
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mode(path: &Path) -> u32 {
        path.metadata().unwrap().mode() & 0o777
    }

    #[test]
    fn a_file_gets_ordinary_or_private_permissions() {
        let folder = tempfile::tempdir().unwrap();
        let [ordinary, file] = ["ordinary", "file"].map(|name| folder.path().join(name));
        fs::write(&ordinary, "").unwrap();
        write_durably(&file, b"one").unwrap();
        assert_eq!(mode(&file), mode(&ordinary));
        write_private(&file, b"two").unwrap();
        assert_eq!(mode(&file), 0o600);
        assert_eq!(fs::read(&file).unwrap(), b"two");
    }

    #[test]
    fn a_write_removes_what_a_crash_left_of_the_same_file_only() {
        let folder = tempfile::tempdir().unwrap();
        for name in [".a.json.partial-Xy12Zw", ".b.json.partial-Xy12Zw"] {
            fs::write(folder.path().join(name), "half").unwrap();
        }
        write_durably(&folder.path().join("a.json"), b"{}").unwrap();
        let mut names: Vec<_> = fs::read_dir(folder.path()).unwrap().map(|entry| entry.unwrap().file_name()).collect();
        names.sort();
        assert_eq!(names, [".b.json.partial-Xy12Zw", "a.json"]);
    }

    #[test]
    fn a_users_file_keeps_its_link_and_mode_and_a_read_only_one_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let [file, link] = ["file", "link"].map(|name| folder.path().join(name));
        fs::write(&file, "old").unwrap();
        fs::set_permissions(&file, Permissions::from_mode(0o664)).unwrap();
        std::os::unix::fs::symlink(&file, &link).unwrap();
        replace_keeping_owner(&link, b"new").unwrap();
        assert!(link.is_symlink());
        assert_eq!(mode(&file), 0o664);

        fs::set_permissions(&file, Permissions::from_mode(0o444)).unwrap();
        assert_eq!(replace_keeping_owner(&link, b"newer").unwrap_err().kind(), io::ErrorKind::PermissionDenied);
        assert_eq!(fs::read(&file).unwrap(), b"new");
    }
}
