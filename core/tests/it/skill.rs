use sealpack_core::unit::skill;
use sealpack_core::{Draft, File, Unit};

use crate::support::files;

fn draft(text: &str) -> Result<Draft, String> {
    Draft::read(files(&[("SKILL.md", text)]), "folder").map_err(|error| error.to_string())
}

#[test]
fn frontmatter_is_read_as_agents_read_it() {
    for (text, description) in [
        ("\u{feff}---\r\nname: pdf\r\ndescription: Fills forms\r\n---\r\nBody", "Fills forms"),
        ("\n--- \nname: pdf\ndescription: Fills forms\n---", "Fills forms"),
        ("---\nname: pdf\ndescription: >-\n  Fills\n  forms\n---\n", "Fills forms"),
        ("---\nname: 'pdf'\ndescription: |\n  Before\n  ---\n  after\n---\n", "Before\n---\nafter"),
        ("---\nname: pdf\ndescription: One --- two\n---\n", "One --- two"),
        ("---\nname: pdf # short\ndescription: Use when: tests fail\n---\n", "Use when: tests fail"),
        ("---\r\nname: pdf\r\ndescription: Use when: tests\r\n  fail\r\n---\r\n", "Use when: tests fail"),
        (
            "---\nname: pdf\nargument-hint: [file] [mode]\ntags:\n- a\ndescription: \"Quoted: fine\"\n---\n",
            "Quoted: fine",
        ),
        ("---\nname: pdf\ndescription: \"Quoted\" and more\n---\n", "\"Quoted\" and more"),
        ("---\nname: pdf\ndescription: **Bold** start\n---\n", "**Bold** start"),
        ("---\nname: pdf\ndescription: 处理文档 👩‍💻 می\u{200c}شود\n---\n", "处理文档 👩‍💻 می\u{200c}شود"),
        ("---\n{name: pdf, description: no}\n---\n", "no"),
    ] {
        let draft = draft(text).unwrap_or_else(|error| panic!("{text:?}: {error}"));
        assert_eq!((draft.name().as_str(), draft.about().description.as_str()), ("pdf", description));
    }
}

#[test]
fn what_agents_would_skip_or_disagree_on_is_refused_with_its_cause() {
    for (text, reason) in [
        ("# Title\n", "must start with a `---` line"),
        ("---\nname: pdf\ndescription: x\n", "no closing"),
        ("---\nname: pdf\n---\n", "no `description`"),
        ("---\n---\n", "no `description`"),
        ("---\nname: pdf\ndescription: x\nname: other\n---\n", "line 4: the key `name` is given twice"),
        ("---\nname: pdf\ndescription: x\nnot yaml\n---\n", "line 4"),
        ("---\nname: pdf\ndescription: x\nmetadata:\n  a: b\n c: d\n---\n", "line 4"),
    ] {
        let error = draft(text).unwrap_err();
        assert!(error.contains(reason), "{text:?}: {error}");
    }
    let utf16 = [("SKILL.md".parse().unwrap(), File::new(&b"\xff\xfe-\0-\0-\0"[..]))];
    assert!(Draft::read(utf16.into_iter().collect(), "a").unwrap_err().to_string().contains("save it as UTF-8"));
    assert!(Draft::read(files(&[("skill.md", "")]), "a").unwrap_err().to_string().contains("rename `skill.md`"));
}

#[test]
fn versions_keep_their_digits() {
    for (line, version) in [
        ("version: 1.10", "1.10.0"),
        ("version: v2", "2.0.0"),
        ("metadata:\n  version: 1.20", "1.20.0"),
        ("version: '0.3.1'", "0.3.1"),
    ] {
        let draft = draft(&format!("---\nname: pdf\ndescription: x\n{line}\n---\n")).unwrap();
        assert_eq!(draft.about().version.as_ref().unwrap().to_string(), version);
    }
}

#[test]
fn oddities_are_warnings() {
    let odd =
        draft(&format!("---\nname: pdf\ndescription: {}\ntags: [a]\nversion: soon\n---\n", "x".repeat(1025))).unwrap();
    let warnings = odd.about().warnings.join("\n");
    for expected in ["over 1,024", "tags", "\"soon\"", "the folder is `folder`"] {
        assert!(warnings.contains(expected), "{warnings}");
    }
    assert_eq!(draft("---\nname: PDF Tools\ndescription: x\n---\n").unwrap().name().as_str(), "folder");
}

#[test]
fn renaming_changes_one_entry_and_can_be_undone() {
    for entry in ["name: pdf", "name:   \"pdf\"  # ours", "name: >-\r\n  pdf"] {
        let text = format!("---\r\n{entry}\r\ndescription: name: x\r\n---\r\nname: pdf\r\n");
        let renamed = skill::renamed(text.as_bytes(), &"forms".parse().unwrap()).unwrap();
        assert_eq!(renamed, text.replacen(entry, "name: forms", 1));
        let line = skill::name_line(text.as_bytes()).unwrap().unwrap();
        assert_eq!(skill::with_name_line(renamed.as_bytes(), line).unwrap(), text);
    }
}

#[test]
fn an_identity_must_agree_with_the_files() {
    let unit = draft("---\nname: pdf\ndescription: x\n---\n")
        .unwrap()
        .pack(&"acme".parse().unwrap(), &"1.0.0".parse().unwrap())
        .unwrap();
    let descriptor = str::from_utf8(unit.files().get("sealpack.json").unwrap().bytes()).unwrap();
    for (from, to, reason) in [
        ("acme/pdf", "acme/other", "`SKILL.md` says `pdf`"),
        ("\"skill\"", "\"mcp\"", "the files make a `skill`"),
        ("[]", "[\"run.sh\"]", "`run.sh` is missing"),
        ("\"format\": 1", "\"format\": 2", "needs a newer Sealpack"),
        ("\"format\": 1", "\"format\": 1, \"name\": \"acme/other\"", "duplicate field"),
    ] {
        let mut files = unit.files().clone();
        files.insert("sealpack.json".parse().unwrap(), File::new(descriptor.replace(from, to)));
        let error = Unit::read(files).unwrap_err().to_string();
        assert!(error.contains(reason), "{error}");
    }
}

#[test]
fn an_authors_own_file_named_signature_is_not_dropped() {
    let skill = ("SKILL.md", "---\nname: pdf\ndescription: x\n---\n");
    assert!(
        Draft::read(files(&[skill, ("SIGNATURE", "Kind regards")]), "pdf")
            .unwrap_err()
            .to_string()
            .contains("rename yours")
    );
    let draft = Draft::read(files(&[skill, ("signature", "Kind regards")]), "pdf").unwrap();
    assert!(draft.pack(&"acme".parse().unwrap(), &"1.0.0".parse().unwrap()).is_err());
}
