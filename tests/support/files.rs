//! Where the built programs and the outside test data are.

use std::io::Write;
use std::path::{Path, PathBuf};

/// A built program: in `LINEWATCH_BIN_DIR` if that is set, or else in the profile folder that holds this test.
pub fn program(name: &str) -> PathBuf {
    let folder = std::env::var_os("LINEWATCH_BIN_DIR")
        .map_or_else(|| std::env::current_exe().unwrap().ancestors().nth(2).unwrap().to_owned(), PathBuf::from);
    let path = folder.join(name);
    assert!(path.is_file(), "{} is missing: run `cargo build --workspace` first", path.display());
    path
}

/// The root of the repository.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// A file under `LINEWATCH_TEST_DATA`. Without it, says that the test is skipped and gives `None`.
pub fn test_data(relative: &str) -> Option<PathBuf> {
    let path = std::env::var_os("LINEWATCH_TEST_DATA").map(|root| PathBuf::from(root).join(relative));
    let found = path.filter(|path| path.exists());
    if found.is_none() {
        skip(&format!("{relative} is not under LINEWATCH_TEST_DATA"));
    }
    found
}

/// Says why the calling test does nothing, past the harness's capture of `eprintln!`.
pub fn skip(reason: &str) {
    let thread = std::thread::current();
    writeln!(std::io::stderr(), "SKIPPED {}: {reason}", thread.name().unwrap_or("test")).ok();
}
