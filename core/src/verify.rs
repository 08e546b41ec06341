//! The `SIGNATURE` file, and the two steps of the gate that the client and the registry share.
//!
//! `SIGNATURE` holds the signer id and the base64 Ed25519 signature of the digest's 32 raw bytes, a line each. The id
//! is not signed, so it only selects among keys that the caller already trusts.

use crate::files::SIGNATURE;
use crate::key::Signature;
use crate::scan::{self, Report};
use crate::{Digest, EntryPath, File, Files, PrivateKey, Signer, SignerId, Unit};

/// A unit that a given key signed, or that is known to carry no signature at all.
#[derive(Clone, Debug)]
pub struct Verified {
    unit: Unit,
    signer: Option<Signer>,
}

/// A verified unit with the scanner's report on it, which may hold blocking findings.
#[derive(Clone, Debug)]
pub struct Scanned {
    verified: Verified,
    report: Report,
}

/// What a `SIGNATURE` file claims.
#[derive(Clone, Debug)]
pub struct UnverifiedSignature {
    pub signer: SignerId,
    pub signature: Signature,
}

#[derive(Debug, thiserror::Error, PartialEq, Eq)]
pub enum VerifyError {
    #[error("it is not signed: there is no `SIGNATURE` file")]
    Unsigned,
    #[error("its `SIGNATURE` file is not a signer id and a base64 Ed25519 signature on two lines")]
    Malformed,
    #[error("its signature names `{0}`, which is not a trusted signer")]
    UnknownSigner(SignerId),
    #[error("the signature of `{signer}` does not match its content ({digest})")]
    Mismatch { signer: SignerId, digest: Digest },
}

/// Adds or replaces the `SIGNATURE` file.
pub fn sign(files: &mut Files, id: &SignerId, key: &PrivateKey) {
    let signature = key.sign(files.digest().as_bytes());
    files.insert(EntryPath::fixed(SIGNATURE), File::new(format!("{id}\n{signature}\n")));
}

/// Finds which of `trusted` signed `files`. It judges nothing but the signature.
pub fn signer_of<'a>(files: &Files, trusted: impl IntoIterator<Item = &'a Signer>) -> Result<&'a Signer, VerifyError> {
    let claim = UnverifiedSignature::read(files)?;
    let mut named = trusted.into_iter().filter(|signer| signer.id == claim.signer).peekable();
    if named.peek().is_none() {
        return Err(VerifyError::UnknownSigner(claim.signer.clone()));
    }
    let digest = files.digest();
    named
        .find(|signer| signer.key.verifies(digest.as_bytes(), &claim.signature))
        .ok_or_else(|| VerifyError::Mismatch { signer: claim.signer.clone(), digest })
}

impl UnverifiedSignature {
    pub fn read(files: &Files) -> Result<Self, VerifyError> {
        let bytes = files.get(SIGNATURE).ok_or(VerifyError::Unsigned)?.bytes();
        // Nothing signs this file, so it gets no room to carry anything else.
        let text = str::from_utf8(bytes).ok().filter(|text| text.len() <= 512).ok_or(VerifyError::Malformed)?;
        let lines: Vec<_> = text.lines().map(str::trim_ascii).filter(|line| !line.is_empty()).collect();
        let [signer, signature] = lines[..] else { return Err(VerifyError::Malformed) };
        match (signer.parse(), signature.parse()) {
            (Ok(signer), Ok(signature)) => Ok(Self { signer, signature }),
            _ => Err(VerifyError::Malformed),
        }
    }
}

impl Verified {
    pub fn signed<'a>(unit: Unit, trusted: impl IntoIterator<Item = &'a Signer>) -> Result<Self, VerifyError> {
        let signer = signer_of(unit.files(), trusted)?.clone();
        Ok(Self { unit, signer: Some(signer) })
    }

    /// Like [`Self::signed`], but lets through a unit with no `SIGNATURE`. A bad or unknown one is still refused.
    pub fn signed_or_bare<'a>(unit: Unit, trusted: impl IntoIterator<Item = &'a Signer>) -> Result<Self, VerifyError> {
        if unit.files().get(SIGNATURE).is_some() {
            Self::signed(unit, trusted)
        } else {
            Ok(Self { unit, signer: None })
        }
    }

    pub fn unit(&self) -> &Unit {
        &self.unit
    }

    /// `None` for an unsigned unit.
    pub fn signer(&self) -> Option<&Signer> {
        self.signer.as_ref()
    }

    pub fn scan(self) -> Scanned {
        self.scan_or_recall(|_, scan| scan())
    }

    /// Lets `cache` answer with the report that this [`scan::VERSION`] gave for the digest, or else run the scan.
    pub fn scan_or_recall(self, cache: impl FnOnce(Digest, &dyn Fn() -> Report) -> Report) -> Scanned {
        let report = cache(self.unit.digest(), &|| scan::scan(self.unit.files()));
        Scanned { verified: self, report }
    }
}

impl Scanned {
    pub fn unit(&self) -> &Unit {
        &self.verified.unit
    }

    /// `None` for an unsigned unit.
    pub fn signer(&self) -> Option<&Signer> {
        self.verified.signer()
    }

    pub fn report(&self) -> &Report {
        &self.report
    }
}
