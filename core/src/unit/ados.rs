//! The `ados` kind: a plugin for ADOS, with a `manifest.yaml`. Its host installs it, and judges the fields not read here.

use std::collections::BTreeSet;

use semver::Version;
use serde::Deserialize;

use super::About;
use crate::{EntryPath, Files, UnitName};

pub const FILE: &str = "manifest.yaml";

const MAX_BYTES: usize = 1 << 20;

#[derive(Clone, Debug)]
pub struct Plugin {
    /// Each with its half, as in `agent: telemetry.read`, and marked if the plugin can do without it.
    pub permissions: BTreeSet<String>,
    /// The files that the host runs.
    pub entrypoints: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
#[error("`manifest.yaml` is invalid: {0}")]
pub struct PluginError(String);

#[derive(Deserialize)]
struct Manifest {
    id: String,
    version: String,
    name: String,
    description: Option<String>,
    compatibility: Compatibility,
    agent: Option<Half>,
    gcs: Option<Half>,
}

#[derive(Deserialize)]
struct Compatibility {
    ados_version: String,
}

#[derive(Deserialize)]
struct Half {
    entrypoint: String,
    permissions: Option<Vec<Permission>>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a permission: its id, or `id` and `required`")]
enum Permission {
    Id(String),
    Detailed { id: String, required: Option<bool> },
}

/// Many programs have a `manifest.yaml`. This tells, without parsing, whether one is meant for ADOS.
pub fn is_manifest(text: &str) -> bool {
    let has_half = text.lines().any(|line| ["agent:", "gcs:"].contains(&line.trim_end()));
    text.contains("ados_version") || (has_half && text.contains("entrypoint:"))
}

/// [`About::plugin`] is always present in the result.
pub fn describe(files: &Files) -> Result<About, PluginError> {
    let invalid = |fault: &str| PluginError(fault.to_owned());
    let manifest = Manifest::parse(files.get(FILE).map_or(&[], |file| file.bytes()))?;
    let name = manifest.id.parse::<UnitName>().ok();
    let name = name.filter(|name| name.as_str().split_once('.').is_some_and(|(first, _)| !first.contains('-')));
    let version: Version = manifest.version.parse().map_err(|_| invalid("`version` must be like `1.2.3`"))?;
    let halves = [("agent", &manifest.agent), ("gcs", &manifest.gcs)];
    let halves: Vec<_> = halves.into_iter().filter_map(|(side, half)| Some((side, half.as_ref()?))).collect();
    if name.is_none() {
        return Err(invalid("`id` must be like `com.acme.geofence`, in at most 64 characters"));
    } else if manifest.name.trim().is_empty() || manifest.compatibility.ados_version.trim().is_empty() {
        return Err(invalid("`name` and `compatibility.ados_version` cannot be empty"));
    } else if halves.is_empty() {
        return Err(invalid("it needs `agent` or `gcs`, with an `entrypoint`"));
    } else if let Some((side, _)) = halves.iter().find(|(_, half)| half.entrypoint.parse::<EntryPath>().is_err()) {
        return Err(PluginError(format!("`{side}.entrypoint` must be a path inside the plugin")));
    }
    // An agent's entrypoint may also be `module:Class`, which names no file.
    let is_missing = |path: &&String| !path.contains(':') && files.get(path).is_none();
    let entrypoints: Vec<_> = halves.iter().map(|(_, half)| half.entrypoint.clone()).collect();
    let warnings = entrypoints.iter().filter(is_missing).map(|path| format!("the entrypoint `{path}` is missing"));
    let permissions =
        halves.iter().flat_map(|(side, half)| half.permissions.iter().flatten().map(move |it| it.shown(side)));
    Ok(About {
        name,
        version: Some(version),
        description: manifest
            .description
            .clone()
            .filter(|text| !text.trim().is_empty())
            .unwrap_or(manifest.name.clone()),
        warnings: warnings.collect(),
        plugin: Some(Plugin { permissions: permissions.collect(), entrypoints }),
        ..About::default()
    })
}

impl Manifest {
    fn parse(bytes: &[u8]) -> Result<Self, PluginError> {
        if bytes.len() > MAX_BYTES {
            return Err(PluginError("it is larger than the limit of 1 MiB".to_owned()));
        }
        let text = str::from_utf8(bytes).map_err(|_| PluginError("it is not UTF-8; save it as UTF-8".to_owned()))?;
        // Readers differ over merge keys, and the permissions shown must be those that the host sees.
        let options = serde_saphyr::options! {
            reject_unsupported_tags: true,
            with_snippet: false,
            budget: serde_saphyr::budget! { max_aliases: 100, max_merge_keys: 0, max_depth: 32 },
        };
        serde_saphyr::from_str_with_options(text, options).map_err(|fault| PluginError(fault.to_string()))
    }
}

impl Permission {
    fn shown(&self, side: &str) -> String {
        match self {
            Self::Detailed { id, required: Some(false) } => format!("{side}: {id} (optional)"),
            Self::Id(id) | Self::Detailed { id, .. } => format!("{side}: {id}"),
        }
    }
}
