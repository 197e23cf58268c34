//! The `held` executor for programs on this host. It needs Linux 5.3.
//!
//! Each execution has a folder and a [`Supervisor`]. The node keeps nothing that matters in
//! memory, so any node that later opens the same folder carries on.

mod crew;
mod family;
mod folder;
mod run;
mod segments;
mod site;
mod supervisor;
mod watcher;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;
use std::{fs, io};

use crew::Crew;
use folder::{End, Folder, KILL, Order, Report, Stage, TERMINATE, if_there};
use futures_util::FutureExt;
use jobproof_model::lifecycle::JobId;
use rustix::process::{Resource, Rlimit, Signal, getrlimit, setrlimit};
use smol_str::format_smolstr;
pub use supervisor::Supervisor;
use watcher::{Alive, Watchers};

use super::{
    AttemptId, CouldNotAsk, Created, Executor, ExecutorKind, Handle, Host, Name, Observation,
    Outcome, Profile, Progress, Timing, Work, async_trait,
};
use crate::command::Command;
use crate::log::Chunk;

/// How long `start` waits to hear that the command has started. Any later, it comes as news.
const START_WAIT: Duration = Duration::from_secs(1);
const DEATH_PAUSE: Duration = Duration::from_millis(10);
const DISCARDED: &str = "discarded";

/// A node needs a descriptor for each running job, so it raises its limit as far as it may. This is
/// the limit from before, which jobs get back: programs that use `select` depend on a low one.
static OPEN_FILES_MAX: LazyLock<Option<u64>> = LazyLock::new(|| {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    current
});

/// Runs jobs whose input is a [`Command`].
pub struct ProcessExecutor {
    profile: Profile,
    root: PathBuf,
    crew: Crew,
    wrapper: Vec<String>,
    env: BTreeMap<String, String>,
    attached: Option<(Host, Watchers)>,
}

impl ProcessExecutor {
    /// Keeps its executions in `folder`, which it creates for its owner alone.
    pub fn open(
        name: impl Into<Name>,
        folder: impl AsRef<Path>,
        supervisor: Supervisor,
    ) -> io::Result<Self> {
        let root = std::path::absolute(folder)?;
        LazyLock::force(&OPEN_FILES_MAX);
        let site = site::open(&root)?;
        let profile = Profile::new(name, ExecutorKind::Held, site, Timing::Reported);
        let (wrapper, env) = Default::default();
        Ok(Self { profile, root, crew: Crew::new(supervisor), wrapper, env, attached: None })
    }

    /// Puts these words before every command, as in `["nice", "-n", "10"]`.
    #[must_use]
    pub fn wrapper(self, wrapper: Vec<String>) -> Self {
        Self { wrapper, ..self }
    }

    /// Gives every job these variables, unless it sets them itself.
    #[must_use]
    pub fn env(self, env: BTreeMap<String, String>) -> Self {
        Self { env, ..self }
    }

    fn attached(&self) -> &(Host, Watchers) {
        self.attached.as_ref().expect("an executor is attached before any call")
    }

    /// Another store's executions are in a folder of their own, and are left alone.
    fn executions(&self) -> PathBuf {
        self.root.join(self.attached().0.store.name())
    }

    /// A handle comes from the store, so it is checked before it becomes a path.
    fn find_folder(&self, handle: &Handle) -> Result<(Folder, AttemptId, u64), CouldNotAsk> {
        let (attempt, mark) = parse(&handle.0).ok_or("that is not the handle of a process")?;
        Ok((Folder(self.executions().join(&handle.0)), attempt, mark))
    }

    fn order(&self, attempt: AttemptId, work: &Work, mark: u64) -> Result<Order, CouldNotAsk> {
        let (host, _) = self.attached();
        let command = Command::of(&work.spec)?.filled(&work.values)?.outside_kubernetes()?;
        let cwd = std::path::absolute(command.folder().unwrap_or(".".into()))?;
        let mut env = self.env.clone();
        env.insert("PWD".into(), cwd.to_str().ok_or("the job's folder is not Unicode")?.into());
        env.extend(command.env.into_iter().chain(host.job_environment(attempt, work)));
        let command = self.wrapper.iter().cloned().chain(command.command).collect();
        Ok(Order {
            command,
            cwd,
            env,
            grace: work.spec.grace,
            log_bytes_max: host.log_bytes_max,
            open_files_max: *OPEN_FILES_MAX,
            mark,
        })
    }
}

/// The attempt and the mark in a handle.
fn parse(handle: &str) -> Option<(AttemptId, u64)> {
    let [job, number, mark] = handle.split('-').collect::<Vec<_>>().try_into().ok()?;
    let attempt = AttemptId { job: JobId(job.parse().ok()?), number: number.parse().ok()? };
    Some((attempt, u64::from_str_radix(mark, 16).ok()?))
}

/// What the folder says, and the supervisor if it is still at work.
fn look(folder: &Folder, mark: u64) -> io::Result<(Observation, Option<Alive>)> {
    let stage = folder.stage()?;
    // Checked before the report is read, since a supervisor reports and then ends.
    let alive = Alive::check(folder)?;
    let Report { started_at, end } = match stage {
        None => return Ok((Progress::Missing.into(), None)),
        Some(Stage::Prepared) => return Ok((Progress::Pending.into(), alive)),
        Some(Stage::Stopped) => return Ok((Progress::ended(Outcome::Stopped).into(), None)),
        Some(Stage::Started) => folder.report()?.unwrap_or(Report { started_at: None, end: None }),
    };
    let progress = match end {
        Some(End { at, outcome, exit_code, message, signal }) => {
            let progress = Progress::Ended {
                outcome,
                exit_code: Some(exit_code),
                message,
                signal,
                state: None,
            };
            return Ok((Observation { progress, started_at, finished_at: Some(at) }, None));
        }
        None if alive.is_some() && started_at.is_none() => Progress::Pending,
        None if alive.is_some() || !kill_survivors(mark)? => Progress::Running,
        None => Progress::Missing,
    };
    Ok((Observation { progress, started_at, finished_at: None }, alive))
}

/// Whether all that a killed supervisor left behind is now gone. Nobody can learn its outcome.
fn kill_survivors(mark: u64) -> io::Result<bool> {
    for _ in 0..20 {
        let survivors = family::marked(mark)?;
        if survivors.is_empty() {
            return Ok(true);
        }
        survivors.iter().for_each(|process| family::signal(process, &[Signal::KILL]));
        std::thread::sleep(DEATH_PAUSE);
    }
    Ok(false)
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> Result<T, CouldNotAsk> {
    Ok(tokio::task::spawn_blocking(work).await??)
}

#[async_trait]
impl Executor for ProcessExecutor {
    fn profile(&self) -> Profile {
        self.profile.clone()
    }

    fn attach(&mut self, host: Host) {
        let watchers = Watchers::new(host.news.clone());
        self.attached = Some((host, watchers));
    }

    async fn prepare(&self, attempt: AttemptId, work: Work) -> Result<Created, CouldNotAsk> {
        // Too large for a limit that anybody has set in earnest, and too small for "unlimited".
        let mark = rand::random_range(1 << 60..1 << 62);
        let order = match self.order(attempt, &work, mark) {
            Ok(order) => order,
            Err(why) => return Ok(Created::Refused(why.to_string())),
        };
        let handle = Handle(format_smolstr!("{}-{}-{mark:x}", attempt.job, attempt.number));
        let (executions, (folder, ..)) = (self.executions(), self.find_folder(&handle)?);
        blocking(move || {
            site::create_folder(&executions)?;
            folder.create(&order).inspect_err(|_| _ = fs::remove_dir_all(&folder.0))
        })
        .await?;
        Ok(Created::Execution(handle))
    }

    async fn start(&self, handle: &Handle) -> Result<Observation, CouldNotAsk> {
        let (folder, attempt, _) = self.find_folder(handle)?;
        let checked = folder.clone();
        if blocking(move || checked.stage()).await? == Some(Stage::Prepared) {
            let mut assigning = tokio::spawn(self.crew.clone().assign(folder));
            match tokio::time::timeout(START_WAIT, &mut assigning).await {
                Ok(assigned) => assigned??,
                Err(_) => {
                    let news = self.attached().0.news.clone();
                    tokio::spawn(assigning.map(move |_| news(attempt)));
                }
            }
        }
        self.observe(handle).await
    }

    async fn list(&self) -> Result<Vec<(AttemptId, Handle)>, CouldNotAsk> {
        let executions = self.executions();
        blocking(move || {
            let mut listed = Vec::new();
            for entry in if_there(fs::read_dir(executions))?.into_iter().flatten() {
                let path = entry?.path();
                let name = path.file_name().unwrap_or_default().to_string_lossy();
                listed.extend(parse(&name).map(|(attempt, _)| (attempt, Handle(Name::new(&name)))));
                if name.ends_with(DISCARDED) {
                    // A crash left it half removed.
                    let _ = fs::remove_dir_all(&path);
                }
            }
            Ok(listed)
        })
        .await
    }

    async fn observe(&self, handle: &Handle) -> Result<Observation, CouldNotAsk> {
        let (folder, attempt, mark) = self.find_folder(handle)?;
        let (seen, alive) = blocking(move || look(&folder, mark)).await?;
        alive.map(|alive| self.attached().1.watch(attempt, handle, alive)).transpose()?;
        Ok(seen)
    }

    async fn stop(&self, handle: &Handle) -> Result<Observation, CouldNotAsk> {
        let (folder, ..) = self.find_folder(handle)?;
        blocking(move || folder.choose(Stage::Stopped).and_then(|_| folder.signal(TERMINATE)))
            .await?;
        self.observe(handle).await
    }

    async fn discard(&self, handle: &Handle) -> Result<(), CouldNotAsk> {
        let (folder, _, mark) = self.find_folder(handle)?;
        loop {
            let folder = folder.clone();
            let removal = blocking(move || {
                folder.choose(Stage::Stopped)?;
                if !look(&folder, mark)?.0.progress.is_over() {
                    return folder.signal(KILL).map(|()| false);
                }
                // Renamed first, so that nobody reads a folder that is half removed.
                let aside = folder.0.with_extension(DISCARDED);
                if_there(fs::rename(&folder.0, &aside).and_then(|()| fs::remove_dir_all(aside)))?;
                Ok(true)
            });
            if removal.await? {
                return Ok(());
            }
            tokio::time::sleep(DEATH_PAUSE).await;
        }
    }

    async fn read_log(&self, handle: &Handle, from: u64) -> Result<Option<Chunk>, CouldNotAsk> {
        let (folder, ..) = self.find_folder(handle)?;
        blocking(move || segments::read(&folder, from)).await
    }
}
