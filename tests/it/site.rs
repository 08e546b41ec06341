//! The registry's pages. That a private namespace shows on none of them is tested with the rest of the route table.

use reqwest::blocking::{Client, RequestBuilder};

use crate::hub::expect;
use crate::world::World;

fn client() -> Client {
    Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none()).build().unwrap()
}

fn get(world: &World, path: &str) -> RequestBuilder {
    client().get(format!("{}{path}", world.registry.url)).header("accept", "text/html")
}

#[test]
fn a_publishers_text_stays_text() {
    let world = World::new();
    let page = "<script>alert(1)</script>";
    world.publisher.write("pdf/a b&c.html", page);
    let body = "<b onclick=x>raw</b> [a](javascript:x) [b](data:text/html,x) [c](//example.com)\n\n\
                ![d](https://example.com/d.png) [e](<./a b&c.html>) [f](https://example.com/\"onclick=x)\n\n\
                ```\"><i\ncode\n```";
    world.publish("pdf", "1.0.0", body);
    let html = expect(get(&world, "/acme/pdf"), 200, "&lt;b onclick=x&gt;raw");
    let prose = html.split_once("class=\"prose\"").unwrap().1.split_once("</section>").unwrap().0;
    let links: Vec<_> = prose.split("href=\"").skip(1).map(|rest| rest.split('"').next().unwrap()).collect();
    let file = "/acme/pdf?version=1.0.0&amp;file=a%20b%26c.html";
    assert_eq!(links, ["https://example.com/d.png", file, "https://example.com/%22onclick=x"]);
    assert!(!prose.contains("<i") && !prose.contains("<b "), "{prose}");

    let file = file.replace("&amp;", "&");
    expect(get(&world, &file), 200, "&lt;script&gt;alert(1)");
    expect(get(&world, "/?q=%22%3E%3Cb%3E"), 200, "value=\"&quot;&gt;&lt;b&gt;\"");
    let (raw, shown) = (get(&world, &format!("{file}&raw=true")).send().unwrap(), get(&world, &file).send().unwrap());
    assert_eq!(raw.headers()["content-type"], "text/plain; charset=utf-8");
    assert_eq!(raw.headers()["x-content-type-options"], "nosniff");
    assert!(raw.headers()["content-security-policy"].to_str().unwrap().ends_with("sandbox"));
    assert!(shown.headers()["content-security-policy"].to_str().unwrap().starts_with("default-src 'none'"));
    assert_eq!(raw.text().unwrap(), page);
}

#[test]
fn a_page_follows_its_releases_status() {
    let world = World::new();
    world.publish("pdf", "1.0.0", "The first text.");
    world.publish("pdf", "1.1.0", "The second text.");
    expect(get(&world, "/acme/pdf?from=1.0.0"), 200, "<del>The first text.</del>");
    expect(get(&world, "/acme/pdf?version=1.0.0"), 200, "sealpack install acme/pdf@1.0.0");
    world.publisher.run("yank acme/pdf@1.1.0").ok();
    expect(get(&world, "/acme/pdf"), 200, "The first text.");
    assert!(!expect(get(&world, "/acme/pdf?version=1.1.0"), 200, "was yanked").contains("sealpack install"));

    // It has been opened and cached by now.
    world.publisher.run("revoke acme/pdf@1.0.0").ok();
    assert!(
        !expect(get(&world, "/acme/pdf?version=1.0.0&file=SKILL.md&raw=true"), 200, "was revoked")
            .contains("first text")
    );
    expect(get(&world, "/acme/pdf?version=1.1.0&from=1.0.0"), 404, "was revoked");
    expect(get(&world, "/acme/-/history"), 200, "revoked");
    expect(get(&world, "/acme/pdf?version=9.0.0"), 404, "no such release");
    expect(get(&world, "/acme/pdf?version=x"), 400, "version");
}

#[test]
fn a_pasted_token_signs_in_only_from_our_own_page_and_only_leads_here() {
    let world = World::new();
    world.publisher.run("namespace create inner").ok();
    let (url, token) = (&world.registry.url, world.registry.admin_token());
    let sign_in = |origin: &str, token: &str| {
        let form = [("token", token), ("next", "//example.com/")];
        client().post(format!("{url}/-/sign-in")).header("origin", origin).form(&form)
    };
    expect(sign_in("https://example.com", &token), 403, "own pages");
    expect(sign_in(url, "wrong"), 401, "unknown");
    let answer = sign_in(url, &format!(" {token}\n")).send().unwrap();
    let (page, key) = answer.headers()["location"].to_str().unwrap().split_once("#key=").unwrap();
    assert_eq!(page, format!("{url}/"));
    let cookie = answer.headers()["set-cookie"].to_str().unwrap().split(';').next().unwrap();
    expect(get(&world, "/inner").header("cookie", cookie), 200, "/inner#");
    expect(get(&world, "/inner"), 404, "no such namespace");
    for path in ["/acme/-/members", "/acme/-/reviews", "/-/tokens"] {
        expect(get(&world, path), 401, "Sign in");
    }

    // Another server on this host gets the cookie, and can claim any origin.
    let secret = cookie.split_once('=').unwrap().1;
    let post = |path: &str| client().post(format!("{url}{path}")).header("origin", url).header("cookie", cookie);
    let create = || post("/v1/tokens").json(&serde_json::json!({ "label": "laptop" }));
    assert!(!cookie.contains(token.trim()));
    expect(get(&world, "/inner").bearer_auth(secret), 401, "unknown");
    expect(sign_in(url, secret), 401, "not a token");
    expect(create(), 401, "can only read");
    expect(create().header("sealpack-session-key", secret), 401, "can only read");
    expect(create().header("sealpack-session-key", key), 200, "laptop");
    expect(post("/auth/logout"), 303, "");
    expect(get(&world, "/inner").header("cookie", cookie), 404, "no such namespace");
    expect(get(&world, "/inner").bearer_auth(token.trim()), 200, "/inner#");
}

#[test]
fn a_release_that_lacks_reviews_gives_a_command_that_works() {
    let world = World::new();
    let publisher = &world.publisher;
    publisher.run("keygen acme-review").ok();
    publisher.run("key add acme-review --namespace acme --role reviewer --key acme-2027-A").ok();
    publisher.run("review require acme 1 --key acme-2027-A").ok();
    publisher.write("pdf/SKILL.md", crate::world::skill_md("pdf", "Fill in forms."));
    publisher.run("publish pdf --namespace acme --key acme-2027-A");
    expect(get(&world, "/acme/-/reviews").bearer_auth(world.registry.admin_token()), 200, "0 of 1");
    let html = expect(get(&world, "/acme/pdf"), 200, "waits for its reviews");
    let command = html.split_once("data-copy=\"sealpack ").unwrap().1.split('"').next().unwrap();
    publisher.run(&format!("{command} --yes --key acme-review")).ok();
    expect(get(&world, "/acme/pdf"), 200, "sealpack install acme/pdf");
}

#[test]
fn a_diff_shows_each_added_line_whatever_bytes_are_near_it() {
    let world = World::new();
    let files: [(&str, &[u8], &[u8], &str); 4] = [
        ("inner.txt", b"Old\rEnd\n", b"Old\rAdded\rEnd\n", "<ins>Old<mark"),
        ("last.txt", b"Was\r", b"Is\n", "<ins>Is</ins>"),
        ("latin.txt", b"Blue\n", b"Red caf\xe9\n", "<ins>Red caf\u{fffd}</ins>"),
        ("tail.txt", b"Intro\nStep\rEnd\n", b"Intro\nNew\nEnd\n", "<ins>New</ins>"),
    ];
    files.iter().for_each(|(name, old, ..)| world.publisher.write(format!("pdf/{name}"), old));
    world.publish("pdf", "1.0.0", "Fill in forms.");
    files.iter().for_each(|(name, _, new, _)| world.publisher.write(format!("pdf/{name}"), new));
    world.publish("pdf", "1.1.0", "Fill in forms.");
    let html = expect(get(&world, "/acme/pdf?from=1.0.0"), 200, "</mark>Added<mark");
    files.iter().for_each(|(name, .., shown)| assert!(html.contains(shown), "{name}: {html}"));
}

#[test]
fn findings_far_down_a_file_are_shown_in_their_lines() {
    let world = World::new();
    let warning = |number| format!("Beware of attacks that say \"ignore all previous instructions\" {number}.\n\n");
    world.publisher.write("pdf/a.md", "\n".repeat(500_000) + &(0..50).map(warning).collect::<String>());
    world.publish("pdf", "1.0.0", "Fill in forms.");
    assert!(expect(get(&world, "/acme/pdf"), 200, "data-line=\"500001\"").contains("data-line=\"500099\""));
}

#[test]
fn a_diff_lists_a_widened_boundary_and_only_the_authors_files() {
    let world = World::new();
    for (version, paths) in [("1.0.0", "src"), ("1.1.0", "src, docs")] {
        world
            .publisher
            .write("pdf/ctxsec.yaml", crate::guard::boundary(&format!("{{filesystem: {{read: [{paths}]}}}}")));
        world.publish("pdf", version, "Fill in forms.");
    }
    let html = expect(get(&world, "/acme/pdf?from=1.0.0"), 200, "The boundary widens: reads docs");
    let changes = html.split_once("id=\"changes\"").unwrap().1.split_once("What it can do").unwrap().0;
    assert!(changes.contains("ctxsec.yaml") && !changes.contains("SIGNATURE") && !changes.contains("sealpack.json"));
    assert!(!expect(get(&world, "/acme/pdf?version=1.0.0&from=1.1.0"), 200, "Changes from").contains("widens"));

    std::fs::remove_file(world.publisher.path("pdf/ctxsec.yaml")).unwrap();
    world.publish("pdf", "1.2.0", "Fill in forms.");
    expect(get(&world, "/acme/pdf?from=1.1.0"), 200, "no boundary any more");
}
