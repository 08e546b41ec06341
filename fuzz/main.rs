//! One target for each parser, chosen by `PARSER`. Each must not panic, and must agree with its writer.

#![no_main]

use std::sync::LazyLock;

use sealpack::stored::trust::Anchor;
use sealpack_core::log::{Log, UnverifiedHead, bundle};
use sealpack_core::unit::skill;
use sealpack_core::verify::UnverifiedSignature;
use sealpack_core::{Draft, File, Files, Limits, archive};

static PARSER: LazyLock<fn(&[u8])> = LazyLock::new(|| match std::env::var("PARSER").as_deref() {
    Ok("archive") => read_archive,
    Ok("signature") => read_signature,
    Ok("note") => read_note,
    Ok("entries") => read_entries,
    Ok("frontmatter") => read_frontmatter,
    Ok("anchor") => read_anchor,
    other => panic!("no such parser: {other:?}"),
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| PARSER(bytes));

fn read_archive(bytes: &[u8]) {
    if let Ok(files) = archive::read(bytes, &Limits::default()) {
        let _ = files.check_portable();
        assert_eq!(archive::read(&archive::write_quickly(&files).unwrap(), &Limits::default()).unwrap(), files);
    }
}

fn read_signature(bytes: &[u8]) {
    if let Ok(UnverifiedSignature { signer, signature }) = UnverifiedSignature::read(&one("SIGNATURE", bytes)) {
        let text: Vec<_> = bytes.iter().copied().filter(|byte| !byte.is_ascii_whitespace()).collect();
        assert_eq!(text, format!("{signer}{signature}").into_bytes());
    }
}

fn read_note(bytes: &[u8]) {
    static SAMPLE: LazyLock<(Log, UnverifiedHead)> = LazyLock::new(|| {
        let log = replay(&bundle::decode(include_bytes!("../tests/data/format-1/log/entries")).unwrap()).unwrap();
        (log, UnverifiedHead::parse(include_bytes!("../tests/data/format-1/log/checkpoint")).unwrap())
    });
    if let Ok(head) = UnverifiedHead::parse(bytes).and_then(|head| head.verify(&SAMPLE.0)) {
        assert_eq!(head.checkpoint(), SAMPLE.1.checkpoint);
    }
}

fn read_entries(bytes: &[u8]) {
    let Ok(entries) = bundle::decode(bytes) else { return };
    assert_eq!(bundle::encode(&entries), bytes);
    if let Some(log) = replay(&entries) {
        log.units()
            .filter_map(|name| log.resolve(name, None))
            .for_each(|release| assert!(log.status(release).resolves()));
    }
}

fn read_frontmatter(bytes: &[u8]) {
    let name = "other".parse().unwrap();
    if Draft::read(one("SKILL.md", bytes), "folder").is_ok()
        && let (Ok(renamed), Ok(Some(line))) = (skill::renamed(bytes, &name), skill::name_line(bytes))
    {
        assert_eq!(skill::with_name_line(renamed.as_bytes(), line).unwrap().as_bytes(), bytes);
        assert_eq!(Draft::read(one("SKILL.md", renamed.as_bytes()), "folder").unwrap().name(), &name);
    }
}

fn read_anchor(bytes: &[u8]) {
    if let Ok(anchor) = String::from_utf8_lossy(bytes).parse::<Anchor>() {
        assert_eq!(anchor.to_string().parse::<Anchor>().unwrap(), anchor);
        assert_eq!(anchor.registry.join("v1/ns").origin(), anchor.registry.as_url().origin());
    }
}

/// Passes over invalid entries, so that later ones are still reached.
fn replay(entries: &[&[u8]]) -> Option<Log> {
    let mut log = Log::start(entries.first()?).ok()?;
    entries[1..].iter().for_each(|entry| drop(log.append(entry)));
    Some(log)
}

fn one(path: &str, bytes: &[u8]) -> Files {
    [(path.parse().unwrap(), File::new(bytes.to_vec()))].into_iter().collect()
}
