//! Holds an agent's own tools to the boundaries of the skills that its session has activated.
//!
//! No agent says which skill is at work, or when one is done. So a boundary starts when its skill is seen to be
//! activated, and lasts for the session. The hook only ever denies: silence leaves the decision to the agent.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use sealpack_core::boundary::Boundary;
use sealpack_core::{Digest, Kind, UnitName};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use url::Url;

use super::call::{self, Call, Effect};
use super::events::{self, Event};
use super::mcp::value_of;
use super::{Ground, Held};
use crate::project::Project;
use crate::stored::audit::{self, Row};
use crate::stored::disk::{self, Keep};
use crate::stored::document::{self, Format};
use crate::stored::manifest::{Manifest, Scope, UnitId};
use crate::{Context, Error, Result};

const SESSION_LIFETIME: Duration = Duration::from_secs(90 * 86_400);
const MAX_PATH_BYTES: usize = 4096;
const UNHELD: &str = "unheld";

/// What an agent wrote to the hook. Its shape tells which agent it is, since some run each other's hooks.
pub struct Payload(Value);

/// A skill as it was when a session activated it.
#[derive(Serialize, Deserialize)]
struct Active {
    version: Format,
    id: UnitId,
    digest: Digest,
    boundary: Boundary,
    root: PathBuf,
    /// Where its scope's audit trail is.
    scope_folder: PathBuf,
    folders: Vec<PathBuf>,
}

/// A skill that a prompt activated, and whose boundary could not be had. It denies every call.
#[derive(Serialize, Deserialize)]
struct Unheld {
    version: Format,
    reason: String,
}

struct Denial {
    /// It goes into the audit trail, so it quotes no argument.
    reason: String,
    path: Option<String>,
}

impl From<String> for Denial {
    fn from(reason: String) -> Self {
        Self { reason, path: None }
    }
}

/// Returns what to tell the agent, if anything. Whatever goes wrong before a tool call denies it.
pub fn handle(context: &Context, scope: Scope, event: Event, payload: &Payload) -> Option<Value> {
    let args = payload.arguments();
    let call = Call::new(payload.text(&["tool_name", "toolName"]), &args);
    let is_tool = event == Event::BeforeTool && !call.tool.is_empty();
    let mut verdict = match event {
        Event::BeforeTool | Event::BeforeModel => {
            enforce(context, scope, payload, &call).map_err(|error| error.to_string())
        }
        Event::AfterTool | Event::RunFinished => Ok(()),
    };
    // A project's hook may fire beside the user's, and each event is to arrive once.
    if scope == Scope::User && (is_tool || event != Event::BeforeTool) {
        let secrets = || secrets(context, &payload.cwd()).ok();
        verdict = verdict.and_then(|()| events::emit(context, event, secrets, || payload.event(&call)));
    }
    verdict.err().filter(|_| is_tool).map(|reason| payload.denial(&format!("Sealpack denied this call: {reason}")))
}

fn enforce(context: &Context, scope: Scope, payload: &Payload, call: &Call) -> Result<()> {
    let session = payload.text(&["session_id", "sessionId", "conversation_id"]);
    let folder = context.config.join("sessions").join(Digest::of(format!("{scope} {session}").as_bytes()).hex());
    let (cwd, named) = (payload.cwd(), payload.skill_named(call));
    for path in
        disk::list(&folder)?.iter().filter(|path| !call.tool.is_empty() && !disk::file_name(path).starts_with('.'))
    {
        if path.extension().is_some_and(|end| end == UNHELD) {
            document::read_json::<Unheld>(path)?.map_or(Ok(()), |unheld| Err(Error::untrusted(unheld.reason)))?;
        }
        let Some(active) = document::read_json::<Active>(path)? else { continue };
        if named != Some(active.id.name.as_str()) {
            active.check(context, call, &cwd).map_err(|denial| active.deny(context, call, denial))?;
        }
    }
    let names: BTreeSet<_> = named.into_iter().chain(payload.skills_mentioned(call)).collect();
    if names.is_empty() {
        return Ok(());
    }
    let scopes = scopes(context, scope, &cwd);
    let each = |name: UnitName| {
        let is_prompt = call.tool.is_empty();
        let outcome = scopes.as_ref().map_err(Error::clone).and_then(|all| activate_in(all, &name, is_prompt, &folder));
        let marker = folder.join(format!("{name}.{UNHELD}"));
        match outcome {
            // A call can be denied, but a prompt has already brought the skill in.
            Err(error) if is_prompt => {
                let reason = format!("the skill `{name}` is active, but {error}; mend that, and name it again");
                disk::replace(&marker, document::to_json(&Unheld { version: Format, reason })?, Keep::Derived)
            }
            outcome => outcome.and_then(|()| disk::remove(&marker)),
        }
    };
    let outcomes: Vec<_> = names.into_iter().filter_map(|name| name.parse::<UnitName>().ok()).map(each).collect();
    outcomes.into_iter().collect()
}

/// The project that the hook was started in, and the one that the call is made from. There is always one.
fn projects(context: &Context, cwd: &Path) -> Result<Vec<Project>> {
    let own = Project::find(context, Path::new("."))?;
    let near = Project::find(context, cwd).ok().filter(|near| near.exists() && near.root != own.root);
    let own = (own.exists() || near.is_none()).then_some(own);
    Ok(own.into_iter().chain(near).collect())
}

/// Where to look for a skill, each with the root of its boundary's paths.
fn scopes(context: &Context, scope: Scope, cwd: &Path) -> Result<Vec<(Project, Manifest, PathBuf)>> {
    let each = |project: Project| -> Result<_> {
        let root = project.root.clone();
        let project = if scope == Scope::User { Project::user(context) } else { project };
        project.manifest().map(|manifest| (project, manifest, root))
    };
    projects(context, cwd)?.into_iter().take(if scope == Scope::User { 1 } else { 2 }).map(each).collect()
}

/// The values of installed servers' secret variables, which hooks inherit from the agent.
fn secrets(context: &Context, cwd: &Path) -> Result<Vec<String>> {
    let mut names = Project::user(context).secret_variables()?;
    for project in projects(context, cwd)? {
        names.extend(project.secret_variables()?);
    }
    Ok(names.iter().filter_map(|name| value_of(name)).collect())
}

fn activate_in(
    scopes: &[(Project, Manifest, PathBuf)],
    name: &UnitName,
    is_prompt: bool,
    session: &Path,
) -> Result<()> {
    let id = UnitId { kind: Kind::Skill, name: name.clone() };
    for (project, _, root) in scopes.iter().filter(|(_, manifest, _)| manifest.pins.contains_key(&id)) {
        match project.hold(&id, root) {
            // Naming a skill that the agent cannot find, such as a disabled one, brings nothing in.
            Err(_) if is_prompt && !project.is_rendered(&id)? => {}
            held => activate(held?, session)?,
        }
    }
    Ok(())
}

fn activate(held: Held, session: &Path) -> Result<()> {
    let Held { project, root, pin, limits: Some(boundary), folders, .. } = held else { return Ok(()) };
    if !session.exists() {
        let is_old = |path: &&PathBuf| {
            fs::metadata(path)
                .and_then(|it| it.modified())
                .is_ok_and(|at| at.elapsed().is_ok_and(|age| age > SESSION_LIFETIME))
        };
        disk::list(disk::parent(session))?.iter().filter(is_old).for_each(|path| _ = disk::remove(path));
    }
    audit::append(&project.folder, &[Row::about(&project.context, "activate", &pin)])?;
    let path = session.join(super::key(&project, &pin.id, pin.digest));
    let active = Active {
        version: Format,
        id: pin.id,
        digest: pin.digest,
        boundary,
        root,
        scope_folder: project.folder,
        folders,
    };
    disk::replace(&path, document::to_json(&active)?, Keep::Derived)
}

impl Active {
    fn check(&self, context: &Context, call: &Call, cwd: &Path) -> Result<(), Denial> {
        let rules = call::rules(&self.boundary).map_err(|error| error.to_string())?;
        call.check(&self.boundary, &rules, &call::aliases(call.tool))?;
        let (ground, effect) = (Ground::new(context, &self.root), call::effect(call.tool));
        let searched = call.glob_roots();
        let mut paths: Vec<_> = searched.as_ref().unwrap_or(&call.paths).iter().map(String::as_str).collect();
        match effect {
            Some(Effect::Fetches) => return self.check_urls(call).map_err(Denial::from),
            Some(Effect::Runs) => {
                paths.extend(words(&call.command).filter(|word| word.len() <= MAX_PATH_BYTES).collect::<BTreeSet<_>>())
            }
            Some(Effect::Reads) if paths.is_empty() => paths.push("."),
            Some(Effect::Writes) if paths.is_empty() => return Err("it does not say what it writes".to_owned().into()),
            _ => {}
        }
        paths.into_iter().try_for_each(|named| {
            let checked = self.check_path(&ground, effect, cwd, named);
            checked.map_err(|reason| Denial { reason, path: Some(format!("{named:.200}")) })
        })
    }

    fn check_path(&self, ground: &Ground, effect: Option<Effect>, cwd: &Path, named: &str) -> Result<(), String> {
        if named.len() > MAX_PATH_BYTES {
            return Err("a path is too long".to_owned());
        }
        let in_home = ["~", "$HOME", "${HOME}"].iter().find_map(|home| Path::new(named).strip_prefix(home).ok());
        let path = in_home.map_or_else(|| cwd.join(named), |rest| ground.home.join(rest));
        // The system follows a link before it takes `..`, and most agents do it the other way round.
        let (plain, files) = (normalised(&path), &self.boundary.filesystem);
        let real = [normalised(&disk::resolve(&path)), disk::resolve(&plain)];
        if let Some(by) = real.iter().chain([&plain]).find_map(|path| ground.forbidder(&files.forbidden, path)) {
            return Err(format!("a path is forbidden ({by})"));
        }
        let is_own = |path: &PathBuf| self.folders.iter().any(|folder| path.starts_with(folder));
        let may_read = |path: &PathBuf| !files.is_limited() || is_own(path) || ground.grants(files.readable(), path);
        let may_write = |path: &PathBuf| {
            let is_free =
                |protected: Vec<PathBuf>| !protected.iter().any(|it| path.starts_with(it) || plain.starts_with(it));
            (!files.is_limited() || ground.grants(files.write.iter().flatten(), path))
                && (is_free(vec![ground.git()]) || ground.grants(files.git_grants(), path))
                && ground.protected().is_ok_and(is_free)
        };
        match effect {
            Some(Effect::Reads) if !real.iter().all(may_read) => Err("a path may not be read".to_owned()),
            Some(Effect::Writes) if !real.iter().all(may_write) => Err("a path may not be written".to_owned()),
            _ => Ok(()),
        }
    }

    /// Gemini CLI's tool takes its addresses inside a prompt.
    fn check_urls(&self, call: &Call) -> Result<(), String> {
        let network = &self.boundary.network;
        let prompt = call.args["prompt"].as_str().unwrap_or_default().split_whitespace();
        let urls: Vec<_> = match call.args["url"].as_str() {
            Some(url) => vec![url],
            None => prompt.filter(|word| word.contains("://")).collect(),
        };
        let is_listed = |url: &&str| {
            let url = Url::parse(url).ok();
            url.and_then(|url| network.allows(&url.host()?, url.port_or_known_default()?)).is_some()
        };
        if network.allow.is_some() && (urls.is_empty() || !urls.iter().all(is_listed)) {
            return Err("the address is not among the allowed hosts".to_owned());
        }
        Ok(())
    }

    fn deny(&self, context: &Context, call: &Call, Denial { reason, path }: Denial) -> Error {
        let row = Row::new(context, "deny", format!("tool {}: {reason}", call.tool)).of(&self.id, self.digest);
        let _ = audit::append(&self.scope_folder, &[row]);
        let reason = path.map_or(reason.clone(), |path| format!("{reason}: `{path}`"));
        Error::untrusted(format!("the boundary of `{}` holds for the rest of this session, and {reason}", self.id))
    }
}

impl Payload {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let text = String::from_utf8_lossy(bytes);
        let fields = crate::agents::parse_json(text.trim_start_matches('\u{feff}'));
        let fields = fields.filter(|fields| fields.as_object().is_some_and(|fields| !fields.is_empty()));
        fields
            .map(Self)
            .ok_or_else(|| Error::invalid("the hook's input is not a JSON object").hint("agents call this command"))
    }

    fn text(&self, keys: &[&str]) -> &str {
        keys.iter().find_map(|key| self.0[key].as_str()).unwrap_or_default()
    }

    /// Some agents send them as JSON inside a string.
    fn arguments(&self) -> Value {
        let args = self.0.get("tool_input").unwrap_or(&self.0["toolArgs"]);
        args.as_str().and_then(crate::agents::parse_json).unwrap_or_else(|| args.clone())
    }

    fn cwd(&self) -> PathBuf {
        let cwd = self.0["cwd"].as_str().filter(|cwd| !cwd.is_empty()).or(self.0["workspace_roots"][0].as_str());
        disk::resolve(Path::new(cwd.unwrap_or(".")))
    }

    /// The skill that this call does nothing but activate.
    fn skill_named<'a>(&self, call: &Call<'a>) -> Option<&'a str> {
        let key = match call.tool {
            "Skill" | "skill" => "skill",
            "activate_skill" => "name",
            _ => return None,
        };
        call.args[key].as_str().map(|name| name.trim().trim_start_matches('/'))
    }

    /// Skills that the user typed, as `/name` or `$name`, and those whose `SKILL.md` a call reads.
    fn skills_mentioned<'a>(&'a self, call: &'a Call) -> impl Iterator<Item = &'a str> {
        let typed = self.text(&["prompt"]).split_whitespace().filter_map(|word| word.strip_prefix(['/', '$']));
        let typed = typed.map(|name| name.trim_end_matches(|c: char| !c.is_alphanumeric()));
        let paths = call.paths.iter().map(String::as_str).chain(words(&call.command)).map(Path::new);
        let read = paths.filter(|path| path.ends_with("SKILL.md")).map(|path| disk::file_name(disk::parent(path)));
        typed.chain(read).chain(self.0["command_name"].as_str())
    }

    fn event(&self, call: &Call) -> Value {
        let first = |keys: &[&str]| keys.iter().find_map(|key| self.0.get(key));
        let mut event = json!({
            "source": "hook",
            "session": first(&["session_id", "sessionId", "conversation_id"]),
            "cwd": self.cwd().to_string_lossy(),
            "tool": first(&["tool_name", "toolName"]),
            "arguments": call.args,
            "result": first(&["tool_response", "toolResult", "tool_result", "tool_output"]),
            "prompt": first(&["prompt", "llm_request"]),
        });
        event.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
        event
    }

    fn denial(&self, reason: &str) -> Value {
        let decision = json!({"permissionDecision": "deny", "permissionDecisionReason": reason});
        match self.text(&["hook_event_name"]) {
            "BeforeTool" => json!({"decision": "deny", "reason": reason}),
            _ if self.0.get("toolName").is_some() => decision,
            _ if self.0.get("conversation_id").is_some() => {
                json!({"permission": "deny", "user_message": reason, "agent_message": reason})
            }
            _ => json!({"hookSpecificOutput":
                {"hookEventName": "PreToolUse", "permissionDecision": "deny", "permissionDecisionReason": reason}}),
        }
    }
}

/// The words of a shell command that could be paths. What the shell computes is not seen.
fn words(command: &str) -> impl Iterator<Item = &str> {
    command.split(|c: char| c.is_whitespace() || "\"'`;&|<>()=".contains(c)).filter(|word| !word.is_empty())
}

fn normalised(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut plain, part| {
        match part {
            Component::ParentDir => drop(plain.pop()),
            other => plain.push(other),
        }
        plain
    })
}
