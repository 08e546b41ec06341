//! Each limit and each allowance, on the test's own scratch files and loopback listeners.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, UdpSocket};
use std::os::unix::net::UnixListener;
use std::process::{Child, Stdio};
use std::sync::mpsc::{self, Receiver};

use serde_json::json;

use super::{Agent, assert_has, boundary, install_skill, reply, tool, with_server};
use crate::world::{Output, User};

fn confined(spec: &str) -> User {
    let user = User::with_project();
    install_skill(&user, "job", spec);
    user
}

fn shell(user: &User, script: &str) -> Output {
    user.command("exec skill:job -- bash -c").arg(script).output().unwrap().into()
}

#[track_caller]
fn check(user: &User, allowed: &[&str], denied: &[&str]) {
    for (script, expected) in allowed.iter().map(|it| (it, "allowed")).chain(denied.iter().map(|it| (it, "denied"))) {
        let output = shell(user, &format!("if ({script}) >&2; then echo allowed; else echo denied; fi")).ok();
        assert_eq!(output.stdout.trim(), expected, "{script}: {}", output.stderr);
    }
}

/// Runs `before`, and `after` once its input is closed.
fn paused(user: &User, before: &str, after: &str) -> Child {
    let mut command = user.command("exec skill:job -- bash -c");
    command.arg(format!("{before}; echo started; read -r; {after}"));
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    child
}

fn terminate(user: &User, mut child: Child) {
    Output::from(user.program("sh").args(["-c", &format!("kill {}", child.id())]).output().unwrap()).ok();
    let _open = child.stdin.take();
    assert_eq!(child.wait().unwrap().code(), Some(143));
}

fn names(user: &User, folder: &str) -> BTreeSet<OsString> {
    user.path(folder).read_dir().unwrap().map(|entry| entry.unwrap().file_name()).collect()
}

/// Answers `hello` over HTTP, and reports each request's first line.
fn web_server() -> (u16, Receiver<String>) {
    let (listener, (sender, requests)) = (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head: Vec<_> =
                BufReader::new(&stream).lines().map_while(Result::ok).take_while(|it| !it.is_empty()).collect();
            let _ = sender.send(head.first().cloned().unwrap_or_default());
            let _ = stream.write_all(b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\nhello");
        }
    });
    (port, requests)
}

#[test]
#[ignore = "needs bubblewrap"]
fn only_declared_paths_exist() {
    let user = confined(
        "{filesystem: {read: [src, ~/shared], write: [out, log.txt, 'src/shot_*.png'], forbidden: ['**/.env*', src/keys]}}",
    );
    for path in [
        "src/a",
        "src/shot_0.png",
        "src/deep/.env.local",
        "src/keys/a",
        "other/a",
        "../home/shared/a",
        "../home/private",
    ] {
        user.write(path, "text");
    }
    std::os::unix::fs::symlink(user.path("other/a"), user.path("src/deep/link")).unwrap();
    check(
        &user,
        &[
            "cat src/a ~/shared/a $SEALPACK_SKILL_DIR/SKILL.md",
            "mkdir out/b && echo b > out/b/c && mv out/b/c out/c",
            "echo b > log.txt",
            "echo b > src/shot_0.png && echo b > src/shot_1.png",
            "echo b > /tmp/own && ls /usr/bin",
        ],
        &[
            "cat other/a",
            "cat ~/private",
            "cat src/deep/link",
            "cat src/deep/.env.local",
            "cat src/keys/a",
            "echo b > src/a",
            "rm src/a",
            "touch new",
            "touch ~/new",
            "touch ~/shared/a",
            "touch $SEALPACK_SKILL_DIR/new",
            "cat /tmp/own",
            "ls ~/sealpack/*",
        ],
    );
    assert_eq!(
        ["out/c", "log.txt", "src/shot_0.png", "src/shot_1.png", "src/a"].map(|path| user.read(path)),
        ["b\n", "b\n", "b\n", "b\n", "text"]
    );
    shell(&user, "touch src/stray src/shot_2.png").fails(3, "src/stray");
    assert!(!user.has("src/stray") && user.has("src/shot_2.png"));
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_wide_grant_cannot_lift_the_boundary() {
    let user = confined("{filesystem: {read: [/], write: [., '~'], forbidden: [app/.env]}}");
    user.write("app/.env", "text");
    user.write(".git/hooks/README", "text");
    check(
        &user,
        &["touch new app/new ~/new", "cat .sealpack/extensions.json"],
        &[
            "cat app/.env",
            "mv app moved",
            "mv app/.env app/seen",
            "ln app/.env app/seen",
            "touch .sealpack/new",
            "rm .claude/settings.json",
            "mv .claude moved",
            "touch .git/hooks/new",
            "ls ~/sealpack/rendered",
        ],
    );

    let user = confined("{filesystem: {read: [src]}}");
    user.write("../home/private/a", "text");
    user.write("src/a", "text");
    user.write(".sealpack/boundaries/skill-job.yaml", boundary("{filesystem: {read: [src, ~/private], write: [.]}}"));
    check(&user, &["cat src/a"], &["cat ~/private/a", "touch src/a"]);
    std::os::unix::fs::symlink(user.home.join("private"), user.path("src/link")).unwrap();
    user.write(".sealpack/boundaries/skill-job.yaml", boundary("{filesystem: {read: [src/link]}}"));
    shell(&user, "cat src/link/a").fails(3, "leads through a link");
}

#[test]
#[ignore = "needs bubblewrap"]
fn variables_privileges_and_resources_are_limited() {
    let mut user = confined("{environment: [DECLARED]}");
    user.env.extend([("DECLARED".into(), "yes".into()), ("UNDECLARED".into(), "yes".into())]);
    check(
        &user,
        &[
            "[ $DECLARED = yes ]",
            "grep -q 'NoNewPrivs:.1' /proc/self/status",
            "grep -q 'CapEff:.0*$' /proc/self/status",
            "[ $(ulimit -Hu) -le 2048 ] && [ $(ulimit -Hn) -le 4096 ] && [ $(ulimit -Hc) = 0 ]",
            "truncate -s 1G /tmp/sparse",
            "python3 -c 'import mmap; mmap.mmap(-1, 1 << 28, mmap.MAP_PRIVATE)'",
        ],
        &[
            "grep -qa UNDECLARED /proc/*/environ",
            "unshare --user true",
            &format!("kill -0 {}", std::process::id()),
            "ulimit -n 5000",
            "truncate -s 9G /tmp/sparse",
            "python3 -c 'import os; [os.dup(0) for _ in range(5000)]'",
            "python3 -c 'import mmap; [mmap.mmap(-1, 1 << 30, mmap.MAP_PRIVATE) for _ in range(9)]'",
        ],
    );
    shell(&user, "exit 42").exits(42);
    user.run("exec job -- no-such-program").fails(2, "cannot start `no-such-program`");
}

#[test]
#[ignore = "needs bubblewrap"]
fn only_listed_hosts_are_reached() {
    let ((listed, requests), (unlisted, strays)) = (web_server(), web_server());
    let user =
        confined(&format!("{{filesystem: {{read: [.]}}, network: {{allow: ['127.0.0.1:{listed}', '*:{unlisted}']}}}}"));
    let (udp, unix) = (UdpSocket::bind("127.0.0.1:0").unwrap(), UnixListener::bind(user.path("own.sock")).unwrap());
    let get = |flags, port| format!("curl -fsS -m 20 {flags} http://127.0.0.1:{port}/page | grep hello");
    let connect = "python3 -c 'import socket; socket.socket(socket.AF_UNIX).connect(\"own.sock\")'";
    let ways = ["", "--proxytunnel", "--noproxy '*'"];
    for flags in ways {
        check(&user, &[&get(flags, listed)], &[&get(flags, unlisted)]);
        assert_eq!(requests.recv().unwrap(), "GET /page HTTP/1.1");
    }
    check(&user, &[], &[connect]);
    shell(&user, &format!("echo hello > /dev/udp/127.0.0.1/{}", udp.local_addr().unwrap().port()));

    udp.set_nonblocking(true).and(unix.set_nonblocking(true)).unwrap();
    assert!(strays.try_recv().is_err() && udp.recv(&mut [0; 9]).is_err() && unix.accept().is_err());
    user.run("audit --action call")
        .says(&format!("a connection to 127.0.0.1:{listed} used the grant network:127.0.0.1:{listed}"));
    user.run("audit --action deny").says(&format!("a connection to 127.0.0.1:{unlisted}"));
}

#[test]
#[ignore = "needs bubblewrap"]
fn disabling_ends_a_running_command() {
    let user = confined("{}");
    let mut command = user.command("exec job -- sh -c 'sleep 600 & echo started; wait'");
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    user.run("disable job").ok();
    // Its streams close only once `sleep` is gone too.
    Output::from(child.wait_with_output().unwrap()).fails(3, "it is disabled");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_server_is_confined_and_held_to_its_lists_and_rules() {
    let user = with_server();
    let spec = "
  filesystem: {read: [replies], write: [seen]}
  tools: {forbidden: ['drop_*']}
  rules: [{id: reads-only, expression: \"request_args.sql.startsWith('select')\"}]";
    user.write(".sealpack/boundaries/mcp-db.yaml", boundary(spec));
    reply(&user, "tools-list", json!({"tools": [tool("query", "Runs a query."), tool("drop_all", "Drops.")]}));
    let npx = user.home.join("bin/npx").display().to_string();
    user.replace_in(&npx, "while", "echo \"$* $DB_TOKEN\" > seen/start; cat db/server.json >> seen/start\nwhile");

    let mut agent = Agent::start(&user, "db");
    assert_eq!(agent.tools(), ["query"]);
    assert_eq!(agent.call("query", json!({"sql": "select 1"})), "3 rows");
    assert_has(agent.call("query", json!({"sql": "delete from t"})), "the rule `reads-only` is not met");
    assert_has(agent.call("query", json!({})), "the rule `reads-only` failed");
    assert_has(agent.call("drop_all", json!({"sql": "select 1"})), "is not allowed");
    agent.leave().ok();
    assert_eq!(user.read("seen/start"), "-y @acme/db@1.2.3 db-hunter2\n");
    assert_eq!(user.read("seen/messages").matches("tools/call").count(), 1);
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_machine_without_user_namespaces_refuses() {
    let user = confined("{filesystem: {write: [.]}}");
    let mut command = user.program("bwrap");
    command.args(["--dev-bind", "/", "/", "--unshare-user", "--disable-userns"]).arg(crate::world::binary("sealpack"));
    Output::from(command.args(["exec", "job", "--", "touch", "ran"]).output().unwrap()).fails(5, "user namespaces");
    assert!(!user.has("ran"));
}

#[test]
#[ignore = "needs bubblewrap"]
fn git_and_missing_settings_are_protected_without_litter() {
    let user = confined("{filesystem: {write: [.]}}");
    let before = [".", ".claude"].map(|folder| names(&user, folder));
    let denied = [
        "echo x > .git/commondir",
        "echo x > .mcp.json",
        "rm .mcp.json",
        "echo x > .claude/settings.local.json",
        "mkdir -p .cursor/skills/new",
        "mv .cursor moved",
    ];
    check(&user, &["mkdir data && rmdir data"], &denied);
    // The end of the sandbox that made the placeholders must not lift them in another.
    let (first, second) = (paused(&user, "true", "true"), paused(&user, "true", "echo x > .mcp.json"));
    terminate(&user, first);
    Output::from(second.wait_with_output().unwrap()).fails(1, "Read-only");
    assert_eq!([".", ".claude"].map(|folder| names(&user, folder)), before);

    user.write(".git", "gitdir: elsewhere");
    check(&user, &["touch new"], &["echo x > .git", "rm .git"]);

    let user = confined("{filesystem: {write: [., .git/objects]}}");
    user.write(".git/HEAD", "text");
    check(&user, &["touch .git/objects/new"], &["touch .git/commondir", "echo x > .git/HEAD"]);
}

#[test]
#[ignore = "needs bubblewrap"]
fn wildcard_output_survives_a_signal_and_is_never_a_protected_file() {
    let user = confined("{filesystem: {write: ['shots/*.png', '*.json']}}");
    shell(&user, "echo x > .mcp.json").fails(3, ".mcp.json");
    assert!(!user.has(".mcp.json"));
    terminate(&user, paused(&user, "echo x > shots/a.png", "true"));
    assert_eq!(names(&user, "shots"), BTreeSet::from(["a.png".into()]));
}

/// A user whose `bwrap` is this script, so that a test can aim a signal at one moment of the start.
fn with_bwrap(script: &str, spec: &str) -> User {
    let (mut user, path) = (User::with_project(), std::env::var("PATH").unwrap());
    let bwrap = user.home.join("bin/bwrap").display().to_string();
    user.write(&bwrap, format!("#!/bin/sh\nexport PATH='{path}'\n{script}\n"));
    user.set_executable(&bwrap, true);
    install_skill(&user, "job", spec);
    user.env.push(("PATH".into(), format!("{}/bin:{path}", user.home.display())));
    user
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_signal_while_the_sandbox_is_built_leaves_no_litter() {
    for (signal, status) in [("TERM", 143), ("HUP", 129)] {
        let user = with_bwrap(&format!("kill -{signal} $PPID; exec bwrap \"$@\""), "{filesystem: {write: [.]}}");
        let before = names(&user, ".");
        let mut command = user.program("env");
        command.arg("--default-signal").arg(crate::world::binary("sealpack"));
        let output = Output::from(command.args(["exec", "job", "--", "sleep", "60"]).output().unwrap());
        assert_eq!(output.exits(status).stderr, "");
        assert_eq!(names(&user, "."), before);
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn an_ignored_signal_stays_ignored() {
    let user = with_bwrap("kill -HUP $PPID; exec bwrap \"$@\"", "{}");
    let mut command = user.program("nohup");
    command.arg(crate::world::binary("sealpack")).args(["exec", "job", "--", "echo", "ran"]);
    assert_eq!(Output::from(command.output().unwrap()).ok().stdout, "ran\n");
}

#[test]
#[ignore = "needs Linux"]
fn a_stopped_bubblewrap_is_reported_and_its_child_ended() {
    for signal in ["TERM", "STOP"] {
        let user = with_bwrap(&format!("(sleep 60; echo outlived) & kill -{signal} $$"), "{}");
        assert_eq!(user.run("exec job -- true").fails(5, "a signal stopped bubblewrap").stdout, "");
    }
}

#[test]
#[ignore = "needs Python"]
fn a_signal_before_the_inside_answers_loses_no_output() {
    // Orders left half read reset the connection, and those read whole only close it.
    for (step, files) in [("control.recv(1)", 0), ("control.makefile().readline(); open(outbox + '/a.png', 'w')", 1)] {
        let script = format!(
            r#"exec python3 -c "import os, signal, socket, sys
source = lambda place: next(a for a, b in zip(sys.argv, sys.argv[1:]) if b.endswith(place))
control, outbox = socket.socket(socket.AF_UNIX), source('/shots')
control.connect(source('/dev/sealpack/socket'))
{step}
os.kill(os.getpid(), signal.SIGTERM)" "$@""#
        );
        let user = with_bwrap(&script, "{filesystem: {write: ['shots/*.png']}}");
        user.run("exec job -- true").exits(143);
        assert_eq!((names(&user, "shots").len(), user.has("shots/a.png")), (files, files == 1));
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_project_grants_nothing_to_a_users_skill() {
    let mut user = User::with_project();
    user.env.push(("PRIVATE".into(), "yes".into()));
    user.write("../home/private", "text");
    user.write("units/job/SKILL.md", crate::world::skill_md("job", "Do the work."));
    user.run("init --agent claude --scope user").ok();
    user.run(&format!("install ./units/job --scope user {}", crate::mcp::GRANTS)).ok();
    user.write(".sealpack/boundaries/skill-job.yaml", boundary("{filesystem: {write: ['~']}, environment: [PRIVATE]}"));
    check(&user, &["true"], &["cat ~/private", "touch ~/new", "printenv PRIVATE"]);
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_protected_link_is_never_replaced() {
    let user = confined("{filesystem: {write: [.]}}");
    let link = |target: &str, path: &str| std::os::unix::fs::symlink(target, user.path(path)).unwrap();
    for path in [".cursor/notes", "shared/notes", "store/skills/notes"] {
        user.write(path, "text");
    }
    link("../shared/skills", ".cursor/skills");
    link("../store/skills", "shared/skills");
    link("mcp.json", ".cursor/mcp.json");
    let denied =
        ["rm .cursor/skills", "rm shared/skills", "mv shared moved", "touch store/skills/new", "rm .cursor/mcp.json"];
    check(&user, &["touch new store/new", "cat .cursor/skills/notes"], &denied);

    link("store/servers.json", ".mcp.json");
    shell(&user, "touch ran").fails(3, "could replace the link");
    assert!(!user.has("ran") && !user.has(".gemini"));
    user.write(".sealpack/boundaries/skill-job.yaml", boundary("{filesystem: {write: ['*.json']}}"));
    shell(&user, "echo x > .mcp.json").fails(3, ".mcp.json");
    assert!(user.path(".mcp.json").is_symlink());
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_nested_repository_can_be_forbidden() {
    let user = confined("{filesystem: {write: [.], forbidden: ['*/**/.git']}}");
    for path in [".git/HEAD", "vendor/lib/.git/config", "module/.git"] {
        user.write(path, "text");
    }
    let denied = ["echo x > vendor/lib/.git/config", "mv vendor/lib/.git moved", "rm module/.git"];
    check(&user, &["cat .git/HEAD", "touch vendor/lib/new"], &denied);
}

#[test]
#[ignore = "needs bubblewrap"]
fn any_run_clears_the_placeholders_of_one_that_was_killed() {
    let user = confined("{filesystem: {write: [.]}}");
    install_skill(&user, "idle", "{}");
    let before = names(&user, ".");
    let mut child = paused(&user, "true", "true");
    child.kill().unwrap();
    child.wait_with_output().unwrap();
    assert!(user.has(".mcp.json"));
    user.run("exec idle -- true").ok();
    assert_eq!(names(&user, "."), before);
}
