//! The nodes of one bench, and the checks that end it.

use std::net::{Ipv4Addr, TcpListener};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use jobproof_manager::http::Api;
use jobproof_manager::store::Listing;
use jobproof_manager::{Builder, HandlerResult, JobContext, Manager, Spec, Status};
use rand::distr::{Alphanumeric, SampleString};
use strum::VariantArray;

use super::client::{Client, Line, Target};
use super::scratch::Scratch;
use super::slowed::Slowed;
use super::tally::Tally;
use super::{Arguments, Via, Workload, failed};
use crate::output::Failure;
use crate::store_name::StoreName;

pub const HANDLER: &str = "bench";
const STALL_TIME: Duration = Duration::from_secs(30);
const LOOK_EVERY: Duration = Duration::from_millis(2);

pub struct Rig<'a> {
    pub arguments: &'a Arguments,
    pub scratch: &'a Scratch,
    pub jobs: u32,
    pub tally: Arc<Tally>,
    pub workers: Vec<Manager>,
}

/// The job's number, padded to the size of the payload.
pub fn input(job: u32, payload: usize) -> String {
    // Random, since a store may compress.
    static PADDING: OnceLock<String> = OnceLock::new();
    let padding = PADDING.get_or_init(|| Alphanumeric.sample_string(&mut rand::rng(), payload));
    let number = format!("{job} ");
    let rest = padding.get(number.len()..).unwrap_or_default();
    number + rest
}

pub fn builder(store: &StoreName, commit_delay: Duration) -> Result<Builder, Failure> {
    let builder = Manager::builder(Slowed { store: store.open()?.0, commit_delay });
    Ok(builder.retain(Duration::MAX))
}

impl<'a> Rig<'a> {
    pub fn new(arguments: &'a Arguments, scratch: &'a Scratch, jobs: u32) -> Self {
        Self { arguments, scratch, jobs, tally: Arc::new(Tally::new(jobs)), workers: Vec::new() }
    }

    /// A node that runs no jobs.
    pub async fn bystander(&self) -> Result<Manager, Failure> {
        let builder = builder(&self.scratch.store, self.arguments.commit_delay)?;
        builder.start().await.map_err(Failure::bad_input)
    }

    /// Starts the nodes, each of which counts a run and then calls `handler`.
    pub async fn start_handlers<R>(
        &mut self,
        handler: impl Fn(JobContext) -> R + Clone + Send + Sync + 'static,
    ) -> Result<(), Failure>
    where
        R: Future<Output = HandlerResult> + Send + 'static,
    {
        let tally = self.tally.clone();
        let counted = move |job: JobContext| {
            let number = job.input().split(' ').next().and_then(|number| number.parse().ok());
            tally.count(number.expect("the bench has written every input"));
            handler(job)
        };
        self.start_nodes(|builder| Ok(builder.handler(HANDLER, counted.clone()))).await
    }

    pub async fn start_nodes(
        &mut self,
        equip: impl Fn(Builder) -> Result<Builder, Failure>,
    ) -> Result<(), Failure> {
        for _ in 0..self.arguments.nodes {
            let builder = builder(&self.scratch.store, self.arguments.commit_delay)?
                .pool(Spec::DEFAULT_POOL, self.arguments.slots())
                .retain(self.arguments.retain.unwrap_or(Duration::MAX));
            self.workers.push(equip(builder)?.start().await.map_err(Failure::bad_input)?);
        }
        Ok(())
    }

    /// In another process, unless it shares an SQLite store with the nodes as their own program would.
    pub async fn client(&self) -> Result<Line, Failure> {
        let Arguments { via, workload, commit_delay, .. } = *self.arguments;
        let target = match (via, &self.scratch.store) {
            (Via::Library, StoreName::File(_)) if workload != Workload::Stop => {
                return Ok(Line::Here(Arc::new(Client::Library(self.workers[0].clone()))));
            }
            (Via::Library, store) => {
                Target::Store { name: store.absolute().map_err(failed)?, commit_delay }
            }
            (Via::Http, _) if workload == Workload::Stop => serve(self.bystander().await?)?,
            (Via::Http, _) => serve(self.workers[0].clone())?,
        };
        Line::to_new_process(&target).await
    }

    /// Waits until the store shows that every job has ended.
    pub async fn settle(&self) -> Result<(), Failure> {
        let settling = async {
            while self.first_with(Status::LIVE.into()).await?.is_some() {
                tokio::time::sleep(LOOK_EVERY).await;
            }
            Ok(())
        };
        self.unless_stalled(settling).await?
    }

    /// Waits for as long as the nodes go on committing.
    pub async fn unless_stalled<T>(&self, awaited: impl Future<Output = T>) -> Result<T, Failure> {
        let mut awaited = std::pin::pin!(awaited);
        loop {
            let before = self.commits_and_conflicts();
            match tokio::time::timeout(STALL_TIME, &mut awaited).await {
                Ok(result) => return Ok(result),
                Err(_) if self.commits_and_conflicts() == before => {
                    return Err(failed(format!("no job has moved for {STALL_TIME:?}")));
                }
                Err(_) => {}
            }
        }
    }

    /// Checks that every job ran once, and did not end otherwise than as expected. Ends the nodes.
    pub async fn conclude(&self, expected: Status) -> Result<(), Failure> {
        let is_unexpected = |status: &Status| ![expected, Status::Succeeded].contains(status);
        let unexpected = Status::VARIANTS.iter().copied().filter(is_unexpected);
        if let Some(status) = self.first_with(unexpected.collect()).await? {
            return Err(failed(format!("a job is {status}")));
        }
        for worker in &self.workers {
            worker.shutdown().await;
        }
        self.tally.check_each_ran_once().map_err(failed)
    }

    pub fn commits_and_conflicts(&self) -> (u64, u64) {
        let counts = self.workers.iter().map(Manager::vitals);
        counts.fold((0, 0), |sum, own| (sum.0 + own.commits, sum.1 + own.conflicts))
    }

    async fn first_with(&self, statuses: Vec<Status>) -> Result<Option<Status>, Failure> {
        let listing = Listing { statuses, limit: 1, ..Listing::default() };
        let page = self.workers[0].list(listing).await.map_err(failed)?;
        Ok(page.jobs.first().map(|job| job.status()))
    }
}

fn serve(manager: Manager) -> Result<Target, Failure> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).map_err(failed)?;
    let url = format!("http://{}", listener.local_addr().map_err(failed)?);
    let token = format!("{:032x}", rand::random::<u128>());
    let api = Api::new(manager, &token);
    tokio::spawn(async move { api.serve(listener, None).await });
    Ok(Target::Api { url, token })
}
