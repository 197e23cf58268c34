//! Hands executions to supervisors. Starting one costs more than a short command does, so one that
//! has finished quickly is kept for a moment, and given the next.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::process::Stdio;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::time::{Instant, sleep, timeout};

use super::folder::Folder;
use super::supervisor::{FLAG, Supervisor};

/// How long a supervisor is waited for, and then how long it is kept.
const KEEP: Duration = Duration::from_millis(500);

/// A supervisor ends once it is idle and its line has been dropped, or its node has died.
#[derive(Clone)]
pub(super) struct Crew {
    program: Supervisor,
    idle: Arc<Mutex<Vec<(Instant, UnixStream)>>>,
}

impl Crew {
    pub fn new(program: Supervisor) -> Self {
        Self { program, idle: Arc::default() }
    }

    /// Returns once a supervisor has started the command, or has found that it may not.
    pub async fn assign(self, folder: Folder) -> io::Result<()> {
        let kept = self.idle().pop();
        // One that was kept may have been killed. Only one supervisor can start an execution, so it
        // is safe to try another.
        let told = match kept {
            Some((_, line)) => tell(line, &folder).await.ok(),
            None => None,
        };
        let line = match told {
            Some(line) => line,
            None => tell(self.hire().await?, &folder).await?,
        };
        tokio::spawn(self.keep(line));
        Ok(())
    }

    async fn hire(&self) -> io::Result<UnixStream> {
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        let mut command = tokio::process::Command::new(&self.program.0);
        command.arg0("job-supervisor").arg(FLAG).current_dir("/");
        command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null());
        crate::executor::withhold_secrets(&mut command);
        // tokio reaps the child once it has ended.
        tokio::task::spawn_blocking(move || command.spawn()).await??;
        ours.set_nonblocking(true)?;
        UnixStream::from_std(ours)
    }

    async fn keep(self, mut line: UnixStream) {
        if let Ok(Ok(_is_free)) = timeout(KEEP, line.read_u8()).await {
            self.idle().push((Instant::now(), line));
            sleep(KEEP).await;
            self.idle().retain(|(since, _)| since.elapsed() < KEEP);
        }
    }

    fn idle(&self) -> MutexGuard<'_, Vec<(Instant, UnixStream)>> {
        self.idle.lock().expect("nothing panics under this lock")
    }
}

async fn tell(mut line: UnixStream, folder: &Folder) -> io::Result<UnixStream> {
    line.write_all(&[folder.0.as_os_str().as_bytes(), b"\0"].concat()).await?;
    let silent = |_| io::Error::other("the supervisor has not started the job");
    line.read_u8().await.map_err(silent)?;
    Ok(line)
}
