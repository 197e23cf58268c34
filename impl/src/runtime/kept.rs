//! Keeps a value that is costly to read.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use crate::Error;

/// A value is kept for this many times as long as it took, so watchers cost the store little.
const KEPT_FOR: u32 = 20;
const KEPT_MAX: Duration = Duration::from_secs(10);

/// Those who ask at the same time share one reading.
#[derive(Debug)]
pub(crate) struct Kept<T>(tokio::sync::Mutex<Option<(Instant, Arc<T>)>>);

impl<T> Default for Kept<T> {
    fn default() -> Self {
        Self(tokio::sync::Mutex::default())
    }
}

impl<T> Kept<T> {
    pub async fn get(&self, read: impl Future<Output = Result<T, Error>>) -> Result<Arc<T>, Error> {
        let mut kept = self.0.lock().await;
        if let Some((_, value)) = kept.as_ref().filter(|(until, _)| Instant::now() < *until) {
            return Ok(value.clone());
        }
        let began = Instant::now();
        let value = Arc::new(read.await?);
        *kept = Some((Instant::now() + KEPT_MAX.min(began.elapsed() * KEPT_FOR), value.clone()));
        Ok(value)
    }
}
