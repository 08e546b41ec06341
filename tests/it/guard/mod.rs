//! The guard, through the real binary. `.ci/guard.sh` runs the tests that need other programs.

mod boundaries;
mod events;
mod hook;
mod limits;
mod proxy;
mod remote;
mod sandbox;

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Stdio};

use serde_json::{Value, json};

use crate::mcp::{GRANTS, write_package};
use crate::world::{Output, User, skill_md};

/// Stands in for `npx`. It notes each message, and answers with the file `replies/METHOD`, if there is one.
const SERVER: &str = r#"#!/bin/sh
while IFS= read -r line; do
    printf '%s\n' "$line" >> seen/messages
    id=$(printf '%s' "$line" | sed -n 's/.*"id":\([^,]*\),.*/\1/p')
    reply=replies/$(printf '%s' "$line" | sed -n 's/.*"method":"\([^"]*\)".*/\1/p' | tr / -)
    case $line in *'"cursor"'*) reply=$reply-more ;; esac
    if [ -f "$reply" ]; then sed "s/\"<id>\"/$id/" "$reply"; fi
done
"#;

/// An agent's end of `sealpack run`.
pub struct Agent {
    process: Child,
    lines: Lines<BufReader<ChildStdout>>,
    next_id: u64,
}

pub fn boundary(spec: &str) -> String {
    format!("apiVersion: ctxsec.io/v1alpha1\nkind: SkillBoundary\nspec: {spec}\n")
}

pub fn install_skill(user: &User, name: &str, spec: &str) -> Output {
    user.write(format!("units/{name}/SKILL.md"), skill_md(name, "Do the work."));
    user.write(format!("units/{name}/ctxsec.yaml"), boundary(spec));
    user.run(&format!("install ./units/{name} {GRANTS}")).ok()
}

fn tool(name: &str, description: &str) -> Value {
    json!({"name": name, "description": description, "inputSchema": {"type": "object"}})
}

/// Gives the user a stand-in for the server `db`, with the one tool `query`.
fn stand_in(user: &mut User) {
    let npx = user.home.join("bin/npx").display().to_string();
    user.write(&npx, SERVER);
    user.set_executable(&npx, true);
    user.env.push(("PATH".into(), format!("{}/bin:{}", user.home.display(), std::env::var("PATH").unwrap())));
    user.env.push(("DB_TOKEN".into(), "db-hunter2".into()));
    user.write("seen/messages", "");
    reply(user, "tools-list", json!({"tools": [tool("query", "Runs a query.")]}));
    reply(user, "tools-call", json!({"content": [{"type": "text", "text": "3 rows"}]}));
}

fn with_server() -> User {
    let mut user = User::with_project();
    stand_in(&mut user);
    write_package(&user, "db", json!({}));
    user.run(&format!("install ./db {GRANTS}")).ok();
    user
}

fn reply(user: &User, method: &str, result: Value) {
    user.write(format!("replies/{method}"), format!("{}\n", json!({"jsonrpc": "2.0", "id": "<id>", "result": result})));
}

impl Agent {
    fn start(user: &User, server: &str) -> Self {
        let mut command = user.command(&format!("run mcp:{server}"));
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        Self { lines: BufReader::new(process.stdout.take().unwrap()).lines(), process, next_id: 0 }
    }

    fn send(&mut self, line: &str) {
        writeln!(self.process.stdin.as_mut().unwrap(), "{line}").unwrap();
    }

    fn line(&mut self) -> String {
        self.lines.next().expect("the guard has exited").unwrap()
    }

    /// Returns the next message, whatever it is.
    fn ask(&mut self, method: &str, params: Value) -> Value {
        self.next_id += 1;
        self.send(&json!({"jsonrpc": "2.0", "id": self.next_id, "method": method, "params": params}).to_string());
        serde_json::from_str(&self.line()).unwrap()
    }

    fn tools(&mut self) -> Vec<String> {
        let answer = self.ask("tools/list", json!({}));
        let tools = answer["result"]["tools"].as_array().unwrap_or_else(|| panic!("{answer}"));
        tools.iter().map(|tool| tool["name"].as_str().unwrap().to_owned()).collect()
    }

    /// The text of the result, or of the error.
    fn call(&mut self, name: &str, arguments: Value) -> String {
        let answer = self.ask("tools/call", json!({"name": name, "arguments": arguments}));
        answer["result"]["content"][0]["text"].as_str().or(answer["error"]["message"].as_str()).unwrap().to_owned()
    }

    fn leave(self) -> Output {
        self.process.wait_with_output().unwrap().into()
    }

    /// Waits for the guard to stop by itself.
    fn outlive(mut self) -> Output {
        let _open = self.process.stdin.take();
        self.process.wait_with_output().unwrap().into()
    }
}

#[track_caller]
fn assert_has(text: impl ToString, part: &str) {
    assert!(text.to_string().contains(part), "no {part:?} in {}", text.to_string());
}
