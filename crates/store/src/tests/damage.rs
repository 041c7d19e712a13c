//! Damage costs only what is damaged.

use std::ops::RangeInclusive;

use super::*;
use crate::disk::{COUNTERS, META};

/// The events of the tests' size that fit one row.
const EVENTS_IN_A_ROW: usize = 20;

fn edit_outbox(folder: &TempDir, edit: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut file = fs::read(folder.path().join(disk::FILE)).unwrap();
    edit(&mut file);
    fs::write(folder.path().join(disk::FILE), &file).unwrap();
    file
}

/// Flips a bit wherever the file has this text, since freed pages may have it too.
fn spoil(file: &mut [u8], text: &str) {
    let places: Vec<_> = (0..file.len()).filter(|&index| file[index..].starts_with(text.as_bytes())).collect();
    assert!(!places.is_empty());
    places.into_iter().for_each(|index| file[index + 1] ^= 1);
}

fn copy_of(folder: &TempDir) -> TempDir {
    let copy = tempdir().unwrap();
    for entry in fs::read_dir(folder).unwrap().flatten() {
        fs::copy(entry.path(), copy.path().join(entry.file_name())).unwrap();
    }
    copy
}

/// Checks that each of the crossings `waiting` was delivered or reported lost, once, and gives how many were lost.
#[track_caller]
fn count_lost(events: &[Event], waiting: RangeInclusive<u64>) -> usize {
    let mut delivered = Vec::new();
    let mut lost = Vec::new();
    for event in events {
        match &event.what.kind {
            EventKind::LineCrossed { .. } => delivered.push(event.seq),
            EventKind::EventsLost { first_seq: Some(first), last_seq: Some(last), .. } => lost.extend(*first..=*last),
            _ => {}
        }
    }
    assert!(delivered.is_sorted());
    let mut accounted = [delivered, lost.clone()].concat();
    accounted.sort_unstable();
    assert_eq!(accounted, Vec::from_iter(waiting));
    lost.len()
}

#[test]
fn totals_survive_each_of_45_random_bit_flips() {
    let stopped = tempdir().unwrap();
    let rig = Rig::open(&stopped, 10);
    (0..10).for_each(|_| rig.count(30));
    rig.deliver(100);
    let crashed = copy_of(&stopped);
    drop(rig);
    for (seed, sound) in [(1, stopped), (2, crashed)] {
        let mut random = fastrand::Rng::with_seed(seed);
        let bytes = fs::read(sound.path().join(disk::FILE)).unwrap();
        let is_event_text = |index: usize| bytes[index..].iter().take(40).all(u8::is_ascii_graphic);
        let used: Vec<_> = (0..bytes.len()).filter(|&index| bytes[index] != 0).collect();
        let structure: Vec<_> = used.iter().copied().filter(|&index| !is_event_text(index)).collect();
        let mut noticed = 0;
        let mut most_lost = 0;
        for flip in 0..45 {
            // Most of the file is the text of events, so two flips in three are aimed at the rest.
            let places = [&used[..], &structure[..], &structure[..100]][flip % 3];
            let folder = copy_of(&sound);
            edit_outbox(&folder, |file| file[places[random.usize(..places.len())]] ^= 1 << random.u8(..8));
            let rig = Rig::open(&folder, 10);
            assert_eq!(rig.total(), 300, "seed {seed}, flip {flip}");
            let lost = count_lost(&rig.deliver(usize::MAX), 101..=300);
            let has_problem = rig.store.health().problem.is_some();
            assert!(lost <= EVENTS_IN_A_ROW && (lost == 0 || has_problem), "seed {seed}, flip {flip}: {lost} lost");
            noticed += usize::from(has_problem);
            most_lost = most_lost.max(lost);
        }
        println!("seed {seed}: {noticed} of 45 flips hit data in use, and the worst cost {most_lost} events");
        assert!(noticed >= 10);
    }
}

#[test]
fn a_damaged_file_is_set_aside_untouched_and_what_is_sound_is_kept() {
    type Damage = fn(&mut Vec<u8>);
    let damages: [(Damage, RangeInclusive<usize>); 6] = [
        (|file| file.clear(), 200..=200),
        (|file| file.truncate(file.len() / 2), 0..=200),
        (|file| file.fill(0x5a), 200..=200),
        (|file| file[4096..].fill(0xff), 200..=200),
        (|file| file[..4096].fill(0), 0..=0),
        (|file| spoil(file, r#""seq":100,"#), 1..=EVENTS_IN_A_ROW),
    ];
    for (index, (damage, cost)) in damages.into_iter().enumerate() {
        let folder = tempdir().unwrap();
        let rig = Rig::open(&folder, 10);
        rig.count(200);
        let old_epoch = rig.store.health().epoch;
        drop(rig);
        let file = edit_outbox(&folder, damage);

        let rig = Rig::open(&folder, 10);
        let name = rig.store.health().set_aside.unwrap_or_else(|| panic!("damage {index} went unnoticed"));
        assert!(fs::read(folder.path().join(&name)).unwrap() == file);
        assert!(rig.store.health().problem.unwrap().contains(&name));
        drop(rig);

        let rig = Rig::open(&folder, 10);
        assert_eq!((rig.total(), rig.store.health().problem), (200, None), "damage {index}");
        let events = rig.deliver(usize::MAX);
        assert!(cost.contains(&count_lost(&events, 1..=200)), "damage {index}");
        let notice = events.iter().find(|event| matches!(event.what.kind, EventKind::StoreReplaced { .. })).unwrap();
        assert!(matches!(&notice.what.kind, EventKind::StoreReplaced { set_aside_as, .. } if *set_aside_as == name));
        assert_ne!(notice.epoch, old_epoch);
    }
}

#[test]
fn damage_while_running_costs_one_row() {
    let folder = tempdir().unwrap();
    let rig = Rig::open(&folder, 10);
    // The event is past what is read ahead, and out of the cache.
    (0..3).for_each(|_| rig.count(7000));
    edit_outbox(&folder, |file| spoil(file, r#""seq":6900,"#));
    assert!((1..=EVENTS_IN_A_ROW).contains(&count_lost(&rig.deliver(usize::MAX), 1..=21_000)));
    assert!(rig.store.health().problem.is_some());
    drop(rig);
    assert_eq!(Rig::open(&folder, 10).total(), 21_000);
}

#[test]
fn totals_outlive_the_outbox_or_the_copies() {
    for lost in [&[disk::FILE][..], &copy::FILES, &copy::FILES[..1], &copy::FILES[1..]] {
        let folder = tempdir().unwrap();
        Rig::open(&folder, 10).count(50);
        lost.iter().for_each(|name| fs::remove_file(folder.path().join(name)).unwrap());
        let rig = Rig::open(&folder, 10);
        assert_eq!(rig.total(), 50);
        assert_eq!(count_lost(&rig.deliver(usize::MAX), 1..=50), if lost == [disk::FILE] { 50 } else { 0 });
    }
}

/// Changes the file as a release does that knows nothing of the copy, and whose events have all been delivered.
fn go_on_without_a_copy(folder: &TempDir, total: u64) {
    let database = redb::Database::open(folder.path().join(disk::FILE)).unwrap();
    let transaction = database.begin_write().unwrap();
    {
        let mut meta = transaction.open_table(META).unwrap();
        let text = redb::ReadableTable::get(&meta, "ledger").unwrap().unwrap().value().to_owned();
        let mut ledger: ledger::Ledger = serde_json::from_str(&text).unwrap();
        ledger.last_seq += 100;
        ledger.gone = ledger.last_seq;
        ledger.bytes += 20_000;
        meta.insert("ledger", serde_json::to_string(&ledger).unwrap().as_str()).unwrap();
        let key = r#"{"camera":"belt","rule":"exit","label":"gear","tally":"forward"}"#;
        transaction.open_table(COUNTERS).unwrap().insert(key, total).unwrap();
    }
    transaction.commit().unwrap();
}

#[test]
fn the_copy_does_not_bring_back_totals_that_an_earlier_release_has_reset_or_raised() {
    for total in [3, 150] {
        let folder = tempdir().unwrap();
        Rig::open(&folder, 10).count(50);
        go_on_without_a_copy(&folder, total);
        let [spoiled, headless] = [copy_of(&folder), copy_of(&folder)];
        assert_eq!(Rig::open(&folder, 10).total(), total);

        edit_outbox(&spoiled, |file| spoil(file, r#""seq":20,"#));
        assert_eq!(Rig::open(&spoiled, 10).total(), total);

        edit_outbox(&headless, |file| file[..4096].fill(0));
        assert_eq!(Rig::open(&headless, 10).total(), 0);
    }
}

#[test]
fn a_damaged_outbox_of_an_earlier_release_keeps_its_totals() {
    let folder = tempdir().unwrap();
    let rig = Rig::open(&folder, 10);
    rig.count(100);
    rig.deliver(60);
    drop(rig);
    copy::FILES.iter().for_each(|name| fs::remove_file(folder.path().join(name)).unwrap());
    edit_outbox(&folder, |file| spoil(file, r#""seq":90,"#));
    let rig = Rig::open(&folder, 10);
    assert_eq!(rig.total(), 100);
    assert!(count_lost(&rig.deliver(usize::MAX), 61..=100) <= EVENTS_IN_A_ROW);
}
