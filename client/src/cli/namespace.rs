//! `namespace`, `key`, and the commands that take a release back.

use std::str::FromStr;

use clap::{Args, Subcommand};
use sealpack_core::log::{Event, KeyRole, KeyState, ListedKey};
use sealpack_core::wire::NamespaceInfo;
use sealpack_core::{FullName, PublicKey, Signer, SignerId, UnitName};
use semver::Version;
use serde_json::json;

use super::author::generated;
use super::output::{BOLD, DIM, GOOD, Reply, Text, count};
use super::{KeyFlag, RegistryFlag, Shell};
use crate::publisher::keyring::Keyring;
use crate::publisher::namespace::Governed;
use crate::{Error, Result};

#[derive(Subcommand)]
pub enum Namespace {
    /// Create a namespace, with your key as its owner and publisher
    Create(Create),
    /// List the namespaces that you may read
    List(RegistryFlag),
    /// Show a namespace's anchor and keys
    Show(Named),
    /// Make a namespace public or private
    Set {
        #[command(flatten)]
        named: Named,
        #[arg(long, required_unless_present = "private", conflicts_with = "private")]
        public: bool,
        #[arg(long)]
        private: bool,
    },
}

#[derive(Args)]
pub struct Named {
    name: sealpack_core::Namespace,
    #[command(flatten)]
    registry: RegistryFlag,
}

#[derive(Args)]
pub struct Create {
    #[command(flatten)]
    named: Named,
    /// Let anyone read it
    #[arg(long)]
    public: bool,
    /// Another owner's public key, whose private half you keep offline
    #[arg(long = "spare-owner", value_name = "PUBLIC.pem")]
    spares: Vec<String>,
    #[command(flatten)]
    key: KeyFlag,
}

#[derive(Subcommand)]
pub enum Key {
    /// Let another key sign; an owner's key endorses it
    Add {
        /// A file named `<signer id>.pem`, or the id of one of your keys
        #[arg(value_name = "PUBLIC.pem")]
        public: String,
        #[arg(long, default_value = "publisher", value_parser = role)]
        role: KeyRole,
        #[command(flatten)]
        within: Within,
    },
    /// Stop a key from signing; its earlier releases stand
    Retire(End),
    /// Stop a key from signing, and withdraw its releases for good
    Revoke(End),
    /// Move the namespace to a new registry key; an owner's key endorses it
    Registry {
        /// The `ed25519:` value that the registry's operator gave you
        #[arg(value_name = "KEY")]
        new: PublicKey,
        #[command(flatten)]
        within: Within,
    },
}

#[derive(Args)]
pub struct End {
    /// A signer id, or an `ed25519:` value
    signer: String,
    /// Only in this role: owner, publisher or reviewer
    #[arg(long, value_parser = role)]
    role: Option<KeyRole>,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    within: Within,
}

#[derive(Args)]
pub struct Within {
    #[arg(long, value_name = "NAME")]
    namespace: sealpack_core::Namespace,
    #[command(flatten)]
    key: KeyFlag,
    #[command(flatten)]
    registry: RegistryFlag,
}

#[derive(Args)]
pub struct Release {
    /// Such as `acme/pdf@1.0.0`
    release: ReleaseName,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    key: KeyFlag,
    #[command(flatten)]
    registry: RegistryFlag,
}

#[derive(Clone)]
pub struct ReleaseName {
    pub name: FullName,
    pub version: Version,
}

impl Namespace {
    pub fn run(self, shell: &Shell) -> Result<Reply> {
        let (Named { name, registry }, public) = match self {
            Self::Create(command) => return command.run(shell),
            Self::List(registry) => return list(&shell.registry(registry)?.get::<Vec<_>>("v1/ns")?),
            Self::Show(named) => (named, None),
            Self::Set { named, public, .. } => (named, Some(public)),
        };
        let registry = shell.registry(registry)?;
        let namespace = Governed::open(&registry, &name, None)?;
        public.map(|public| namespace.set_public(public)).transpose()?;
        describe(&namespace, Text::of(BOLD, "Namespace", name))
    }
}

impl Create {
    fn run(self, shell: &Shell) -> Result<Reply> {
        let (registry, keyring, name) =
            (shell.registry(self.named.registry)?, Keyring::of(&shell.context), &self.named.name);
        let year = shell.context.now().strftime("%Y");
        let id = |role| format!("{name}-{year}-{role}").parse::<SignerId>().map_err(Error::invalid);
        if keyring.candidates(self.key.key.as_deref())?.is_empty() {
            shell.terminal.show(&generated(&keyring.generate(&shell.context, &id("A")?)?));
        }
        let key = keyring.choose(self.key.key.as_deref())?;
        let mut spares = Error::gather(self.spares.iter().map(|spare| keyring.public(spare)))?;
        let offer = "A spare owner key, kept offline, saves the namespace if yours is lost. Folder to write one to (empty for none):";
        if let Some(folder) = spares.is_empty().then(|| shell.terminal.ask(offer)).flatten() {
            let spare = Keyring::at(folder.as_ref()).generate(&shell.context, &id("spare")?)?;
            shell.terminal.show(&generated(&spare));
            spares.push(Signer { id: spare.id, key: spare.key });
        }
        let namespace = Governed::create(&registry, name, self.public, &key, &spares)?;
        let advice = format!(
            "keep a second owner key offline: `sealpack keygen ID --out DIR`, then `sealpack key add DIR/ID.pem --namespace {name} --role owner`"
        );
        Ok(describe(&namespace, Text::of(GOOD, "Created", name))?.notes(spares.is_empty().then_some(advice)))
    }
}

impl Key {
    pub fn run(self, shell: &Shell) -> Result<Reply> {
        match self {
            Self::Add { public, role, within } => {
                let signer = Keyring::of(&shell.context).public(&public)?;
                within.enter(
                    shell,
                    Event::AddKey { role, signer: signer.clone() },
                    "Added",
                    format!("{signer} as {role}"),
                )
            }
            Self::Registry { new, within } => {
                within.enter(shell, Event::RegistryKey { key: new }, "Moved", format!("to the registry key {new}"))
            }
            Self::Retire(end) => end.run(shell, KeyState::Retired),
            Self::Revoke(end) => end.run(shell, KeyState::Revoked),
        }
    }
}

impl End {
    fn run(self, shell: &Shell, state: KeyState) -> Result<Reply> {
        if state == KeyState::Revoked {
            confirm_final(shell, self.yes, &format!("{} and everything that it signed", self.signer))?;
        }
        let registry = shell.registry(self.within.registry)?;
        let keys = Governed::open(&registry, &self.within.namespace, self.within.key.key.as_deref())?.end_key(
            &self.signer,
            self.role,
            state,
        )?;
        let mut text = Text::default();
        key_table(&mut text, &keys);
        Ok(Reply::new(&json!({ "keys": keys }), text))
    }
}

impl Within {
    /// Enters one event in the log, and says so.
    pub fn enter(self, shell: &Shell, event: Event, done: &str, what: String) -> Result<Reply> {
        let registry = shell.registry(self.registry)?;
        let key = self.key.key.as_deref();
        let mut namespace = match event {
            Event::RegistryKey { .. } => Governed::open_without_head(&registry, &self.namespace, key)?,
            _ => Governed::open(&registry, &self.namespace, key)?,
        };
        let changed = namespace.enter(event.clone())?;
        let text = if changed {
            Text::of(GOOD, done, what)
        } else {
            Text::of(DIM, &format!("Already {}", done.to_lowercase()), what)
        };
        Ok(Reply::new(&json!({ "namespace": self.namespace, "event": event, "changed": changed }), text))
    }
}

impl Release {
    pub fn run(self, shell: &Shell, done: &str, event: fn(UnitName, Version) -> Event) -> Result<Reply> {
        let Self { release: ReleaseName { name, version }, yes, key, registry } = self;
        let (what, event) = (format!("{name} {version}"), event(name.name, version));
        if matches!(event, Event::Revoke { .. }) {
            confirm_final(shell, yes, &what)?;
        }
        Within { namespace: name.namespace, key, registry }.enter(shell, event, done, what)
    }
}

impl FromStr for ReleaseName {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (name, version) =
            text.split_once('@').ok_or_else(|| Error::invalid("name one version, as in `acme/pdf@1.0.0`"))?;
        Ok(Self {
            name: name.parse().map_err(Error::invalid)?,
            version: version.trim_start_matches('v').parse().map_err(Error::invalid)?,
        })
    }
}

fn confirm_final(shell: &Shell, yes: bool, what: &str) -> Result<()> {
    let is_sure =
        yes || !shell.terminal.can_ask() || shell.terminal.confirm(&format!("Revoke {what}? This cannot be undone."));
    is_sure.then_some(()).ok_or_else(|| Error::invalid("nothing was revoked"))
}

fn describe(namespace: &Governed, mut text: Text) -> Result<Reply> {
    let summary = namespace.summary()?;
    text.field("anchor", &summary.anchor)
        .field("visibility", visibility(summary.public))
        .field("holds", count(summary.units, "unit"));
    (summary.required_reviews > 0).then(|| text.field("requires", count(summary.required_reviews as usize, "review")));
    key_table(text.field("registry key", summary.registry_key).end(), &summary.keys);
    Ok(Reply::new(&summary, text))
}

fn key_table(text: &mut Text, keys: &[ListedKey]) {
    let rows = keys.iter().map(|ListedKey { role, signer, state }| {
        [signer.id.to_string(), role.to_string(), state.as_str().to_owned(), signer.key.to_string()]
    });
    text.table(["SIGNER", "ROLE", "STATE", "KEY"], rows);
}

fn list(namespaces: &[NamespaceInfo]) -> Result<Reply> {
    let mut text = Text::default();
    let rows = namespaces
        .iter()
        .map(|each| [each.name.to_string(), visibility(each.public).to_owned(), each.fingerprint.hex()]);
    text.table(["NAMESPACE", "VISIBILITY", "FINGERPRINT"], rows);
    Ok(Reply::new(&json!({ "namespaces": namespaces }), text))
}

fn visibility(public: bool) -> &'static str {
    if public { "public" } else { "private" }
}

fn role(text: &str) -> Result<KeyRole, &'static str> {
    KeyRole::ALL.into_iter().find(|role| role.as_str() == text).ok_or("expected owner, publisher or reviewer")
}
