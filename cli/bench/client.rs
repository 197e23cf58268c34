//! Those who submit and stop the jobs of a bench: in its own process, or in another.

use std::process::Stdio;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use jobproof_manager::definition::Definition;
use jobproof_manager::{JobId, Manager, Spec, http};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::task::JoinSet;

use super::failed;
use super::rig::{HANDLER, builder, input};
use crate::output::{Exit, Failure};

/// The first line that a client's process reads. No secret is among its arguments.
#[derive(Serialize, Deserialize)]
pub(super) enum Target {
    Store { name: String, commit_delay: Duration },
    Api { url: String, token: String },
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) enum Order {
    /// Jobs `first..first + jobs`, shared among clients that each submit one at a time.
    Submit {
        first: u32,
        jobs: u32,
        clients: u32,
        payload: usize,
    },
    Stop(JobId),
}

pub(super) enum Client {
    Library(Manager),
    Http(http::Client),
}

impl Client {
    /// Returns when it began, by the clock that all processes share.
    async fn obey(self: &Arc<Self>, order: Order) -> Result<SystemTime, String> {
        let began = SystemTime::now();
        match order {
            Order::Stop(job) => self.stop(job).await?,
            Order::Submit { first, jobs: 1, payload, .. } => {
                self.submit(input(first, payload)).await?
            }
            Order::Submit { first, jobs, clients, payload } => {
                let tasks = JoinSet::from_iter((0..clients).map(|index| {
                    let client = self.clone();
                    async move {
                        for job in (first + index..first + jobs).step_by(clients as usize) {
                            client.submit(input(job, payload)).await?;
                        }
                        Ok(())
                    }
                }));
                tasks.join_all().await.into_iter().collect::<Result<(), String>>()?;
            }
        }
        Ok(began)
    }

    async fn submit(&self, input: String) -> Result<(), String> {
        match self {
            Self::Library(manager) => worded(manager.submit(Spec::new(HANDLER, input)).await),
            Self::Http(client) => {
                let (input, executor) = (Some(input), Some(HANDLER.to_owned()));
                let pool = Some(Spec::DEFAULT_POOL.to_owned());
                let job = Definition { input, executor, pool, ..Definition::default() };
                worded(client.submit(&job).await)
            }
        }
    }

    async fn stop(&self, job: JobId) -> Result<(), String> {
        match self {
            Self::Library(manager) => worded(manager.stop(job).await),
            Self::Http(client) => worded(client.stop(job, false).await),
        }
    }
}

fn worded<T>(result: Result<T, impl ToString>) -> Result<(), String> {
    result.map(drop).map_err(|error| error.to_string())
}

/// A client, as the bench reaches it.
pub(super) enum Line {
    Here(Arc<Client>),
    Elsewhere(Box<Process>),
}

pub(super) struct Process {
    orders: ChildStdin,
    answers: Lines<BufReader<ChildStdout>>,
    _child: Child,
}

impl Line {
    /// Returns once the client is ready.
    pub async fn to_new_process(target: &Target) -> Result<Self, Failure> {
        let mut command = Command::new(std::env::current_exe().map_err(failed)?);
        command.arg("bench-client").stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.kill_on_drop(true).spawn().map_err(failed)?;
        let (orders, answers) =
            child.stdin.take().zip(child.stdout.take()).expect("both are piped");
        let mut process =
            Process { orders, answers: BufReader::new(answers).lines(), _child: child };
        process.ask::<()>(target).await?;
        Ok(Self::Elsewhere(Box::new(process)))
    }

    /// Returns once it has been carried out, with the time at which that began.
    pub async fn send(&mut self, order: Order) -> Result<SystemTime, Failure> {
        match self {
            Self::Here(client) => client.obey(order).await.map_err(failed),
            Self::Elsewhere(process) => process.ask(&order).await,
        }
    }
}

impl Process {
    async fn ask<T: DeserializeOwned>(&mut self, question: &impl Serialize) -> Result<T, Failure> {
        self.orders.write_all(line(question).as_bytes()).await.map_err(failed)?;
        let answer = self.answers.next_line().await.map_err(failed)?;
        let answer = answer.ok_or_else(|| failed("the client's process has ended"))?;
        serde_json::from_str::<Result<T, String>>(&answer).map_err(failed)?.map_err(failed)
    }
}

fn line(message: &impl Serialize) -> String {
    serde_json::to_string(message).expect("messages are plain data") + "\n"
}

/// The client's process: one answer on standard output for each line on standard input.
pub fn run() -> Result<Exit, Failure> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let (runtime, mut lines) = (runtime.map_err(failed)?, std::io::stdin().lines());
    let target = lines.next().transpose().map_err(failed)?.unwrap_or_default();
    let client = match serde_json::from_str(&target).map_err(Failure::bad_input)? {
        Target::Api { url, token } => Client::Http(http::Client::new(url, token).map_err(failed)?),
        Target::Store { name, commit_delay } => {
            let starting = builder(&name.into(), commit_delay)?.start();
            Client::Library(runtime.block_on(starting).map_err(failed)?)
        }
    };
    let client = Arc::new(client);
    print!("{}", line(&Ok::<(), String>(())));
    for order in lines {
        let order = serde_json::from_str(&order.map_err(failed)?).map_err(Failure::bad_input)?;
        print!("{}", line(&runtime.block_on(client.obey(order))));
    }
    Ok(Exit::DONE)
}
