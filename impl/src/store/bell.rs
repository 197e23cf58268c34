//! Wakes a store's thread, however that store waits.

use std::thread::{self, Thread};
use std::time::Duration;

use tokio::sync::Notify;

/// Rings when there is a batch for the store. A ring that nobody waits for is kept for the next wait.
#[derive(Debug, Default)]
pub struct Bell {
    task: Notify,
}

impl Bell {
    pub(crate) fn ring(&self, store_thread: &Thread) {
        self.task.notify_one();
        store_thread.unpark();
    }

    /// Blocks the store's thread until the bell rings, for `time` at most.
    pub fn wait(&self, time: Duration) {
        thread::park_timeout(time);
    }

    /// For a store that waits for other things too.
    pub async fn rung(&self) {
        self.task.notified().await;
    }
}
