use std::path::Path;

use sealpack_core::boundary::{Boundary, PathPattern, Request, Rules};
use serde_json::json;

fn parse(spec: &str) -> Result<Boundary, String> {
    Boundary::parse(format!("apiVersion: ctxsec.io/v1alpha1\nkind: SkillBoundary\nspec: {spec}\n").as_bytes())
}

fn rule(expression: &str) -> String {
    json!({"rules": [{"id": "r", "expression": expression, "action": "deny"}]}).to_string()
}

#[test]
fn a_file_saved_on_windows_reads_the_same() {
    let text = "apiVersion: ctxsec.io/v1alpha1\nkind: SkillBoundary\nmetadata:\n  version: 1.0\nspec:\n  filesystem:\n    \
                read:\n      - ./src/\n      - ~/\n    forbidden:\n  tools:\n    allowed:\n  rules:\n";
    let expected = parse("{filesystem: {read: [src/**, '~']}, tools: {allowed: []}}").unwrap();
    assert_eq!(Boundary::parse(text.as_bytes()).unwrap(), expected);
    assert_eq!(Boundary::parse(format!("\u{feff}{}", text.replace('\n', "\r\n")).as_bytes()).unwrap(), expected);
}

#[test]
fn mistakes_are_named() {
    for (spec, reason) in [
        ("{filesytem: {}}".to_owned(), "unknown field `filesytem`"),
        ("{filesystem: {read: [../up]}}".to_owned(), "holds `..`"),
        ("{filesystem: {forbidden: [$HOME/.ssh]}}".to_owned(), "can hold only names"),
        ("{network: {default: allow}}".to_owned(), "deny"),
        ("{network: {allow: ['https://example.com']}}".to_owned(), "is not like"),
        ("{tools: {forbidden: ['Bash(rm *)']}}".to_owned(), "write a rule"),
        ("{tools: {}, tools: {}}".to_owned(), "duplicate"),
        (rule("request_command.contains("), "is not CEL"),
        (rule("request_comand == ''"), "reads `request_comand`"),
        (rule("request_command.includes('x')"), "calls `includes`"),
        (rule("request_command.matches('(')"), "is invalid"),
        (rule("[request_command].map(a, a + a).size() > 0"), "grow without limit"),
        (rule(&format!("{}true{}", "[".repeat(900), "]".repeat(900))), "is not CEL"),
        (rule(&format!("1{} > 0", "+1".repeat(900))), "the rule `r`"),
    ] {
        let fault = parse(&spec).unwrap_err();
        assert!(fault.contains(reason), "{spec}: {fault}");
    }
}

#[test]
fn a_rule_that_is_false_fails_or_runs_too_long_denies() {
    let args = json!({"count": 3, "items": Vec::from_iter(0..100)});
    let request = Request { tool: "shell", command: "git push", url: "", paths: &["a.md".to_owned()], args: &args };
    for (expression, expected) in [
        ("!request_command.contains('--force') && request_tool == 'shell'", ""),
        ("request_command.matches('^git (push|pull)$') && request_args.count < 4", ""),
        ("request_paths.all(path, path.endsWith('.md')) && !has(request_args.force)", ""),
        ("request_args.items.filter(a, a > 97).map(a, a + 1) == [99, 100]", ""),
        ("request_command.startsWith('ls')", "is not met"),
        ("request_args.missing == 1", "there is no `missing`"),
        ("request_command", "neither true nor false"),
        ("request_args.count / 0 == 1", "failed"),
        ("request_args.items.all(a, request_args.items.all(b, request_args.items.all(c, true)))", "ran too long"),
    ] {
        let verdict = Rules::new(&parse(&rule(expression)).unwrap().rules).unwrap().check(&request);
        assert_eq!(verdict.is_ok(), expected.is_empty(), "{expression}: {verdict:?}");
        assert!(verdict.err().unwrap_or_default().contains(expected), "{expression}");
    }
}

#[test]
fn paths_hold_what_lies_under_them() {
    for (pattern, path, expected) in [
        ("src", "/p/src/a/b", true),
        ("src", "/p/src2", false),
        (".env*", "/p/.env.local", true),
        (".env*", "/p/app/.env", false),
        ("**/.env*", "/p/app/.env", true),
        ("**/.env*", "/p/.env", true),
        ("out/a_*.png", "/p/out/a_1.png", true),
        ("out/a_*.png", "/p/out/a_1.png.sh", false),
        ("~/.ssh", "/h/.ssh/id", true),
    ] {
        let pattern: PathPattern = pattern.parse().unwrap();
        let (start, parts) = pattern.split(Path::new("/p"), Path::new("/h"));
        let holds = Path::new(path).strip_prefix(start).is_ok_and(|rest| PathPattern::holds(parts, rest));
        assert_eq!(holds, expected, "{pattern} {path}");
    }
}

#[test]
fn an_overlay_only_tightens_and_widening_is_named() {
    let specs = [
        "{}",
        "{filesystem: {read: [.], write: [out], forbidden: [.env]}, network: {allow: ['*.example.com']}}",
        "{filesystem: {read: [src, /etc], write: ['out/*.png', .]}, network: {allow: ['a.example.com:443', '*:*']}}",
        "{filesystem: {read: [/]}, tools: {allowed: ['get_*'], forbidden: [get_key]}, environment: [TOKEN]}",
        "{network: {allow: ['localhost:*']}, tools: {allowed: [get_one, put]}, rules: [{id: a, expression: 'true'}]}",
    ];
    let all = specs.map(|spec| parse(spec).unwrap());
    for (own, overlay) in all.iter().flat_map(|own| all.iter().map(move |overlay| (own, overlay))) {
        assert_eq!(own.tightened(overlay).beyond(own), [""; 0], "{own:?} under {overlay:?}");
    }
    let both = "{filesystem: {read: [src], write: [out], forbidden: [.env]}, network: {allow: ['*.example.com']}}";
    assert_eq!(all[1].tightened(&all[2]), parse(both).unwrap());
    assert_eq!(all[2].beyond(&all[1]), ["reads /etc", "writes .", "no longer forbids .env", "reaches *:*"]);
    assert_eq!(all[0].beyond(&all[4]), ["no longer limits hosts", "no longer limits tools", "drops the rule a"]);
}

#[test]
fn an_overlay_neither_opens_git_nor_leaves_a_way_to_read() {
    let files = |lists: &str| parse(&format!("{{filesystem: {{{lists}}}}}")).unwrap();
    assert_eq!(files("write: [.]").tightened(&files("read: [src]")), files("read: [src], write: [src]"));
    assert_eq!(files("write: [.]").tightened(&files("write: [.git, out]")), files("write: [out]"));
    assert_eq!(files("write: [., .git]").beyond(&files("write: [.]")), ["writes .git"]);
    assert_eq!(files("").tightened(&files("read: [src]")).filesystem.readable().count(), 0);
    assert_eq!(files("").limited(&files("read: [src]")), files("read: [src]"));
}
