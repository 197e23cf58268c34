//! What a node counts and times of its own work.

use std::sync::{Arc, Mutex, MutexGuard};

use jobproof_model::protocol::Reply;

use crate::store::{Executed, Request, Response, Store, StoreError};

/// A node's counts since its start.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Vitals {
    /// Those that were answered, whether or not they were applied.
    pub commits: u64,
    /// The commits that found their record changed, or their key taken.
    pub conflicts: u64,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Monitor(Arc<Mutex<Vitals>>);

impl Monitor {
    pub fn vitals(&self) -> MutexGuard<'_, Vitals> {
        self.0.lock().expect("nothing panics under this lock")
    }

    pub fn execute(
        &self,
        store: &mut dyn Store,
        requests: Vec<Request>,
    ) -> Result<Executed, StoreError> {
        let executed = store.execute(requests)?;
        let mut vitals = self.vitals();
        for response in &executed.responses {
            match response {
                Response::Reply(Reply::Committed(_) | Reply::Barred(_)) => vitals.commits += 1,
                Response::Reply(Reply::Conflict(_)) => {
                    vitals.commits += 1;
                    vitals.conflicts += 1;
                }
                _ => {}
            }
        }
        Ok(executed)
    }
}
