//! `export` and `publish-policy`: the files that a namespace serves, apart from units.

use std::path::PathBuf;

use clap::Args;
use sealpack_core::Namespace;
use serde_json::json;

use super::output::{GOOD, Reply, Text, count};
use super::{KeyFlag, RegistryFlag, Shell};
use crate::Result;
use crate::publisher::namespace::Governed;
use crate::publisher::publish;
use crate::registry::export;
use crate::stored::trust::TrustedAnchor;

#[derive(Args)]
pub struct Export {
    namespace: Namespace,
    /// A new folder, or an earlier export to bring up to date
    folder: PathBuf,
    #[command(flatten)]
    registry: RegistryFlag,
}

#[derive(Args)]
pub struct PublishPolicy {
    #[arg(value_name = "POLICY.toml")]
    file: PathBuf,
    #[arg(long, value_name = "NAME")]
    namespace: Namespace,
    #[command(flatten)]
    key: KeyFlag,
    #[command(flatten)]
    registry: RegistryFlag,
}

impl Export {
    pub fn run(self, shell: &Shell) -> Result<Reply> {
        let export = export::export(&shell.registry(self.registry)?, &self.namespace, &self.folder)?;
        let what = format!("{} of {} to {}", count(export.archives, "archive"), self.namespace, self.folder.display());
        let mut text = Text::of(GOOD, "Exported", what);
        text.field("use it with", format!("sealpack trust add {} --mirror URL|DIR", export.anchor));
        let age = TrustedAnchor::DEFAULT_MAX_AGE;
        let note = format!(
            "readers refuse this export after {age}, unless they add a `--max-age` that lasts until the next one"
        );
        Ok(Reply::new(&export, text).notes([note]))
    }
}

impl PublishPolicy {
    pub fn run(self, shell: &Shell) -> Result<Reply> {
        let (registry, namespace) = (shell.registry(self.registry)?, &self.namespace);
        let digest = publish::policy(&mut Governed::open(&registry, namespace, self.key.key.as_deref())?, &self.file)?;
        let text = Text::of(GOOD, "Published", format!("the policy of {namespace} ({})", digest.short()));
        let note = format!("it applies wherever a policy.toml says `include = [\"{namespace}\"]`");
        Ok(Reply::new(&json!({ "namespace": namespace, "digest": digest }), text).notes([note]))
    }
}
