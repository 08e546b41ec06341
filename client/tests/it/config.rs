//! Editing agents' settings in place.

use std::collections::BTreeMap;
use std::path::Path;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use sealpack::agents::{Agents, Config, Place, Undo};
use serde_json::{Value, json};

type Changes = BTreeMap<String, Option<Value>>;

fn config(agent: &str) -> Config {
    static AGENTS: std::sync::LazyLock<Agents> = std::sync::LazyLock::new(|| Agents::load(&[]).unwrap());
    AGENTS.get(agent).unwrap().mcp_config(Place::Project(Path::new("project"))).unwrap()
}

fn set(name: &str, entry: Value) -> Changes {
    [(name.to_owned(), Some(entry))].into()
}

fn remove(name: &str) -> Changes {
    [(name.to_owned(), None)].into()
}

fn added(agent: &str, text: Option<&str>) -> String {
    config(agent).edit(text, &set("db", json!({"url": "u"})), &mut Undo::default()).unwrap().unwrap()
}

fn is_subsequence(part: &str, whole: &str) -> bool {
    let mut whole = whole.chars();
    part.chars().all(|wanted| whole.any(|found| found == wanted))
}

/// Plays batches of changes to four entries, then removes what is left, and expects the original back.
fn round_trip(agent: &str, original: Option<&str>, batches: &[Vec<(usize, Option<u8>)>]) {
    let names = ["a", "b-2", "c.d", "z"];
    let (config, mut undo, mut text) = (config(agent), Undo::default(), original.map(str::to_owned));
    let mut expected = config.entries(original).unwrap();
    let last = (0..4).map(|index| vec![((index + batches.len()) % 4, None)]);
    for batch in batches.iter().cloned().chain(last) {
        let entry = |name, n| json!({"name": name, "args": ["\"\\ é // # ,}", n], "env": {"K.1": "v"}});
        let changes: Changes =
            batch.iter().map(|(at, n)| (names[*at].to_owned(), n.map(|n| entry(names[*at], n)))).collect();
        text = config
            .edit(text.as_deref(), &changes, &mut undo)
            .unwrap_or_else(|error| panic!("{error}: {text:?} {changes:?}"));
        expected.retain(|name, _| !changes.contains_key(name));
        expected.extend(changes.into_iter().filter_map(|(name, entry)| Some((name, entry?))));
        assert_eq!(config.entries(text.as_deref()).unwrap(), expected);
        let visible = original.unwrap_or_default().replace([' ', '\t'], "");
        assert!(is_subsequence(&visible, text.as_deref().unwrap_or_default()), "{original:?} became {text:?}");
        assert!(json!(undo)["blank"].as_str().is_none_or(|blank| blank.trim().is_empty()), "{undo:?}");
    }
    assert_eq!(text.as_deref(), original);
}

fn batches() -> impl Strategy<Value = Vec<Vec<(usize, Option<u8>)>>> {
    prop::collection::vec(prop::collection::vec((0..4usize, prop::option::weighted(0.7, 0..2u8)), 1..4), 1..5)
}

/// Fills each `~` with one of `gaps`, and saves the result as some editor might.
fn saved(shapes: &'static [&'static str], gaps: &'static [&'static str]) -> impl Strategy<Value = String> {
    (select(shapes), prop::collection::vec(select(gaps), 20), any::<[bool; 2]>()).prop_map(
        |(shape, gaps, [crlf, bom])| {
            let text = gaps.iter().fold(shape.to_owned(), |text, gap| text.replacen('~', gap, 1));
            format!("{}{}", if bom { "\u{feff}" } else { "" }, text.replace('\n', if crlf { "\r\n" } else { "\n" }))
        },
    )
}

const JSON_GAPS: &[&str] = &["", "", " ", "\n", "\n  ", "\n\t", "  \n\n    ", " // é, }\n", "/* , */", "\n// c  \n "];
const JSON: &[&str] = &[
    "~~",
    "~// only a comment",
    "~{~}~",
    r#"~{~"theme"~:~"dark"~}~"#,
    r#"~{~"theme": 1.10~,~}~"#,
    r#"~{~"mcpServers"~:~{~}~}~"#,
    r#"~{~"mcpServers"~:~{~"mine"~:~{"url":"x"}~}~,~"x":[~]~}~"#,
    r#"~{~"x":{"mcpServers":{}},~"mcpServers":{~"m":{},~"n":{}~,~}~,~}~"#,
    r#"~{~"mcp":~{~}~}~"#,
    r#"{"history":"\ud83d \\ud83d \ud83d\ude00\ude00"~}"#,
];
const ARRAYS: &[&str] =
    &["~", "~{~}~", r#"{~"mcp":{~}~}"#, r#"{"mcp":{~"servers":[~]~}}"#, r#"{"mcp":{"servers":[~{"name":"m"}~,~{}~]}}"#];
const NESTED: &[&str] = &[r#"{~"mcp":{~"servers":{~}~}~}"#, r#"{"mcp":{"servers":{~"m":{"type":"local"}~},~"n":{}~}}"#];
const TOML_GAPS: &[&str] = &["", "", "\n", "\n\n", " ", " # é, }", "\n# [mcp_servers.a]\n", "\t\n  "];
const TOML: &[&str] = &[
    "~~",
    "~\nmodel = 'x'~",
    "[mcp_servers]~",
    "[mcp_servers]~\nm = { url = 'x' }~\nn.url = 'y'~\n[other]~",
    "when = 2027-01-02~\n[mcp_servers.m]~\nargs = [\n 'a', # c\n]~\n[[x]]~\n[mcp_servers.m.env]\nK = '''\n[mcp_servers.a]\n'''~",
    "mcp_servers.m.url = 'x'~\nmodel = nan~",
    "mcp_servers = {}~",
    "mcp_servers = { m = { url = 'x' }, n.url = 'y', n.args = [] }~\n[other]~",
    "mcp_servers = {~\n m.url = 'x',~\n}~",
];

proptest! {
    #![proptest_config(ProptestConfig { cases: 400, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn json_gets_its_bytes_back(text in saved(JSON, JSON_GAPS), batches in batches()) {
        round_trip("claude", Some(&text), &batches);
    }

    #[test]
    fn an_array_of_servers_gets_its_bytes_back(text in saved(ARRAYS, JSON_GAPS), batches in batches()) {
        round_trip("autohand", Some(&text), &batches);
    }

    #[test]
    fn nested_servers_get_their_bytes_back(text in saved(NESTED, JSON_GAPS), batches in batches()) {
        round_trip("opencode", Some(&text), &batches);
    }

    #[test]
    fn toml_gets_its_bytes_back(text in saved(TOML, TOML_GAPS), batches in batches()) {
        round_trip("codex", Some(&text), &batches);
    }

    #[test]
    fn a_file_that_we_made_goes_away(agent in select(&["claude", "codex", "autohand"][..]), batches in batches()) {
        round_trip(agent, None, &batches);
    }
}

#[test]
fn a_new_entry_follows_the_layout_of_the_file() {
    for (agent, before, after) in [
        ("claude", None, "{\n  \"mcpServers\": {\n    \"db\": {\n      \"url\": \"u\"\n    }\n  }\n}\n"),
        ("claude", Some("{}"), "{\n  \"mcpServers\": {\n    \"db\": {\n      \"url\": \"u\"\n    }\n  }\n}"),
        ("claude", Some(r#"{"a":1}"#), r#"{"a":1, "mcpServers": {"db":{"url":"u"}}}"#),
        (
            "claude",
            Some("{\r\n\t\"mcpServers\": {\r\n\t\t\"m\": {} // mine\r\n\t}\r\n}"),
            "{\r\n\t\"mcpServers\": {\r\n\t\t\"m\": {}, // mine\r\n\t\t\"db\": {\r\n\t\t\t\"url\": \"u\"\r\n\t\t}\r\n\t}\r\n}",
        ),
        ("opencode", Some(r#"{"mcp":{"servers":{"m":{}}}}"#), r#"{"mcp":{"servers":{"m":{}, "db": {"url":"u"}}}}"#),
        ("codex", None, "[mcp_servers.db]\nurl = \"u\"\n"),
        ("codex", Some("a = 1 # c\r\n"), "a = 1 # c\r\n\r\n[mcp_servers.db]\r\nurl = \"u\"\r\n"),
        ("codex", Some("mcp_servers = { m = {} }"), "mcp_servers = { m = {}, db = { url = \"u\" } }"),
    ] {
        assert_eq!(added(agent, before), after);
    }
}

#[test]
fn a_fresh_clone_removes_cleanly_without_the_note() {
    for (agent, original) in [
        ("claude", None),
        ("codex", None),
        ("gemini", Some("{\n  // mine\n  \"theme\": \"dark\"\n}\n")),
        ("gemini", Some("// mine\n{}\n")),
        ("codex", Some("model = 'x'")),
    ] {
        let text = added(agent, original);
        assert_eq!(config(agent).edit(Some(&text), &remove("db"), &mut Undo::default()).unwrap().as_deref(), original);
    }
}

#[test]
fn what_the_user_wrote_around_our_entry_survives_its_removal() {
    for (agent, before, after) in [
        ("claude", r#"{"mcpServers":{"db":{},"m":{}}}"#, r#"{"mcpServers":{"m":{}}}"#),
        ("claude", "{\"mcpServers\":{ // c\n\"db\":{}}}", "{\"mcpServers\":{ // c\n}}"),
        ("claude", "{\"mcpServers\":{\"m\":{}\n,\"db\":{} /* c */\n}}", "{\"mcpServers\":{\"m\":{}\n /* c */\n}}"),
        ("codex", "[mcp_servers.db]\nurl = 'u'\n\n# c\n[x]\n\n[mcp_servers.db.env]\nK = 'v'\n", "# c\n[x]\n"),
        ("codex", "mcp_servers.db.a = 1\nx = 1\nmcp_servers . 'db'.b = [\n1]\n", "x = 1\n"),
        ("codex", "[mcp_servers]\ndb = { a = 1 }\nm = {}\n", "[mcp_servers]\nm = {}\n"),
        ("codex", "mcp_servers = { db.a = 1, m = {}, db.b = 2 }", "mcp_servers = { m = {} }"),
    ] {
        assert_eq!(config(agent).edit(Some(before), &remove("db"), &mut Undo::default()).unwrap().unwrap(), after);
    }
}

#[test]
fn an_entry_is_updated_where_it_stands_and_left_alone_if_equal() {
    for (agent, before, after) in [
        (
            "claude",
            r#"{"mcpServers":{"db" : { "url" : "a" },"m":{}}}"#,
            r#"{"mcpServers":{"db" : {"url":"b"},"m":{}}}"#,
        ),
        ("codex", "[mcp_servers.db]\nurl='a'\n\n[x]\n", "[mcp_servers.db]\nurl = \"b\"\n\n[x]\n"),
    ] {
        let edit = |url| config(agent).edit(Some(before), &set("db", json!({"url": url})), &mut Undo::default());
        assert_eq!(edit("a").unwrap().unwrap(), before);
        assert_eq!(edit("b").unwrap().unwrap(), after);
    }
}

#[test]
fn a_broken_file_is_named_with_its_line_but_not_quoted() {
    for (agent, text, reason) in [
        ("claude", "{\n\"a\": \"hunter2\" \"b\": 1}", ".mcp.json`, line 2: this is not valid JSON"),
        ("claude", "{\n<<<<<<< HEAD\n}", "line 2: this is a merge conflict"),
        ("claude", "[]", "line 1: the file must be an object"),
        ("claude", "{\n\"mcpServers\": [\"hunter2\"]}", "line 2: `mcpServers` must be an object"),
        ("claude", "{\"mcpServers\": {},\n\"mcpServers\": {}}", "line 2: \"mcpServers\" appears twice"),
        ("claude", "{\"mcpServers\": {\"m\": {},\n\"m\": {}}}", "line 2: \"m\" appears twice"),
        ("claude", &"[".repeat(100_000), "line 1: this is not valid JSON"),
        ("codex", "a = 1\nb = hunter2", "config.toml`, line 2: this is not valid TOML"),
        ("codex", "\n[[mcp_servers]]", "line 2: `mcp_servers` must be a table"),
    ] {
        let error = config(agent).edit(Some(text), &remove("db"), &mut Undo::default()).unwrap_err().to_string();
        assert!(error.contains(reason) && !error.contains("hunter2"), "{error}");
    }
}

#[test]
fn a_thousand_entries_come_and_go() {
    for agent in ["claude", "codex"] {
        let all = |entry: Option<Value>| (0..1000).map(|n| (format!("s{n}"), entry.clone())).collect();
        let (config, undo) = (config(agent), &mut Undo::default());
        let text = config.edit(None, &all(Some(json!({"url": "a"}))), undo).unwrap();
        let text = config.edit(text.as_deref(), &all(Some(json!({"url": "b"}))), undo).unwrap();
        assert_eq!(config.entries(text.as_deref()).unwrap().values().filter(|entry| entry["url"] == "b").count(), 1000);
        assert_eq!(config.edit(text.as_deref(), &all(None), undo).unwrap(), None);
    }
}
