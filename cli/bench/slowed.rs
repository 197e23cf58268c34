//! A store whose commits take longer.

use std::time::Duration;

use jobproof_manager::store::{Bell, Executed, Request, Store, StoreError};

pub struct Slowed {
    pub store: Box<dyn Store>,
    pub commit_delay: Duration,
}

impl Store for Slowed {
    fn execute(&mut self, batch: Vec<Request>) -> Result<Executed, StoreError> {
        if batch.iter().any(Request::writes) {
            std::thread::sleep(self.commit_delay);
        }
        self.store.execute(batch)
    }

    fn has_changed(&mut self) -> bool {
        self.store.has_changed()
    }

    fn idle(&mut self, bell: &Bell, time: Duration) {
        self.store.idle(bell, time);
    }

    fn another(&self) -> Option<Box<dyn Store>> {
        Some(Box::new(Self { store: self.store.another()?, ..*self }))
    }
}
