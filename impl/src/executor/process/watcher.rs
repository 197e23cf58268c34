//! Listens to supervisors, so that a node hears of a start, of output and of an end at once.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::sync::{Arc, Mutex};

use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::Receiver;
use tokio_util::sync::CancellationToken;

use super::folder::{Folder, if_there};
use crate::executor::{AttemptId, Handle, News};

/// The `news` FIFO of a supervisor that was alive when it was opened.
pub(super) struct Alive(File);

impl Alive {
    /// Takes what news there is, so the caller has to look at the folder afterwards.
    pub fn check(folder: &Folder) -> io::Result<Option<Self>> {
        let Some(mut news) = if_there(folder.news())? else { return Ok(None) };
        match news.read_to_end(&mut Vec::new()) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(Some(Self(news))),
            ended => ended.map(|_| None),
        }
    }
}

pub(super) struct Watchers {
    news: News,
    watched: Arc<Mutex<HashSet<Handle>>>,
    dropped: CancellationToken,
}

impl Watchers {
    pub fn new(news: News) -> Self {
        Self { news, watched: Arc::default(), dropped: CancellationToken::new() }
    }

    /// Passes on the supervisor's news until it has gone, unless that is being done already.
    pub fn watch(&self, attempt: AttemptId, handle: &Handle, alive: Alive) -> io::Result<()> {
        let mut receiver = Receiver::from_file(alive.0)?;
        let (news, watched, handle) = (self.news.clone(), self.watched.clone(), handle.clone());
        if watched.lock().expect("nothing panics under this lock").insert(handle.clone()) {
            tokio::spawn(self.dropped.clone().run_until_cancelled_owned(async move {
                while let Ok(1..) = receiver.read(&mut [0; 64]).await {
                    news(attempt);
                }
                watched.lock().expect("nothing panics under this lock").remove(&handle);
                news(attempt);
            }));
        }
        Ok(())
    }
}

impl Drop for Watchers {
    fn drop(&mut self) {
        self.dropped.cancel();
    }
}
