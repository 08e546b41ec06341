//! What a policy's lists hold. A pattern that could never match is an error, so that a typo cannot disarm a rule.

use std::net::IpAddr;

use ipnet::IpNet;
use sealpack_core::{Digest, FullName, Namespace, UnitName};
use serde::Deserialize;
use url::Host;

use crate::stored::trust::{Level, TrustedAnchor};

/// `acme`, `acme#<fingerprint>` or a whole anchor.
#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct NamespacePattern {
    name: Namespace,
    fingerprint: Option<Digest>,
}

/// `acme/pdf`, with `*` for either part.
#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct UnitPattern {
    namespace: Option<Namespace>,
    name: Option<UnitName>,
}

/// `wiki.example.com`, `*.example.com`, `10.1.2.3` or `10.0.0.0/8`.
#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub enum HostPattern {
    Name(String),
    /// With its leading dot.
    Suffix(String),
    Range(IpNet),
}

impl NamespacePattern {
    pub fn named(name: &Namespace) -> Self {
        Self { name: name.clone(), fingerprint: None }
    }

    /// Whether this is certainly the namespace meant by a policy at `level`: by fingerprint, or by a name whose
    /// anchor no lower level could have chosen.
    pub fn pins(&self, trusted: &TrustedAnchor, level: Level) -> bool {
        let is_vouched = self.fingerprint.map_or(trusted.level <= level, |own| own == trusted.anchor.fingerprint);
        self.name == trusted.anchor.namespace && is_vouched
    }

    /// Whether this may be the namespace meant.
    pub fn suggests(&self, name: &Namespace, fingerprint: Option<Digest>) -> bool {
        self.name == *name && self.fingerprint.zip(fingerprint).is_none_or(|(own, other)| own == other)
    }
}

impl UnitPattern {
    pub fn matches(&self, unit: &FullName) -> bool {
        self.namespace.as_ref().is_none_or(|namespace| *namespace == unit.namespace)
            && self.name.as_ref().is_none_or(|name| *name == unit.name)
    }

    pub fn is_any_namespace(&self) -> bool {
        self.namespace.is_none()
    }
}

impl HostPattern {
    pub fn names(&self, host: &str) -> bool {
        match (self, host.trim_end_matches('.')) {
            (Self::Name(name), host) => name == host,
            (Self::Suffix(suffix), host) => host.ends_with(suffix),
            (Self::Range(_), _) => false,
        }
    }

    pub fn holds(&self, address: &IpAddr) -> bool {
        matches!(self, Self::Range(range) if range.contains(&address.to_canonical()))
    }
}

impl TryFrom<String> for NamespacePattern {
    type Error = Box<dyn std::error::Error>;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let Some((address, fingerprint)) = text.trim().rsplit_once('#') else {
            return Ok(Self::named(&text.trim().parse()?));
        };
        let name = address.rsplit('/').next().unwrap_or(address).parse()?;
        Ok(Self { name, fingerprint: Some(Digest::from_hex(&fingerprint.to_ascii_lowercase())?) })
    }
}

impl TryFrom<String> for UnitPattern {
    type Error = Box<dyn std::error::Error>;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let (namespace, name) =
            text.trim().split_once('/').ok_or_else(|| format!("{text:?} is not like `acme/pdf` or `acme/*`"))?;
        let namespace = (namespace != "*").then(|| namespace.parse()).transpose()?;
        Ok(Self { namespace, name: (name != "*").then(|| name.parse()).transpose()? })
    }
}

impl TryFrom<String> for HostPattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let text = text.trim();
        if let Ok(range) = text.parse::<IpNet>().or_else(|_| text.parse::<IpAddr>().map(IpNet::from)) {
            return Ok(Self::Range(range));
        }
        let parent = text.strip_prefix("*.");
        match (Host::parse(parent.unwrap_or(text).trim_end_matches('.')), parent) {
            (Ok(Host::Domain(name)), None) if is_plain(&name) => Ok(Self::Name(name)),
            (Ok(Host::Domain(name)), Some(_)) if is_plain(&name) => Ok(Self::Suffix(format!(".{name}"))),
            _ => Err(format!("{text:?} is not like `wiki.example.com`, `*.example.com` or `10.0.0.0/8`")),
        }
    }
}

fn is_plain(name: &str) -> bool {
    name.split('.').all(|label| {
        !label.is_empty() && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
    })
}
