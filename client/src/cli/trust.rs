//! `trust add`, `trust list` and `trust remove`.

use clap::{Args, Subcommand};
use sealpack_core::Signer;
use serde_json::json;

use super::Shell;
use super::output::{GOOD, Reply, Text};
use crate::Result;
use crate::publisher::keyring::Keyring;
use crate::stored::document::Age;
use crate::stored::manifest::Scope;
use crate::stored::trust::{Level, TrustedAnchor, TrustedSigner, describe};

#[derive(Subcommand)]
pub enum Trust {
    /// Trust a namespace by its anchor, or a signer by its public key
    Add(Add),
    /// List what the client, the machine, the user and the project trust
    List(Where),
    /// Stop trusting a namespace or signer
    Remove {
        /// A namespace, an anchor, a signer id or a key
        name: String,
        #[command(flatten)]
        list: Where,
    },
}

#[derive(Args)]
pub struct Add {
    /// `<registry URL>/<namespace>#<fingerprint>`, or a public key file named `<signer id>.pem`
    #[arg(value_name = "ANCHOR|KEY")]
    what: String,
    /// Approve its units without asking, after a clean scan
    #[arg(long)]
    first_party: bool,
    /// Refuse the log if its head is older than this [default: 7d]
    #[arg(long, value_name = "AGE")]
    max_age: Option<Age>,
    /// Read the namespace here, and not from its registry
    #[arg(long, value_name = "URL|DIR")]
    mirror: Option<String>,
    #[command(flatten)]
    list: Where,
}

#[derive(Args)]
pub struct Where {
    /// The project's list if there is a project, or else the user's
    #[arg(long)]
    scope: Option<Scope>,
}

impl Trust {
    pub fn run(self, shell: &Shell) -> Result<Reply> {
        match self {
            Self::Add(command) => command.run(shell),
            Self::List(list) => self::list(shell, list.scope),
            Self::Remove { name, list } => {
                let project = shell.nearest(list.scope)?;
                project.distrust(&name)?;
                let text = Text::of(GOOD, "Removed", format!("{name} from the {} trust list", project.scope));
                Ok(Reply::new(&json!({ "removed": name, "scope": project.scope }), text)
                    .notes(["`sealpack sync` deactivates any unit that relied on it"]))
            }
        }
    }
}

impl Add {
    fn run(self, shell: &Shell) -> Result<Reply> {
        let Self { what, first_party, max_age, mirror, list } = self;
        let project = shell.nearest(list.scope)?;
        let done = |what: &dyn std::fmt::Display| {
            Text::of(GOOD, "Trusting", format!("{} in the {} scope", describe(what, first_party), project.scope))
        };
        if !what.contains("://") && !what.contains('#') && mirror.is_none() && max_age.is_none() {
            let Signer { id, key } = Keyring::of(&shell.context).public(&what)?;
            let trusted = TrustedSigner { id, key, first_party, level: Level::default() };
            project.trust_signer(&trusted)?;
            return Ok(Reply::new(
                &json!({ "signer": trusted.signer(), "first_party": first_party, "scope": project.scope }),
                done(&trusted.signer()),
            ));
        }
        // A folder is typed from the present directory, and stored so that it holds from any.
        let mirror = mirror.map(|mirror| {
            if mirror.contains("://") { mirror } else { project.shown(&crate::stored::disk::resolve(mirror.as_ref())) }
        });
        let trusted = TrustedAnchor { first_party, max_age, mirror, ..TrustedAnchor::new(what.parse()?) };
        let notes = project.trust_anchor(&trusted)?;
        let data =
            json!({ "anchor": trusted.anchor, "first_party": first_party, "scope": project.scope, "notes": notes });
        Ok(Reply::new(&data, done(&trusted.anchor)).notes(notes))
    }
}

fn list(shell: &Shell, scope: Option<Scope>) -> Result<Reply> {
    let list = shell.nearest(scope)?.trust_list()?;
    let row = |name: String, level: Level, first_party, what| {
        [name, level.to_string(), if first_party { "first-party" } else { "asks" }.to_owned(), what]
    };
    let anchors = list.anchors.values().map(|trusted| {
        let mirror = trusted.mirror.as_ref().map(|mirror| format!(" through {mirror}")).unwrap_or_default();
        row(
            trusted.anchor.namespace.to_string(),
            trusted.level,
            trusted.first_party,
            format!("{}{mirror}", trusted.anchor),
        )
    });
    let signers = list
        .signers
        .iter()
        .map(|trusted| row(trusted.id.to_string(), trusted.level, trusted.first_party, trusted.key.to_string()));
    let mut text = Text::default();
    text.table(["NAME", "LIST", "APPROVAL", "ANCHOR OR KEY"], anchors.chain(signers));

    let anchors = list.anchors.values().map(|TrustedAnchor { anchor, first_party, max_age, mirror, level, .. }| {
        json!({ "namespace": anchor.namespace, "anchor": anchor, "first_party": first_party, "max_age": max_age, "mirror": mirror, "level": level })
    });
    let signers = (list.signers.iter()).map(|TrustedSigner { id, key, first_party, level }| json!({ "id": id, "key": key, "first_party": first_party, "level": level }));
    Ok(Reply::new(&json!({ "anchors": Vec::from_iter(anchors), "signers": Vec::from_iter(signers) }), text))
}
