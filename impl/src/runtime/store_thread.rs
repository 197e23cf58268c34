//! Runs the store on a thread of its own, since its calls block.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use super::Error;
use super::event_loop::Input;
use super::link::Link;
use crate::node::Batch;
use crate::store::Store;

/// How soon a node hears of another's write.
const HINT_EVERY: Duration = Duration::from_millis(10);

/// The thread ends when the returned sender is dropped.
pub(super) fn spawn(mut store: Box<dyn Store>, link: Link) -> Result<mpsc::Sender<Batch>, Error> {
    let (batches, inbox) = mpsc::channel::<Batch>();
    let serve = move || {
        let mut hint_at = Instant::now();
        loop {
            match inbox.recv_timeout(hint_at.saturating_duration_since(Instant::now())) {
                Ok(Batch { requests, receipt }) => {
                    link.tell(Input::StoreReplied(receipt, store.execute(requests)));
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
            if hint_at <= Instant::now() {
                hint_at = Instant::now() + HINT_EVERY;
                if store.has_changed() {
                    link.tell(Input::StoreChanged);
                }
            }
        }
    };
    std::thread::Builder::new()
        .name("jobproof-store".into())
        .spawn(serve)
        .map_err(|error| Error::Config(format!("cannot start the store's thread: {error}")))?;
    Ok(batches)
}
