//! Changes to a scope's trust list.

use super::Project;
use super::commit::Commit;
use crate::gate::Gate;
use crate::registry::view::View;
use crate::stored::audit::{self, Row};
use crate::stored::manifest::{Pin, Scope, Source};
use crate::stored::trust::{Level, TrustFile, TrustList, TrustedAnchor, TrustedSigner, describe};
use crate::{Error, Result};

impl Project {
    /// Reads the log first, so that a wrong anchor shows now. One that cannot be reached is added with a note.
    pub fn trust_anchor(&self, trusted: &TrustedAnchor) -> Result<Vec<String>> {
        let base = if self.scope == Scope::Project { &self.root } else { &self.folder };
        let mut notes = match View::open(&self.context, &TrustedAnchor { base: base.clone(), ..trusted.clone() }) {
            Err(error) if error.is_refusal() => return self.audited("trust", Err(error)),
            Err(error) => {
                vec![format!("{error}{}", error.hint.as_ref().map(|hint| format!("; {hint}")).unwrap_or_default())]
            }
            Ok(_) => Vec::new(),
        };
        self.edit_trust("trust", &describe(&trusted.anchor, trusted.first_party), |file| file.put_anchor(trusted))?;
        let (list, namespace) = (self.trust_list()?, &trusted.anchor.namespace);
        let higher = list
            .anchors
            .get(namespace)
            .filter(|other| (&other.anchor, other.first_party) != (&trusted.anchor, trusted.first_party));
        notes.extend(
            higher.map(|other| format!("the {} trust list also names `{namespace}`, and its entry wins", other.level)),
        );
        Ok(notes)
    }

    pub fn trust_signer(&self, trusted: &TrustedSigner) -> Result<()> {
        self.edit_trust("trust", &describe(&trusted.signer(), trusted.first_party), |file| file.put_signer(trusted))
    }

    /// Takes a namespace, an anchor, a signer id or a key. Units that relied on it go at the next `sync`.
    pub fn distrust(&self, name: &str) -> Result<()> {
        self.require_existing()?;
        let missing = || {
            Error::not_found(format!("`{name}` is not in the {} trust list", self.scope))
                .hint("`sealpack trust list` shows where each entry is; choose a list with `--scope`")
        };
        self.edit_trust("distrust", name, |file| file.remove(name)?.then_some(()).ok_or_else(missing))
    }

    pub fn trust_list(&self) -> Result<TrustList> {
        TrustList::load(&self.levels())
    }

    /// Copies the user's anchors and keys that `pins` rely on into the project, so that a teammate's `sync` has them.
    /// Being first-party and having a mirror are the user's own choices, and are not copied.
    pub(super) fn share_trust(&self, gate: &Gate, pins: &[&Pin], commit: &mut Commit) -> Result<Vec<String>> {
        if self.scope == Scope::User {
            return Ok(Vec::new());
        }
        let (mut file, mut shared) = (TrustFile::open(&self.folder)?, Vec::new());
        for pin in pins {
            let anchor = pin.full_name().and_then(|name| gate.trust.anchors.get(&name.namespace));
            let signer = gate.trust.signers.iter().find(|trusted| Some(trusted.signer()) == pin.signer);
            match (pin.source, anchor, signer) {
                (Source::Registry, Some(trusted), _) if file.anchor(&trusted.anchor.namespace).is_none() => {
                    file.put_anchor(&TrustedAnchor { first_party: false, mirror: None, ..trusted.clone() })?;
                    shared.push(trusted.anchor.to_string());
                }
                (source, _, Some(trusted))
                    if source != Source::Registry
                        && trusted.level != Level::Builtin
                        && !file.has_signer(&trusted.key) =>
                {
                    file.put_signer(&TrustedSigner { first_party: false, ..trusted.clone() })?;
                    shared.push(trusted.signer().to_string());
                }
                _ => {}
            }
        }
        if !shared.is_empty() {
            file.save()?;
        }
        commit.rows.extend(shared.iter().map(|what| Row::new(&self.context, "trust", what)));
        Ok(shared.iter().map(|what| format!("added {what} to the project's trust list, for teammates")).collect())
    }

    fn edit_trust(&self, action: &str, detail: &str, edit: impl FnOnce(&mut TrustFile) -> Result<()>) -> Result<()> {
        let (_state, mut file) = (self.lock()?, TrustFile::open(&self.folder)?);
        edit(&mut file)?;
        audit::append(&self.folder, &[Row::new(&self.context, action, detail)])?;
        file.save()
    }
}
