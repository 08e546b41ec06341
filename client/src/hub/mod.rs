//! The Hub: a web panel and a JSON API over the operations that the CLI calls.
//!
//! Pages only read. Every change is a call to the API, from a script or from the pages' own. No request names a local
//! path or an address to fetch, and none changes the trust list, which alone says where the Hub may connect.

mod api;
mod door;
mod pages;
mod tokens;
mod upload;

use std::collections::BTreeMap;
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;

use axum::extract::{FromRequestParts, Query, RawPathParams};
use axum::http::request::Parts;
use axum::http::{StatusCode, Uri};
use axum::routing::get;
use axum::{Router, middleware};
use sealpack_core::Kind;
use sealpack_core::wire::Category;
use sealpack_ui::Link;
use serde::Deserialize;
use serde::de::DeserializeOwned;
pub use tokens::Tokens;
use url::Url;

use crate::project::{Catalog, Project};
use crate::stored::disk;
use crate::stored::manifest::{Scope, Source};
use crate::{Context, Error, Result};
use door::{Actor, Door};

pub struct Server {
    /// With the session's token, if there is one.
    pub url: String,
    listener: TcpListener,
    hub: Arc<Hub>,
}

struct Hub {
    door: Door,
    /// By slug, which is the folder's name.
    projects: BTreeMap<String, Project>,
}

/// A request about one project, which acts under the name of the request's token.
struct Visit {
    hub: Arc<Hub>,
    slug: String,
    project: Project,
    uri: Uri,
}

/// The query of every list. An empty value filters nothing.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Filter {
    q: String,
    kind: String,
    source: String,
    page: usize,
}

impl Server {
    pub fn bind(address: SocketAddr, public_url: Option<Url>, all: Vec<Project>, context: &Context) -> Result<Self> {
        let is_shared = !address.ip().is_loopback() || public_url.is_some();
        if public_url.as_ref().is_some_and(|url| !matches!(url.scheme(), "http" | "https") || url.path() != "/") {
            return Err(Error::invalid(
                "`--public-url` takes an address with no path, such as `https://hub.example.com`",
            ));
        } else if is_shared && Tokens::load(context)?.names().is_empty() {
            return Err(Error::invalid("a Hub that others can reach needs named tokens")
                .hint("make one for each person with `sealpack hub token add NAME`"));
        }
        let projects = by_slug(all)?;
        let taken = |cause| {
            Error::unavailable(format!("cannot listen on {address}"))
                .cause(cause)
                .hint("choose another with `--listen`")
        };
        let listener = TcpListener::bind(address).map_err(taken)?;
        let (address, mut session) = (listener.local_addr().map_err(taken)?, Tokens::default());
        let query = if is_shared { String::new() } else { format!("?token={}", session.issue(&context.actor)?) };
        let url = format!("http://{address}/{query}");
        let door = Door { address, public_url, session, context: context.clone() };
        Ok(Self { url, listener, hub: Arc::new(Hub { door, projects }) })
    }

    /// Serves until the process is ended.
    pub fn run(self) -> Result<()> {
        let router = Router::new()
            .merge(pages::routes())
            .merge(api::routes())
            .route("/-/assets/{name}", get(sealpack_ui::asset))
            .fallback(async || Error::not_found("there is nothing at this address"))
            .method_not_allowed_fallback(async || {
                (StatusCode::METHOD_NOT_ALLOWED, Error::invalid("this route takes another method"))
            })
            .layer(middleware::from_fn_with_state(self.hub.clone(), door::guard))
            .with_state(self.hub.clone());
        let serve = async {
            self.listener.set_nonblocking(true)?;
            axum::serve(tokio::net::TcpListener::from_std(self.listener)?, router).await
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        runtime
            .and_then(|runtime| runtime.block_on(serve))
            .map_err(|cause| Error::unavailable("the Hub stopped").cause(cause))
    }
}

fn by_slug(all: Vec<Project>) -> Result<BTreeMap<String, Project>> {
    let mut projects = BTreeMap::new();
    for mut project in all {
        project.context.progress = Arc::new(|_| {});
        let slug = Some(disk::file_name(&project.root)).filter(|name| !name.is_empty()).unwrap_or("root").to_owned();
        if projects.insert(slug.clone(), project).is_some() {
            return Err(Error::invalid(format!("two of the projects are called `{slug}`")).hint("start a Hub for each"));
        }
    }
    Ok(projects)
}

impl FromRequestParts<Arc<Hub>> for Visit {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, hub: &Arc<Hub>) -> Result<Self> {
        let params = RawPathParams::from_request_parts(parts, hub).await.map_err(Error::invalid)?;
        let slug = params.iter().next().map(|(_, slug)| slug.to_owned()).unwrap_or_default();
        let mut project = hub.projects.get(&slug).cloned().ok_or_else(|| {
            let known = Vec::from_iter(hub.projects.keys().map(String::as_str)).join("`, `");
            Error::not_found(format!("this Hub has no project `{slug}`")).hint(format!("it serves `{known}`"))
        })?;
        // A checkout may have put a link into `.sealpack` since the Hub started.
        if project.scope == Scope::Project {
            project = Project::at(&project.context, &project.root)?;
        }
        project.context.actor = parts.extensions.remove::<Actor>().expect("the door names every caller").0;
        Ok(Self { hub: hub.clone(), slug, project, uri: parts.uri.clone() })
    }
}

impl Visit {
    /// Operations block on the disk and the network.
    async fn run<T: Send + 'static>(self, work: impl FnOnce(&Self) -> Result<T> + Send + 'static) -> Result<T> {
        tokio::task::spawn_blocking(move || work(&self)).await.map_err(|cause| Error::new(Category::Internal, cause))?
    }

    fn query<T: DeserializeOwned>(&self) -> Result<T> {
        Query::try_from_uri(&self.uri).map(|query| query.0).map_err(|rejection| Error::invalid(rejection.body_text()))
    }

    fn link(&self, page: &str) -> Link {
        Link::to("/p").join(&self.slug).join(page)
    }

    fn api(&self, route: &str) -> Link {
        Link::to("/api/p").join(&self.slug).join("extensions").join(route)
    }
}

impl Filter {
    fn catalog(&self, project: &Project) -> Result<Catalog> {
        let kind = (!self.kind.is_empty()).then(|| self.kind.parse::<Kind>()).transpose().map_err(Error::invalid)?;
        let source = (!self.source.is_empty()).then(|| <Source as clap::ValueEnum>::from_str(&self.source, false));
        project.catalog(
            &self.q,
            kind,
            source.transpose().map_err(|cause| Error::invalid(cause).hint("a source is `builtin` or `registry`"))?,
        )
    }
}
