//! One handler: what may become one, and how it is run.

use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{env, fmt, fs, io, thread};

use sealpack_core::boundary::Boundary;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Event, HandlerGrant, Status};
use crate::error::IoContext;
use crate::guard::call::{self, Call};
use crate::guard::{find_program, kill_group, spawn_group};
use crate::stored::disk;
use crate::{Context, Error, Result};

const MAX_ANSWER_BYTES: u64 = 64 << 10;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Handler {
    pub action: Action,
    pub events: BTreeSet<Event>,
    pub grants: BTreeSet<HandlerGrant>,
    pub timeout_ms: u64,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Action {
    /// Gets the event on stdin, and may answer `{"deny": "reason"}`.
    Command(Vec<String>),
    /// Appends each event to this file.
    Trace(PathBuf),
    /// Applies these tool lists and rules to every call.
    Policy(Box<Boundary>),
}

/// A handler's reason for denying, if it gave one; or how it went wrong.
type Outcome = Result<Option<String>, (Status, String)>;

impl Action {
    /// Fixes the program and each file among its arguments by its full path, none of which may lie in a project.
    pub fn command(context: &Context, mut words: Vec<String>) -> Result<Self> {
        for (index, word) in words.iter_mut().enumerate() {
            let path = match index {
                0 => find_program(word)?,
                _ if Path::new(word).is_file() => std::path::absolute(&word).at("open", Path::new(word))?,
                _ => continue,
            };
            let is_project = |folder: &&Path| {
                folder.join(".sealpack").exists()
                    && disk::resolve(&folder.join(".sealpack")) != disk::resolve(&context.config)
            };
            if let Some(project) = path.ancestors().chain(disk::resolve(&path).ancestors()).find(is_project) {
                return Err(Error::untrusted(format!(
                    "`{word}` is in the project `{}`, where a pull could change it",
                    project.display()
                ))
                .hint("review it, and copy it to a folder of your own"));
            }
            *word = path.display().to_string();
        }
        Ok(Self::Command(words))
    }

    /// Fails now if the file cannot be written, since later that would only show in receipts.
    pub fn trace(path: &Path) -> Result<Self> {
        open(path).at("write", path).map(|_| Self::Trace(path.to_owned()))
    }

    /// Keeps a copy of the file's tool lists and rules, so that a later edit needs trusting again.
    pub fn policy(path: &Path) -> Result<Self> {
        let invalid = |fault: &str| Error::invalid(format!("cannot use `{}`", path.display())).cause(fault);
        let policy = Boundary::parse(disk::require_text(path)?.as_bytes()).map_err(|fault| invalid(&fault))?;
        if policy != (Boundary { tools: policy.tools.clone(), rules: policy.rules.clone(), ..Boundary::default() }) {
            return Err(invalid("a deny policy can hold only `tools` and `rules`"));
        }
        Ok(Self::Policy(policy.into()))
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Command(words) => write!(f, "runs {}", words.join(" ")),
            Self::Trace(path) => write!(f, "traces to {}", path.display()),
            Self::Policy(_) => f.write_str("applies a deny policy"),
        }
    }
}

impl Handler {
    pub(super) fn run(&self, context: &Context, event: &Value) -> Outcome {
        match &self.action {
            Action::Command(words) => self.spawn(context, words, format!("{event}\n")),
            Action::Trace(path) => append(path, event).map(|()| None).map_err(failed),
            Action::Policy(policy) => {
                let (tool, args) =
                    (event["payload"]["tool"].as_str().unwrap_or_default(), &event["payload"]["arguments"]);
                let names = if event["payload"]["source"] == "hook" { call::aliases(tool) } else { vec![tool] };
                Ok(Call::new(tool, args).check(policy, &call::rules(policy).map_err(failed)?, &names).err())
            }
        }
    }

    fn spawn(&self, context: &Context, words: &[String], event: String) -> Outcome {
        let (program, args) = words.split_first().ok_or_else(|| failed("it has no command"))?;
        let mut command = Command::new(program);
        // In a project's folder, an interpreter could load the project's modules in place of the handler's.
        command
            .args(args)
            .current_dir(&context.config)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null());
        if !self.grants.contains(&HandlerGrant::Credentials) {
            let is_plain = |name: &std::ffi::OsStr| {
                ["PATH", "HOME", "LANG", "SystemRoot"].iter().any(|plain| name.eq_ignore_ascii_case(plain))
            };
            command.env_clear().envs(env::vars_os().filter(|(name, _)| is_plain(name)));
        }
        let (deadline, mut child) =
            (Instant::now() + Duration::from_millis(self.timeout_ms), spawn_group(&mut command).map_err(failed)?);
        let (stdin, stdout, (sender, answers)) = (child.stdin.take(), child.stdout.take(), mpsc::channel());
        thread::spawn(move || stdin.map(|mut stdin| stdin.write_all(event.as_bytes())));
        thread::spawn(move || {
            let mut answer = Vec::new();
            stdout.map(|stdout| sender.send(stdout.take(MAX_ANSWER_BYTES).read_to_end(&mut answer).map(|_| answer)))
        });
        let answer = answers.recv_timeout(Duration::from_millis(self.timeout_ms)).ok();
        while let Some(answer) = answer.as_ref().filter(|_| Instant::now() < deadline) {
            match child.try_wait().map_err(failed)? {
                Some(status) if status.success() => return self.read_answer(answer.as_ref().map_err(failed)?),
                Some(status) => return Err(failed(status)),
                None => thread::sleep(Duration::from_micros(100)),
            }
        }
        kill_group(&mut child);
        let _ = child.wait();
        Err((Status::TimedOut, format!("it took more than {} ms", self.timeout_ms)))
    }

    fn read_answer(&self, answer: &[u8]) -> Outcome {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Answer {
            deny: Option<String>,
        }
        if answer.trim_ascii().is_empty() || !self.grants.contains(&HandlerGrant::Deny) {
            return Ok(None);
        }
        let answer = serde_json::from_slice::<Answer>(answer);
        answer.map(|answer| answer.deny).map_err(|_| failed(r#"its answer is not empty, `{}` or `{"deny": "reason"}`"#))
    }
}

pub fn failed(cause: impl ToString) -> (Status, String) {
    (Status::Failed, cause.to_string())
}

/// One write, so that lines from several processes do not mix.
pub fn append(path: &Path, line: &Value) -> io::Result<()> {
    open(path)?.write_all(format!("{line}\n").as_bytes())
}

/// Only its owner may read a new file.
fn open(path: &Path) -> io::Result<fs::File> {
    let mut options = fs::File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.create(true).append(true).open(path)
}
