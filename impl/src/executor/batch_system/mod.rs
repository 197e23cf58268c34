//! The one-shot executor for any batch system that can be driven by commands, such as Slurm.
//!
//! It is `findable` if it has a `find` command, and otherwise `blind`.

mod answers;

use std::collections::BTreeMap;
use std::process::Stdio;
use std::time::Duration;

use answers::unreadable;
use jobproof_model::lifecycle::{JobId, Values};
use serde::Deserialize;
use shell_words::quote;
use smol_str::format_smolstr;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::sync::Semaphore;

use super::{
    AttemptId, CouldNotAsk, Created, Executor, ExecutorKind, Handle, Host, Name, Observation,
    Profile, Site, Timing, Work, async_trait,
};
use crate::command::Command;
use crate::placeholders::Filler;

const COMMANDS_AT_ONCE: usize = 16;
const OUTPUT_BYTES_MAX: u64 = 4096;
/// The node drops a call that takes much longer.
const TIMEOUT_MAX: Duration = Duration::from_secs(25);

/// Each command is a program with its arguments, in which `{{name}}` is the attempt's name and
/// `{{id}}` is what `submit` or `find` printed. Each has to exit with 0.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Commands {
    /// Gets the job as a shell script on its standard input. Prints `id ID`, or `refused WHY`.
    pub submit: Vec<String>,
    /// Prints `id ID`, or `none`.
    pub find: Option<Vec<String>>,
    /// Prints `pending`, `running`, `succeeded`, `failed`, `stopped` or `missing`, and details.
    pub status: Vec<String>,
    /// Tells an execution to end. It may fail for one that has ended already.
    pub cancel: Vec<String>,
    /// Removes what is left of an execution that has ended.
    pub discard: Option<Vec<String>>,
    /// Whether `status` gives `started` for everything that has started.
    #[serde(default)]
    pub reports_times: bool,
    /// For each command: 20 s unless given.
    #[serde(default, with = "humantime_serde")]
    pub timeout: Option<Duration>,
    /// How long a submit that got no answer may take to arrive: 60 s unless given.
    #[serde(default, with = "humantime_serde")]
    pub submit_grace: Option<Duration>,
    /// Nodes with the same site drive each other's executions.
    pub site: Option<String>,
    /// For every job, unless it sets them itself.
    #[serde(default)]
    pub env: BTreeMap<String, String>,
}

/// Runs jobs whose input is a [`Command`].
pub struct BatchSystem {
    profile: Profile,
    commands: Commands,
    host: Host,
    /// Polls must not keep a submit or a cancel waiting.
    status_turns: Semaphore,
    turns: Semaphore,
}

impl BatchSystem {
    /// Without a site in `commands`, its site is `name`.
    pub fn new(name: impl Into<Name>, commands: Commands) -> Result<Self, String> {
        let Commands { submit, find, status, cancel, discard, .. } = &commands;
        let all = [
            ("submit", Some(submit), None),
            ("find", find.as_ref(), None),
            ("status", Some(status), Some("1")),
            ("cancel", Some(cancel), Some("1")),
            ("discard", discard.as_ref(), Some("1")),
        ];
        for (verb, words, id) in all {
            words
                .map(|words| program(words, "name", id))
                .transpose()
                .map_err(|why| format!("in `{verb}`: {why}"))?;
        }
        let is_named = |words: &Vec<String>| words.iter().any(|word| word.contains("{{name}}"));
        if find.as_ref().is_some_and(|find| !is_named(find) || !is_named(submit)) {
            return Err(
                "`submit` and `find` both need {{name}}, or one job would be taken for another"
                    .into(),
            );
        }
        if commands.timeout.is_some_and(|timeout| timeout.is_zero() || timeout > TIMEOUT_MAX) {
            return Err(format!("`timeout` must be above zero, and at most {TIMEOUT_MAX:?}"));
        }
        let name = name.into();
        let site = Site::Named(commands.site.as_deref().map_or(name.clone(), Name::new));
        let kind = if find.is_some() { ExecutorKind::Findable } else { ExecutorKind::Blind };
        let timing = if commands.reports_times { Timing::Reported } else { Timing::Polled };
        let (mut profile, turns) =
            (Profile::new(name, kind, site, timing), Semaphore::new(COMMANDS_AT_ONCE));
        profile.intent_grace = commands.submit_grace.unwrap_or(profile.intent_grace);
        Ok(Self {
            profile,
            commands,
            host: Host::detached(),
            status_turns: Semaphore::new(COMMANDS_AT_ONCE),
            turns,
        })
    }

    fn script(&self, attempt: AttemptId, work: &Work) -> Result<String, CouldNotAsk> {
        let command = Command::of(&work.spec)?.filled(&work.values)?.outside_kubernetes()?;
        // A batch system reads directives only up to the first line that is not a comment.
        let mut script = String::from("#!/bin/sh\nset -e\n");
        if let Some(folder) = command.folder() {
            script += &format!("cd -- {}\n", quote(&folder.to_string_lossy()));
        }
        let own = self.host.job_environment(attempt, work);
        for (name, value) in self.commands.env.clone().into_iter().chain(command.env).chain(own) {
            script += &format!("export {}\n", quote(&format!("{name}={value}")));
        }
        Ok(script + &format!("exec {}\n", shell_words::join(command.command)))
    }

    /// The one line that the command printed. The inner error says that it could not be started.
    async fn try_run(
        &self,
        words: &[String],
        attempt: AttemptId,
        id: Option<&str>,
        input: &str,
    ) -> Result<std::io::Result<String>, CouldNotAsk> {
        let turns = if words == self.commands.status { &self.status_turns } else { &self.turns };
        let _turn = turns.acquire().await?;
        let mut child = match program(words, &self.host.name_of(attempt), id)?.spawn() {
            Ok(child) => child,
            Err(error) => return Ok(Err(error)),
        };
        let (stdin, stdout, stderr) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take());
        // It need not read its input.
        let feed = async move { stdin?.write_all(input.as_bytes()).await.ok() };
        let ran = async { tokio::join!(feed, beginning(stdout), beginning(stderr), child.wait()) };
        let timeout = self.commands.timeout.unwrap_or(Duration::from_secs(20));
        let (_, out, err, exit) = tokio::time::timeout(timeout, ran)
            .await
            .map_err(|_| format!("{} did not finish in {timeout:?}", words[0]))?;
        match exit? {
            exit if exit.success() => Ok(Ok(out?)),
            exit => Err(format!("{} failed with {exit}: {}", words[0], err?).into()),
        }
    }

    async fn run(
        &self,
        words: &[String],
        attempt: AttemptId,
        id: Option<&str>,
    ) -> Result<String, CouldNotAsk> {
        Ok(self
            .try_run(words, attempt, id, "")
            .await?
            .map_err(|error| format!("{}: {error}", words[0]))?)
    }

    async fn run_on(&self, words: &[String], handle: &Handle) -> Result<String, CouldNotAsk> {
        let (attempt, id) = parse(handle).ok_or("that is not the handle of a batch system")?;
        self.run(words, attempt, Some(id)).await
    }
}

fn program(
    words: &[String],
    name: &str,
    id: Option<&str>,
) -> Result<tokio::process::Command, CouldNotAsk> {
    let known = [("name", Some(name)), ("id", id)];
    let values: Values =
        known.into_iter().filter_map(|(key, value)| Some((key.into(), value?.into()))).collect();
    let mut filler = Filler::new(&values);
    let words = words.iter().map(|word| filler.fill(word)).collect::<Result<Vec<_>, _>>()?;
    filler.check_complete().map_err(|missing| {
        format!("{missing}; there are {{{{name}}}} and, once submitted, {{{{id}}}}")
    })?;
    let (first, arguments) = words.split_first().ok_or("the command is empty")?;
    let mut command = tokio::process::Command::new(first);
    command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    super::withhold_secrets(command.kill_on_drop(true));
    Ok(command)
}

/// Reads to the end, so that the command is not held up, and keeps the beginning.
async fn beginning(stream: Option<impl AsyncRead + Unpin>) -> std::io::Result<String> {
    let mut bytes = Vec::new();
    if let Some(mut stream) = stream {
        (&mut stream).take(OUTPUT_BYTES_MAX).read_to_end(&mut bytes).await?;
        tokio::io::copy(&mut stream, &mut tokio::io::sink()).await?;
    }
    Ok(String::from_utf8_lossy(&bytes).trim().to_owned())
}

/// A batch system may give an id out again, so a handle keeps what the name is made from.
fn handle(attempt: AttemptId, id: &str) -> Handle {
    Handle(format_smolstr!("{}-{}/{id}", attempt.job, attempt.number))
}

fn parse(handle: &Handle) -> Option<(AttemptId, &str)> {
    let (attempt, id) = handle.0.split_once('/')?;
    let (job, number) = attempt.split_once('-')?;
    Some((AttemptId { job: JobId(job.parse().ok()?), number: number.parse().ok()? }, id))
}

#[async_trait]
impl Executor for BatchSystem {
    fn profile(&self) -> Profile {
        self.profile.clone()
    }

    fn attach(&mut self, host: Host) {
        self.host = host;
    }

    async fn submit(&self, attempt: AttemptId, work: Work) -> Result<Created, CouldNotAsk> {
        let script = match self.script(attempt, &work) {
            Ok(script) => script,
            Err(why) => return Ok(Created::Refused(why.to_string())),
        };
        let line = match self.try_run(&self.commands.submit, attempt, None, &script).await? {
            Ok(line) => line,
            Err(error) => {
                return Ok(Created::Refused(format!("{}: {error}", self.commands.submit[0])));
            }
        };
        match (answers::id(&line), line.strip_prefix("refused ")) {
            (Some(id), _) => Ok(Created::Execution(handle(attempt, id))),
            (None, Some(why)) => Ok(Created::Refused(why.into())),
            (None, None) => Err(unreadable(&line, "`id ID` or `refused WHY`")),
        }
    }

    async fn find(&self, attempt: AttemptId) -> Result<Option<Handle>, CouldNotAsk> {
        let find = self.commands.find.as_ref().ok_or("there is no `find` command")?;
        let line = self.run(find, attempt, None).await?;
        match answers::id(&line) {
            None if line != "none" => Err(unreadable(&line, "`id ID` or `none`")),
            id => Ok(id.map(|id| handle(attempt, id))),
        }
    }

    async fn observe(&self, handle: &Handle) -> Result<Observation, CouldNotAsk> {
        let line = self.run_on(&self.commands.status, handle).await?;
        answers::status(&line).ok_or_else(|| unreadable(&line, "a status"))
    }

    async fn stop(&self, handle: &Handle) -> Result<Observation, CouldNotAsk> {
        // Many systems refuse to cancel what has ended.
        let cancelled = self.run_on(&self.commands.cancel, handle).await;
        match self.observe(handle).await? {
            seen if seen.progress.is_over() => Ok(seen),
            seen => cancelled.map(|_| seen),
        }
    }

    async fn discard(&self, handle: &Handle) -> Result<(), CouldNotAsk> {
        let mut seen = self.observe(handle).await?;
        while !seen.progress.is_over() {
            seen = self.stop(handle).await?;
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
        match &self.commands.discard {
            Some(discard) => self.run_on(discard, handle).await.map(drop),
            None => Ok(()),
        }
    }
}
