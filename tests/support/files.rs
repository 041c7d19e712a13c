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
    // The data is not in the repository and nothing installs it, so even strict mode can do without all of it.
    let Some(root) = std::env::var_os("LINEWATCH_TEST_DATA") else {
        report_skip("LINEWATCH_TEST_DATA is not set");
        return None;
    };
    let path = Path::new(&root).join(relative);
    if !path.exists() {
        skip(&format!("{relative} is not under LINEWATCH_TEST_DATA"));
        return None;
    }
    Some(path)
}

/// Says why the calling test does nothing. With `LINEWATCH_TEST_STRICT` set, fails it instead.
#[track_caller]
pub fn skip(reason: &str) {
    assert!(std::env::var_os("LINEWATCH_TEST_STRICT").is_none(), "LINEWATCH_TEST_STRICT allows no skip: {reason}");
    report_skip(reason);
}

/// Like [`skip`], for a test that depends on which GPU or board the machine has. Strict mode allows it.
pub fn skip_for_hardware(reason: &str) {
    report_skip(reason);
}

/// Writes past the harness's capture of `eprintln!`.
fn report_skip(reason: &str) {
    let thread = std::thread::current();
    writeln!(std::io::stderr(), "SKIPPED {}: {reason}", thread.name().unwrap_or("test")).ok();
}
