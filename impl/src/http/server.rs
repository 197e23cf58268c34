//! Puts the routes together, and serves them.

use std::io;
use std::net::TcpListener;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::extract::DefaultBodyLimit;
use axum::routing::get;
use axum::{Json, Router};
use axum_server::accept::NoDelayAcceptor;
use axum_server::tls_rustls::{RustlsAcceptor, RustlsConfig};
use hyper_util::rt::TokioTimer;
use tokio_util::sync::CancellationToken;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{Info, OpenApi};

use super::auth::Caller;
use super::directory::Directory;
use super::pass::Signer;
use super::wire::{AttentionList, JobView};
use super::{ApiError, BODY_BYTES_MAX, Code, jobs, operations, page, schedules, templates};
use crate::runtime::kept::Kept;
use crate::{Error, Job, Manager};

/// A silent connection holds a file descriptor, which the node may need in order to stop a job.
const IDLE_TIME: Duration = Duration::from_secs(10);
const WAIT_MAX: Duration = Duration::from_mins(1);
/// How long the requests under way get to finish, once the API is closed.
const CLOSING_TIME: Duration = Duration::from_secs(5);

/// A manager behind a token. Clones share it.
#[derive(Clone)]
pub struct Api(Arc<Shared>);

struct Shared {
    manager: Manager,
    token: blake3::Hash,
    signer: Signer,
    directory: Mutex<Arc<Directory>>,
    attention: Kept<AttentionList>,
    closed: CancellationToken,
}

/// A certificate chain and its key.
#[derive(Clone)]
pub struct Tls(RustlsConfig);

impl Tls {
    /// Reads both files once, so a renewed certificate needs a new `Tls`.
    pub async fn from_pem_files(certificates: &Path, key: &Path) -> io::Result<Self> {
        RustlsConfig::from_pem_file(certificates, key).await.map(Self)
    }
}

impl Api {
    /// Whoever has `token` can run any command as this process's user.
    pub fn new(manager: Manager, token: &str) -> Self {
        let (signer, token) = (Signer::new(token), blake3::hash(token.as_bytes()));
        let (attention, closed) = Default::default();
        let directory = Mutex::new(Arc::new(Directory::new(Vec::new())));
        Self(Arc::new(Shared { manager, token, signer, directory, attention, closed }))
    }

    /// The routes, for a program that has a server of its own.
    pub fn router(&self) -> Router {
        let (router, document) = operations::routes()
            .merge(jobs::routes())
            .merge(templates::routes())
            .merge(schedules::routes())
            .split_for_parts();
        let document = Arc::new(with_security(document));
        let no_such_route = async |_: Caller| {
            Code::NoSuchRoute.because("there is no such route; /openapi.json lists them")
        };
        router
            .merge(page::routes())
            .route("/openapi.json", get(async move |_: Caller| Json(document)))
            .fallback(no_such_route)
            .method_not_allowed_fallback(no_such_route)
            .layer(DefaultBodyLimit::max(BODY_BYTES_MAX))
            .with_state(self.clone())
    }

    /// Serves until [`Api::close`].
    pub async fn serve(&self, listener: TcpListener, tls: Option<Tls>) -> io::Result<()> {
        listener.set_nonblocking(true)?;
        let handle = axum_server::Handle::new();
        let mut server = axum_server::from_tcp(listener)?
            .handle(handle.clone())
            .first_request_timeout(IDLE_TIME);
        server.http_builder().http1().timer(TokioTimer::new()).header_read_timeout(IDLE_TIME);
        let service = self.router().into_make_service();
        let serving = async {
            match tls {
                Some(Tls(config)) => {
                    server
                        .acceptor(RustlsAcceptor::new(config).acceptor(NoDelayAcceptor))
                        .serve(service)
                        .await
                }
                None => server.acceptor(NoDelayAcceptor).serve(service).await,
            }
        };
        let closing = async {
            self.0.closed.cancelled().await;
            handle.graceful_shutdown(Some(CLOSING_TIME));
            Ok(())
        };
        tokio::try_join!(serving, closing).map(drop)
    }

    /// Takes no more connections, and answers those who wait with things as they stand.
    pub fn close(&self) {
        self.0.closed.cancel();
    }

    pub(super) fn manager(&self) -> &Manager {
        &self.0.manager
    }

    pub(super) fn signer(&self) -> &Signer {
        &self.0.signer
    }

    pub(super) fn kept_attention(&self) -> &Kept<AttentionList> {
        &self.0.attention
    }

    /// Hashes are compared in constant time.
    pub(super) fn has_token(&self, token: &str) -> bool {
        blake3::hash(token.as_bytes()) == self.0.token
    }

    /// What `awaited` gives within the time that the caller will wait, or else what `now` gives.
    pub(super) async fn poll<T>(
        &self,
        wait: Option<Duration>,
        awaited: impl Future<Output = T>,
        now: impl Future<Output = T>,
    ) -> T {
        if let Some(wait) = wait
            && let Some(Ok(news)) = self
                .0
                .closed
                .run_until_cancelled(tokio::time::timeout(wait.min(WAIT_MAX), awaited))
                .await
        {
            return news;
        }
        now.await
    }

    /// An error here is one after which it is safe to ask again.
    pub(super) async fn view(&self, job: Job) -> Result<Json<JobView>, ApiError> {
        self.view_with(job, 0, JobView::CHILDREN_A_STEP).await
    }

    pub(super) async fn view_with(
        &self,
        job: Job,
        from_step: u32,
        limit: u32,
    ) -> Result<Json<JobView>, ApiError> {
        let mut family = self.0.manager.some_children(&job, from_step, limit).await?;
        family.push(job);
        let directory = self.directory(&family).await;
        let (job, children) = family.split_last().expect("it has just been added");
        let children = children.iter().map(|child| directory.view_under(child, job)).collect();
        Ok(Json(match job.parent().filter(|_| !job.has_ended()) {
            Some(parent) => directory.view_under(job, &self.0.manager.job(parent.job).await?),
            None => JobView { children, ..directory.view(job) },
        }))
    }

    /// A request that has taken effect must not fail for want of a node's name.
    pub(super) async fn directory(&self, jobs: &[Job]) -> Arc<Directory> {
        let known = self.0.directory.lock().expect("nothing panics under this lock").clone();
        if known.will_do_for(jobs) { known } else { self.read_directory().await.unwrap_or(known) }
    }

    pub(super) async fn read_directory(&self) -> Result<Arc<Directory>, Error> {
        let directory = Arc::new(Directory::new(self.0.manager.nodes().await?));
        *self.0.directory.lock().expect("nothing panics under this lock") = directory.clone();
        Ok(directory)
    }
}

fn with_security(mut document: OpenApi) -> OpenApi {
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.info = Info::new("jobproof", env!("CARGO_PKG_VERSION"));
    document.components.get_or_insert_default().add_security_scheme("token", bearer);
    document.security = Some(vec![SecurityRequirement::new("token", [""; 0])]);
    document
}
