//! Repairs TensorRT's cache. Its provider never rebuilds an engine file that it cannot load, such as one that a power
//! cut has torn.

use std::fmt::Display;
use std::fs;
use std::path::{Path, PathBuf};

/// Calls `start`. If that fails with engines cached in `folder`, deletes them and calls it once more.
pub(crate) fn start_or_rebuild<T, E: Display>(folder: &Path, mut start: impl FnMut() -> Result<T, E>) -> Result<T, E> {
    let was_cached = !built_files(folder).is_empty();
    start().or_else(|error| {
        if !was_cached {
            return Err(error);
        }
        tracing::warn!("TensorRT's cached engine is built again, since it did not start: {error}");
        for file in built_files(folder) {
            // One that cannot be deleted fails the next start, whose error is reported.
            let _ = fs::remove_file(file);
        }
        start()
    })
}

/// The engines and their shape profiles. The calibration table lies beside them, and is not the provider's work.
fn built_files(folder: &Path) -> Vec<PathBuf> {
    let files = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    files.filter(|file| file.extension().is_some_and(|ending| ending == "engine" || ending == "profile")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_torn_engine_is_deleted_and_the_calibration_table_is_kept() {
        let folder = tempfile::tempdir().unwrap();
        let engine = folder.path().join("graph_sm87.engine");
        let table = folder.path().join("calibration");
        fs::write(&engine, "torn").unwrap();
        fs::write(&table, "TRT-").unwrap();
        assert_eq!(start_or_rebuild(folder.path(), || if engine.exists() { Err("torn") } else { Ok(()) }), Ok(()));
        assert!(table.exists());
    }

    #[test]
    fn a_build_that_fails_is_repeated_only_if_the_cache_may_be_the_cause() {
        for (is_cached, expected) in [(false, 1), (true, 2)] {
            let folder = tempfile::tempdir().unwrap();
            if is_cached {
                fs::write(folder.path().join("graph_sm87.engine"), "").unwrap();
            }
            let mut starts = 0;
            let outcome = start_or_rebuild(folder.path(), || {
                starts += 1;
                Err::<(), _>(starts)
            });
            assert_eq!(outcome, Err(expected));
        }
    }
}
