//! The commands that talk to a node.

mod connection;
mod definition;
mod follow;
mod schedule;
mod show;
mod template;
mod tree;

pub use connection::{Connection, NODE_FOLDER};
use definition::JobFlags;
use follow::Sink;
use jobproof_manager::http::wire::{JobList, ListQuery, Piece, StopAnswer};
use jobproof_manager::http::{Client, ClientError};
use jobproof_manager::{AttemptId, JobId, Status};
use serde_json::json;

use crate::output::{Exit, Failure, Output, remark};
use crate::values;

/// A command's own arguments, and those that find the node.
#[derive(clap::Args)]
pub struct Remote<T: clap::Args> {
    #[command(flatten)]
    arguments: T,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// Submit a command, a job file or a template, and print the job's id
    Run(Remote<Run>),
    /// Stop a job, whichever node runs it
    Stop(Remote<Stop>),
    /// Add an attempt to a job that failed, was stopped or was lost
    Restart(Remote<Restart>),
    /// Close an ended job to restarts
    Abandon(Remote<OneJob>),
    /// Wait for a job to end, and exit as it did
    Wait(Remote<OneJob>),
    /// Show a job and its timeline
    Show(Remote<OneJob>),
    /// Say what a job is waiting for, since when, and what will happen next
    Why(Remote<OneJob>),
    /// List jobs, newest first
    List(Remote<List>),
    /// Print what a job printed
    Logs(Remote<Logs>),
    /// List the nodes that share the store, and their pools
    Nodes(Remote<Nothing>),
    /// Print a link that signs in to the node's web page, for 12 hours
    Ui(Remote<Nothing>),
    /// Inside a job: commit its progress. Exits 1 if the job is to end
    Checkpoint(Remote<Checkpoint>),
    /// Keep jobs with placeholders in the store
    Template(Remote<Template>),
    /// Run jobs at set times
    Schedule(Remote<Schedule>),
}

#[derive(clap::Args)]
pub struct Run {
    /// A stored template. Flags are laid over it
    #[arg(long, value_name = "NAME")]
    template: Option<String>,
    /// Show the job's output, and exit as it did
    #[arg(long)]
    wait: bool,
    #[command(flatten)]
    job: JobFlags,
}

#[derive(clap::Args)]
pub struct Stop {
    id: JobId,
    /// Return only once the job has ended
    #[arg(long)]
    wait: bool,
    /// Give up on an unreachable host. This kills no sooner: the attempt is recorded as lost, and is still stopped if the host returns
    #[arg(long)]
    force: bool,
}

#[derive(clap::Args)]
pub struct Restart {
    id: JobId,
    /// The attempt to follow, so that the same command again adds no second one [default: the latest]
    #[arg(long, value_name = "N")]
    after: Option<u32>,
    /// Lay this over the values of the last attempt
    #[arg(long, value_name = "NAME=VALUE", value_parser = values::pair::<String>)]
    set: Vec<(String, String)>,
    /// Show the job's output, and exit as it did
    #[arg(long)]
    wait: bool,
}

#[derive(clap::Args)]
pub struct OneJob {
    id: JobId,
}

#[derive(clap::Args)]
pub struct List {
    /// Only jobs with one of these statuses
    #[arg(long, value_delimiter = ',', ignore_case = true, value_parser = values::one_of::<Status>())]
    status: Vec<Status>,
    /// Only jobs that were made from this template
    #[arg(long, value_name = "NAME")]
    template: Option<String>,
    /// Only the jobs of this schedule
    #[arg(long, value_name = "NAME", conflicts_with = "template")]
    schedule: Option<String>,
    /// Only jobs that are older than this one
    #[arg(long, value_name = "ID")]
    before: Option<JobId>,
    #[arg(long, value_name = "N", default_value_t = 50, value_parser = clap::value_parser!(u32).range(1..))]
    limit: u32,
}

#[derive(clap::Args)]
pub struct Logs {
    id: JobId,
    /// Go on until the job has ended
    #[arg(long, short)]
    follow: bool,
    /// This attempt alone [default: the latest]
    #[arg(long, value_name = "N")]
    attempt: Option<u32>,
}

#[derive(clap::Args)]
pub struct Checkpoint {
    /// The next attempt finds it in JOBPROOF_CHECKPOINT
    #[arg(allow_hyphen_values = true)]
    value: String,
}

#[derive(clap::Args)]
pub struct Nothing {}

#[derive(clap::Args)]
pub struct Template {
    #[command(subcommand)]
    action: template::Action,
}

#[derive(clap::Args)]
pub struct Schedule {
    #[command(subcommand)]
    action: schedule::Action,
}

impl<T: clap::Args> Remote<T> {
    fn with(
        self,
        action: impl AsyncFnOnce(T, &Client) -> Result<Exit, Failure>,
    ) -> Result<Exit, Failure> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .map_err(Failure::bad_input)?;
        runtime.block_on(action(self.arguments, &self.connection.client()?))
    }
}

pub fn run(command: Command, output: Output) -> Result<Exit, Failure> {
    match command {
        Command::Run(remote) => {
            remote.with(async |arguments, client| submit(arguments, client, output).await)
        }
        Command::Stop(remote) => {
            remote.with(async |arguments, client| stop(arguments, client, output).await)
        }
        Command::Restart(remote) => {
            remote.with(async |arguments, client| restart(arguments, client, output).await)
        }
        Command::List(remote) => {
            remote.with(async |arguments, client| list(arguments, client, output).await)
        }
        Command::Logs(remote) => {
            remote.with(async |arguments, client| logs(arguments, client, output).await)
        }
        Command::Checkpoint(remote) => remote
            .with(async |Checkpoint { value }, client| checkpoint(&value, client, output).await),
        Command::Schedule(remote) => remote
            .with(async |Schedule { action }, client| schedule::run(action, client, output).await),
        Command::Abandon(remote) => remote.with(async |OneJob { id }, client| {
            let job = client.abandon(id).await?;
            output.print(&job, show::summary(&job));
            Ok(Exit::DONE)
        }),
        Command::Wait(remote) => remote.with(async |OneJob { id }, client| {
            let job = client.wait(id).await?;
            output.print(&job, show::summary(&job));
            Ok(follow::exit_of(&job))
        }),
        Command::Show(remote) => remote.with(async |OneJob { id }, client| {
            let job = client.job(id).await?;
            output.print(&job, show::job(&job));
            Ok(Exit::DONE)
        }),
        Command::Nodes(remote) => remote.with(async |Nothing {}, client| {
            let (nodes, pools) = (client.nodes().await?, client.pools().await?);
            let text = format!("{}\n\n{}", show::nodes(&nodes), show::pools(&pools));
            output.print(&json!({"nodes": nodes.nodes, "pools": pools.pools}), text);
            Ok(Exit::DONE)
        }),
        Command::Why(remote) => remote.with(async |OneJob { id }, client| {
            let why = client.why(id).await?;
            output.print(&why, show::why(&why));
            Ok(Exit::DONE)
        }),
        Command::Ui(remote) => remote.with(async |Nothing {}, client| {
            let (url, pass) = client.sign_in_link().await?;
            output.print(&json!({"url": url, "expires_at": pass.expires_at}), &url);
            Ok(Exit::DONE)
        }),
        Command::Template(remote) => remote.with(async |Template { action }, client| {
            template::run(action, client, output).await.map(|()| Exit::DONE)
        }),
    }
}

async fn submit(
    Run { template, wait, job }: Run,
    client: &Client,
    output: Output,
) -> Result<Exit, Failure> {
    let job = client.submit(&job.job(template)?).await?;
    if job.status.has_ended() && !wait && job.parent.is_none() {
        remark(format!("nothing new runs for this key: {}", show::summary(&job)));
    } else if job.reason.is_some() && !job.status.has_ended() {
        remark(show::summary(&job));
    }
    if wait {
        return follow::see_through(client, job, output).await;
    }
    output.print(&job, job.id);
    Ok(Exit::DONE)
}

async fn stop(
    Stop { id, wait, force }: Stop,
    client: &Client,
    output: Output,
) -> Result<Exit, Failure> {
    let StopAnswer { result, mut job } = client.stop(id, force).await?;
    if wait && !job.status.has_ended() {
        if job.reason.is_some() {
            remark(show::summary(&job));
        }
        job = client.wait(id).await?;
    }
    let text = format!("{result}: {}", show::summary(&job));
    output.print(&StopAnswer { result, job }, text);
    Ok(Exit::DONE)
}

async fn restart(
    Restart { id, after, set, wait }: Restart,
    client: &Client,
    output: Output,
) -> Result<Exit, Failure> {
    let values = set.into_iter().map(|(name, value)| (name.into(), value)).collect();
    let number = match after {
        Some(number) => number,
        None => client.job(id).await?.latest().number,
    };
    let job = client.restart(AttemptId { job: id, number }, values).await.map_err(|error| {
        let is_open = matches!(error, ClientError::Unanswered { .. });
        let mut failure = Failure::from(error);
        failure.message.extend(is_open.then(|| format!(" with --after {number}")));
        failure
    })?;
    if wait {
        return follow::see_through(client, job, output).await;
    }
    output.print(
        &job,
        format!("attempt {} of job {id} {}", job.latest().number, show::outcome(job.latest())),
    );
    Ok(Exit::DONE)
}

async fn list(
    List { status, template, schedule, before, limit }: List,
    client: &Client,
    output: Output,
) -> Result<Exit, Failure> {
    let names = Vec::from_iter(status.into_iter().map(<&str>::from));
    let status = Some(names.join(",")).filter(|names| !names.is_empty());
    let mut list = JobList { jobs: Vec::new(), next: before };
    loop {
        let left = limit - list.jobs.len() as u32;
        let query = ListQuery {
            status: status.clone(),
            template: template.clone(),
            schedule: schedule.clone(),
            before: list.next,
            limit: Some(left.min(ListQuery::LIMIT_MAX)),
        };
        let JobList { jobs, next } = client.list(&query).await?;
        list.jobs.extend(jobs);
        list.next = next;
        if next.is_none() || list.jobs.len() >= limit as usize {
            break;
        }
    }
    output.print(&list, show::list(&list));
    if let Some(next) = list.next.filter(|_| !output.json) {
        remark(format!("there are more; add --before {next}, or raise --limit"));
    }
    Ok(Exit::DONE)
}

async fn logs(
    Logs { id, follow, attempt: chosen }: Logs,
    client: &Client,
    output: Output,
) -> Result<Exit, Failure> {
    let job = client.job(id).await?;
    let number = chosen.unwrap_or(job.latest().number);
    if output.json {
        let (mut bytes, mut dropped) = (Vec::new(), 0);
        let mut keep = |piece: &Piece| {
            bytes.extend(&piece.base64);
            dropped += piece.dropped;
            Ok(true)
        };
        follow::read_output(client, &job, number, follow, &mut keep).await?;
        let text = String::from_utf8_lossy(&bytes);
        output.print(&json!({"id": id, "attempt": number, "output": text, "dropped": dropped}), "");
    } else if follow && chosen.is_none() {
        follow::follow(client, job, number, Sink::Stdout).await?;
    } else {
        follow::read_output(client, &job, number, follow, &mut |piece| Sink::Stdout.write(piece))
            .await?;
    }
    Ok(Exit::DONE)
}

async fn checkpoint(value: &str, client: &Client, output: Output) -> Result<Exit, Failure> {
    if !connection::is_inside_job() {
        return Err(Failure::bad_input(
            "only a running job can commit a checkpoint, and JOBPROOF_CREDENTIAL is not set",
        ));
    }
    // A stop sends SIGTERM to this process too, and the checkpoint in hand is to be kept.
    #[cfg(unix)]
    let _ignored = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate());
    let answer = client.checkpoint(value).await?;
    if output.json {
        output.print(&answer, "");
    } else if answer.stopping {
        remark("the checkpoint is committed, and the job has been told to end");
    }
    Ok(if answer.stopping { Exit::NO } else { Exit::DONE })
}
