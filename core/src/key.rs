//! Ed25519 keys and signatures. On disk, keys are the PEM files that OpenSSL reads: PKCS#8 and SPKI.

use std::fmt;
use std::str::FromStr;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use ed25519_dalek::pkcs8::spki::der::pem::LineEnding;
use ed25519_dalek::pkcs8::{DecodePrivateKey, DecodePublicKey, EncodePrivateKey, EncodePublicKey, KeypairBytes};
use ed25519_dalek::{Signer as _, SigningKey, VerifyingKey};
use serde::{Deserialize, Serialize};

use crate::{Digest, SignerId};

/// Printing it shows only the public half.
#[derive(Clone)]
pub struct PrivateKey(SigningKey);

/// Written `ed25519:<base64>`. The point is decoded only to verify, so that a long log replays quickly.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PublicKey([u8; 32]);

/// Written in base64.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Signature([u8; 64]);

/// A public key and the id that it signs under.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Signer {
    pub id: SignerId,
    pub key: PublicKey,
}

#[derive(Debug, thiserror::Error, PartialEq, Eq)]
pub enum KeyError {
    #[error("this is a public key, but signing needs the private one")]
    PublicGiven,
    #[error("this is a private key, which must stay secret; give its public half")]
    PrivateGiven,
    #[error("not an unencrypted Ed25519 private key in PKCS#8 PEM")]
    NotPrivate,
    #[error("not an Ed25519 public key, in SPKI PEM or as `ed25519:<base64>`")]
    NotPublic,
    #[error("not a base64 Ed25519 signature")]
    NotSignature,
    #[error("the system gave no randomness: {0}")]
    Randomness(getrandom::Error),
}

/// 32 bytes from the system's generator, for keys and tokens.
pub fn random_bytes() -> Result<[u8; 32], KeyError> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).map_err(KeyError::Randomness)?;
    Ok(bytes)
}

impl PrivateKey {
    pub fn generate() -> Result<Self, KeyError> {
        random_bytes().map(Self::from_seed)
    }

    pub fn from_seed(seed: [u8; 32]) -> Self {
        Self(SigningKey::from_bytes(&seed))
    }

    pub fn from_pem(pem: &str) -> Result<Self, KeyError> {
        let fault = if pem.contains("PUBLIC KEY") { KeyError::PublicGiven } else { KeyError::NotPrivate };
        SigningKey::from_pkcs8_pem(&tidy(pem)).map(Self).map_err(|_| fault)
    }

    pub fn to_pem(&self) -> String {
        // OpenSSL 3.0 cannot read the PKCS#8 form that also holds the public key.
        let key = KeypairBytes { secret_key: self.0.to_bytes(), public_key: None };
        key.to_pkcs8_pem(LineEnding::LF).expect("a 32-byte key always encodes").to_string()
    }

    pub fn public(&self) -> PublicKey {
        PublicKey(self.0.verifying_key().to_bytes())
    }

    pub fn sign(&self, message: &[u8]) -> Signature {
        Signature(self.0.sign(message).to_bytes())
    }
}

impl PublicKey {
    pub fn from_pem(pem: &str) -> Result<Self, KeyError> {
        match VerifyingKey::from_public_key_pem(&tidy(pem)) {
            Ok(key) if !key.is_weak() => Ok(Self(key.to_bytes())),
            _ if pem.contains("PRIVATE KEY") => Err(KeyError::PrivateGiven),
            _ => Err(KeyError::NotPublic),
        }
    }

    pub fn to_pem(&self) -> String {
        let key = ed25519_dalek::pkcs8::PublicKeyBytes(self.0);
        key.to_public_key_pem(LineEnding::LF).expect("a 32-byte key always encodes")
    }

    /// False for bytes that are no curve point, and for the weak points that accept any signature.
    pub fn is_usable(&self) -> bool {
        VerifyingKey::from_bytes(&self.0).is_ok_and(|key| !key.is_weak())
    }

    #[must_use]
    pub fn verifies(&self, message: &[u8], signature: &Signature) -> bool {
        let signature = ed25519_dalek::Signature::from_bytes(&signature.0);
        VerifyingKey::from_bytes(&self.0).is_ok_and(|key| key.verify_strict(message, &signature).is_ok())
    }

    pub fn fingerprint(&self) -> Digest {
        Digest::of(&self.0)
    }

    pub fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }
}

impl Signature {
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, KeyError> {
        bytes.try_into().map(Self).map_err(|_| KeyError::NotSignature)
    }

    pub fn as_bytes(&self) -> &[u8; 64] {
        &self.0
    }
}

/// Drops what editors and CI settings add around PEM lines: a byte order mark, indentation and blank lines.
fn tidy(pem: &str) -> String {
    let lines = pem.trim_start_matches('\u{feff}').lines().map(str::trim).filter(|line| !line.is_empty());
    lines.flat_map(|line| [line, "\n"]).collect()
}

impl FromStr for PublicKey {
    type Err = KeyError;

    fn from_str(text: &str) -> Result<Self, KeyError> {
        let bytes = text.strip_prefix("ed25519:").and_then(|text| BASE64_STANDARD.decode(text).ok());
        bytes.and_then(|bytes| bytes.try_into().ok()).map(Self).ok_or(KeyError::NotPublic)
    }
}

impl FromStr for Signature {
    type Err = KeyError;

    fn from_str(text: &str) -> Result<Self, KeyError> {
        Self::from_bytes(&BASE64_STANDARD.decode(text).map_err(|_| KeyError::NotSignature)?)
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ed25519:{}", BASE64_STANDARD.encode(self.0))
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&BASE64_STANDARD.encode(self.0))
    }
}

impl fmt::Display for Signer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.id, self.key)
    }
}

impl fmt::Debug for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl fmt::Debug for PrivateKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PrivateKey(for {})", self.public())
    }
}

crate::serde_as_text!(PublicKey);
crate::serde_as_text!(Signature);
