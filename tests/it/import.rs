//! Taking over a project that other tools, or people, have filled.

use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use crate::upstream::Repository;
use crate::world::{Output, User, skill_md, tree};

const IMPORT: &str = "import --yes --allow-unsigned --allow-code --allow-runner";

fn servers(user: &User) -> Value {
    serde_json::from_str::<Value>(&user.read(".mcp.json")).unwrap()["mcpServers"].take()
}

fn with_servers(servers: &Value) -> User {
    let user = User::new();
    user.write(user.config().join("policy.toml"), "version = 1\nintranet = [\"wiki.acme.test\"]\n");
    user.write(".mcp.json", format!("{:#}\n", json!({ "mcpServers": servers })));
    user
}

/// What a commit would hold, as one text. Vendored archives are stored, not compressed.
fn committed(user: &User) -> String {
    let files = tree(&user.teammate(&[""]).project);
    files.values().map(|(bytes, _)| String::from_utf8_lossy(bytes)).collect()
}

#[test]
fn the_plan_comes_first_and_nothing_is_lost() {
    let user = User::new();
    user.write(".agents/skills/pdf/SKILL.md", skill_md("pdf", "Fill in forms."));
    user.write(".agents/skills/pdf/.env", "PDF_KEY=hunter2\n");
    user.write(".claude/skills/My Notes/SKILL.md", skill_md("notes", "Take notes."));
    symlink("../../.agents/skills/pdf", user.path(".claude/skills/pdf")).unwrap();
    let before = tree(&user.project);

    user.run("import --dry-run").ok().says("pin 2 units").says(".env");
    user.run("import").fails(4, "run it again with `--yes --allow-unsigned`");
    user.run("import --yes").fails(4, "nothing was changed");
    assert_eq!(tree(&user.project), before);
    user.run("import --yes --allow-unsigned").ok().says("Imported 2 units for claude, codex");

    assert_eq!(user.read(".claude/skills/pdf/SKILL.md"), skill_md("pdf", "Fill in forms."));
    assert_eq!(user.pin("skill:notes")["agents"], json!(["claude"]));
    assert!(
        user.has(".claude/skills/notes") && !user.has(".claude/skills/My Notes") && !user.has(".agents/skills/notes")
    );
    let aside = tree(&user.path(".sealpack/set-aside"));
    assert!(before.values().all(|file| aside.values().any(|kept| kept == file)));
    assert!(!committed(&user).contains("hunter2"));
    assert_eq!(user.json("doctor")["unmanaged"], json!([]));
    user.run("import").ok().says("Nothing to import");
    user.teammate(&[".sealpack"]).run("sync --offline").ok();
}

#[test]
fn skills_that_cannot_be_taken_faithfully_stay_as_they_are() {
    let user = User::with_project();
    user.write(".claude/skills/fine/SKILL.md", skill_md("fine", "Be fine."));
    user.write(".claude/skills/mine/SKILL.md", skill_md("mine", "Work in progress."));
    user.write(".claude/skills/split/SKILL.md", skill_md("split", "One."));
    user.write(".agents/skills/split/SKILL.md", skill_md("split", "Other."));
    user.write(".claude/skills/broken/SKILL.md", "No frontmatter.\n");
    user.write(".claude/skills/hidden/SKILL.md", skill_md("hidden", "Be \u{202e}brief."));
    user.write("work/linked/SKILL.md", skill_md("linked", "Edit me."));
    symlink("../../work/linked", user.path(".claude/skills/linked")).unwrap();
    let before = tree(&user.project);

    let output = user.run(&format!("{IMPORT} --except mine")).exits(1).says("Imported 1 unit");

    output
        .says("its copies differ")
        .says("must start with a `---` line")
        .says("the scanner blocks it")
        .says("link to `work/linked`");
    let after = tree(&user.project);
    assert!(before.iter().filter(|(path, _)| !path.starts_with(".sealpack")).all(|(path, file)| after[path] == *file));
    assert_eq!(user.json("list")["units"].as_array().unwrap().len(), 1);
    user.run("doctor").ok();
}

#[test]
fn a_file_that_git_ignores_is_not_vendored_unasked() {
    let project = Repository::new();
    project.write(".claude/skills/mail/SKILL.md", skill_md("mail", "Send mail."));
    project.write(".claude/skills/mail/login.txt", "hunter2\n");
    project.write(".gitignore", "login.txt\n");

    project.run(IMPORT).ok().says("git ignores `.claude/skills/mail/login.txt`").says("Nothing to import");
    assert!(!project.has(".sealpack"));
    project.run(&format!("{IMPORT} --only mail")).ok().says("Imported 1 unit");
}

#[test]
fn servers_start_as_they_did() {
    let entries = json!({
        "db": { "type": "stdio", "command": "npx", "args": ["-y", "@acme/db@1.0.0", "--root", "${DB_ROOT}"], "env": { "MODE": "ro", "MAX_TOKENS": "100" } },
        "git": { "type": "stdio", "command": "uvx", "args": ["mcp-git==2.1"] },
        "hub": { "type": "stdio", "command": "docker", "args": ["run", "-i", "--rm", "-e", "HUB_TOKEN", "acme/hub:1.2.3"], "env": { "HUB_TOKEN": "${HUB_TOKEN}" } },
        "latest": { "type": "stdio", "command": "npx", "args": ["@acme/browser@latest"] },
        "files": { "type": "stdio", "command": "npx", "args": ["-y", "files@1.0.0", "/Users/me/Documents/Projects/App"] },
        "search": { "type": "http", "url": "https://wiki.acme.test/search", "headers": { "Authorization": "ApiKey ${ES_KEY}" } },
        "own": { "type": "stdio", "command": "./bin/server" },
        "pg": { "type": "stdio", "command": "pg", "args": ["postgres://app:${PG_PASSWORD}@db/app"] },
        "wiki": { "type": "http", "url": "https://wiki.acme.test/mcp", "headers": { "Authorization": "Bearer ${WIKI_TOKEN}", "X-Team": "${TEAM:-}" } },
    });
    let user = with_servers(&entries);

    let plan = user.json("import --dry-run");
    let irregular =
        plan["units"].as_array().unwrap().iter().filter(|unit| unit["needs"]["grants"].to_string().contains("runner"));
    assert_eq!(irregular.map(|unit| &unit["id"]).collect::<Vec<_>>(), ["mcp:latest", "mcp:own", "mcp:pg"]);
    user.run(IMPORT).ok().says("Imported 9 units");

    assert_eq!(servers(&user)["wiki"], entries["wiki"]);
    for (name, entry) in entries.as_object().unwrap().iter().filter(|(_, entry)| entry["type"] == "stdio") {
        let words = [&entry["command"]].into_iter().chain(entry["args"].as_array().into_iter().flatten());
        user.run(&format!("show {name}")).says(&words.flat_map(Value::as_str).collect::<Vec<_>>().join(" "));
        assert_eq!(servers(&user)[name]["args"][1], format!("mcp:{name}"));
    }
    user.run("show db").says("MAX_TOKENS=100 MODE=ro npx");
    user.run("doctor").ok();
    user.run("remove own").ok();
    assert!(servers(&user)["own"].is_null());
}

#[test]
fn a_written_secret_becomes_a_variable_and_is_kept_only_out_of_git() {
    let token = ["ghp", "hunter2".repeat(5).as_str()].join("_");
    let user = with_servers(&json!({
        "db": { "command": "db", "env": { "DB_PASSWORD": "hunter2", "UPSTREAM": token, "DB_URL": "postgres://app:hunter2@db/app", "apiKey": "hunter2" } },
        "wiki": { "type": "http", "url": "https://wiki.acme.test/mcp", "headers": { "Authorization": "Bearer hunter2", "X-Api-Key": "hunter2" } },
    }));

    let output = user.run(IMPORT).ok().says("set `DB_PASSWORD` in your environment").says("`WIKI_AUTHORIZATION`");

    assert!(!format!("{output:?}{}{}", committed(&user), user.read(".sealpack/audit.jsonl")).contains("hunter2"));
    assert_eq!(servers(&user)["db"]["env"]["DB_PASSWORD"], "${DB_PASSWORD}");
    assert_eq!(servers(&user)["wiki"]["headers"]["Authorization"], "Bearer ${WIKI_AUTHORIZATION}");
    assert!(user.read(".sealpack/set-aside/servers-1.json").contains("Bearer hunter2"));
    user.run("doctor").ok();
}

#[test]
fn servers_that_cannot_be_taken_faithfully_stay_as_they_are() {
    for (entry, reason) in [
        (json!({ "command": "db", "args": ["--api-key", "hunter2"] }), "an argument seems to hold a secret"),
        (json!({ "command": "db", "args": ["--token=hunter2"] }), "an argument seems to hold a secret"),
        (json!({ "command": "db", "args": ["-p", "hunter2"] }), "an argument seems to hold a secret"),
        (
            json!({ "command": "db", "args": ["--header", "Authorization:Bearer hunter2"] }),
            "an argument seems to hold a secret",
        ),
        (
            json!({ "command": "db", "args": ["--config", "{\"password\":\"hunter2\"}"] }),
            "an argument seems to hold a secret",
        ),
        (
            json!({ "command": "docker", "args": ["run", "-e", "DB_PASS=hunter2", "db"] }),
            "an argument seems to hold a secret",
        ),
        (json!({ "command": "db", "args": ["postgres://app:hunter2@db/app"] }), "an argument seems to hold a secret"),
        (json!({ "url": "https://wiki.acme.test/mcp?api_key=hunter2" }), "its URL seems to hold a secret"),
        (json!({ "command": "db", "args": ["--header", "X-Api-Key:Hunter-2"] }), "seems to hold a secret"),
        (json!({ "command": "db", "args": ["--header=X-Api-Key:Hunter-2"] }), "seems to hold a secret"),
        (json!({ "command": "bash", "args": ["-c", "db-mcp --password Hunter-2"] }), "seems to hold a secret"),
        (json!({ "command": "bash", "args": ["-c", "MODE=ro DB_PASS=Hunter-2 db"] }), "seems to hold a secret"),
        (json!({ "command": "db", "args": ["root:Hunter-2@tcp(db:3306)/app"] }), "seems to hold a secret"),
        (json!({ "command": "db", "args": ["qRtvLmXwzKe/H7NDaPG/cTyWgkBZuVnMoJdSxE+a"] }), "seems to hold a secret"),
        (json!({ "command": "db", "enabled_tools": [] }), "it sets `enabled_tools`"),
        (json!({ "command": "db", "includeTools": [] }), "it sets `includeTools`"),
        (json!({ "command": "db", "oauth": false }), "it sets `oauth`"),
        (json!({ "command": "db", "env": { "DB_TOKEN": "${input:tok}" } }), "only some agents expand"),
        (json!({ "command": "db", "env": { "KEY_FILE": "${workspaceFolder}/k.pem" } }), "only some agents expand"),
        (json!({ "command": "db", "env": { "DB_TOKEN": "hunter2${REST}" } }), "joins a variable to text"),
        (json!({ "command": "db", "args": ["$ROOT"] }), "only some agents expand"),
        (json!({ "command": "db", "cwd": "tools" }), "it sets `cwd`"),
        (json!({ "command": "db", "disabled": true }), "it sets `disabled`"),
        (json!({ "command": "db", "args": ["${workspaceFolder}"] }), "only some agents expand"),
        (json!({ "command": "db", "env": { "MODE": "${MODE:-hunter2}" } }), "only some agents expand"),
    ] {
        let user = with_servers(&json!({ "db": entry }));
        let before = tree(&user.project);
        let output = user.run(IMPORT).ok().says(reason).says("Nothing to import");
        assert!(tree(&user.project) == before && !format!("{output:?}").contains("hunter2"));
    }
    with_servers(&json!({ "my_db": { "command": "db" } })).run(IMPORT).ok().says("rename it first");
}

#[test]
fn a_clone_with_only_lock_files_fetches_what_they_name() {
    let (repository, user) = (Repository::new(), User::new());
    let commit = repository.git("rev-parse HEAD");
    repository.write("skills/lint/SKILL.md", skill_md("lint", "Newer."));
    repository.commit();
    let site = repository.serve();
    let pdf = json!({ "source": "acme/set", "sourceUrl": format!("{}/smart/acme/set.git", site.url), "sourceType": "git", "ref": "v1", "skillPath": "skills/pdf/SKILL.md" });
    user.write("skills-lock.json", json!({ "version": 1, "skills": { "pdf": pdf } }).to_string());
    let port = site.url.rsplit(':').next().unwrap();
    user.write("apm.lock.yaml", format!(
        "lockfile_version: '1'\ndependencies:\n- repo_url: smart/acme/set\n  host: 127.0.0.1\n  port: {port}\n  is_insecure: true\n  \
         resolved_commit: '{commit}'\n  resolved_ref: main\n  deployed_files: [.claude/skills/lint, .claude/rules/style.md]\n\
         mcp_configs:\n  db: {{transport: stdio, command: npx, args: [-y, db@1.0.0]}}\n"
    ));

    user.run("import --offline --dry-run").fails(5, "needs the network");
    user.run(IMPORT).ok().says("Imported 3 units").says(".claude/rules/style.md");

    assert_eq!(user.pin("skill:lint")["upstream"], json!({ "ref": "main", "commit": commit, "path": "skills/lint" }));
    assert!(user.read(".claude/skills/lint/SKILL.md").contains("Tidy") && user.has(".agents/skills/pdf/fill.sh"));
    user.run("doctor").ok();
    user.write("skills-lock.json", "{\"version\": 9}");
    user.run("import").fails(2, "needs a newer Sealpack");
}

#[test]
fn what_git_may_be_hiding_stays_too() {
    let project = Repository::new();
    project.write(".claude/skills/mail/SKILL.md", skill_md("mail", "Send mail."));
    project.git("init --quiet .claude/skills/mail");
    project.write(".mcp.json", json!({ "mcpServers": { "db": { "command": "db" } } }).to_string());
    project.write(".gitignore", ".mcp.json\n");
    project.run(IMPORT).ok().says("`.claude/skills/mail` is a repository").says("git ignores `.mcp.json`");

    project.write(".claude/skills/notes/SKILL.md", skill_md("notes", "Take notes."));
    project.write(".git/config", "[broken");
    project.run(IMPORT).ok().says("git cannot say which files it ignores");
    assert!(!project.has(".sealpack"));
}

/// Gives `user` a copy of the repository's `lint`, and the lock file that `skills` would write.
fn lock_lint(user: &User, repository: &Repository, form: &str) {
    let lint = json!({ "source": repository.url(), "sourceType": form, "skillPath": "skills/lint/SKILL.md" });
    user.write("skills-lock.json", json!({ "version": 1, "skills": { "lint": lint } }).to_string());
    user.write(".claude/skills/lint/SKILL.md", repository.read("skills/lint/SKILL.md"));
}

#[test]
fn a_lock_vouches_only_for_the_ignored_files_that_its_source_has() {
    let (repository, project) = (Repository::new(), Repository::new());
    project.write(".gitignore", ".claude/\n");
    lock_lint(&project, &repository, "git");
    project.run("import --dry-run").ok().says("pin 1 unit");

    project.write(".claude/skills/lint/login.txt", "hunter2\n");
    project.run(IMPORT).ok().says("git ignores `.claude/skills/lint/login.txt`").says("Nothing to import");
    lock_lint(&project, &repository, "local");
    project.run(IMPORT).ok().says("git ignores `.claude/skills/lint/SKILL.md`").says("Nothing to import");
}

#[test]
fn the_plan_says_what_update_will_do_and_edits_outlive_it() {
    let (repository, user) = (Repository::new(), User::new());
    lock_lint(&user, &repository, "unheard-of");
    user.run("import --dry-run").ok().says("pinned as an upload");
    lock_lint(&user, &repository, "git");
    user.replace_in(".claude/skills/lint/SKILL.md", "Tidy", "Clean");

    user.run(IMPORT).ok().says("`update` will replace any edits of yours");
    user.run("update --yes --allow-unsigned").ok();
    user.run("gc").ok();

    assert!(user.read(".claude/skills/lint/SKILL.md").contains("Tidy"));
    assert!(user.read(".sealpack/set-aside/lint-1/SKILL.md").contains("Clean"));
    assert!(user.read(".sealpack/set-aside/lint-2/SKILL.md").contains("Clean"));
}

#[test]
fn two_servers_secrets_never_share_a_variable() {
    let entry = |key: &str| json!({ "command": "db", "env": { "API_KEY": key } });
    let user = with_servers(&json!({ "one": entry("first"), "two": entry("second"), "own": entry("${API_KEY}") }));

    user.run(&format!("{IMPORT} --only one")).ok().says("set `ONE_API_KEY`");
    user.run(IMPORT).ok().says("set `TWO_API_KEY`");

    for (name, variable) in [("one", "ONE_API_KEY"), ("two", "TWO_API_KEY"), ("own", "API_KEY")] {
        let values: Vec<_> = servers(&user)[name]["env"].as_object().unwrap().values().cloned().collect();
        assert_eq!(values, [format!("${{{variable}}}")]);
    }
}

#[test]
fn a_bare_dollar_is_a_variable_only_where_the_agent_expands_it() {
    let entry = |value: &str| json!({ "command": "db", "env": { "DB_PASSWORD": value } });
    let user = with_servers(&json!({ "db": entry("$ECRET_99") }));
    user.run(IMPORT).ok().says("set `DB_PASSWORD`");
    assert!(!committed(&user).contains("ECRET_99"));

    let user = User::new();
    user.write(".gemini/settings.json", json!({ "mcpServers": { "db": entry("$MINE") } }).to_string());
    user.run(IMPORT).ok();
    assert!(user.read(".gemini/settings.json").contains("\"${MINE}\""));
}

#[test]
fn a_named_import_passes_over_broken_settings() {
    let user = User::with_project();
    user.write(".claude/skills/notes/SKILL.md", skill_md("notes", "Take notes."));
    user.write(".cursor/mcp.json", "{broken");
    user.run(IMPORT).fails(2, "mcp.json");
    user.run(&format!("{IMPORT} --only notes")).ok().says("skipped a settings file").says("Imported 1 unit");
}

fn peer(user: &User, line: &str) {
    Output::from(user.program("env").arg("DO_NOT_TRACK=1").args(shlex::split(line).unwrap()).output().unwrap()).ok();
}

/// Imports with no network, passes `doctor`, and then follows the repository.
fn check_imported(repository: &Repository, user: &User) {
    let before = tree(&user.path(".agents/skills/pdf"));
    user.run(&format!("{IMPORT} --offline")).ok();
    let mut after = tree(&user.path(".claude/skills/pdf"));
    assert!(after.remove("sealpack.json").is_some() && after == before);
    assert_eq!(user.json("doctor")["unmanaged"], json!([]));
    assert_eq!([&user.pin("skill:pdf")["source"], &user.pin("skill:pdf")["upstream"]["ref"]], ["git", "main"]);

    repository.write("skills/lint/SKILL.md", skill_md("lint", "Newer."));
    repository.commit();
    repository.git("push --quiet ../home/acme/set.git main");
    user.run("update lint --yes --allow-unsigned").ok();
    assert!(user.read(".agents/skills/lint/SKILL.md").contains("Newer."));
}

#[test]
#[ignore = "needs the skills CLI"]
fn a_project_made_by_the_skills_cli_imports() {
    let (repository, user) = (Repository::new(), User::new());
    let site = repository.serve();
    peer(&user, &format!("skills add '{}/smart/acme/set.git#main' -s '*' -a claude-code -a codex -y", site.url));
    check_imported(&repository, &user);
}

#[test]
#[ignore = "needs apm"]
fn a_project_made_by_apm_imports() {
    let (repository, user) = (Repository::new(), User::new());
    let (site, commit) = (repository.serve(), repository.git("rev-parse HEAD"));
    let server = "{name: db, registry: false, transport: stdio, command: npx, args: [-y, db@1.0.0], env: {MODE: ro}}";
    user.write("apm.yml", format!("name: app\nversion: 1.0.0\ndependencies:\n  mcp: [{server}]\n"));
    peer(&user, &format!("apm install '{}/smart/acme/set.git#main' --allow-insecure -t claude,codex", site.url));
    [".claude", ".agents"]
        .iter()
        .for_each(|root| user.replace_in(&format!("{root}/skills/lint/SKILL.md"), "Tidy", "Clean"));

    user.run("import --dry-run").ok().says("it differs from what `apm.lock.yaml` locked");
    check_imported(&repository, &user);
    assert_eq!(user.pin("skill:pdf")["upstream"]["commit"], commit);
    assert_eq!(user.pin("mcp:db")["trust_state"], "trusted");
}
