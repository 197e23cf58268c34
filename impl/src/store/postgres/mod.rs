//! The store for nodes on many hosts.

mod address;
mod commits;
mod reads;
mod requests;
mod session;
mod statements;
mod tls;

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use address::Address;
use futures_util::future::join_all;
use session::Session;
use tokio::runtime::Runtime;

use super::tables::Result;
use super::{Bell, Clock, Executed, Request, Response, Store, StoreError};
use crate::with_causes;

/// How long a connection may stay silent before it is given up on.
const PATIENCE: Duration = Duration::from_secs(10);
/// PostgreSQL sends notifications one at a time, so a busy node says less.
const NOTIFY_EVERY: Duration = Duration::from_millis(5);

/// Keeps jobs in PostgreSQL 14 or later, over one connection, and more while it is very busy.
/// A batch is one round trip.
///
/// It connects at its first batch, and again after any failure.
pub struct PostgresStore {
    link: Link,
    /// Drives the connection on the caller's thread. `None` only while the store is dropped.
    runtime: Option<Runtime>,
}

struct Link {
    address: Arc<Address>,
    clock: Option<Clock>,
    session: Option<Session>,
    identity: Option<u64>,
    notified_at: Option<Instant>,
    /// The first connection listens and notifies for all of a node's.
    is_first: bool,
    owes_notification: Arc<AtomicBool>,
}

impl PostgresStore {
    /// Takes a `postgres://` URL. Beside libpq's usual parameters it may have `schema`, which is
    /// `jobproof` unless given. Without a password it uses `PGPASSWORD`. Without an `sslmode`,
    /// a server on another host has to pass `verify-full`.
    pub fn new(url: &str) -> Result<Self> {
        Self::over(Link {
            address: Arc::new(Address::parse(url)?),
            clock: None,
            session: None,
            identity: None,
            notified_at: None,
            is_first: true,
            owes_notification: Arc::default(),
        })
    }

    fn over(link: Link) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        Ok(Self { link, runtime: Some(runtime.map_err(failed)?) })
    }

    /// Tells the time by `clock`, in place of the server's.
    #[must_use]
    pub fn with_clock(mut self, clock: Clock) -> Self {
        self.link.clock = Some(clock);
        self
    }

    /// Drops the store's schema, with every job in it.
    pub fn destroy(mut self) -> Result<()> {
        self.run(async |link| Session::open(&link.address, None, false).await?.drop_schema().await)
    }

    /// After a failure nothing is known of the connection, which may be to a former primary.
    fn run<T>(&mut self, work: impl AsyncFnOnce(&mut Link) -> Result<T>) -> Result<T> {
        let Self { link, runtime } = self;
        let runtime = runtime.as_ref().expect("it has a runtime until it is dropped");
        let timely = runtime.block_on(async { tokio::time::timeout(PATIENCE, work(link)).await });
        timely.unwrap_or_else(|_| Err(failed(format!("no answer in {PATIENCE:?}")))).map_err(
            |error| {
                link.session = None;
                runtime.block_on(tokio::task::yield_now());
                failed(format!("{}: {error}", link.address))
            },
        )
    }
}

impl Link {
    async fn execute(&mut self, batch: &[Request]) -> Result<Executed> {
        let mut groups = requests::group(batch);
        let is_news = groups.iter().any(requests::Group::is_news);
        let (notifies, time) =
            (self.takes_turn_to_notify(is_news), self.clock.as_ref().map(|clock| clock().0));
        let session = match self.session.take().filter(|session| !session.is_closed()) {
            Some(session) => self.session.insert(session),
            None => self
                .session
                .insert(Session::open(&self.address, self.identity, self.is_first).await?),
        };
        let session = &*session;

        let mut answers = Vec::new();
        while let Some(barrier) = groups.iter().position(requests::Group::is_barrier) {
            answers.extend(
                join_all(groups.drain(..=barrier).map(|group| group.answer(session, time))).await,
            );
        }
        let rest = join_all(groups.into_iter().map(|group| group.answer(session, time)));
        let (rest, now) = tokio::join!(biased; rest, session.conclude(time, notifies));
        self.owes_notification.fetch_or(is_news && !notifies, Relaxed);

        let mut responses = Vec::with_capacity(batch.len());
        for answer in answers.into_iter().chain(rest) {
            responses.extend(answer?);
        }
        if let Some(Response::Identity(identity)) = responses.first() {
            self.identity = Some(identity.id);
        }
        Ok(Executed { now: now?, responses })
    }

    fn takes_turn_to_notify(&mut self, is_news: bool) -> bool {
        let is_due = self.is_first
            && self.notified_at.is_none_or(|at| at.elapsed() >= NOTIFY_EVERY)
            && (self.owes_notification.swap(false, Relaxed) || is_news);
        if is_due {
            self.notified_at = Some(Instant::now());
        }
        is_due
    }

    async fn has_news(&mut self) -> Result<bool> {
        let notifies = self.takes_turn_to_notify(false);
        let Some(session) = &self.session else { return Ok(false) };
        if notifies {
            session.conclude(None, true).await?;
        }
        // One turn polls the socket, and the next lets the connection read it.
        tokio::task::yield_now().await;
        tokio::task::yield_now().await;
        Ok(session.take_news())
    }
}

impl Store for PostgresStore {
    fn execute(&mut self, batch: Vec<Request>) -> Result<Executed> {
        self.run(async |link| link.execute(&batch).await)
    }

    fn has_changed(&mut self) -> bool {
        self.run(Link::has_news).unwrap_or(true)
    }

    fn idle(&mut self, bell: &Bell, time: Duration) {
        let (Some(runtime), Some(session)) = (&self.runtime, &self.link.session) else {
            return bell.wait(time);
        };
        runtime.block_on(async {
            tokio::select! {
                () = bell.rung() => {}
                () = session.heard() => {}
                () = tokio::time::sleep(time) => {}
            }
        });
    }

    fn another(&self) -> Option<Box<dyn Store>> {
        let Link { address, clock, owes_notification, .. } = &self.link;
        let link = Link {
            address: address.clone(),
            clock: clock.clone(),
            owes_notification: owes_notification.clone(),
            session: None,
            is_first: false,
            ..self.link
        };
        Some(Box::new(Self::over(link).ok()?))
    }
}

impl Drop for PostgresStore {
    fn drop(&mut self) {
        // A plain drop would panic inside another runtime.
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

/// Where it is, without the password.
impl fmt::Display for PostgresStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.link.address.fmt(f)
    }
}

impl From<tokio_postgres::Error> for StoreError {
    fn from(error: tokio_postgres::Error) -> Self {
        // The details of a server's error may quote a job's row.
        error
            .as_db_error()
            .map_or_else(|| failed(with_causes(&error)), |error| failed(error.message()))
    }
}

fn failed(why: impl ToString) -> StoreError {
    StoreError::Failed(why.to_string())
}

/// Short enough to add to any time.
fn micros(duration: Duration) -> i64 {
    duration.as_micros().min(1 << 61) as i64
}

/// PostgreSQL refuses NUL, which would fail the whole batch. No stored name has a control character.
fn name(text: &str) -> Cow<'_, str> {
    if text.contains('\0') { text.replace('\0', "\u{1}").into() } else { text.into() }
}
