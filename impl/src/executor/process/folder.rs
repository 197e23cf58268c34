//! The folder of one execution: all that a node and a supervisor know of each other.
//!
//! | File | Is |
//! |---|---|
//! | `prepared` | The [`Order`]. Renaming it to `started` or to `stopped` is the one atomic choice. |
//! | `reports` | One [`Report`] a line. The last whole line counts. |
//! | `signals` | A FIFO that the supervisor reads: [`TERMINATE`] or [`KILL`]. |
//! | `news` | A FIFO that only the supervisor holds for writing, so its end is the supervisor's. |
//! | `log.OFFSET` | A segment of the log. |

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::PathBuf;
use std::time::Duration;

use jobproof_model::lifecycle::{Name, Outcome, Timestamp};
use rustix::fs::{CWD, Mode, OFlags};
use serde::{Deserialize, Serialize};

pub(super) const TERMINATE: u8 = b't';
pub(super) const KILL: u8 = b'k';

/// What the supervisor is to run.
#[derive(Serialize, Deserialize)]
pub(super) struct Order {
    pub command: Vec<String>,
    pub cwd: PathBuf,
    pub env: BTreeMap<String, String>,
    pub grace: Duration,
    pub log_bytes_max: u64,
    pub open_files_max: Option<u64>,
    /// See [`super::family::mark`].
    pub mark: u64,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Report {
    pub started_at: Option<Timestamp>,
    /// Written only when every process of the execution is gone.
    pub end: Option<End>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct End {
    pub at: Timestamp,
    pub outcome: Outcome,
    pub exit_code: i32,
    pub message: Option<Name>,
    pub signal: Option<i32>,
}

#[derive(Clone, Copy, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub(super) enum Stage {
    Prepared,
    Started,
    Stopped,
}

#[derive(Clone)]
pub(super) struct Folder(pub PathBuf);

/// `None` if the file or its folder is not there.
pub(super) fn if_there<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

/// Options that create a file for its owner alone.
pub(super) fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.create(true).mode(0o600);
    options
}

impl Folder {
    pub fn create(&self, order: &Order) -> io::Result<()> {
        DirBuilder::new().mode(0o700).create(&self.0)?;
        for fifo in ["signals", "news"] {
            rustix::fs::mkfifoat(CWD, self.0.join(fifo), Mode::RUSR | Mode::WUSR)?;
        }
        private()
            .write(true)
            .open(self.path(Stage::Prepared))?
            .write_all(&serde_json::to_vec(order)?)
    }

    /// `None` if the execution has been discarded.
    pub fn stage(&self) -> io::Result<Option<Stage>> {
        // The file only ever moves on, so looking in this order cannot miss it.
        for stage in [Stage::Prepared, Stage::Started, Stage::Stopped] {
            if self.path(stage).try_exists()? {
                return Ok(Some(stage));
            }
        }
        Ok(None)
    }

    /// Whether this call made the choice. It outlasts a loss of power, so nothing starts twice.
    pub fn choose(&self, stage: Stage) -> io::Result<bool> {
        let Some(folder) = if_there(File::open(&self.0))? else { return Ok(false) };
        let is_chosen =
            if_there(fs::rename(self.path(Stage::Prepared), self.path(stage)))?.is_some();
        if is_chosen {
            folder.sync_all()?;
        }
        Ok(is_chosen)
    }

    pub fn order(&self) -> io::Result<Order> {
        Ok(serde_json::from_slice(&fs::read(self.path(Stage::Started))?)?)
    }

    /// The line begins with a break, in case a full disk cut the last one short.
    pub fn add_report(&self, report: &Report) -> io::Result<File> {
        let mut file = private().append(true).open(self.0.join("reports"))?;
        file.write_all(&[b"\n", &serde_json::to_vec(report)?[..]].concat())?;
        Ok(file)
    }

    pub fn report(&self) -> io::Result<Option<Report>> {
        let lines = if_there(fs::read(self.0.join("reports")))?.unwrap_or_default();
        Ok(lines.rsplit(|&byte| byte == b'\n').find_map(|line| serde_json::from_slice(line).ok()))
    }

    /// `signals` and `news`. Linux opens a FIFO for both reading and writing
    /// without waiting, and such a file meets neither an end nor a broken pipe.
    pub fn supervisor_ends(&self) -> io::Result<(File, File)> {
        Ok((self.fifo("signals", OFlags::RDWR)?, self.fifo("news", OFlags::RDWR)?))
    }

    pub fn news(&self) -> io::Result<File> {
        self.fifo("news", OFlags::RDONLY)
    }

    /// With no supervisor, the signal is forgotten as the FIFO closes.
    pub fn signal(&self, signal: u8) -> io::Result<()> {
        match self.fifo("signals", OFlags::RDWR).and_then(|mut fifo| fifo.write_all(&[signal])) {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::WouldBlock) => {
                Ok(())
            }
            result => result,
        }
    }

    fn fifo(&self, name: &str, access: OFlags) -> io::Result<File> {
        let flags = access | OFlags::NONBLOCK | OFlags::CLOEXEC;
        Ok(rustix::fs::open(self.0.join(name), flags, Mode::empty())?.into())
    }

    fn path(&self, stage: Stage) -> PathBuf {
        self.0.join(<&str>::from(stage))
    }
}
