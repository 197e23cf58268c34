//! Opens a database: durability settings, the format version, and the schema.

use std::fs::OpenOptions;
use std::io::ErrorKind;
use std::path::Path;
use std::sync::Mutex;
use std::thread::sleep;
use std::time::Duration;

use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior};

use crate::store::tables::Result;
use crate::store::{StoreError, newer_format};

const FORMAT: i32 = 1;
const APPLICATION_ID: i32 = i32::from_be_bytes(*b"jobp");

/// SQLite's own busy handler soon sleeps 100 ms at a time, and loses the lock to any busy writer.
const BUSY_PAUSE: Duration = Duration::from_micros(250);
const BUSY_PAUSES_MAX: i32 = 16_000;

pub(super) fn file(path: &Path) -> Result<Connection> {
    create_private(path)?;
    // Without these flags, a path that looks like a URI would be read as one.
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let mut connection = Connection::open_with_flags(Path::new(".").join(path), flags)?;
    connection.busy_handler(Some(pause_while_busy))?;
    connection.pragma_update(None, "synchronous", "FULL")?;
    connection.pragma_update(None, "fullfsync", true)?;
    // In KiB and in pages. The defaults are smaller than what a few full batches touch.
    connection.pragma_update(None, "cache_size", -8192)?;
    connection.pragma_update(None, "wal_autocheckpoint", 4000)?;
    install_schema(&mut connection)?;
    use_write_ahead_log(&connection)?;
    Ok(connection)
}

pub(super) fn in_memory() -> Result<Connection> {
    let mut connection = Connection::open_in_memory()?;
    install_schema(&mut connection)?;
    Ok(connection)
}

/// SQLite gives its other files the permissions of this one.
fn create_private(path: &Path) -> Result<()> {
    // Closing a file drops the process's POSIX locks on it, so no other thread may open it yet.
    static CREATING: Mutex<()> = Mutex::new(());
    let _alone = CREATING.lock();
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    match options.write(true).create_new(true).open(path).map(drop) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => {
            Err(StoreError::Failed(error.to_string()))
        }
        // Somebody has made an empty file for the store.
        #[cfg(unix)]
        Err(_) if path.metadata().is_ok_and(|file| file.is_file() && file.len() == 0) => {
            let private = std::os::unix::fs::PermissionsExt::from_mode(0o600);
            std::fs::set_permissions(path, private)
                .map_err(|error| StoreError::Failed(error.to_string()))
        }
        _ => Ok(()),
    }
}

fn pause_while_busy(pauses: i32) -> bool {
    sleep(BUSY_PAUSE);
    pauses < BUSY_PAUSES_MAX
}

fn install_schema(connection: &mut Connection) -> Result<()> {
    connection.set_prepared_statement_cache_capacity(64);
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let pragma = |name| transaction.pragma_query_value(None, name, |row| row.get::<_, i32>(0));
    let is_empty = pragma("schema_version")? == 0;
    match (pragma("application_id")?, pragma("user_version")?) {
        (APPLICATION_ID, FORMAT) => Ok(()),
        (APPLICATION_ID, format) => Err(StoreError::Failed(newer_format(format, FORMAT))),
        (0, 0) if is_empty => {
            transaction.execute_batch(include_str!("schema.sql"))?;
            transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
            transaction.pragma_update(None, "user_version", FORMAT)?;
            Ok(transaction.commit()?)
        }
        _ => Err(StoreError::Failed("it is another program's database; name a new file".into())),
    }
}

/// Changing the journal mode upgrades a read lock, for which SQLite does not call the busy handler.
fn use_write_ahead_log(connection: &Connection) -> Result<()> {
    let mut pauses = 0;
    loop {
        match connection.pragma_update(None, "journal_mode", "WAL") {
            Err(error)
                if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy)
                    && pause_while_busy(pauses) =>
            {
                pauses += 1;
            }
            outcome => return Ok(outcome?),
        }
    }
}
