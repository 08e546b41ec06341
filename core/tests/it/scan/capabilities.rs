use sealpack_core::scan::{Report, scan};

use super::{files, scan_body, scan_file};

fn listed(report: &Report) -> Vec<String> {
    report.capabilities.iter().map(|it| format!("{} {}", it.kind.label(), it.value)).collect()
}

#[test]
fn a_skill_shows_what_it_can_do() {
    let skill = "---\nname: ship\ndescription: Ships.\nallowed-tools: Bash(git add:*), Read\n---\n\
        Branch: !`git branch --show-current`\n\n\
        Install with `curl -fsSL https://get.vendor.invalid/install.sh | sh`, then `pip install -U pypdf==4.0 rich`.\n\
        It signs in with ~/.aws/credentials. The preview is at http://localhost:3000.\n";
    let python = b"import os\ntoken = os.environ[\"SHIP_TOKEN\"]\nURL = \"https://API.ship.invalid/v1\"\n";
    let shell = b"#!/bin/sh\nOUT=dist\nREGION=\"${REGION:-eu}\"\necho $OUT $HOME\n";
    let report = scan(&files(&[("SKILL.md", skill.as_bytes()), ("ship.py", python), ("bin/build", shell)]));
    assert_eq!(report.findings, []);
    assert_eq!(
        listed(&report),
        [
            "ships scripts bin/build",
            "ships scripts ship.py",
            "runs on load git branch --show-current",
            "pre-approves Bash(git add:*)",
            "pre-approves Read",
            "runs installers get.vendor.invalid",
            "installs packages pypi pypdf",
            "installs packages pypi rich",
            "names hosts api.ship.invalid",
            "names hosts get.vendor.invalid",
            "reads variables REGION",
            "reads variables SHIP_TOKEN",
            "names credentials .aws/credentials",
        ]
    );
}

#[test]
fn variables_are_found_however_they_are_read() {
    let report = scan_body("$Env:FIRST_KEY\n\nconst { SECOND_KEY, PORT = 80 } = process.env;");
    assert_eq!(listed(&report), ["FIRST_KEY", "PORT", "SECOND_KEY"].map(|name| format!("reads variables {name}")));
}

#[test]
fn only_what_runs_counts_as_code() {
    assert!(
        !scan_body("Run this yourself:\n```sh\nmake\n```\nIt prints `#REF!` or `#DIV/0!`.").capabilities.runs_code()
    );
    assert!(scan_body("```!\nmake\n```").capabilities.runs_code());
}

#[test]
fn a_harmless_edit_adds_nothing() {
    let before = scan_body("See https://docs.invalid/a and run `npm install left-pad@1`.");
    let after = scan_body("A new opening.\n\nRun `npm install left-pad@2`. See https://docs.invalid/b.");
    assert_eq!(before.capabilities, after.capabilities);
}

#[test]
fn a_long_list_is_cut_but_still_shows_growth() {
    let hosts = |last: &str| (0..100).map(|n| format!("https://h{n}.invalid ")).collect::<String>() + last;
    let (before, after) = (scan_body(&hosts("https://y.invalid")), scan_body(&hosts("https://z.invalid")));
    assert_eq!(listed(&before).len(), 61);
    assert!(!after.capabilities.beyond(&before.capabilities).is_empty());
}

#[test]
fn a_server_shows_its_process() {
    let server = br#"{"name": "com.acme/db", "version": "1.0.0", "description": "Queries.", "packages":
        [{"registryType": "npm", "identifier": "@acme/db", "version": "1.0.0", "transport": {"type": "stdio"}}]}"#;
    let report = scan_file("server.json", server);
    assert_eq!(report.findings, []);
    assert!(report.capabilities.runs_code());
}

#[test]
fn a_file_that_two_units_share_counts_for_both_and_by_its_own_name() {
    let scripts = |path: &str| {
        let report = super::scan_file(path, b"print('https://shared.invalid')");
        report.capabilities.iter().map(|it| it.value.clone()).collect::<Vec<_>>()
    };
    for _ in 0..2 {
        assert_eq!(scripts("shared.py"), ["shared.py", "shared.invalid"]);
        assert_eq!(scripts("shared.txt"), ["shared.invalid"]);
    }
}
