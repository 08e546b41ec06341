//! Talking to OpenID providers. Only the operator names them, so no request can make the registry call elsewhere.

use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{AlgorithmFamily, DecodingKey, Validation};
use reqwest::RequestBuilder;
use sealpack_core::wire::Category;
use secrecy::ExposeSecret;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use crate::Registry;
use crate::error::{Error, Result};
use crate::operations::outbound;
use crate::storage::cache::Freshness;

const MAX_ANSWER_BYTES: u64 = 1 << 20;

/// An issuer's URL exactly as its tokens state it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Issuer(String);

/// The discovery document, with the keys that it points to.
#[derive(Deserialize)]
pub struct Provider {
    issuer: String,
    jwks_uri: Url,
    pub authorization_endpoint: Option<Url>,
    pub device_authorization_endpoint: Option<Url>,
    pub token_endpoint: Option<Url>,
    pub userinfo_endpoint: Option<Url>,
    #[serde(skip)]
    keys: Vec<Jwk>,
}

impl Registry {
    pub async fn provider(&self, issuer: &Issuer) -> Result<Arc<Provider>> {
        self.providers.get(issuer, Freshness::within(Duration::from_secs(600)), || self.discover(issuer)).await
    }

    async fn discover(&self, issuer: &Issuer) -> Result<Arc<Provider>> {
        let address = format!("{}/.well-known/openid-configuration", issuer.0.trim_end_matches('/'));
        let mut provider: Provider = ask(self.outbound()?.get(address)).await?;
        if provider.issuer != issuer.0 {
            return Err(unavailable(format_args!("it calls itself `{}`, not `{}`", provider.issuer, issuer.0)));
        }
        let set: Value = ask(self.outbound()?.get(provider.jwks_uri.clone())).await?;
        // A key of a type that we cannot use must not hide the others.
        provider.keys =
            set["keys"].as_array().into_iter().flatten().filter_map(|key| Jwk::deserialize(key).ok()).collect();
        Ok(Arc::new(provider))
    }

    /// The claims of an unexpired token that `issuer` signed for `audience`.
    pub async fn verify_id_token(&self, issuer: &Issuer, audience: &str, token: &str) -> Result<Value> {
        let header = jsonwebtoken::decode_header(token).map_err(refused)?;
        let is_named = |key: &&Jwk| header.kid.is_none() || key.common.key_id == header.kid;
        let mut provider = self.provider(issuer).await?;
        if !provider.keys.iter().any(|key| is_named(&key)) {
            // The provider may have a new key; but made-up key ids must not become a flood of requests to it.
            provider = self
                .providers
                .get(issuer, Freshness::within(Duration::from_secs(10)), || self.discover(issuer))
                .await?;
        }
        let mut validation = Validation::new(header.alg);
        validation.set_issuer(&[&issuer.0]);
        validation.set_audience(&[audience]);
        validation.set_required_spec_claims(&["exp", "iss", "aud", "sub"]);
        validation.validate_nbf = true;
        let keys = provider.keys.iter().filter(is_named).filter_map(|key| DecodingKey::from_jwk(key).ok());
        let mut verdict = Err(refused("the provider has no such key"));
        // A published secret key would let anyone sign.
        for key in keys.filter(|key| key.family() != AlgorithmFamily::Hmac) {
            verdict = verdict.or_else(|_| jsonwebtoken::decode(token, &key, &validation).map_err(refused));
        }
        verdict.map(|token| token.claims)
    }

    /// Posts a form as the registry's own client (RFC 6749, section 2.3.1).
    pub async fn post_as_client<T: DeserializeOwned>(
        &self,
        endpoint: Option<&Url>,
        form: &[(&str, &str)],
    ) -> Result<T> {
        let (_, client_id) = self.sign_in_client()?;
        let endpoint = endpoint.ok_or_else(|| unavailable("it does not offer this way of signing in"))?;
        let mut request = self.outbound()?.post(endpoint.clone()).form(&[form, &[("client_id", client_id)]].concat());
        if let Some(secret) = &self.settings.sign_in.oidc_client_secret {
            let encode = |text: &str| url::form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
            request = request.basic_auth(encode(client_id), Some(encode(secret.expose_secret())));
        }
        ask(request).await
    }
}

/// Turns OAuth's errors (RFC 6749, section 5.2; RFC 8628, section 3.5) into ours.
pub async fn ask<T: DeserializeOwned>(request: RequestBuilder) -> Result<T> {
    let (status, body) =
        outbound::read(request.timeout(Duration::from_secs(15)), MAX_ANSWER_BYTES).await.map_err(unavailable)?;
    let answer: Value =
        serde_json::from_slice(&body).map_err(|_| unavailable(format_args!("it answered {status}, without JSON")))?;
    match answer["error"].as_str() {
        None if status.is_success() => serde_json::from_value(answer).map_err(unavailable),
        Some("authorization_pending") => Err(Error::new(Category::Pending, "the sign-in is not finished yet")),
        Some("slow_down") => Err(Error::new(Category::Transient, "the provider asks for slower polling")),
        Some(code @ ("access_denied" | "expired_token" | "invalid_grant" | "invalid_request")) => Err(refused(code)),
        _ => {
            Err(unavailable(format_args!("it answered {status}: {} {}", answer["error"], answer["error_description"])))
        }
    }
}

pub fn refused(reason: impl std::fmt::Display) -> Error {
    Error::new(Category::Unauthorized, format_args!("the sign-in is refused: {reason}"))
}

pub fn unavailable(cause: impl std::fmt::Display) -> Error {
    Error::unavailable("OpenID provider", format_args!("{cause:#}"))
}

impl Issuer {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for Issuer {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        outbound::check_secure(&text.trim().parse()?)?;
        Ok(Self(text.trim().to_owned()))
    }
}
