use serde_json::{Value, json};

use crate::harness::*;

/// Every operation in the OpenAPI document, which is made from the route table.
fn routes(api: &Api) -> Vec<(String, String)> {
    let document: Value = serde_json::from_slice(&api.get("/openapi.json").bytes()).unwrap();
    let paths = document["paths"].as_object().unwrap().iter();
    paths
        .flat_map(|(path, item)| item.as_object().unwrap().keys().map(|method| (method.to_uppercase(), path.clone())))
        .collect()
}

#[test]
fn a_private_namespace_changes_no_answer_on_any_route() {
    let (_stores, admin) = acme();
    let outsider = admin.member("eve", Some("owner"));
    let elsewhere = admin.mint(json!({ "label": "", "namespace": "acme" }));
    let callers = [admin.with(None), admin.with(Some("wrong")), outsider, elsewhere];
    let pdf = skill("secret/pdf@1.0.0", "Fill forms.");
    let routes = routes(&admin);
    assert!(routes.len() > 25);
    let answers = || {
        let ask = |api: &Api, (method, path): &(String, String)| {
            let values = [
                ("{ns}", "secret"),
                ("{name}", "pdf"),
                ("{digest}", &pdf.digest().hex()),
                ("{bundle}", "000.p/1"),
                ("{id}", "0"),
                ("{version}", "latest"),
            ];
            let path = values.iter().fold(path.clone(), |path, (name, value)| path.replace(name, value));
            assert!(!path.contains('{'), "give {path} a value");
            let mut answer = api.send(method, &path, json!({}));
            // The counts move with every request.
            answer.body.retain(|byte| path != "/metrics" || !(byte.is_ascii_digit() || *byte == b'.'));
            (format!("{method} {path}"), answer.status, answer.text())
        };
        callers.iter().flat_map(|api| routes.iter().map(move |route| ask(api, route))).collect::<Vec<_>>()
    };
    let before = answers();
    admin.create("secret", false).data();
    admin.publish(&pdf).data();
    admin.assert_installs(&admin.log("secret"), &pdf);
    assert_eq!(admin.search("pdf"), ["secret/pdf@1.0.0"]);
    before.into_iter().zip(answers()).for_each(|(before, after)| assert_eq!(before, after));
}

#[test]
fn a_public_namespace_is_read_by_all_until_it_is_made_private() {
    let (_stores, admin) = acme();
    let (anyone, pdf) = (admin.with(None), skill("acme/pdf@1.0.0", "Fill forms."));
    admin.publish(&pdf).data();
    admin.send("PATCH", "/v1/ns/acme", json!({ "public": true })).data();
    anyone.assert_installs(&anyone.log("acme"), &pdf);
    assert_eq!(anyone.search("pdf").len(), 1);
    anyone.propose(about("yank", "1.0.0"), None).fails("unauthorized", "needs a token");
    admin.send("PATCH", "/v1/ns/acme", json!({ "public": false })).data();
    anyone.archive(&pdf).fails("not_found", "namespace");
    assert!(anyone.search("pdf").is_empty());
}

#[test]
fn each_role_may_do_only_its_part() {
    let (_stores, admin) = acme();
    let pdf = skill("acme/pdf@1.0.0", "Fill forms.");
    let (publishes, reviews, owns) = ("publisher owner", "reviewer owner", "owner");
    for role in ["reader", "publisher", "reviewer", "owner"] {
        // The same limits hold for a member, and for an admin's token that is scoped to the role.
        for api in [admin.member(role, Some(role)), admin.mint(json!({ "label": "", "role": role }))] {
            let cases = [
                (api.get("/v1/ns/acme/checkpoint"), role),
                (api.publish(&pdf), publishes),
                (api.propose(about("yank", "9.0.0"), None), publishes),
                (api.propose(json!({ "review": { "digest": pdf.digest() } }), Some(3)), reviews),
                (api.send("DELETE", &format!("/v1/ns/acme/held/{}", pdf.digest().hex()), json!({})), reviews),
                (api.propose(json!({ "retire-key": { "role": "reviewer", "key": key(9).public() } }), None), owns),
                (api.send("PATCH", "/v1/ns/acme", json!({ "public": false })), owns),
                (api.send("PUT", "/v1/ns/acme/members", json!({ "subject": "x", "roles": [] })), owns),
                (api.get("/v1/ns/acme/members"), owns),
                (api.get("/v1/ns/acme/audit"), owns),
                (api.get("/v1/audit"), ""),
                (api.get("/v1/users"), ""),
                (api.send("PUT", "/v1/users", json!({ "subject": role, "admin": true, "disabled": false })), ""),
                (api.send("POST", "/v1/tokens", json!({ "label": "", "subject": "admin" })), ""),
                (api.create("mine", false), ""),
            ];
            for (case, (answer, allowed)) in cases.iter().enumerate() {
                assert_eq!(answer.status != 403, allowed.contains(role), "{role}, case {case}: {}", answer.text());
            }
        }
    }
}

#[test]
fn tokens_end_on_every_replica() {
    let (stores, admin) = acme();
    let other = stores.serve(&[]);
    let ends = |api: &Api, end: &dyn Fn()| {
        let there = other.with(api.token.as_deref());
        there.get("/v1/whoami").data();
        end();
        eventually(|| there.get("/v1/whoami").status == 401);
    };
    let ada = admin.member("ada", Some("reader"));
    let id = ada.get("/v1/tokens").data()[0]["id"].take();
    let revoke = |api: &Api| api.send("DELETE", &format!("/v1/tokens/{}", id.as_str().unwrap()), json!({}));
    let bob = admin.member("bob", None);
    revoke(&bob).fails("not_found", "token");
    ends(&ada, &|| _ = revoke(&ada).data());
    ends(&bob, &|| {
        _ = admin.send("PUT", "/v1/users", json!({ "subject": "bob", "admin": false, "disabled": true })).data()
    });
    ends(&admin.mint(json!({ "label": "", "lifetime": 6 })), &|| ());
}

#[test]
fn mutations_and_refusals_reach_the_audit_trail() {
    let (_stores, admin) = acme();
    let ada = admin.member("ada", Some("reader"));
    let pdf = skill("acme/pdf@1.0.0", "Fill forms.");
    ada.publish(&pdf).fails("permission", "publisher role");
    admin.publish(&pdf).data();
    admin.with(None).get("/v1/ns/acme/checkpoint").fails("not_found", "namespace");
    let rows = admin.get("/v1/ns/acme/audit").data();
    let line = |row: &Value| {
        format!("{} {} {}", row["actor"].as_str().unwrap().split(' ').next().unwrap(), row["action"], row["refusal"])
    };
    let expected = [
        r#"user:admin "namespace" null"#,
        r#"user:admin "set-member" null"#,
        r#"user:ada "POST /v1/ns/acme/releases" "permission""#,
        r#"user:admin "release" null"#,
        r#"anonymous "GET /v1/ns/acme/checkpoint" "not_found""#,
    ];
    assert_eq!(rows.as_array().unwrap().iter().map(line).collect::<Vec<_>>(), expected);
    assert_eq!(admin.get(&format!("/v1/audit?after={}", rows[3]["id"])).data(), json!([rows[4]]));
    assert!(!admin.get("/v1/audit").text().contains(ada.token.as_ref().unwrap()));
}

#[test]
fn a_token_makes_none_that_outlasts_it() {
    let (_stores, admin) = acme();
    let make =
        |api: &Api, lifetime: u32| api.send("POST", "/v1/tokens", json!({ "label": "", "lifetime": lifetime })).data();
    let parent = make(&admin, 3600);
    let short = admin.with(parent["token"].as_str());
    assert_eq!(make(&short, 1_000_000)["expires"], parent["expires"]);
    assert!(make(&short, 60)["expires"].as_u64() < parent["expires"].as_u64());
}

#[test]
fn an_outsiders_token_stays_out_of_a_namespaces_trail() {
    let (_stores, admin) = acme();
    let eve = admin.member("eve", None);
    let before = admin.get("/v1/ns/acme/audit").data();
    let id = eve.send("POST", "/v1/tokens", json!({ "label": "hello", "namespace": "acme" })).data()["id"].take();
    eve.send("DELETE", &format!("/v1/tokens/{}", id.as_str().unwrap()), json!({})).data();
    assert_eq!(admin.get("/v1/ns/acme/audit").data(), before);
    assert!(admin.get("/v1/audit").text().contains("hello"));
}
