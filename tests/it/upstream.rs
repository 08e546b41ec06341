//! Other people's repositories and sites, on this machine.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use axum::body::Bytes;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::IntoResponse;

use crate::world::{Output, User, skill_md};

/// A git repository in someone else's folder, which it dereferences to.
pub struct Repository(User);

/// Serves a folder's files until it is dropped, and below `/smart/`, its repositories by git's own protocol.
pub struct Site {
    pub url: String,
    _runtime: tokio::runtime::Runtime,
}

impl Repository {
    /// With `skills/pdf`, which has a script, and `skills/lint`, tagged `v1`.
    pub fn new() -> Self {
        let this = Self(User::new());
        this.git("init --quiet --initial-branch main");
        this.write("README.md", "Skills.\n");
        this.write("skills/pdf/SKILL.md", skill_md("pdf", "Fill in forms.\r"));
        this.write("skills/pdf/fill.sh", "#!/bin/sh\necho filled\n");
        this.set_executable("skills/pdf/fill.sh", true);
        this.write("skills/lint/SKILL.md", skill_md("lint", "Tidy up."));
        this.commit();
        this.git("tag --annotate v1 --message v1");
        this
    }

    pub fn url(&self) -> String {
        format!("file://{}", self.project.display())
    }

    /// Returns the commit's id.
    pub fn commit(&self) -> String {
        self.git("add --all --force");
        self.git("commit --quiet --message change");
        self.git("rev-parse HEAD")
    }

    #[track_caller]
    pub fn git(&self, line: &str) -> String {
        self.tool(&format!("git -c user.name=Tester -c user.email=tester@example.com {line}"))
    }

    /// Any program's output.
    #[track_caller]
    pub fn tool(&self, line: &str) -> String {
        let words = shlex::split(line).unwrap();
        Output::from(self.program(&words[0]).args(&words[1..]).output().unwrap()).ok().stdout.trim().to_owned()
    }

    /// The site has it as `acme/set.git`, and serves whatever else is put in the home folder.
    pub fn serve(&self) -> Site {
        self.git(&format!("clone --quiet --bare . {}/acme/set.git", self.home.display()));
        self.git(&format!("-C {}/acme/set.git update-server-info", self.home.display()));
        Site::of(&self.home)
    }
}

impl std::ops::Deref for Repository {
    type Target = User;

    fn deref(&self) -> &User {
        &self.0
    }
}

impl Site {
    pub fn of(folder: &Path) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let (url, folder) = (format!("http://{}", listener.local_addr().unwrap()), folder.to_owned());
        let answer = async move |method: Method, uri: Uri, headers: HeaderMap, body: Bytes| {
            if uri.path().starts_with("/smart/") {
                return http_backend(folder, &method, &uri, &headers, &body).into_response();
            }
            std::fs::read(folder.join(&uri.path()[1..])).map_err(|_| StatusCode::NOT_FOUND).into_response()
        };
        runtime.spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());
        Self { url, _runtime: runtime }
    }
}

fn http_backend(
    folder: PathBuf,
    method: &Method,
    uri: &Uri,
    headers: &HeaderMap,
    body: &[u8],
) -> impl IntoResponse + use<> {
    let header = |name| headers.get(name).map_or("", |value| value.to_str().unwrap());
    let mut command = Command::new("git");
    command.arg("http-backend").env("GIT_PROJECT_ROOT", folder).envs([
        ("GIT_HTTP_EXPORT_ALL", "1"),
        ("GIT_PROTOCOL", header("git-protocol")),
        ("CONTENT_TYPE", header("content-type")),
        ("PATH_INFO", &uri.path()["/smart".len()..]),
        ("QUERY_STRING", uri.query().unwrap_or_default()),
        ("REQUEST_METHOD", method.as_str()),
    ]);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(body).unwrap();
    let mut head = child.wait_with_output().unwrap().stdout;
    let body = head.split_off(head.windows(4).position(|end| end == b"\r\n\r\n").unwrap() + 4);
    let head = String::from_utf8(head).unwrap();
    let content_type = head.lines().find_map(|line| line.strip_prefix("Content-Type: ")).unwrap_or("text/plain");
    let status = if head.contains("Status: 404") { StatusCode::NOT_FOUND } else { StatusCode::OK };
    (status, [("content-type", content_type.to_owned())], body)
}
