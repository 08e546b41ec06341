//! Signing in through a registry's OpenID provider, and reading its audit trail.

use std::time::{Duration, Instant};
use std::{env, thread};

use reqwest::Method;
use sealpack_core::Namespace;
use sealpack_core::wire::{AuditRow, Category, CiExchange, DeviceGrant, DevicePoll, IssuedToken, Role};
use secrecy::SecretString;
use url::Url;

use crate::http::Request;
use crate::registry::Registry;
use crate::{Error, Result};

impl Registry<'_> {
    /// The device flow of RFC 8628. `show` tells the user where to go and what code to enter.
    pub fn sign_in(&self, show: impl FnOnce(&DeviceGrant)) -> Result<SecretString> {
        let grant: DeviceGrant = self.post("v1/auth/device", &())?;
        show(&grant);
        let (started, mut interval) = (Instant::now(), grant.interval.unwrap_or(5).clamp(1, 60));
        let poll = self
            .request(Method::POST, "v1/auth/device/token")
            .json(&DevicePoll { device_code: grant.device_code })
            .once();
        while started.elapsed().as_secs() < grant.expires_in {
            thread::sleep(Duration::from_secs(interval));
            match self.context.http()?.call::<IssuedToken>(&poll) {
                Err(error) if error.category == Category::Pending => {}
                Err(error) if error.category == Category::Transient => interval += 5,
                issued => return Ok(issued?.token.into()),
            }
        }
        Err(Error::new(Category::Unauthorized, "the code expired before it was entered").hint("run it again"))
    }

    /// Exchanges a CI job's OpenID token, which is found in its environment unless it is given.
    pub fn exchange(&self, given: Option<String>, namespace: Namespace, role: Role) -> Result<SecretString> {
        let id_token = given.map_or_else(|| self.job_token(), Ok)?;
        let issued: IssuedToken = self.post("v1/auth/ci", &CiExchange { id_token, namespace, role })?;
        Ok(issued.token.into())
    }

    /// Every row after `after`, of one namespace or of the whole registry.
    pub fn audit_trail(&self, namespace: Option<&Namespace>, mut after: u64) -> Result<Vec<AuditRow>> {
        let (scope, mut rows) = (namespace.map(|name| format!("ns/{name}/")).unwrap_or_default(), Vec::new());
        loop {
            let page: Vec<AuditRow> = self.get(&format!("v1/{scope}audit?after={after}"))?;
            let Some(last) = page.last().filter(|last| last.id > after) else { return Ok(rows) };
            after = last.id;
            rows.extend(page);
        }
    }

    fn job_token(&self) -> Result<String> {
        if let Ok(token) = env::var("SEALPACK_ID_TOKEN") {
            return Ok(token.trim().to_owned());
        }
        let (Ok(url), Ok(token)) =
            (env::var("ACTIONS_ID_TOKEN_REQUEST_URL"), env::var("ACTIONS_ID_TOKEN_REQUEST_TOKEN"))
        else {
            return Err(Error::invalid("this job has no OpenID token").hint(format!(
                "on GitHub Actions, grant `id-token: write`; elsewhere, set SEALPACK_ID_TOKEN to a token for the audience {}",
                self.url
            )));
        };
        let mut url =
            Url::parse(&url).map_err(|cause| Error::invalid("ACTIONS_ID_TOKEN_REQUEST_URL is invalid").cause(cause))?;
        url.query_pairs_mut().append_pair("audience", &self.url.to_string());
        let answer = self.context.http()?.send(&Request::new(Method::GET, url).token(token.into()), 1 << 20)?;
        let answer: serde_json::Value = serde_json::from_slice(&answer).unwrap_or_default();
        answer["value"]
            .as_str()
            .map(str::to_owned)
            .ok_or_else(|| Error::unavailable("GitHub Actions gave no OpenID token"))
    }
}
