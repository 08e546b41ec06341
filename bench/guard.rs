//! Times the guard. `bench/guard.sh` builds and runs this. Started under the name `npx`, it is the MCP server.

use std::error::Error;
use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;
use std::{env, fs};

use sealpack_core::boundary::{Boundary, Request, Rules};
use serde_json::{Value, json};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const BOUNDARY: &str = r#"
apiVersion: ctxsec.io/v1alpha1
kind: SkillBoundary
spec:
  filesystem: { read: [.], write: [out], forbidden: [.env*, ~/.ssh] }
  network: { allow: ["example.com:443"] }
  rules:
    - { id: no-force, expression: "!request_command.contains('--force')" }
    - { id: listed, expression: "request_command.matches('^(git diff|git log|true)')" }
"#;

const COMMAND: &str = "git diff --stat main...HEAD";

fn main() -> Result<()> {
    match &env::args().collect::<Vec<_>>()[..] {
        [name, ..] if name.ends_with("npx") => serve(),
        [_, sealpack] => measure(&Path::new(sealpack).canonicalize()?),
        _ => Err("give the path of `sealpack`".into()),
    }
}

fn measure(sealpack: &Path) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let (home, project) = (scratch.path().join("home"), scratch.path().join("project"));
    prepare(&home, &project)?;
    let path = format!("{}/bin:{}", home.display(), env::var("PATH")?);
    let command = |program: &Path, line: &str| {
        let mut command = Command::new(program);
        command.args(line.split(' ')).current_dir(&project).env_clear().env("PATH", &path).env("HOME", &home);
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        command
    };
    let run = |line: &str, input: &str| -> Result<Vec<u8>> {
        let mut child = command(sealpack, line).spawn()?;
        child.stdin.take().ok_or("no stdin")?.write_all(input.as_bytes())?;
        let output = child.wait_with_output()?;
        if output.status.success() { Ok(output.stdout) } else { Err(format!("`{line}` failed").into()) }
    };
    run("install ./job ./db --yes --allow-unsigned --allow-code", "")?;

    let request = Request { tool: "Bash", command: COMMAND, url: "", paths: &[], args: &Value::Null };
    for rule in Boundary::parse(BOUNDARY.as_bytes())?.rules.chunks(1) {
        let rules = Rules::new(rule)?;
        time(&format!("rule {}", rule[0].id), 100_000, || Ok(rules.check(&request)?))?;
    }
    for (size, runs) in [(100, 5000), (100_000, 500)] {
        time_calls(&format!("call of {size} bytes, direct"), command(&home.join("bin/npx"), "-y"), size, runs)?;
        time_calls(&format!("call of {size} bytes, guarded"), command(sealpack, "run db"), size, runs)?;
    }
    let hook =
        |tool, input| run("hook", &json!({"session_id": "one", "tool_name": tool, "tool_input": input}).to_string());
    time("process start (--version)", 200, || run("--version", "").map(drop))?;
    time("hook, no skill active", 200, || hook("Bash", json!({"command": COMMAND})).map(drop))?;
    time("hook, activating", 200, || hook("Skill", json!({"skill": "job"})).map(drop))?;
    time("hook, allowing", 200, || expect(hook("Bash", json!({"command": COMMAND}))?.is_empty()))?;
    time("hook, denying", 200, || expect(!hook("Bash", json!({"command": "ls"}))?.is_empty()))?;
    time("sandbox, start to exit", 100, || run("exec job -- true", "").map(drop))
}

fn prepare(home: &Path, project: &Path) -> Result<()> {
    let package =
        json!({"registryType": "npm", "identifier": "db", "version": "1.0.0", "transport": {"type": "stdio"}});
    let server = json!({"name": "com.acme/db", "description": "Answers", "version": "1.0.0", "packages": [package]});
    for folder in [home.join("bin"), project.join("job"), project.join("db")] {
        fs::create_dir_all(folder)?;
    }
    fs::copy(env::current_exe()?, home.join("bin/npx"))?;
    fs::write(project.join("job/SKILL.md"), "---\nname: job\ndescription: Does the job.\n---\n")?;
    fs::write(project.join("db/server.json"), server.to_string())?;
    Ok(["job", "db"].iter().try_for_each(|unit| fs::write(project.join(unit).join("ctxsec.yaml"), BOUNDARY))?)
}

fn time_calls(label: &str, mut server: Command, size: usize, runs: usize) -> Result<()> {
    let mut server = server.spawn()?;
    let (mut stdin, stdout) = server.stdin.take().zip(server.stdout.take()).ok_or("no pipes")?;
    let params = json!({"name": "echo", "arguments": {"command": COMMAND, "size": size}});
    let call = format!("{}\n", json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}));
    let mut answers = BufReader::new(stdout).lines();
    time(label, runs, || {
        stdin.write_all(call.as_bytes())?;
        expect(answers.next().ok_or("no answer")??.contains("xxxx"))
    })?;
    drop(stdin);
    expect(server.wait()?.success())
}

fn serve() -> Result<()> {
    for line in io::stdin().lines() {
        let request: Value = serde_json::from_str(&line?)?;
        let result = match request["params"]["arguments"]["size"].as_u64() {
            Some(size) => format!(r#"{{"content":[{{"type":"text","text":"{}"}}]}}"#, "x".repeat(size as usize)),
            None => json!({"tools": [{"name": "echo", "inputSchema": {"type": "object"}}]}).to_string(),
        };
        let answer = format!("{{\"jsonrpc\":\"2.0\",\"id\":{},\"result\":{result}}}\n", request["id"]);
        io::stdout().write_all(answer.as_bytes())?;
    }
    Ok(())
}

fn time(label: &str, runs: usize, mut work: impl FnMut() -> Result<()>) -> Result<()> {
    let once = |_| {
        let start = Instant::now();
        work().map(|()| start.elapsed())
    };
    let mut times = (0..runs).map(once).collect::<Result<Vec<_>>>()?;
    times.sort();
    println!("{label:<32} median {:>9.1?}   p95 {:>9.1?}", times[runs / 2], times[runs * 95 / 100]);
    Ok(())
}

fn expect(holds: bool) -> Result<()> {
    if holds { Ok(()) } else { Err("the answer was not the expected one".into()) }
}
