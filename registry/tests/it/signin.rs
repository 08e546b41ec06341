//! Against a provider that says whatever the test wants. The end-to-end suite signs in with a real one.

use std::collections::HashMap;
use std::time::UNIX_EPOCH;

use axum::routing::{get, post};
use axum::{Form, Json, Router};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use sealpack_core::Digest;
use serde_json::{Value, json};

use crate::harness::*;

/// Signs with `key(5)`. A code is the ID token to give, after the PKCE challenge and a `~` if it has one.
fn provider() -> String {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let at = |path| format!("{url}/{path}");
    let discovery = json!({ "issuer": url, "jwks_uri": at("keys"), "token_endpoint": at("token"), "authorization_endpoint": at("authorize") });
    let public = json!({ "kty": "OKP", "crv": "Ed25519", "x": BASE64.encode(key(5).public().as_bytes()) });
    let token = async |Form(form): Form<HashMap<String, String>>| {
        let challenge = form.get("code_verifier").map(|secret| BASE64.encode(Digest::of(secret.as_bytes()).as_bytes()));
        let code = form.get("code").and_then(|code| code.strip_prefix(&format!("{}~", challenge?)));
        Json(match code.or(form.get("device_code").map(String::as_str)) {
            Some("wait") => json!({ "error": "authorization_pending" }),
            Some(token) => json!({ "id_token": token, "access_token": "" }),
            None => json!({ "error": "invalid_grant" }),
        })
    };
    let router = Router::new()
        .route("/.well-known/openid-configuration", get(Json(discovery)))
        .route("/keys", get(Json(json!({ "keys": [{ "kty": "unheard of" }, public] }))))
        .route("/token", post(token));
    let serve = async { axum::serve(tokio::net::TcpListener::from_std(listener).unwrap(), router).await };
    std::thread::spawn(|| tokio::runtime::Runtime::new().unwrap().block_on(serve));
    url
}

struct World {
    _stores: Stores,
    admin: Replica,
    issuer: String,
}

impl World {
    fn new() -> Self {
        let (stores, issuer) = (Stores::new(), provider());
        let ci = format!("--ci-issuer=forge={issuer}");
        let admin =
            stores.serve(&["--oidc-issuer", &issuer, "--oidc-client-id=sealpack", "--oidc-admin-group=ops", &ci]);
        admin.create("acme", false).data();
        Self { _stores: stores, admin, issuer }
    }

    /// A valid token for Ada, but for `changes`.
    fn id_token(&self, changes: Value, seed: u8) -> String {
        let expires = UNIX_EPOCH.elapsed().unwrap().as_secs() + 300;
        let mut claims = json!({ "iss": self.issuer, "aud": "sealpack", "exp": expires, "sub": "1", "email": "Ada@example.com", "email_verified": true });
        claims.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        let signed = format!("{}.{}", BASE64.encode(r#"{"alg":"EdDSA"}"#), BASE64.encode(claims.to_string()));
        format!("{signed}.{}", BASE64.encode(key(seed).sign(signed.as_bytes()).as_bytes()))
    }

    fn poll(&self, code: &str) -> Answer {
        self.admin.with(None).send("POST", "/v1/auth/device/token", json!({ "device_code": code }))
    }

    fn sign_in(&self, changes: Value) -> Api {
        self.admin.with(self.poll(&self.id_token(changes, 5)).data()["token"].as_str())
    }

    fn grant(&self, subject: &str, roles: &[&str]) {
        self.admin.send("PUT", "/v1/ns/acme/members", json!({ "subject": subject, "roles": roles })).data();
    }
}

#[test]
fn groups_give_roles_until_the_provider_says_otherwise() {
    let world = World::new();
    world.grant("group:writers", &["publisher"]);
    world.poll("wait").fails("pending", "not finished");
    let ada = world.sign_in(json!({ "groups": ["writers", "admins"] }));
    assert_eq!(ada.get("/v1/whoami").data(), json!({ "name": "ada@example.com", "admin": false }));
    ada.publish(&skill("acme/pdf@1.0.0", "Fill forms.")).data();
    world.sign_in(json!({ "groups": [] }));
    ada.get("/v1/ns/acme").fails("not_found", "namespace");
    assert_eq!(world.sign_in(json!({ "groups": "ops" })).get("/v1/whoami").data()["admin"], true);
}

#[test]
fn a_bad_id_token_signs_nobody_in() {
    let world = World::new();
    world.sign_in(json!({}));
    let cases = [
        (json!({}), 6, "InvalidSignature"),
        (json!({ "aud": "another" }), 5, "InvalidAudience"),
        (json!({ "iss": "https://other.example" }), 5, "InvalidIssuer"),
        (json!({ "exp": 1000 }), 5, "Expired"),
        (json!({ "email_verified": false }), 5, "not verified"),
        (json!({ "email_verified": null }), 5, "not verified"),
        (json!({ "sub": "2" }), 5, "another identity"),
        (json!({ "email": "admin" }), 5, "another identity"),
    ];
    for (changes, seed, reason) in cases {
        world.poll(&world.id_token(changes, seed)).fails("unauthorized", reason);
    }
    assert_eq!(world.admin.get("/v1/tokens").data().as_array().unwrap().len(), 2);
}

#[test]
fn a_ci_job_gets_a_short_narrow_token() {
    let world = World::new();
    world.grant("ci:forge:repo:acme/skills:*", &["publisher"]);
    let exchange = |audience: &str, job: &str, role: &str| {
        let id_token = world.id_token(json!({ "aud": audience, "sub": job }), 5);
        world.admin.with(None).send(
            "POST",
            "/v1/auth/ci",
            json!({ "id_token": id_token, "namespace": "acme", "role": role }),
        )
    };
    let (here, job) = (&world.admin.url, "repo:acme/skills:ref:main");
    exchange("sealpack", job, "reader").fails("unauthorized", "InvalidAudience");
    exchange(here, "repo:acme/skills-fork:ref:main", "reader").fails("not_found", "namespace");
    exchange(here, job, "owner").fails("validation", "reader or a publisher");

    let [reader, publisher] =
        ["reader", "publisher"].map(|role| world.admin.with(exchange(here, job, role).data()["token"].as_str()));
    let pdf = skill("acme/pdf@1.0.0", "Fill forms.");
    reader.publish(&pdf).fails("permission", "publisher role");
    publisher.publish(&pdf).data();
    publisher.send("POST", "/v1/tokens", json!({ "label": "" })).fails("permission", "limited");
    world.grant("ci:forge:repo:acme/skills:*", &[]);
    reader.archive(&pdf).fails("not_found", "namespace");
}

#[test]
fn a_browser_gets_a_session_that_other_sites_cannot_use() {
    let world = World::new();
    let browser = world.admin.with(None);
    let header =
        |response: &reqwest::blocking::Response, name: &str| response.headers()[name].to_str().unwrap().to_owned();
    let cookie = |response: &_| header(response, "set-cookie").split(';').next().unwrap().to_owned();
    let callback = |next: &str, state: Option<&str>, nonce: Option<&str>| {
        let start = browser.request("GET", "/auth/login").query(&[("next", next)]).send().unwrap();
        let sent: HashMap<_, _> =
            url::Url::parse(&header(&start, "location")).unwrap().query_pairs().into_owned().collect();
        let code = format!(
            "{}~{}",
            sent["code_challenge"],
            world.id_token(json!({ "nonce": nonce.unwrap_or(&sent["nonce"]) }), 5)
        );
        let query = [("code", code.as_str()), ("state", state.unwrap_or(&sent["state"]))];
        browser.request("GET", "/auth/callback").query(&query).header("cookie", cookie(&start))
    };
    Answer::to(callback("/", Some("another"), None)).fails("unauthorized", "did not start it");
    Answer::to(callback("/", None, Some("another"))).fails("unauthorized", "another sign-in");
    assert_eq!(
        header(&callback("//other.example/", None, None).send().unwrap(), "location").split_once("#key=").unwrap().0,
        format!("{}/", browser.url)
    );

    let done = callback("/acme", None, None).send().unwrap();
    assert_eq!(header(&done, "location").split_once("#key=").unwrap().0, format!("{}/acme", browser.url));
    assert!(header(&done, "set-cookie").contains("HttpOnly; SameSite=Lax"));
    let with_session = |method, path| browser.request(method, path).header("cookie", cookie(&done));
    assert_eq!(Answer::to(with_session("GET", "/v1/whoami")).data()["name"], "ada@example.com");
    Answer::to(with_session("POST", "/v1/tokens").header("origin", &browser.url)).fails("unauthorized", "only read");
    Answer::to(with_session("POST", "/auth/logout").header("origin", "https://other.example"))
        .fails("permission", "own pages");
    assert_eq!(Answer::to(with_session("POST", "/auth/logout").header("origin", &browser.url)).status, 303);
    Answer::to(with_session("GET", "/v1/whoami")).fails("unauthorized", "needs a token");
}

#[test]
fn a_user_whom_an_admin_added_is_bound_at_the_first_sign_in() {
    let world = World::new();
    world.admin.send("PUT", "/v1/users", json!({ "subject": "ada@example.com", "admin": true })).data();
    assert_eq!(world.sign_in(json!({})).get("/v1/whoami").data()["admin"], true);
    world.poll(&world.id_token(json!({ "sub": "2" }), 5)).fails("unauthorized", "another identity");
}

#[test]
fn a_sign_in_makes_tokens_of_up_to_ninety_days() {
    let world = World::new();
    let token =
        world.sign_in(json!({})).send("POST", "/v1/tokens", json!({ "label": "", "lifetime": u32::MAX })).data();
    let left = token["expires"].as_u64().unwrap() - UNIX_EPOCH.elapsed().unwrap().as_secs();
    assert_eq!(left.div_ceil(86_400), 90);
}
