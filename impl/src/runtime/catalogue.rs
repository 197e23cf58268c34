//! What a [`Manager`] can look up beside a job: listings, logs, nodes and templates.

use std::collections::BTreeMap;

use futures_util::future::try_join_all;
use jobproof_model::lifecycle::{
    Attempt, AttemptId, Job, Name, NodeId, Refusal, Spec, Timestamp, check_name,
};
use jobproof_model::protocol::{Reply, StoreCall, Which};

use super::Manager;
use crate::Error;
use crate::definition::Definition;
use crate::link::ask;
use crate::log::Chunk;
use crate::node::Offer;
use crate::store::{Listing, Page, Request, StoreError, TemplateChange, TemplateRefusal};

/// One incarnation of a node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeInfo {
    /// New at every start of the node.
    pub id: NodeId,
    /// The same for every incarnation of the node.
    pub name: Name,
    /// Whether it still counted as live at the latest heartbeat of any node.
    pub is_live: bool,
    /// Its last heartbeat, by the store's clock.
    pub seen_at: Timestamp,
    /// Its executors and pools, as of that heartbeat.
    pub offer: Offer,
}

/// Part of an attempt's log.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LogRead {
    /// In order. There is a gap wherever output was dropped to keep the log within its size.
    pub chunks: Vec<Chunk>,
    /// The attempt has ended, and the log has nothing more.
    pub is_complete: bool,
}

impl Manager {
    /// One page of the jobs that have no parent, newest first.
    pub async fn list(&self, listing: Listing) -> Result<Page, Error> {
        Ok(ask!(self.link(), Request::List(listing), Page))
    }

    /// Refused with `NoSuchJob` if no job on record has this key.
    pub async fn job_with_key(&self, key: &str) -> Result<Job, Error> {
        Ok(self
            .read(StoreCall::ReadKeys(vec![key.into()]))
            .await?
            .pop()
            .ok_or(Refusal::NoSuchJob)?)
    }

    /// The steps and partitions that a batch job has so far, or the jobs of an application, in order.
    pub async fn children(&self, parent: &Job) -> Result<Vec<Job>, Error> {
        self.some_children(parent, 0, u32::MAX).await
    }

    /// Of each step from this one on, the `limit` children that most need attention.
    pub async fn some_children(
        &self,
        parent: &Job,
        from_step: u32,
        limit: u32,
    ) -> Result<Vec<Job>, Error> {
        let reached =
            parent.attempts.iter().filter_map(Attempt::cursor).map(|cursor| cursor.step + 1).max();
        let reached = reached.or(parent.spec.is_application.then_some(1));
        let of_step = |step| {
            self.read(StoreCall::Children { parent: parent.id, which: Which::Step(step), limit })
        };
        let mut children: Vec<Job> = try_join_all((from_step..reached.unwrap_or(0)).map(of_step))
            .await?
            .into_iter()
            .flatten()
            .collect();
        children.sort_by_key(|child| (child.spec.place, child.id));
        Ok(children)
    }

    pub(super) async fn read(&self, call: StoreCall) -> Result<Vec<Job>, Error> {
        match ask!(self.link(), Request::Call(call), Reply) {
            Reply::Jobs(jobs) => Ok(jobs),
            other => unreachable!("a read of jobs was answered with {other:?}"),
        }
    }

    /// What is stored of the attempt's log after offset `from`, up to about [`Chunk::BYTES_MAX`].
    pub async fn log(&self, attempt: AttemptId, from: u64) -> Result<LogRead, Error> {
        // Read first, since the log is whole before the attempt ends.
        let job = self.job(attempt.job).await?;
        let has_ended = job.attempt(attempt.number).ok_or(Refusal::NoSuchAttempt)?.end.is_some();
        let chunks = ask!(self.link(), Request::ReadLog { attempt, from }, Log);
        let bytes: usize = chunks.iter().map(|chunk| chunk.as_bytes().len()).sum();
        Ok(LogRead { chunks, is_complete: has_ended && bytes < Chunk::BYTES_MAX })
    }

    /// Waits until the log has something after `from`, or is complete.
    pub async fn wait_for_log(&self, attempt: AttemptId, from: u64) -> Result<LogRead, Error> {
        let has_news = |read: &LogRead| read.is_complete || !read.chunks.is_empty();
        self.link().watch(attempt.job, || self.log(attempt, from), has_news).await
    }

    /// Every incarnation that has sent a heartbeat within the retention time.
    pub async fn nodes(&self) -> Result<Vec<NodeInfo>, Error> {
        let records = ask!(self.link(), Request::Nodes, Nodes);
        // The latest heartbeat stands in for the store's clock.
        let now = records.iter().map(|node| node.seen_at).max().unwrap_or_default();
        let nodes = records.into_iter().map(|node| NodeInfo {
            id: node.id,
            is_live: node.live_until > now,
            seen_at: node.seen_at,
            offer: Offer::of(&node),
            name: node.name,
        });
        Ok(nodes.collect())
    }

    /// The key, if any, and the spec that a definition gives, with its template laid under it.
    pub async fn resolve(&self, definition: Definition) -> Result<(Option<Name>, Spec), Error> {
        Ok(self.complete(definition).await?.resolve()?)
    }

    /// The same, for a schedule to run.
    pub async fn resolve_for_schedule(&self, definition: Definition) -> Result<Spec, Error> {
        Ok(self.complete(definition).await?.resolve_for_schedule()?)
    }

    /// A job with an `input` and no pool goes to the pool that is named after its kind, if any
    /// node has one.
    async fn complete(&self, mut definition: Definition) -> Result<Definition, Error> {
        if let Some(name) = &definition.template {
            let template = self.template(name).await?;
            definition = definition.over(template);
        }
        if let Definition { input: Some(_), executor: Some(kind), pool: pool @ None, .. } =
            &mut definition
        {
            let has_pool =
                self.nodes().await?.iter().any(|node| node.offer.pools.contains_key(kind.as_str()));
            *pool = has_pool.then(|| kind.clone());
        }
        Ok(definition)
    }

    /// As it was stored, with nothing hidden. An unknown name is refused.
    pub async fn template(&self, name: &str) -> Result<Definition, Error> {
        let mut found = self.read_templates(Some(name.into())).await?;
        Ok(found.pop_first().ok_or(TemplateRefusal::Unknown)?.1)
    }

    /// All of them, by name, with nothing hidden.
    pub async fn templates(&self) -> Result<BTreeMap<Name, Definition>, Error> {
        self.read_templates(None).await
    }

    /// Adding the same template again changes nothing.
    pub async fn add_template(&self, name: &str, template: &Definition) -> Result<(), Error> {
        self.change_template(name, TemplateChange::Add(text_of(template)?)).await
    }

    /// Jobs that were made from the template keep what they were given.
    pub async fn update_template(&self, name: &str, template: &Definition) -> Result<(), Error> {
        self.change_template(name, TemplateChange::Update(text_of(template)?)).await
    }

    /// Refused while a job that was made from the template has not ended.
    pub async fn drop_template(&self, name: &str) -> Result<(), Error> {
        self.change_template(name, TemplateChange::Drop).await
    }

    async fn change_template(&self, name: &str, change: TemplateChange) -> Result<(), Error> {
        check_name("template", name)?;
        Ok(ask!(self.link(), Request::ChangeTemplate(name.into(), change), TemplateChanged)?)
    }

    async fn read_templates(
        &self,
        name: Option<Name>,
    ) -> Result<BTreeMap<Name, Definition>, Error> {
        let parse = |(name, text): (Name, String)| match serde_json::from_str(&text) {
            Ok(template) => Ok((name, template)),
            Err(_) => Err(StoreError::Failed(format!("the template {name} cannot be read")).into()),
        };
        ask!(self.link(), Request::Templates(name), Templates).into_iter().map(parse).collect()
    }
}

fn text_of(template: &Definition) -> Result<String, Error> {
    template.check_as_template()?;
    Ok(serde_json::to_string(template).expect("a definition is plain data"))
}
