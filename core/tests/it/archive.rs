//! Archives are built by hand here, so that each can break exactly one rule.

use std::io::Write;

use proptest::prelude::*;
use sealpack_core::{File, Files, Limits, archive};

use crate::support::{files, seeded};

#[derive(Clone)]
struct Entry {
    name: Vec<u8>,
    local_name: Option<Vec<u8>>,
    data: Vec<u8>,
    size: u32,
    crc: u32,
    method: u16,
    flags: u16,
    mode: u32,
    extra: Vec<u8>,
    listed: bool,
    /// Bytes between this entry and the next.
    after: Vec<u8>,
}

fn stored(name: impl AsRef<[u8]>, data: &[u8]) -> Entry {
    let (name, size, crc) = (name.as_ref().to_vec(), data.len() as u32, crc32fast::hash(data));
    Entry {
        name,
        local_name: None,
        data: data.to_vec(),
        size,
        crc,
        method: 0,
        flags: 0,
        mode: 0o100_644,
        extra: vec![],
        listed: true,
        after: vec![],
    }
}

fn deflated(name: &str, data: &[u8]) -> Entry {
    let mut encoder = flate2::write::DeflateEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(data).unwrap();
    Entry { data: encoder.finish().unwrap(), method: 8, ..stored(name, data) }
}

fn zip_after(prefix: &[u8], entries: &[Entry], comment: &[u8]) -> Vec<u8> {
    let short = |number: usize| (number as u16).to_le_bytes();
    let long = |number: usize| (number as u32).to_le_bytes();
    let (mut bytes, mut directory) = (prefix.to_vec(), Vec::new());
    for entry in entries {
        let fixed = [&[20, 0][..], &entry.flags.to_le_bytes(), &entry.method.to_le_bytes(), &[0, 0, 0x21, 0]].concat();
        let sums = [entry.crc.to_le_bytes(), long(entry.data.len()), entry.size.to_le_bytes()].concat();
        let (local_name, is_streamed) = (entry.local_name.as_ref().unwrap_or(&entry.name), entry.flags & 8 != 0);
        if entry.listed {
            let lengths = [short(entry.name.len()), short(entry.extra.len()), [0; 2], [0; 2], [0; 2]].concat();
            let place = [(entry.mode << 16).to_le_bytes(), long(bytes.len())].concat();
            directory.extend(
                [b"PK\x01\x02\x14\x03", &fixed[..], &sums, &lengths, &place, &entry.name, &entry.extra].concat(),
            );
        }
        let (local_sums, descriptor) =
            if is_streamed { (vec![0; 12], [b"PK\x07\x08", &sums[..]].concat()) } else { (sums, vec![]) };
        let lengths = [short(local_name.len()), short(entry.extra.len())].concat();
        bytes.extend(
            [
                b"PK\x03\x04",
                &fixed[..],
                &local_sums,
                &lengths,
                local_name,
                &entry.extra,
                &entry.data,
                &descriptor,
                &entry.after,
            ]
            .concat(),
        );
    }
    let count = short(entries.iter().filter(|entry| entry.listed).count());
    let end = [
        &b"PK\x05\x06\0\0\0\0"[..],
        &count,
        &count,
        &long(directory.len()),
        &long(bytes.len()),
        &short(comment.len()),
        comment,
    ]
    .concat();
    [bytes, directory, end].concat()
}

fn zip(entries: &[Entry]) -> Vec<u8> {
    zip_after(b"", entries, b"")
}

#[track_caller]
fn refused(bytes: &[u8], reason: &str) {
    let error = archive::read(bytes, &Limits::default()).expect_err(reason).to_string();
    assert!(error.contains(reason), "{error:?} lacks {reason:?}");
}

#[test]
fn what_ordinary_tools_write_is_read() {
    let entries = [
        Entry { mode: 0o040_755, ..stored("docs/", b"") },
        // Debian's `zip` leaves the UTF-8 flag clear, and macOS writes sizes after the data.
        stored("docs/café.md", b"one"),
        Entry { flags: 8, ..deflated("b", b"two") },
        Entry { mode: 0, ..deflated("empty", b"") },
    ];
    let read = archive::read(&zip_after(b"", &entries, b"a commit id"), &Limits::default()).unwrap();
    assert_eq!(read, files(&[("docs/café.md", "one"), ("b", "two"), ("empty", "")]));
}

#[test]
fn ambiguous_layouts_are_refused() {
    let (a, b) = (stored("a", b"one"), stored("b", b"two"));
    let plain = zip(std::slice::from_ref(&a));
    refused(b"not a zip", "not a sound zip");
    refused(&plain[..plain.len() - 1], "not a sound zip");
    refused(&zip(&[a.clone(), stored("a", b"two")]), "names a file twice");
    refused(&zip(&[a.clone(), Entry { listed: false, ..b.clone() }]), "missing from central directory");
    refused(&zip(&[Entry { local_name: Some(b"z".to_vec()), ..a.clone() }]), "inconsisten");
    refused(&zip(&[Entry { after: b"hidden".to_vec(), ..a.clone() }, b]), "belong to no entry");
    refused(&zip_after(b"#!/bin/sh\n", std::slice::from_ref(&a), b""), "belong to no entry, at offset 0");
    refused(&[b"#!/bin/sh\n", &plain[..]].concat(), "belong to no entry, at offset 0");
    refused(&[&plain[..], b"trailer"].concat(), "belong to no entry");
    refused(&[&plain[..], &plain].concat(), "archive");
    refused(&zip_after(b"", &[a], b"PK\x05\x06 hides here"), "belong to no entry");
}

#[test]
fn a_second_name_in_an_extra_field_is_refused() {
    let extra = [&[0x75, 0x70, 13, 0, 1][..], &crc32fast::hash(b"notes.md").to_le_bytes(), b"SKILL.md"].concat();
    refused(&zip(&[Entry { extra, ..stored("notes.md", b"") }]), "two different names");
}

#[test]
fn unsafe_paths_are_refused() {
    for (name, reason) in [
        (&b"/etc/passwd"[..], "is absolute"),
        (b"C:/x", "is absolute"),
        (b"../x", "`..` part"),
        (b"a/../../x", "`..` part"),
        (b"./x", "`..` part"),
        (b"a//x", "empty"),
        (b"a\\x", "backslash"),
        (b"a\nx", "control character"),
        (b"a\0x", "control character"),
        (b"caf\xe9", "not UTF-8"),
        (&[b'a'; 1025], "longer than"),
    ] {
        refused(&zip(&[stored(name, b"")]), reason);
    }
}

#[test]
fn entries_other_than_plain_files_are_refused() {
    refused(&zip(&[Entry { mode: 0o120_777, ..stored("link", b"/etc/passwd") }]), "link or a special file");
    refused(&zip(&[Entry { mode: 0o010_644, ..stored("fifo", b"") }]), "link or a special file");
    refused(&zip(&[Entry { mode: 0o040_755, ..stored("folder", b"") }]), "link or a special file");
    refused(&zip(&[Entry { flags: 1, ..deflated("secret", b"some longer text here") }]), "encrypted");
    refused(&zip(&[Entry { method: 12, ..stored("a", b"x") }]), "neither stored nor deflated");
}

#[test]
fn content_must_be_what_the_directory_says() {
    let good = deflated("a", &[7; 1000]);
    for entry in [
        Entry { crc: 1, ..good.clone() },
        Entry { size: 10, ..good.clone() },
        Entry { size: 1001, ..good.clone() },
        Entry { data: [&good.data[..], b"hidden"].concat(), ..good.clone() },
        Entry { data: good.data[..3].to_vec(), ..good },
        stored("folder/", b"hidden"),
    ] {
        refused(&zip(&[entry]), "does not match its stated size");
    }
}

#[test]
fn limits_are_applied_before_anything_is_inflated() {
    let claiming = |name: String, mib: u32| Entry { size: mib << 20, ..deflated(&name, b"") };
    refused(&zip(&[claiming("big".into(), 26)]), "limit of 25 MiB");
    refused(&zip(&(0..5).map(|n| claiming(n.to_string(), 21)).collect::<Vec<_>>()), "limit of 100 MiB");
    refused(&zip(&(0..10_001).map(|n| stored(n.to_string(), b"")).collect::<Vec<_>>()), "limit of 10000 files");
    refused(&vec![0; (50 << 20) + 1], "limit of 50 MiB");
}

#[test]
fn names_that_some_disk_would_merge_or_reject_are_not_portable() {
    for (paths, reason) in [
        (&["SKILL.md", "skill.md"][..], "would be one"),
        (&["Docs/a", "docs/b"], "would be one"),
        (&["caf\u{e9}", "cafe\u{301}"], "would be one"),
        (&["straße", "STRASSE"], "would be one"),
        (&["ab", "a\u{200c}b"], "would be one"),
        (&["a", "a/b"], "would be one"),
        (&["nul.txt"], "Windows"),
        (&["docs/COM1"], "Windows"),
        (&["what?"], "Windows"),
        (&["notes."], "Windows"),
        (&["ab:stream"], "Windows"),
        (&["sub/.Git/config"], "git repository"),
    ] {
        let set: Vec<_> = paths.iter().map(|path| (*path, "")).collect();
        let error = files(&set).check_portable().expect_err(reason).to_string();
        assert!(error.contains(reason), "{paths:?}: {error}");
    }
    files(&[("a/b", ""), ("a/c", ""), ("b/a", ""), ("console", ""), (".gitignore", "")]).check_portable().unwrap();
}

fn any_files() -> impl Strategy<Value = Files> {
    let file = (prop::collection::vec(any::<u8>(), 0..300), any::<bool>());
    prop::collection::btree_map("[a-cé空 _-]{1,3}(/[a-c]{1,2}){0,2}", file, 1..8).prop_map(|entries| {
        let file = |(path, (bytes, executable)): (String, (Vec<u8>, bool))| {
            (path.parse().unwrap(), File::new(bytes).with_executable(executable))
        };
        entries.into_iter().map(file).collect()
    })
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn packing_is_reproducible_and_loses_nothing(files in any_files()) {
        let bytes = archive::write(&files).unwrap();
        let read = archive::read(&bytes, &Limits::default()).unwrap();
        prop_assert_eq!(&archive::write(&read).unwrap(), &bytes);
        prop_assert_eq!(&archive::read(&archive::write_quickly(&files).unwrap(), &Limits::default()).unwrap(), &files);
        prop_assert_eq!(read, files);
    }

    #[test]
    fn a_changed_byte_is_refused_or_changes_no_content(files in any_files(), at: prop::sample::Index, flip in 1..=255u8) {
        let mut bytes = archive::write(&files).unwrap();
        *at.get_mut(&mut bytes) ^= flip;
        if let Ok(read) = archive::read(&bytes, &Limits::default()) {
            prop_assert_eq!(read.digest(), files.digest());
        }
    }

    #[test]
    fn digests_are_equal_exactly_when_paths_and_contents_are(a in any_files(), b in any_files(), at: prop::sample::Index) {
        let contents = |files: &Files| files.iter().map(|(path, file)| (path.clone(), file.bytes().to_vec())).collect::<Vec<_>>();
        prop_assert_eq!(a.digest() == b.digest(), contents(&a) == contents(&b));

        let (path, bytes) = at.get(&contents(&a)).clone();
        let (mut edited, mut renamed, mut signed) = (a.clone(), a.clone(), a.clone());
        edited.insert(path.clone(), File::new([&bytes[..], b"\n"].concat()));
        renamed.remove(path.as_str());
        renamed.insert(format!("{path}z").parse().unwrap(), File::new(bytes));
        signed.insert("SIGNATURE".parse().unwrap(), File::new("anything"));
        prop_assert!(edited.digest() != a.digest() && renamed.digest() != a.digest() && signed.digest() == a.digest());
    }
}
