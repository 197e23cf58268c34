//! Runs the store on threads of its own, since its calls block.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::mpsc::{self, TryRecvError};
use std::thread::Thread;
use std::time::{Duration, Instant};

use super::vitals::Monitor;
use crate::Error;
use crate::link::{Input, Link};
use crate::node::Batch;
use crate::store::{Bell, Request, Store};

/// How soon a node hears of another's write, if it is busy or its store has to be asked.
const HINT_EVERY: Duration = Duration::from_millis(10);
/// How long a connection beside the first is kept unused.
const SPARE_TIME: Duration = Duration::from_secs(5);

/// The threads end once this is dropped.
pub(super) struct StoreThreads(Vec<(mpsc::Sender<Batch>, Arc<Desk>, Thread)>);

/// What one thread works with.
struct Desk {
    bell: Bell,
    batches_due: AtomicU32,
    link: Link,
    monitor: Monitor,
}

type Serve = fn(Box<dyn Store>, &mpsc::Receiver<Batch>, &Desk);

impl StoreThreads {
    pub fn spawn(
        store: Box<dyn Store>,
        connections_max: u32,
        link: &Link,
        monitor: &Monitor,
    ) -> Result<Self, Error> {
        let spares = Vec::from_iter((1..connections_max).map_while(|_| store.another()));
        let spares = spares.into_iter().map(|spare| (spare, serve_overflow as Serve));
        let spawn = |(store, serve): (Box<dyn Store>, Serve)| {
            let ((batches, inbox), (bell, batches_due)) = (mpsc::channel(), Default::default());
            let desk =
                Arc::new(Desk { bell, batches_due, link: link.clone(), monitor: monitor.clone() });
            let own_desk = desk.clone();
            let handle = std::thread::Builder::new()
                .name("jobproof-store".into())
                .spawn(move || serve(store, &inbox, &own_desk))
                .map_err(|error| Error::Config(format!("cannot start a thread: {error}")))?;
            Ok((batches, desk, handle.thread().clone()))
        };
        let threads = [(store, serve_and_listen as Serve)].into_iter().chain(spares).map(spawn);
        threads.collect::<Result<_, _>>().map(Self)
    }

    pub fn send(&self, batch: Batch) {
        // New jobs go over one connection, so that they get their ids in the order of their submission.
        let threads =
            if batch.requests.iter().any(Request::inserts) { &self.0[..1] } else { &self.0 };
        let least_busy = threads.iter().min_by_key(|(_, desk, _)| desk.batches_due.load(Relaxed));
        let (batches, desk, thread) = least_busy.expect("there is a first thread");
        desk.batches_due.fetch_add(1, Relaxed);
        batches.send(batch).expect("the store's thread has panicked");
        desk.bell.ring(thread);
    }
}

impl Desk {
    fn execute(&self, store: &mut dyn Store, Batch { requests, receipt }: Batch) {
        let executed = self.monitor.execute(store, requests);
        self.batches_due.fetch_sub(1, Relaxed);
        self.link.tell(Input::StoreReplied(receipt, executed));
    }
}

fn serve_and_listen(mut store: Box<dyn Store>, inbox: &mpsc::Receiver<Batch>, desk: &Desk) {
    let mut hint_at = Instant::now();
    loop {
        let mut batch = inbox.try_recv();
        if matches!(batch, Err(TryRecvError::Empty)) {
            store.idle(&desk.bell, hint_at.saturating_duration_since(Instant::now()));
            batch = inbox.try_recv();
        }
        match batch {
            Ok(batch) => {
                desk.execute(&mut *store, batch);
                if Instant::now() < hint_at {
                    continue;
                }
            }
            Err(TryRecvError::Empty) => {}
            Err(TryRecvError::Disconnected) => return,
        }
        hint_at = Instant::now() + HINT_EVERY;
        if store.has_changed() {
            desk.link.tell(Input::StoreChanged);
        }
    }
}

fn serve_overflow(mut store: Box<dyn Store>, inbox: &mpsc::Receiver<Batch>, desk: &Desk) {
    while let Ok(first) = inbox.recv() {
        let burst = std::iter::once(first)
            .chain(std::iter::from_fn(|| inbox.recv_timeout(SPARE_TIME).ok()));
        burst.for_each(|batch| desk.execute(&mut *store, batch));
        // One that has yet to connect.
        store = store.another().unwrap_or(store);
    }
}
