//! One last good configuration for each release.
//!
//! A release that is rolled back to refuses a key that was added after it, so it must find a record of its own.
//! The first release to use a state folder has `last-good/`, where 0.1.0 looks. Each other one has a folder under
//! `last-good/releases/`, which 0.1.0 leaves alone.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};
use std::{fs, io};

use linewatch_core::config::{Config, Models};
use sha2::{Digest, Sha256};

use super::last_good::{LastGood, RECORD};

const FOLDER: &str = "last-good";
const RELEASES: &str = "releases";
/// How many are kept under `releases/`: the two slots of an A/B image, and one for a package that is downgraded.
const KEPT_RELEASES: usize = 3;

/// The version alone would not do: two builds of one version may know different keys.
pub fn this_release() -> String {
    let schema = schemars::schema_for!(Config).to_value().to_string();
    format!("{}-{:.12x}", env!("CARGO_PKG_VERSION"), Sha256::digest(schema))
}

/// The folders to try: the release's own, and then the others, from the one that ran last.
pub fn candidates(state_dir: &Path, release: &str) -> Vec<PathBuf> {
    let mut records = records(state_dir);
    records.sort_by_key(|(_, record)| record.release != release);
    records.into_iter().map(|(folder, _)| folder).collect()
}

/// Saves the release's record, and removes those of releases that have not run for a long time.
pub fn save(state_dir: &Path, release: &str, record: LastGood, models: &Models) -> io::Result<()> {
    let first = state_dir.join(FOLDER);
    let records = records(state_dir);
    let folder = match records.iter().find(|(_, record)| record.release == release) {
        Some((own, _)) => own.clone(),
        None if first.join(RECORD).exists() => first.join(RELEASES).join(release),
        None => first.clone(),
    };
    let sequence = records.first().map_or(0, |(_, last)| last.sequence + u64::from(last.release != release));
    let first_record = records.iter().find(|(_, record)| record.release.is_empty()).map(|(_, record)| digest(record));
    LastGood { release: release.into(), sequence, first_record: first_record.unwrap_or_default(), ..record }
        .save(&folder, models)?;

    let others = records.iter().map(|(other, _)| other).filter(|other| **other != first && **other != folder);
    others.skip(KEPT_RELEASES - 1).try_for_each(fs::remove_dir_all)
}

/// Every record that can be read, from the one whose release ran last.
fn records(state_dir: &Path) -> Vec<(PathBuf, LastGood)> {
    let first = state_dir.join(FOLDER);
    let later = fs::read_dir(first.join(RELEASES)).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut records: Vec<_> =
        later.chain([first]).filter_map(|folder| LastGood::read(&folder).map(|record| (folder, record))).collect();
    records.sort_by_key(|(_, record)| Reverse(record.sequence));
    if let Some(index @ 1..) = records.iter().position(|(_, record)| record.release.is_empty())
        && records[0].1.first_record != digest(&records[index].1)
    {
        records[index].1.sequence = records[0].1.sequence + 1;
        records[..=index].rotate_right(1);
    }
    records
}

fn digest(record: &LastGood) -> String {
    format!("{:x}", Sha256::digest(serde_json::json!([record.text, record.models]).to_string()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(state_dir: &Path, release: &str) {
        let record = LastGood { text: format!("text of {release}"), ..LastGood::default() };
        save(state_dir, release, record, &Models::new()).unwrap();
    }

    fn texts(state_dir: &Path, release: &str) -> Vec<String> {
        candidates(state_dir, release).iter().map(|folder| LastGood::read(folder).unwrap().text).collect()
    }

    #[test]
    fn the_record_of_release_0_1_0_is_left_alone_and_is_a_new_releases_first_fallback() {
        let dir = tempfile::tempdir().unwrap();
        let file = dir.path().join("last-good/record.json");
        let old = r#"{"version":1,"config_file":"/etc/linewatch.toml","text":"old","models":{}}"#;
        fs::create_dir(dir.path().join("last-good")).unwrap();
        fs::write(&file, old).unwrap();
        assert_eq!(texts(dir.path(), "b"), ["old"]);

        run(dir.path(), "b");
        run(dir.path(), "c");
        assert_eq!(fs::read_to_string(&file).unwrap(), old);
        assert_eq!(texts(dir.path(), "b"), ["text of b", "text of c", "old"]);
        assert_eq!(texts(dir.path(), "d"), ["text of c", "text of b", "old"]);

        // Release 0.1.0 runs again, with a file that has been edited.
        fs::write(&file, old.replace("old", "edited")).unwrap();
        assert_eq!(texts(dir.path(), "d"), ["edited", "text of c", "text of b"]);
        run(dir.path(), "b");
        assert_eq!(texts(dir.path(), "d")[0], "text of b");
    }

    #[test]
    fn the_release_that_is_rolled_back_to_keeps_its_record_however_many_updates_fail() {
        let dir = tempfile::tempdir().unwrap();
        run(dir.path(), "first");
        for update in 0..10 {
            run(dir.path(), "stable");
            run(dir.path(), &format!("update {update}"));
            assert_eq!(texts(dir.path(), "stable")[0], "text of stable");
        }
        assert_eq!(
            texts(dir.path(), "first"),
            ["first", "update 9", "stable", "update 8"].map(|it| format!("text of {it}"))
        );
    }

    #[test]
    fn a_release_is_named_by_its_version_and_its_keys() {
        let name = this_release();
        let digest = name.strip_prefix(concat!(env!("CARGO_PKG_VERSION"), "-")).unwrap();
        assert_eq!(digest.len(), 12);
        assert_eq!(name, this_release());
    }
}
