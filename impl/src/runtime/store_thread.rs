//! Runs the store on a thread of its own, since its calls block.

use std::sync::Arc;
use std::sync::mpsc::{self, TryRecvError};
use std::thread::Thread;
use std::time::{Duration, Instant};

use super::Error;
use super::event_loop::Input;
use super::link::Link;
use super::vitals::Monitor;
use crate::node::Batch;
use crate::store::{Bell, Store};

/// How soon a node hears of another's write, if it is busy or its store has to be asked.
const HINT_EVERY: Duration = Duration::from_millis(10);

/// The thread ends once this is dropped.
pub(super) struct StoreThread {
    batches: mpsc::Sender<Batch>,
    bell: Arc<Bell>,
    thread: Thread,
}

impl StoreThread {
    pub fn spawn(store: Box<dyn Store>, link: Link, monitor: Monitor) -> Result<Self, Error> {
        let ((batches, inbox), bell) = (mpsc::channel(), Arc::new(Bell::default()));
        let own_bell = bell.clone();
        let handle = std::thread::Builder::new()
            .name("jobproof-store".into())
            .spawn(move || serve(store, &inbox, &own_bell, &link, &monitor))
            .map_err(|error| Error::Config(format!("cannot start the store's thread: {error}")))?;
        Ok(Self { batches, bell, thread: handle.thread().clone() })
    }

    pub fn send(&self, batch: Batch) {
        self.batches.send(batch).expect("the store's thread has panicked");
        self.bell.ring(&self.thread);
    }
}

fn serve(
    mut store: Box<dyn Store>,
    inbox: &mpsc::Receiver<Batch>,
    bell: &Bell,
    link: &Link,
    monitor: &Monitor,
) {
    let mut hint_at = Instant::now();
    loop {
        let mut batch = inbox.try_recv();
        if matches!(batch, Err(TryRecvError::Empty)) {
            store.idle(bell, hint_at.saturating_duration_since(Instant::now()));
            batch = inbox.try_recv();
        }
        match batch {
            Ok(Batch { requests, receipt }) => {
                let executed = monitor.execute(&mut *store, requests);
                link.tell(Input::StoreReplied(receipt, executed));
                if Instant::now() < hint_at {
                    continue;
                }
            }
            Err(TryRecvError::Empty) => {}
            Err(TryRecvError::Disconnected) => return,
        }
        hint_at = Instant::now() + HINT_EVERY;
        if store.has_changed() {
            link.tell(Input::StoreChanged);
        }
    }
}
