use serde_json::{Value, json};

use super::{Agent, assert_has, boundary, reply, with_server};
use crate::world::User;

fn add_script(user: &User, id: &str, flags: &str, script: &str) {
    // A busy machine can take longer than the default.
    let patience = if flags.contains("--timeout-ms") { "" } else { "--timeout-ms 10000" };
    user.run(&format!("handler add {id} {flags} {patience} -- sh -c {}", shlex::try_quote(script).unwrap())).ok();
}

fn trace(user: &User, name: &str) -> Vec<Value> {
    user.read(user.home.join(name)).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn receipts(user: &User) -> Vec<String> {
    let all = user.json("handler receipts")["receipts"].take();
    all.as_array()
        .unwrap()
        .iter()
        .map(|it| format!("{} {} {}", it["handler"], it["status"], it["denied"]).replace('"', ""))
        .collect()
}

#[test]
fn the_proxy_is_traced_with_secrets_only_where_granted() {
    let user = with_server();
    user.run("handler add plain --trace ../home/plain").ok();
    user.run("handler add full --trace ../home/full --grant credentials --on before-tool").ok();
    reply(&user, "tools-call", json!({"content": [{"type": "text", "text": "signed in with db-hunter2"}]}));
    let arguments = json!({
        "sql": "select 1", "max_tokens": 5, "nested": [{"apiKey": "hunter2"}], "argv": ["--password", "hunter2"],
        "url": "https://me:hunter2@example.com/?page=2&access_token=hunter2",
        "command": "DB_PASSWORD='a hunter2' curl -H 'Authorization: Basic hunter2' --token hunter2; TOKEN=$(id)",
        "note": format!("ghp_{} -----BEGIN PRIVATE KEY-----\nhunter2\n", "hunter2".repeat(5)),
    });
    let mut agent = Agent::start(&user, "db");
    agent.call("query", arguments.clone());
    agent.leave().ok();

    let events = trace(&user, "plain");
    assert_eq!(
        events.iter().map(|event| &event["type"]).collect::<Vec<_>>(),
        ["before-tool", "after-tool", "run-finished"]
    );
    assert!(!json!(events).to_string().contains("hunter2"), "{events:?}");
    ["select 1", "\"max_tokens\":5", "@example.com/?page=2", "curl -H", "(id)"]
        .iter()
        .for_each(|kept| assert_has(&events[0], kept));
    assert_eq!(trace(&user, "full")[0]["payload"]["arguments"], arguments);
}

#[test]
fn only_a_granted_handler_denies_and_it_denies_when_it_fails() {
    let user = with_server();
    add_script(&user, "b-crashes", "--on before-tool", "exit 1");
    add_script(&user, "a-objects", "--on before-tool", r#"echo '{"deny": "no"}'"#);
    add_script(&user, "c-hangs", "--on before-tool --timeout-ms 50", "sleep 60");
    let mut agent = Agent::start(&user, "db");
    assert_eq!(agent.call("query", json!({})), "3 rows");
    assert_eq!(receipts(&user), ["a-objects succeeded false", "b-crashes failed false", "c-hangs timed-out false"]);

    for (flags, script, expected) in [
        ("", r#"[ -z "$DB_TOKEN" ] && echo '{}'"#, "3 rows"),
        ("", r#"grep -q query && echo '{"deny": "not today"}'"#, "the handler `a-gate` denies it: not today"),
        ("", "exit 7", "the handler `a-gate` failed"),
        ("", r#"echo '{"deni": "typo"}'"#, "its answer is not"),
        ("--timeout-ms 50", "sleep 60", "it took more than 50 ms"),
    ] {
        add_script(&user, "a-gate", &format!("--grant deny --on before-tool {flags}"), script);
        assert_has(agent.call("query", json!({})), expected);
        assert_eq!(receipts(&user).last().unwrap(), "c-hangs timed-out false");
    }
    user.write(user.config().join("handlers.json"), "{");
    assert_has(agent.call("query", json!({})), "handlers.json");
    assert_eq!(user.read("seen/messages").matches("tools/call").count(), 2);
    agent.leave().ok();
}

#[test]
fn the_users_hooks_carry_events_and_the_deny_policy() {
    let user = User::with_project();
    user.write(
        "policy.yaml",
        boundary("{rules: [{id: no-force, expression: \"!request_command.contains('--force')\"}]}"),
    );
    user.run("handler add policy --deny-policy policy.yaml").ok().says("claude");
    user.run("handler add trace --trace ../home/trace").ok();
    let settings: Value = serde_json::from_str(&user.read(user.home.join(".claude/settings.json"))).unwrap();
    let fire = |event: &str, mut payload: Value| {
        payload["session_id"] = json!("one");
        let command = settings["hooks"][event][0]["hooks"][0]["command"].as_str().unwrap();
        user.pipe(command.strip_prefix("sealpack ").unwrap(), &payload.to_string()).ok().stdout
    };
    let force = json!({"tool_name": "Bash", "tool_input": {"command": "git push --force"}});
    assert_eq!(fire("UserPromptSubmit", json!({"prompt": "Ship it."})), "");
    assert_has(fire("PreToolUse", force.clone()), "the rule `no-force` is not met");
    assert_eq!(fire("PostToolUse", force) + &fire("Stop", json!({})), "");
    let events = trace(&user, "trace");
    assert_eq!(
        events.iter().map(|event| &event["type"]).collect::<Vec<_>>(),
        ["before-model", "before-tool", "after-tool", "run-finished"]
    );

    user.run("handler remove policy").ok();
    user.run("handler remove trace").ok();
    assert!(!user.has(user.home.join(".claude/settings.json")));
}

#[test]
fn a_project_cannot_bring_a_handler() {
    let user = with_server();
    user.write("handler.sh", "exit 1");
    user.run("handler add theirs -- sh handler.sh").fails(3, "where a pull could change it");
    add_script(&user, "gate", "--grant deny", "exit 1");
    std::fs::rename(user.config().join("handlers.json"), user.path(".sealpack/handlers.json")).unwrap();
    let mut agent = Agent::start(&user, "db");
    assert_eq!(agent.call("query", json!({})), "3 rows");
    agent.leave().ok();
}

#[test]
fn a_servers_secret_is_redacted_from_the_hooks_events_too() {
    let user = with_server();
    user.run("handler add plain --trace ../home/plain").ok();
    let payload = json!({"tool_name": "mcp__db__query", "tool_response": "signed in with db-hunter2"}).to_string();
    user.pipe("hook after-tool --scope user", &payload).ok();
    user.write(".sealpack/extensions.json", "{");
    user.pipe("hook after-tool --scope user", &payload).ok();
    let results: Vec<_> = trace(&user, "plain").iter().map(|event| event["payload"]["result"].clone()).collect();
    assert_eq!(results, ["signed in with [redacted]", "[redacted]"]);
}

#[test]
fn redaction_hides_no_command_from_a_denying_handler() {
    let user = User::with_project();
    add_script(&user, "gate", "--grant deny --on before-tool", r#"! grep -q 'rm -rf' || echo '{"deny": "no"}'"#);
    for (command, reason) in [
        ("curl -H 'Cookie: a=1' -H 'Authorization: Basic b' example.com; ls", ""),
        ("echo cookie: a; rm -rf out", "denies it: no"),
        ("echo Authorization: a b; rm -rf out", "denies it: no"),
        ("TOKEN= rm -rf out", "denies it: no"),
        (r#"echo "token='"; rm -rf out; echo "'""#, "would hide part of the command"),
        ("echo -----BEGIN PRIVATE KEY-----\nrm -rf out", "would hide part of the command"),
    ] {
        let payload = json!({"tool_name": "Bash", "tool_input": {"command": command}});
        let answer = user.pipe("hook --scope user", &payload.to_string()).ok().stdout;
        assert_eq!(answer.is_empty(), reason.is_empty(), "{command}: {answer}");
        assert_has(answer, reason);
    }
}
