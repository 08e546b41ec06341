//! Kills, full disks and races leave the old state or the new, and never half a unit or settings file.

use std::collections::BTreeMap;
use std::process::Stdio;

use crate::guard::boundary;
use crate::world::{Output, User, binary, skill_md, tree};

type Tree = BTreeMap<String, (Vec<u8>, bool)>;

const GRANTS: &str = "--yes --allow-unsigned --allow-code";

/// Each must always be whole: as it was before the command, or as it is after.
const PARTS: [&str; 9] = [
    ".sealpack/extensions.json",
    ".claude/skills/a/",
    ".claude/skills/b/",
    ".agents/skills/a/",
    ".agents/skills/b/",
    ".mcp.json",
    ".codex/config.toml",
    ".claude/settings.json",
    ".codex/hooks.json",
];

/// The boundary of the skill `a` for each agent, and the file with the hook that holds it to that.
const GUARDED: [(&str, &str); 2] =
    [(".claude/skills/a/ctxsec.yaml", ".claude/settings.json"), (".agents/skills/a/ctxsec.yaml", ".codex/hooks.json")];

/// A command, and the state before and after it.
struct Scenario {
    user: User,
    command: String,
    everything: Tree,
    old: Vec<Tree>,
    new: Vec<Tree>,
}

fn write_units(user: &User, version: u32) {
    for name in ["a", "b"] {
        user.write(format!("v{version}/{name}/SKILL.md"), skill_md(name, &format!("Version {version}.")));
        (0..4).for_each(|index| {
            user.write(
                format!("v{version}/{name}/docs/{index}.md"),
                format!("Page {index} of {version}.\n").repeat(300),
            )
        });
    }
    user.write(format!("v{version}/a/ctxsec.yaml"), boundary("{}"));
    let package = format!(
        r#"{{"registryType": "npm", "identifier": "db", "version": "{version}.0.0", "transport": {{"type": "stdio"}}}}"#
    );
    user.write(format!("v{version}/db/server.json"), format!(r#"{{"name": "com.acme/db", "description": "A database", "version": "{version}.0.0", "packages": [{package}]}}"#));
}

fn parts(user: &User) -> Vec<Tree> {
    let all = tree(&user.project);
    PARTS
        .iter()
        .map(|part| {
            all.iter()
                .filter(|(path, _)| path.starts_with(part))
                .map(|(path, file)| (path.clone(), file.clone()))
                .collect()
        })
        .collect()
}

/// Installing, updating and removing.
fn scenarios() -> Vec<Scenario> {
    let scenario = |(is_installed, command): (bool, String)| {
        let user = User::with_project();
        [1, 2].into_iter().for_each(|version| write_units(&user, version));
        user.write(".mcp.json", "{\n\t\"mcpServers\": {\n\t\t\"mine\": { \"command\": \"mine\" }\n\t}\n}\n");
        user.write(".codex/config.toml", "# Mine.\nmodel = \"mine\"\n");
        user.write(".claude/settings.json", "{ \"model\": \"mine\" }\n");
        is_installed.then(|| user.run(&format!("install ./v1 {GRANTS}")).ok());
        let (everything, old) = (tree(user.home.parent().unwrap()), parts(&user));
        user.run(&command).ok();
        Scenario { new: parts(&user), user, command, everything, old }
    };
    [
        (false, format!("install ./v1 {GRANTS}")),
        (true, format!("install ./v2 {GRANTS}")),
        (true, "remove a b db".to_owned()),
    ]
    .map(scenario)
    .into()
}

impl Scenario {
    fn reset(&self) {
        let root = self.user.home.parent().unwrap();
        [&self.user.home, &self.user.project]
            .into_iter()
            .for_each(|folder| std::fs::remove_dir_all(folder).and_then(|()| std::fs::create_dir(folder)).unwrap());
        self.everything.iter().for_each(|(path, (bytes, _))| self.user.write(root.join(path), bytes));
    }

    /// Runs the command under strace, which does `fault` at the `nth` use of a system call. True if that came.
    fn interrupt(&self, call: &str, nth: usize, fault: &str) -> (bool, Output) {
        self.reset();
        let log = self.user.home.join("trace");
        let mut strace = self.user.program("strace");
        strace.arg("-fo").arg(&log).args([
            "-e",
            &format!("trace={call}"),
            "-e",
            &format!("inject={call}:{fault}:when={nth}"),
        ]);
        let output = strace.arg(binary("sealpack")).args(shlex::split(&self.command).unwrap()).output().unwrap();
        let log = self.user.read(log);
        (log.contains("INJECTED") || log.contains("killed by SIGKILL"), output.into())
    }

    /// Returns whether the command took effect.
    fn check_and_recover(&self, point: &str) -> bool {
        let found = parts(&self.user);
        let is_new = found[0] == self.new[0];
        for (index, part) in found.iter().enumerate() {
            let is_whole = *part == self.old[index] || (is_new && *part == self.new[index]);
            assert!(is_whole, "`{}` at {point} left {} neither old nor new", self.command, PARTS[index]);
        }
        for (_, settings) in GUARDED.iter().filter(|(boundary, _)| self.user.has(boundary)) {
            let is_hooked = self.user.has(settings) && self.user.read(settings).contains("sealpack hook");
            assert!(is_hooked, "`{}` at {point} left a skill without its hook in {settings}", self.command);
        }
        self.user.run("sync").ok();
        assert!(
            parts(&self.user) == *if is_new { &self.new } else { &self.old },
            "`{}` at {point} did not recover",
            self.command
        );
        let litter: Vec<_> = tree(&self.user.project)
            .into_keys()
            .filter(|path| path.contains("-tmp-") || path.contains("set-aside"))
            .collect();
        assert!(litter.is_empty(), "`{}` at {point} left {litter:?}", self.command);
        is_new
    }
}

/// Every use of every call that changes the disk, until the command outlives the count.
fn at_every_point(calls: &[&str], fault: &str, check: impl Fn(&Output)) -> usize {
    let mut outcomes = Vec::new();
    for scenario in scenarios() {
        for call in calls {
            for nth in 1.. {
                let (true, output) = scenario.interrupt(call, nth, fault) else { break };
                check(&output);
                outcomes.push(scenario.check_and_recover(&format!("{call} number {nth}")));
            }
        }
    }
    assert!(outcomes.contains(&true) && outcomes.contains(&false));
    outcomes.len()
}

#[test]
#[ignore = "needs strace"]
fn a_kill_at_any_point_leaves_the_old_state_or_the_new() {
    let calls =
        ["?rename", "?renameat", "renameat2", "write", "fsync", "?mkdir", "?mkdirat", "?unlink", "unlinkat", "?rmdir"];
    let points = at_every_point(&calls, "signal=KILL", |output| assert_ne!(output.status, 0));
    assert!(points >= 200, "only {points} points");
}

#[test]
#[ignore = "needs strace"]
fn a_full_disk_at_any_point_leaves_the_old_state_or_the_new() {
    at_every_point(&["write", "fsync", "?mkdir", "?mkdirat"], "error=ENOSPC", |output| {
        assert!([0, 5].contains(&output.status), "{output:?}")
    });
}

#[test]
fn a_skill_is_not_installed_if_its_hook_cannot_be_written() {
    let user = User::with_project();
    write_units(&user, 1);
    user.write(".claude/settings.json", format!("{{\"note\": \"{}\"}}", "x".repeat(1 << 20)));
    // Of all that the command writes, only those settings are over the limit.
    let limited = format!("trap '' XFSZ; ulimit -f 512; exec \"$0\" install ./v1/a {GRANTS}");
    let output = user.program("sh").args(["-c", &limited]).arg(binary("sealpack")).output().unwrap();
    Output::from(output).fails(5, ".claude/settings.json");
    user.assert_nothing_installed();
}

#[test]
fn eight_commands_at_once_lose_no_change() {
    let user = User::with_project();
    write_units(&user, 1);
    (0..5).for_each(|index| user.write(format!("s{index}/SKILL.md"), skill_md(&format!("s{index}"), "Fine.")));
    user.run(&format!("install ./v1/a ./v1/b {GRANTS}")).ok();
    let commands = (0..4).map(|index| format!("install ./s{index} {GRANTS}"));
    let commands =
        commands.chain([format!("install ./v1/db {GRANTS}"), "remove a".into(), "disable b".into(), "sync".into()]);
    let children: Vec<_> = commands
        .map(|line| user.command(&line).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap())
        .collect();
    children.into_iter().for_each(|child| drop(Output::from(child.wait_with_output().unwrap()).ok()));

    user.run("doctor").ok().says("5 active units");
    assert!(user.pin("skill:a").is_null() && user.pin("skill:b")["enabled"] == false);
    assert_eq!(user.json("audit --action install")["rows"].as_array().unwrap().len(), 7);
}
