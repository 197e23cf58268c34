//! The default store: one SQLite file, which the nodes on one host may share.

mod columns;
mod open;
mod rows;

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rusqlite::Connection;

use super::tables::{self, Result};
use super::{Bell, Clock, Executed, Request, Store, StoreError};

const COMMITS_A_CHECKPOINT: u32 = 32;
const LULL: Duration = Duration::from_millis(5);

/// Keeps jobs in SQLite. A batch is one transaction, and so costs one `fsync`.
pub struct SqliteStore {
    connection: Connection,
    clock: Clock,
    data_version: Option<i64>,
    commits_since_checkpoint: u32,
}

impl SqliteStore {
    /// Opens the store at `path`, or creates it, readable by its owner alone.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let connection = open::file(path).map_err(|cause| {
            StoreError::Failed(format!("cannot open the store {}: {cause}", path.display()))
        })?;
        Ok(Self::over(connection, Arc::new(crate::wall_clock)))
    }

    /// A store with no file, which runs the same SQL and tells the time by `clock`.
    pub fn in_memory(clock: Clock) -> Result<Self> {
        Ok(Self::over(open::in_memory()?, clock))
    }

    fn over(connection: Connection, clock: Clock) -> Self {
        Self { connection, clock, data_version: None, commits_since_checkpoint: 0 }
    }

    fn run(&self, sql: &str) -> Result<()> {
        self.connection.prepare_cached(sql)?.execute([])?;
        Ok(())
    }

    fn transact(&self, batch: &[Request]) -> Result<Executed> {
        // A transaction that began by reading cannot wait for the write lock: it can only fail.
        self.run(if batch.iter().any(Request::writes) { "BEGIN IMMEDIATE" } else { "BEGIN" })?;
        let mut rows = rows::Rows::new(&self.connection);
        let executed = tables::execute(&mut rows, batch, (self.clock)())?;
        rows.finish()?;
        self.run("COMMIT")?;
        Ok(executed)
    }
}

impl Store for SqliteStore {
    fn execute(&mut self, batch: Vec<Request>) -> Result<Executed> {
        let executed = self.transact(&batch);
        let writes = batch.iter().any(Request::writes);
        self.commits_since_checkpoint = self.commits_since_checkpoint.saturating_add(writes.into());
        if !self.connection.is_autocommit() {
            self.run("ROLLBACK")?;
        }
        executed
    }

    fn has_changed(&mut self) -> bool {
        let pragma = self.connection.prepare_cached("PRAGMA data_version");
        let version = pragma.and_then(|mut pragma| pragma.query_one([], |row| row.get(0))).ok();
        std::mem::replace(&mut self.data_version, version) != version
    }

    /// A checkpoint lets the log start over, and a sync is quicker in a file that does not grow.
    fn idle(&mut self, bell: &Bell, time: Duration) {
        let began = Instant::now();
        bell.wait(time);
        if self.commits_since_checkpoint >= COMMITS_A_CHECKPOINT
            && began.elapsed() >= LULL.max(time)
        {
            self.commits_since_checkpoint = 0;
            // SQLite makes its own checkpoints too, so a failure costs nothing.
            let _ = self.connection.execute_batch("PRAGMA wal_checkpoint(PASSIVE)");
        }
    }
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        Self::Failed(error.to_string())
    }
}
