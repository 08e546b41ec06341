//! Capability tokens: `v1|unit|session|issued|expires|hex(grants)|hex(mac)`.
//!
//! The grants are sorted and joined by commas, times are Unix seconds, and the MAC is HMAC-SHA256 of
//! `unit|session|issued|expires|grants` under a secret that never leaves the guard's process.

use std::collections::BTreeSet;

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

pub const LIFETIME_SECONDS: u64 = 600;

/// Makes and checks the tokens of one unit in one session.
pub struct Issuer {
    keyed: Hmac<Sha256>,
    /// `unit|session`.
    subject: String,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum TokenError {
    #[error("its token was not issued for this unit and session")]
    Forged,
    #[error("its token has expired")]
    Expired,
    #[error("its token does not grant this")]
    NotGranted,
}

impl Issuer {
    pub fn new(secret: &[u8], unit: &str, session: &str) -> Self {
        let keyed = Hmac::new_from_slice(secret).expect("HMAC takes a key of any length");
        Self { keyed, subject: format!("{unit}|{session}") }
    }

    pub fn issue(&self, grants: &BTreeSet<String>, now: u64) -> String {
        let grants = grants.iter().map(String::as_str).collect::<Vec<_>>().join(",");
        let claims = format!("{}|{now}|{}", self.subject, now + LIFETIME_SECONDS);
        let mac = self.mac(&claims, grants.as_bytes()).finalize().into_bytes();
        format!("v1|{claims}|{}|{}", hex::encode(grants), hex::encode(mac))
    }

    pub fn verify(&self, token: &str, grant: &str, now: u64) -> Result<(), TokenError> {
        let authentic = || {
            let (rest, mac) = token.strip_prefix("v1|")?.rsplit_once('|')?;
            let (claims, grants) = rest.rsplit_once('|')?;
            let (_, expires) = claims.strip_prefix(&self.subject)?.strip_prefix('|')?.split_once('|')?;
            let grants = hex::decode(grants).ok()?;
            self.mac(claims, &grants).verify_slice(&hex::decode(mac).ok()?).ok()?;
            Some((expires.parse::<u64>().ok()?, grants))
        };
        match authentic().ok_or(TokenError::Forged)? {
            (expires, _) if now >= expires => Err(TokenError::Expired),
            (_, grants) if grants.split(|byte| *byte == b',').any(|each| each == grant.as_bytes()) => Ok(()),
            _ => Err(TokenError::NotGranted),
        }
    }

    fn mac(&self, claims: &str, grants: &[u8]) -> Hmac<Sha256> {
        self.keyed.clone().chain_update(claims).chain_update("|").chain_update(grants)
    }
}
