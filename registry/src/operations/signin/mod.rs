//! Signing in: people through the operator's OpenID provider, and CI jobs with a token from their own issuer.
//!
//! Each ends in an ordinary registry token. Nothing is stored before that, so any replica can take any step.

pub mod openid;
pub mod session;

use std::collections::BTreeSet;
use std::str::FromStr;

use anyhow::Context;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use sealpack_core::Digest;
use sealpack_core::wire::{CiExchange, DeviceGrant, IssuedToken, Member, NewToken, Role, Subject};
use serde::Deserialize;
use serde_json::Value;
use url::Url;

use self::openid::{Issuer, refused};
use crate::error::{Error, Result};
use crate::operations::access::{ADMINS, no_namespace};
use crate::operations::accounts::{commit_token, insert_token};
use crate::{Registry, now, one_line};

const CI_LIFETIME: u32 = 15 * 60;

/// `NAME=URL`. Members are then named `ci:NAME:SUB`.
#[derive(Clone, Debug)]
pub struct CiIssuer {
    name: String,
    issuer: Issuer,
}

#[derive(Deserialize)]
struct Granted {
    id_token: String,
    access_token: String,
}

impl Registry {
    pub fn sign_in_client(&self) -> Result<(&Issuer, &str)> {
        let settings = &self.settings.sign_in;
        settings.oidc_issuer.as_ref().zip(settings.oidc_client_id.as_deref()).ok_or_else(|| {
            Error::invalid("this registry has no OpenID provider")
                .hint("get a token from an admin, and give --token-stdin")
        })
    }

    /// The registry relays the device flow, so that the CLI needs no client secret and talks to one origin.
    pub async fn start_device_sign_in(&self) -> Result<DeviceGrant> {
        let provider = self.provider(self.sign_in_client()?.0).await?;
        let form = [("scope", self.settings.sign_in.oidc_scopes.as_str())];
        self.post_as_client(provider.device_authorization_endpoint.as_ref(), &form).await
    }

    pub async fn finish_device_sign_in(&self, device_code: &str) -> Result<IssuedToken> {
        let form = [("grant_type", "urn:ietf:params:oauth:grant-type:device_code"), ("device_code", device_code)];
        self.sign_in(&form, None, "sealpack login").await
    }

    /// Where to send a browser. Its `secret` stays in a cookie, and gives the PKCE verifier, the state and the nonce.
    pub async fn start_browser_sign_in(&self, secret: &str) -> Result<Url> {
        let (issuer, client_id) = self.sign_in_client()?;
        let endpoint = self.provider(issuer).await?.authorization_endpoint.clone();
        let mut url = endpoint.ok_or_else(|| openid::unavailable("it has no authorization endpoint"))?;
        url.query_pairs_mut().extend_pairs([
            ("response_type", "code"),
            ("client_id", client_id),
            ("redirect_uri", &self.callback_url()),
            ("scope", &self.settings.sign_in.oidc_scopes),
            ("state", &derive("state", secret)),
            ("nonce", &derive("nonce", secret)),
            ("code_challenge", &derive("", secret)),
            ("code_challenge_method", "S256"),
        ]);
        Ok(url)
    }

    pub async fn finish_browser_sign_in(&self, secret: &str, state: &str, code: &str) -> Result<IssuedToken> {
        if state != derive("state", secret) {
            return Err(refused("this browser did not start it"));
        }
        let callback = self.callback_url();
        let form = [
            ("grant_type", "authorization_code"),
            ("code", code),
            ("code_verifier", secret),
            ("redirect_uri", &callback),
        ];
        self.sign_in(&form, Some(&derive("nonce", secret)), "browser").await
    }

    /// The token's audience must be this registry, so that one made for another service cannot be replayed here.
    pub async fn exchange(&self, CiExchange { id_token, namespace, role }: CiExchange) -> Result<IssuedToken> {
        if !matches!(role, Role::Reader | Role::Publisher) {
            return Err(Error::invalid("a CI job can only be a reader or a publisher"));
        }
        let unverified: Value = jsonwebtoken::dangerous::insecure_decode_claims(&id_token).map_err(refused)?;
        let ci = self.settings.sign_in.ci_issuer.iter().find(|ci| unverified["iss"] == ci.issuer.as_str());
        let ci = ci.ok_or_else(|| refused("this registry does not trust the token's issuer"))?;
        let claims = self.verify_id_token(&ci.issuer, self.public_url(), &id_token).await?;
        let job = format!("ci:{}:{}", ci.name, claims["sub"].as_str().unwrap_or_default());

        let covers_job = |member: &Member| {
            let subject = member.subject.as_str();
            subject.strip_suffix('*').map_or(subject == job, |prefix| job.starts_with(prefix))
                && member.roles.iter().any(|held| held.includes(role))
        };
        let hint = format!("an owner can run `sealpack member set {namespace} '{job}' {role}`");
        let member = self.members_of(&namespace).await?.into_iter().find(covers_job);
        let subject = member.ok_or_else(|| no_namespace().hint(hint))?.subject;
        let new = NewToken {
            label: job.clone(),
            subject: None,
            namespace: Some(namespace),
            role: Some(role),
            lifetime: Some(CI_LIFETIME),
        };
        let mut transaction = self.db.begin().await?;
        let issued = insert_token(&mut transaction, subject, new, None).await?;
        commit_token(transaction, &job, "sign-in", &issued.info).await?;
        Ok(issued)
    }

    async fn sign_in(&self, grant: &[(&str, &str)], nonce: Option<&str>, label: &str) -> Result<IssuedToken> {
        let (settings, claims) = (&self.settings.sign_in, self.claims(grant, nonce).await?);
        let claim = settings.oidc_user_claim.as_str();
        let name = claims[claim].as_str().ok_or_else(|| refused(format_args!("the provider gave no `{claim}`")))?;
        // Some providers that say nothing of it let users type in any address, and so take the roles given to it.
        if claim == "email" && claims["email_verified"] != true && claims["email_verified"] != "true" {
            return Err(refused("the provider has not verified the email address")
                .hint("if it never sends `email_verified`, the operator sets `oidc-user-claim` to another claim"));
        }
        let subject: Subject = format!("user:{name}").parse().map_err(refused)?;
        let lifetime = settings.session_hours * 3600;

        // A name stays with the identity that first used it, so nobody becomes another user by taking their name.
        let sql = "INSERT INTO users VALUES ($1, $2, 0, 0) ON CONFLICT (subject) DO UPDATE SET identity = $2
                   WHERE users.identity IN ($2, '') AND users.disabled = 0 AND users.subject <> 'user:admin'";
        let query = |sql| sqlx::query(sql).bind(subject.as_str());
        let mut transaction = self.db.begin().await?;
        if query(sql).bind(claims["sub"].to_string()).execute(&mut *transaction).await?.rows_affected() == 0 {
            return Err(refused(format_args!("`{subject}` is disabled, or belongs to another identity")));
        }
        query("DELETE FROM user_groups WHERE subject = $1").execute(&mut *transaction).await?;
        for group in self.groups(&claims) {
            let insert = query("INSERT INTO user_groups VALUES ($1, $2, $3)").bind(group);
            insert.bind(now() as i64 + i64::from(lifetime)).execute(&mut *transaction).await?;
        }
        let new = NewToken { label: label.to_owned(), lifetime: Some(lifetime), ..NewToken::default() };
        let issued = insert_token(&mut transaction, subject.clone(), new, None).await?;
        let mark = sqlx::query("UPDATE tokens SET sign_in = 1 WHERE id = $1").bind(issued.info.id.as_str());
        mark.execute(&mut *transaction).await?;
        commit_token(transaction, subject.as_str(), "sign-in", &issued.info).await?;
        self.callers.clear();
        Ok(issued)
    }

    /// Redeems a grant for the ID token's claims, and those that some providers give only as user info.
    async fn claims(&self, grant: &[(&str, &str)], nonce: Option<&str>) -> Result<Value> {
        let ((issuer, client_id), settings) = (self.sign_in_client()?, &self.settings.sign_in);
        let provider = self.provider(issuer).await?;
        let granted: Granted = self.post_as_client(provider.token_endpoint.as_ref(), grant).await?;
        let mut claims = self.verify_id_token(issuer, client_id, &granted.id_token).await?;
        if nonce.is_some_and(|nonce| claims["nonce"] != nonce) {
            return Err(refused("the token was made for another sign-in"));
        }
        let proof = (settings.oidc_user_claim == "email").then_some("email_verified");
        let mut wanted = [settings.oidc_user_claim.as_str(), &settings.oidc_groups_claim].into_iter().chain(proof);
        let lacks = wanted.any(|name| claims[name].is_null());
        if let Some(endpoint) = provider.userinfo_endpoint.clone().filter(|_| lacks) {
            let mut info: Value = openid::ask(self.outbound()?.get(endpoint).bearer_auth(granted.access_token)).await?;
            if info["sub"] != claims["sub"] {
                return Err(refused("the provider's user info is about someone else"));
            }
            // What it says of another address does not vouch for the one in the token.
            if !claims["email"].is_null() && info["email"] != claims["email"] {
                info["email_verified"].take();
            }
            for (name, value) in info.as_object().into_iter().flatten() {
                if claims[name].is_null() {
                    claims[name] = value.clone();
                }
            }
        }
        Ok(claims)
    }

    /// As `user_groups` names them.
    fn groups(&self, claims: &Value) -> BTreeSet<String> {
        let settings = &self.settings.sign_in;
        let claim = &claims[&settings.oidc_groups_claim];
        let names = || claim.as_array().into_iter().flatten().chain([claim]).filter_map(Value::as_str);
        let admins =
            names().filter(|name| settings.oidc_admin_group.as_deref() == Some(name)).map(|_| ADMINS.to_owned());
        names()
            .filter(|name| one_line(name) == *name && name.len() <= 256)
            .map(|name| format!("group:{name}"))
            .chain(admins)
            .collect()
    }

    fn callback_url(&self) -> String {
        format!("{}/auth/callback", self.public_url())
    }
}

/// With no purpose, this is PKCE's S256 challenge.
fn derive(purpose: &str, secret: &str) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(Digest::of_parts([purpose, secret]).as_bytes())
}

impl FromStr for CiIssuer {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        let named = text.trim().split_once('=').filter(|(name, _)| !name.is_empty() && !name.contains(':'));
        let (name, issuer) =
            named.context("use NAME=URL, such as github=https://token.actions.githubusercontent.com")?;
        Ok(Self { name: name.to_owned(), issuer: issuer.parse()? })
    }
}
