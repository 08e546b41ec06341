//! Gives each test its own homes, projects and registry, on loopback only.

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

/// A user with a project, which it dereferences to, and a publisher who owns the public namespace `acme`.
pub struct World {
    pub user: User,
    pub publisher: User,
    pub registry: Registry,
    pub anchor: String,
}

/// One person on one machine, with a scratch home and a folder to work in.
pub struct User {
    pub home: PathBuf,
    pub project: PathBuf,
    pub env: Vec<(String, String)>,
    _scratch: TempDir,
}

pub struct Registry {
    pub url: String,
    pub data: TempDir,
    process: Child,
}

#[derive(Debug)]
pub struct Output {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

/// `SEALPACK_BIN_DIR` points the suite at other builds, such as release or installed ones.
pub fn binary(name: &str) -> PathBuf {
    let beside_this_test = || std::env::current_exe().unwrap().parent().unwrap().parent().unwrap().to_owned();
    let path = std::env::var_os("SEALPACK_BIN_DIR").map_or_else(beside_this_test, PathBuf::from).join(name);
    assert!(path.exists(), "{} is not built; run `cargo test --workspace`", path.display());
    path
}

pub fn skill_md(name: &str, body: &str) -> String {
    format!("---\nname: {name}\ndescription: Helps with {name} work.\n---\n\n{body}\n")
}

impl World {
    /// The user renders for Claude Code and Codex, and trusts `acme` but not as first-party.
    pub fn new() -> Self {
        let (registry, publisher, user) = (Registry::start(), User::new(), User::with_project());
        publisher.login(&registry);
        publisher.run("keygen acme-2027-A").ok();
        let anchor = publisher.json("namespace create acme --public")["anchor"].as_str().unwrap().to_owned();
        user.run(&format!("trust add {anchor}")).ok();
        Self { user, publisher, registry, anchor }
    }

    /// With `acme/pdf` 1.0.0 published and installed.
    pub fn with_pdf() -> Self {
        let world = Self::new();
        world.publish("pdf", "1.0.0", "Fill in forms.");
        world.run("install acme/pdf --yes").ok();
        world
    }

    /// Publishes the publisher's folder `name`, with this as the body of its `SKILL.md`.
    pub fn publish(&self, name: &str, version: &str, body: &str) {
        self.publisher.write(format!("{name}/SKILL.md"), skill_md(name, body));
        self.publisher.run(&format!("publish {name} --namespace acme --version {version}")).ok();
    }
}

impl Deref for World {
    type Target = User;

    fn deref(&self) -> &User {
        &self.user
    }
}

impl User {
    pub fn new() -> Self {
        let scratch = TempDir::new().unwrap();
        let [home, project] = ["home", "project"].map(|name| scratch.path().canonicalize().unwrap().join(name));
        [&home, &project].into_iter().for_each(|folder| fs::create_dir(folder).unwrap());
        Self { home, project, env: Vec::new(), _scratch: scratch }
    }

    pub fn with_project() -> Self {
        let user = Self::new();
        user.run("init --agent claude --agent codex").ok();
        user
    }

    /// Another person, with a copy of these parts of the project and nothing else.
    pub fn teammate(&self, parts: &[&str]) -> Self {
        let teammate = Self::new();
        teammate.pull(self, parts);
        teammate
    }

    pub fn pull(&self, from: &Self, parts: &[&str]) {
        let is_ignored = |path: &str| {
            ["audit.jsonl", "ledger-id", "lock", "quarantine", "set-aside"]
                .iter()
                .any(|name| path.starts_with(&format!(".sealpack/{name}")))
        };
        for (path, (bytes, executable)) in tree(&from.project) {
            if parts.iter().any(|part| path.starts_with(part)) && !is_ignored(&path) {
                self.write(&path, bytes);
                self.set_executable(&path, executable);
            }
        }
    }

    pub fn login(&self, registry: &Registry) {
        self.pipe(&format!("login {} --token-stdin", registry.url), &registry.admin_token()).ok();
    }

    /// `$SEALPACK_HOME`.
    pub fn config(&self) -> PathBuf {
        self.home.join("sealpack")
    }

    /// The client with a clean environment. Words are split as a shell would.
    pub fn command(&self, line: &str) -> Command {
        let mut command = self.program(binary("sealpack"));
        command.args(shlex::split(line).unwrap());
        command
    }

    /// Any program, in this user's project and environment.
    pub fn program(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(&self.project).env_clear().stdin(Stdio::null());
        command
            .env("PATH", std::env::var_os("PATH").unwrap())
            .env("HOME", &self.home)
            .env("SEALPACK_HOME", self.config());
        command.env("USER", "tester").envs(self.env.iter().cloned());
        command
    }

    pub fn run(&self, line: &str) -> Output {
        self.command(line).output().unwrap().into()
    }

    pub fn pipe(&self, line: &str, input: &str) -> Output {
        let mut child =
            self.command(line).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        // A command that fails early may never read.
        let _ = child.stdin.take().unwrap().write_all(input.as_bytes());
        child.wait_with_output().unwrap().into()
    }

    /// The `data` of a command that must succeed.
    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        self.run(&format!("--json {line}")).ok().json()["data"].take()
    }

    /// Relative to the project, unless it is absolute.
    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.project.join(path)
    }

    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    #[track_caller]
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        let path = self.path(path);
        fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
    }

    #[track_caller]
    pub fn replace_in(&self, path: &str, from: &str, to: &str) {
        let text = self.read(path);
        assert!(text.contains(from), "{path} lacks {from:?}:\n{text}");
        self.write(path, text.replace(from, to));
    }

    pub fn has(&self, path: impl AsRef<Path>) -> bool {
        self.path(path).symlink_metadata().is_ok()
    }

    pub fn set_executable(&self, path: &str, executable: bool) {
        use std::os::unix::fs::PermissionsExt;
        fs::set_permissions(self.path(path), fs::Permissions::from_mode(if executable { 0o755 } else { 0o644 }))
            .unwrap();
    }

    /// The manifest's entry for an id, or null.
    pub fn pin(&self, id: &str) -> Value {
        let manifest: Value = serde_json::from_str(&self.read(".sealpack/extensions.json")).unwrap();
        manifest["units"].as_array().unwrap().iter().find(|pin| pin["id"] == id).cloned().unwrap_or_default()
    }

    /// No agent has any unit, and the manifest trusts none.
    #[track_caller]
    pub fn assert_nothing_installed(&self) {
        for path in [".claude/skills", ".agents/skills", ".mcp.json", ".codex/config.toml"] {
            assert!(!self.has(path), "{path} exists");
        }
        let manifest = fs::read_to_string(self.path(".sealpack/extensions.json")).unwrap_or_default();
        assert!(!manifest.contains("\"trusted\""), "{manifest}");
    }
}

impl Registry {
    pub fn start() -> Self {
        Self::start_with(&[])
    }

    pub fn start_with(flags: &[&str]) -> Self {
        Self::open(TempDir::new().unwrap(), flags)
    }

    pub fn open(data: TempDir, flags: &[&str]) -> Self {
        let (process, url) = serve(data.path(), "127.0.0.1:0", flags);
        Self { url, data, process }
    }

    pub fn admin_token(&self) -> String {
        fs::read_to_string(self.data.path().join("admin.token")).unwrap().trim().to_owned()
    }

    /// With SIGKILL.
    pub fn kill(&mut self) {
        let _ = self.process.kill();
        self.process.wait().unwrap();
    }

    /// Kills it, and starts it again with the same data and address.
    pub fn restart(&mut self, flags: &[&str]) {
        self.kill();
        self.process = serve(self.data.path(), self.url.trim_start_matches("http://"), flags).0;
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        self.kill();
    }
}

fn serve(data: &Path, address: &str, flags: &[&str]) -> (Child, String) {
    let mut command = Command::new(binary("sealpack-registry"));
    command.env_clear().arg("serve").arg("--data").arg(data).args(["--listen", address]).args(flags);
    let mut process = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut lines = BufReader::new(process.stdout.as_mut().unwrap()).lines().map(Result::unwrap);
    let url = lines.find_map(|line| Some(line.split_once("listening on ")?.1.trim().to_owned()));
    (process, url.expect("the registry did not start"))
}

impl Output {
    #[track_caller]
    pub fn ok(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, status, "\n{}{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn fails(self, status: i32, reason: &str) -> Self {
        self.exits(status).says(reason)
    }

    /// On either stream.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(
            self.stdout.contains(text) || self.stderr.contains(text),
            "no {text:?} in:\n{}{}",
            self.stdout,
            self.stderr
        );
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}:\n{}{}", self.stdout, self.stderr))
    }
}

impl From<std::process::Output> for Output {
    fn from(output: std::process::Output) -> Self {
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        Self { status: output.status.code().unwrap_or(-1), stdout, stderr }
    }
}

/// Every file below `root`, with its bytes and whether it is executable.
pub fn tree(root: &Path) -> BTreeMap<String, (Vec<u8>, bool)> {
    use std::os::unix::fs::PermissionsExt;
    let files = walkdir::WalkDir::new(root).into_iter().flatten().filter(|entry| entry.file_type().is_file());
    let read = |entry: walkdir::DirEntry| {
        let name = entry.path().strip_prefix(root).unwrap().to_str().unwrap().to_owned();
        (name, (fs::read(entry.path()).unwrap(), entry.metadata().unwrap().permissions().mode() & 0o100 != 0))
    };
    files.map(read).collect()
}
