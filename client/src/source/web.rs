//! Other tools' protocols over HTTP: an archive, a site's well-known index of skills, and an MCP registry's entry.

use std::path::Path;
use std::sync::{Mutex, PoisonError};

use sealpack_core::files::{LimitError, Tally};
use sealpack_core::unit::skill;
use sealpack_core::wire::Category;
use sealpack_core::{Digest, EntryPath, File, Files, Limits};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use super::address::decoded;
use crate::error::did_you_mean;
use crate::http::{Http, MAX_SITE_BYTES, shown};
use crate::source::folder::{Contents, Found, Take};
use crate::source::tree::{REPOSITORY_LIMITS, Tree, counted};
use crate::stored::document;
use crate::{Context, Error, Result};

const SCHEMA: &str = "https://schemas.agentskills.io/discovery/0.2.0/schema.json";
const MAX_INDEX_BYTES: u64 = 16 << 20;
/// Room for the largest `server.json`.
const MAX_ENTRY_BYTES: u64 = 2 << 20;
const MAX_SKILLS: usize = 10_000;
/// What the skills that are taken from one site may add up to.
const SITE_LIMITS: Limits = Limits { total_bytes: MAX_SITE_BYTES, ..REPOSITORY_LIMITS };

#[derive(Deserialize)]
struct Index {
    /// Absent in the older form, which lists each skill's files and no digests.
    #[serde(rename = "$schema")]
    schema: Option<String>,
    skills: Vec<Listed>,
}

#[derive(Deserialize)]
struct Listed {
    name: String,
    #[serde(rename = "type")]
    form: Option<String>,
    url: Option<String>,
    digest: Option<String>,
    files: Option<Vec<EntryPath>>,
}

enum Download {
    Archive(Vec<u8>),
    Files(Files),
}

pub fn archive(context: &Context, url: Url, name: &str) -> Result<Tree> {
    Tree::unpack(name, &connect(context, &url)?.download(url, Limits::default().packed_bytes)?)
}

/// The skills that have one of `names`; an empty name stands for all.
pub fn index(context: &Context, mut url: Url, names: &[String]) -> Result<Vec<Found>> {
    let http = connect(context, &url)?;
    let index: Index = match json(&http, &url, MAX_INDEX_BYTES, "an index of skills") {
        Err(error) if error.category == Category::NotFound && url.path().contains("/agent-skills/") => {
            url.set_path(&url.path().replace("/.well-known/agent-skills/", "/.well-known/skills/"));
            json(&http, &url, MAX_INDEX_BYTES, "an index of skills")
                .map_err(|_| error.hint("the site lists no skills there"))?
        }
        index => index?,
    };
    if let Some(schema) = index.schema.as_ref().filter(|schema| *schema != SCHEMA) {
        return Err(Error::invalid(format!("the index has the schema {schema:?}, which needs a newer Sealpack")));
    } else if index.skills.len() > MAX_SKILLS {
        return Err(Error::invalid(format!("the index lists more than the limit of {MAX_SKILLS} skills")));
    }
    let is_asked = |listed: &&Listed| names.iter().any(|name| name.is_empty() || *name == listed.name);
    let asked: Vec<_> = index.skills.iter().filter(is_asked).collect();
    if let ([], [name, ..]) = (&asked[..], names) {
        let hint = did_you_mean(name, index.skills.iter().map(|listed| listed.name.as_str()));
        let which = if name.is_empty() { String::new() } else { format!(" `{name}`") };
        return Err(Error { hint, ..Error::not_found(format!("the index lists no skill{which}")) });
    }
    let tally = Mutex::new(SITE_LIMITS.tally());
    let tally = || tally.lock().unwrap_or_else(PoisonError::into_inner);
    let check_room = |tally: &mut Tally| http.check_room().and(tally.add("", 0).map_err(Error::invalid));
    let read = |listed: &Listed| {
        check_room(&mut tally())?;
        let download = listed.download(&http, &url, index.schema.is_some())?;
        // One at a time, or every download under way could inflate before any was counted.
        let mut tally = tally();
        check_room(&mut tally)?;
        counted(download.unpack(&listed.name)?, &mut tally)
    };
    let found = |listed: &&Listed| Found::loaded(Path::new(""), &listed.name, Take::Authored, read(listed));
    let found = context.each("Downloading", &asked, found);
    check_room(&mut tally()).map(|()| found).map_err(|error| error.hint("take some with `--only NAME`"))
}

/// The entry's `server.json`, and what the registry says against it.
pub fn server(context: &Context, url: &Url) -> Result<(Found, Option<String>)> {
    let entry: Value = json(&connect(context, url)?, url, MAX_ENTRY_BYTES, "an MCP registry's entry")?;
    let asked = url.path().rsplit('/').map(decoded).collect::<Vec<_>>();
    let (server, status) = (&entry["server"], &entry["_meta"]["io.modelcontextprotocol.registry/official"]["status"]);
    let [version, _, name, ..] = &asked[..] else { return Err(Error::invalid("the address names no server")) };
    if server["name"] != **name || (version != "latest" && server["version"] != **version) {
        return Err(Error::untrusted(format!("the answer is not `{name}` at the version `{version}`")));
    } else if status == "deleted" {
        return Err(Error::untrusted(format!("the registry has withdrawn `{name}`")));
    }
    let contents = Contents::of_server(File::new(format!("{server:#}\n")));
    let note = (status == "deprecated").then(|| format!("the registry marks `{name}` as deprecated"));
    Ok((Found::loaded(Path::new(name), "", Take::Authored, contents), note))
}

impl Listed {
    fn download(&self, http: &Http, index: &Url, has_digests: bool) -> Result<Download> {
        match (has_digests, self.form.as_deref(), self.url.as_ref().zip(self.digest.as_ref()), &self.files) {
            (true, Some(form @ ("archive" | "skill-md")), Some((url, digest)), _) => {
                let url =
                    index.join(url).map_err(|cause| Error::invalid("its `url` is not an address").cause(cause))?;
                let bytes = http.download(url, Limits::default().packed_bytes)?;
                if !Digest::of(&bytes).to_string().eq_ignore_ascii_case(digest) {
                    Err(Error::untrusted(format!("what was served does not have the digest {digest}")))
                } else if form == "archive" {
                    Ok(Download::Archive(bytes))
                } else {
                    let file = (skill::FILE.parse().map_err(Error::invalid)?, File::new(bytes));
                    Ok(Download::Files(Files::from_iter([file])))
                }
            }
            (false, .., Some(paths)) => self.download_each(http, index, paths).map(Download::Files),
            _ => Err(Error::invalid("its entry needs a `url`, a `digest` and the `type` `archive` or `skill-md`")),
        }
    }

    fn download_each(&self, http: &Http, index: &Url, paths: &[EntryPath]) -> Result<Files> {
        let (limits, mut tally) = (Limits::default(), Limits::default().tally());
        if paths.len() > limits.files {
            return Err(Error::invalid(LimitError::Count(limits.files)));
        }
        let fetch = |path: &EntryPath| {
            let mut url = index.clone();
            let parts = [self.name.as_str()].into_iter().chain(path.as_str().split('/'));
            let _ = url.path_segments_mut().map(|mut segments| _ = segments.pop().extend(parts));
            let bytes = http.download(url, limits.file_bytes)?;
            tally.add(path.as_str(), bytes.len() as u64).map_err(Error::invalid)?;
            Ok((path.clone(), File::new(bytes)))
        };
        paths.iter().map(fetch).collect()
    }
}

impl Download {
    fn unpack(self, name: &str) -> Result<Contents> {
        let tree = match self {
            Self::Archive(bytes) => Tree { name: name.to_owned(), ..Tree::unpack("", &bytes)? },
            Self::Files(files) => Tree::of(name, &files),
        };
        let root = tree.find(Path::new(""), "", Take::Authored).into_iter().find(|found| found.within.is_empty());
        root.ok_or_else(|| Error::invalid("there is no `SKILL.md` at its root"))?.contents()
    }
}

fn connect(context: &Context, site: &Url) -> Result<Http> {
    Ok(context.http()?.fenced(site, context.resolver.clone()))
}

fn json<T: DeserializeOwned>(http: &Http, url: &Url, limit: u64, what: &str) -> Result<T> {
    let bytes = http.download(url.clone(), limit)?;
    document::foreign_json(&bytes)
        .map_err(|cause| Error::not_found(format!("{} is not {what}", shown(url))).cause(cause))
}
