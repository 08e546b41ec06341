//! Holds an agent's own tools to the boundaries of the skills that its session has activated.
//!
//! No agent says which skill is at work, or when one is done. So a boundary starts when its skill is seen to be
//! activated, and lasts for the session. The hook only ever denies: silence leaves the decision to the agent.

mod active;
mod payload;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use sealpack_core::{Digest, Kind, UnitName};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::active::Active;
pub use self::payload::Payload;
use super::call::Call;
use super::events::{self, Event};
use super::{Held, value_of};
use crate::project::Project;
use crate::stored::audit::{self, Row};
use crate::stored::disk::{self, Keep};
use crate::stored::document::{self, Format};
use crate::stored::manifest::{Manifest, Scope, UnitId};
use crate::{Context, Error, Result};

const SESSION_LIFETIME: Duration = Duration::from_secs(90 * 86_400);
const UNHELD: &str = "unheld";

/// A skill that a prompt activated, and whose boundary could not be had. It denies every call.
#[derive(Serialize, Deserialize)]
struct Unheld {
    version: Format,
    reason: String,
}

/// Returns what to tell the agent, if anything. Whatever goes wrong before a tool call denies it.
pub fn handle(context: &Context, scope: Scope, event: Event, payload: &Payload) -> Option<Value> {
    let args = payload.arguments();
    let call = Call::new(payload.tool(), &args);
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
    let session = payload.session();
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
            active.admit(context, call, &cwd)?;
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
