//! Signing in with a real OpenID provider, `oidc-provider`, which `openid.mjs` runs.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};

use crate::world::{Output, Registry, User, skill_md};

struct Provider(Child);

impl Drop for Provider {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn node(args: &[&str]) -> Command {
    let mut command = Command::new("node");
    command.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/it/openid.mjs")).args(args);
    command
}

#[test]
#[ignore = "needs Node and oidc-provider: .ci/registry.sh"]
fn a_terminal_a_browser_and_a_ci_job_sign_in() {
    let mut provider = Provider(node(&["serve"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
    let issuer = BufReader::new(provider.0.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
    let (people, jobs) = (format!("--oidc-issuer={issuer}"), format!("--ci-issuer=forge={issuer}"));
    let registry = Registry::start_with(&[
        &people,
        &jobs,
        "--oidc-client-id=sealpack",
        "--oidc-client-secret=a secret/with+signs",
    ]);
    writeln!(provider.0.stdin.as_mut().unwrap(), "{}", registry.url).unwrap();
    let run = |args: &[&str]| Output::from(node(args).output().unwrap()).ok();
    let owner = User::new();
    owner.login(&registry);
    let anchor = owner.json("namespace create acme")["anchor"].take();
    owner.run("member set acme group:staff reader").ok();
    owner.run("member set acme ci:forge:sealpack publisher").ok();

    let (mut job, login) = (User::new(), format!("login {} --ci acme --role publisher", registry.url));
    job.run(&login).fails(2, "SEALPACK_ID_TOKEN");
    job.env.push(("SEALPACK_ID_TOKEN".into(), run(&["job", &issuer, &registry.url]).stdout));
    job.run(&login).ok().says("ci:forge:sealpack");
    job.run("keygen ci").ok();
    owner.run(&format!("key add {} --namespace acme", job.config().join("keys/ci.pem").display())).ok();
    job.write("pdf/SKILL.md", skill_md("pdf", "Fill in forms."));
    job.run("publish pdf --namespace acme").ok();

    let ada = User::with_project();
    let mut login =
        ada.command(&format!("login {}", registry.url)).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let prompt = BufReader::new(login.stderr.as_mut().unwrap()).lines().next().unwrap().unwrap();
    run(&["visit", prompt.split(' ').nth(1).unwrap()]).says("Success");
    Output::from(login.wait_with_output().unwrap()).ok().says("as ada@example.com");
    ada.run(&format!("trust add {}", anchor.as_str().unwrap())).ok();
    ada.run("install acme/pdf --yes").ok();

    run(&["visit", &format!("{}/auth/login?next=/v1/ns", registry.url)]).says(r#""name":"acme""#);
}
