//! Connections, and what every request passes through: the write limit, the timeout, metrics, logs and the audit trail.

pub mod metrics;
pub mod rate;
mod stall;

use std::convert::Infallible;
use std::net::IpAddr;
use std::path::Path;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use axum::Router;
use axum::http::{Method, Request, Uri};
use axum::response::{IntoResponse, Response};
use hyper::body::Incoming;
use hyper_util::rt::{TokioIo, TokioTimer};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use sealpack_core::wire::Category;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, watch};
use tokio_rustls::TlsAcceptor;
use tower_service::Service;

use self::stall::Impatient;
use crate::Registry;
use crate::config::Settings;
use crate::error::{Error, Result};
use crate::routes::{self, Credentials};
use crate::storage::cache::Freshness;
use crate::storage::{Storage, audit};

/// How long a connection may take over its handshake or the next request's headers.
const IDLE: Duration = Duration::from_secs(75);
/// How long requests in flight get at shutdown.
const GRACE: Duration = Duration::from_secs(20);

/// A replica that has its port and is ready to answer.
pub struct Server {
    listener: TcpListener,
    url: String,
    _in_use: Option<std::fs::File>,
    app: Arc<App>,
}

struct App {
    registry: Arc<Registry>,
    router: Router,
    tls: Option<TlsAcceptor>,
}

impl Server {
    pub async fn start(storage: &Storage, mut settings: Settings) -> anyhow::Result<Self> {
        settings.check()?;
        #[cfg(unix)]
        raise_file_limit();
        let tls = settings.tls_cert.as_deref().zip(settings.tls_key.as_deref()).map(acceptor).transpose()?;
        let listener = TcpListener::bind(settings.listen).await;
        let listener = listener.with_context(|| format!("cannot listen on {}", settings.listen))?;
        let url = format!("{}://{}", if tls.is_some() { "https" } else { "http" }, listener.local_addr()?);
        settings.public_url.get_or_insert(url.parse()?);
        let _in_use = storage.lock(std::fs::File::try_lock_shared)?;
        let registry = Arc::new(Registry::open(storage, settings).await?);
        registry.write_admin_token(storage, false).await?;
        let app = App { router: routes::router(registry.clone()), registry, tls };
        Ok(Self { listener, url, _in_use, app: Arc::new(app) })
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// Serves until `shutdown`, then lets the requests in flight finish.
    pub async fn run(self, shutdown: impl Future<Output = ()>) {
        let (Self { listener, app, _in_use, .. }, mut shutdown) = (self, pin!(shutdown));
        let (stop, _) = watch::channel(());
        let mirrors =
            app.registry.settings.mirror.iter().map(|upstream| app.registry.clone().keep_mirroring(upstream.clone()));
        let mut background: tokio::task::JoinSet<_> = mirrors.collect();
        background.spawn(app.registry.clone().warm_catalog());
        let seats = Arc::new(Semaphore::new(app.registry.settings.max_connections as usize));
        loop {
            // With no seat free, new connections wait in the system's queue.
            let next = async { (seats.clone().acquire_owned().await, listener.accept().await) };
            let (seat, accepted) = tokio::select! { next = next => next, () = &mut shutdown => break };
            match accepted {
                Ok((stream, peer)) => {
                    let (app, stop) = (app.clone(), stop.subscribe());
                    tokio::spawn(async move {
                        app.accept(stream, peer.ip(), stop).await;
                        drop(seat);
                    });
                }
                Err(error) => {
                    tracing::error!(%error, "cannot accept a connection");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
        }
        drop((listener, background));
        stop.send_replace(());
        let drain = async {
            stop.closed().await;
            app.registry.db.close().await;
        };
        _ = tokio::time::timeout(GRACE, drain).await;
    }
}

impl App {
    async fn accept(&self, stream: TcpStream, peer: IpAddr, stop: watch::Receiver<()>) {
        _ = stream.set_nodelay(true);
        let stream = Impatient::new(stream, Duration::from_secs(self.registry.settings.timeout));
        match &self.tls {
            None => self.converse(stream, peer, stop).await,
            Some(tls) => {
                if let Ok(Ok(stream)) = tokio::time::timeout(IDLE, tls.accept(stream)).await {
                    self.converse(stream, peer, stop).await;
                }
            }
        }
    }

    async fn converse(&self, stream: impl AsyncRead + AsyncWrite + Unpin, peer: IpAddr, mut stop: watch::Receiver<()>) {
        let service = hyper::service::service_fn(|request| self.answer(request, peer));
        let mut http = hyper::server::conn::http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(IDLE);
        let mut connection = pin!(http.serve_connection(TokioIo::new(stream), service));
        tokio::select! {
            biased;
            _ = &mut connection => {}
            _ = stop.changed() => {
                connection.as_mut().graceful_shutdown();
                _ = connection.await;
            }
        }
    }

    async fn answer(&self, request: Request<Incoming>, peer: IpAddr) -> Result<Response, Infallible> {
        let (started, registry) = (Instant::now(), &self.registry);
        let (method, uri, credentials) =
            (request.method().clone(), request.uri().clone(), Credentials::of(request.headers()));
        let route = async {
            if !method.is_safe() {
                Box::pin(self.count_write(&credentials, peer)).await?;
            }
            let Ok(response) = self.router.clone().call(request).await;
            Ok(response)
        };
        let response = tokio::time::timeout(Duration::from_secs(registry.settings.timeout), route).await;
        let response = response.unwrap_or_else(|_| Err(Error::new(Category::Unavailable, "the request took too long")));
        let mut response = response.into_response();
        if let Some(error) = response.extensions_mut().remove::<Error>()
            && let Err(error) = Box::pin(self.report(&error, (&method, &uri), &credentials, peer)).await
        {
            response = error.into_response();
        }

        let (status, took) = (response.status(), started.elapsed());
        if method.is_safe() {
            registry.metrics.reads.record(status, took);
            tracing::debug!(%method, path = uri.path(), status = status.as_u16(), %peer, ?took, "answered");
        } else {
            registry.metrics.writes.record(status, took);
            tracing::info!(%method, path = uri.path(), status = status.as_u16(), %peer, ?took, "answered");
        }
        Ok(response)
    }

    async fn count_write(&self, credentials: &Credentials, peer: IpAddr) -> Result<()> {
        let caller = self.registry.authenticate(credentials.token(), Freshness::recent()).await.ok();
        let subject = caller.and_then(|caller| Some(caller.token().ok()?.subject.to_string()));
        self.registry.writes.count(&subject.unwrap_or_else(|| peer.to_string()))
    }

    /// Logs a fault, or records a refusal. Fails if the peer has been refused too often to keep recording it.
    async fn report(
        &self,
        error: &Error,
        (method, uri): (&Method, &Uri),
        credentials: &Credentials,
        peer: IpAddr,
    ) -> Result<()> {
        let (registry, path) = (&self.registry, uri.path());
        match error.category() {
            Category::Internal | Category::Unavailable => tracing::error!(%method, path, %error, "failed"),
            Category::Pending | Category::Transient => {}
            // A read of something that is not there is no refusal, unless a namespace may be hiding behind it.
            Category::NotFound
                if method.is_safe() && error.to_string() != crate::operations::access::no_namespace().to_string() => {}
            _ => {
                let caller = registry.authenticate(credentials.token(), Freshness::recent()).await.unwrap_or_default();
                let mut actor = caller.actor();
                match caller.token() {
                    Ok(token) if method.is_safe() => registry.failures.count(token.subject.as_str())?,
                    // A user's writes have a limit of their own.
                    Ok(_) => {}
                    Err(_) => {
                        actor = format!("{actor} ({peer})");
                        registry.failures.count(&actor)?;
                    }
                }
                let namespace = path.strip_prefix("/v1/ns/").and_then(|rest| rest.split('/').next()?.parse().ok());
                let request = format!("{method} {path}");
                let recorded = audit::refusal(&registry.db, &actor, namespace.as_ref(), &request, &error.failure);
                if let Err(error) = recorded.await {
                    tracing::error!(actor, request, %error, "cannot record a refusal");
                }
            }
        }
        Ok(())
    }
}

/// The usual soft limit of 1,024 would let connections leave the storage no files, well below `max-connections`.
#[cfg(unix)]
fn raise_file_limit() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let limit = getrlimit(Resource::Nofile);
    _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
}

fn acceptor((chain, key): (&Path, &Path)) -> anyhow::Result<TlsAcceptor> {
    let unreadable = |what, path: &Path| format!("cannot read a PEM {what} from `{}`", path.display());
    let certificates = CertificateDer::pem_file_iter(chain).and_then(Iterator::collect);
    let certificates = certificates.with_context(|| unreadable("certificate", chain))?;
    let key = PrivateKeyDer::from_pem_file(key).with_context(|| unreadable("private key", key))?;
    let config = rustls::ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
    let config =
        config.with_safe_default_protocol_versions()?.with_no_client_auth().with_single_cert(certificates, key);
    Ok(Arc::new(config.context("the TLS certificate and key cannot be used together")?).into())
}
