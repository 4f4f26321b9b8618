//! The cache on disk.

use std::fs;

use coxa_compile::{Cache, Entry, Key};
use coxa_testkit::tempdir;

fn entry(code: &[u8]) -> Entry<u32> {
    Entry { label: "label".into(), metadata: 7, code: code.into() }
}

#[test]
fn a_damaged_entry_is_a_miss() {
    let folder = tempdir().unwrap();
    let (cache, key) = (Cache::at(Some(folder.path().into())), Key::of(1));
    cache.put(key, &entry(b"code"));
    assert_eq!((cache.get::<u32>(key), cache.get::<u32>(Key::of(2))), (Some(entry(b"code")), None));
    assert_eq!(cache.entries()[0].label, "label");

    let path = fs::read_dir(folder.path()).unwrap().next().unwrap().unwrap().path();
    let sound = fs::read(&path).unwrap();
    for index in 0..sound.len() {
        let mut flipped = sound.clone();
        flipped[index] ^= 1;
        for damaged in [&flipped[..], &sound[..index]] {
            fs::write(&path, damaged).unwrap();
            assert_eq!(cache.get::<u32>(key), None);
        }
    }
}

#[test]
fn trimming_and_clearing_leave_other_files_alone() {
    let folder = tempdir().unwrap();
    let (cache, notes) = (Cache::at(Some(folder.path().into())), folder.path().join("notes.code"));
    fs::write(&notes, "mine").unwrap();
    (0..5).for_each(|index| cache.put(Key::of(index), &entry(&[0; 1000])));
    cache.trim(3 * cache.entries()[0].bytes);
    assert_eq!(cache.entries().len(), 3);
    assert_eq!(cache.clear().unwrap(), 3);
    assert!(cache.entries().is_empty() && notes.exists());
}

#[test]
fn an_entry_under_another_keys_name_is_a_miss() {
    let folder = tempdir().unwrap();
    let cache = Cache::at(Some(folder.path().into()));
    (0..2).for_each(|index| cache.put(Key::of(index), &entry(&[index as u8])));
    let paths: Vec<_> = fs::read_dir(folder.path()).unwrap().map(|file| file.unwrap().path()).collect();
    fs::copy(&paths[0], &paths[1]).unwrap();
    assert_eq!((0..2).filter_map(|index| cache.get::<u32>(Key::of(index))).count(), 1);
}
