//! Shows jobs to people, which takes knowing the nodes: their names, and what the live ones offer.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use jobproof_model::lifecycle::{
    Attempt, AttemptId, Job, NodeId, Plan, Reason, Schedule, Site, Spec, Status, Timestamp,
};

use super::timeline;
use super::wire::{AttemptView, Cause, JobView, NodeView, StepView};
use crate::command::Command;
use crate::{NodeInfo, Offer};

const FRESH_FOR: Duration = Duration::from_secs(1);

/// The nodes, as of a moment ago.
pub(super) struct Directory {
    read_at: Instant,
    nodes: HashMap<NodeId, NodeInfo>,
    live: Vec<Offer>,
}

impl Directory {
    pub fn new(nodes: Vec<NodeInfo>) -> Self {
        let live =
            nodes.iter().filter(|node| node.is_live).map(|node| node.offer.clone()).collect();
        let nodes = nodes.into_iter().map(|node| (node.id, node)).collect();
        Self { read_at: Instant::now(), nodes, live }
    }

    /// A node that it lacks may just have started.
    pub fn will_do_for(&self, jobs: &[Job]) -> bool {
        let launches =
            jobs.iter().flat_map(|job| &job.attempts).flat_map(|attempt| &attempt.launch);
        self.read_at.elapsed() < FRESH_FOR
            && launches.into_iter().all(|launch| self.nodes.contains_key(&launch.node))
            && jobs.iter().all(|job| self.hindrance(job).is_none())
    }

    pub fn name(&self, node: NodeId) -> String {
        self.nodes.get(&node).map_or_else(|| node.to_string(), |node| node.name.to_string())
    }

    pub fn seen_at(&self, node: NodeId) -> Option<Timestamp> {
        self.nodes.get(&node).map(|node| node.seen_at)
    }

    /// The latest incarnation of each.
    pub fn node_views(&self) -> Vec<NodeView> {
        let mut nodes = Vec::from_iter(self.nodes.values());
        nodes.sort_by_key(|node| (node.is_live, node.seen_at));
        let by_name: BTreeMap<_, _> = nodes.into_iter().map(|node| (&node.name, node)).collect();
        let view = |node: &NodeInfo| NodeView {
            name: node.name.to_string(),
            id: node.id.to_string(),
            live: node.is_live,
            seen_at: node.seen_at.to_jiff(),
            clock_skew_ms: node.offer.clock_skew_ms,
            address: node.offer.address.clone(),
            pools: node
                .offer
                .pools
                .iter()
                .map(|(pool, &slots)| (pool.to_string(), slots))
                .collect(),
            executors: node.offer.executors.keys().map(ToString::to_string).collect(),
        };
        by_name.into_values().map(view).collect()
    }

    pub fn view_under(&self, child: &Job, parent: &Job) -> JobView {
        let mut view = JobView { status: child.status_under(Some(parent)), ..self.view(child) };
        if let Some(latest) = view.attempts.last_mut().filter(|_| !view.status.has_ended()) {
            latest.status = view.status;
        }
        view
    }

    pub fn view(&self, job: &Job) -> JobView {
        let (spec, command) = (&*job.spec, Command::of(&job.spec).ok());
        let view = |(id, attempt)| self.attempt_view(job, id, attempt, command.as_ref());
        let attempts: Vec<AttemptView> = job.numbered().map(view).collect();
        let latest = &attempts[attempts.len() - 1];
        JobView {
            id: job.id,
            version: job.version.0,
            parent: spec.place.map(|place| place.parent),
            partition: spec
                .place
                .and_then(|place| place.partition)
                .map(|partition| partition.index),
            name: spec.name.as_deref().map(Into::into),
            key: job.key.to_string(),
            status: job.status(),
            reason: latest.reason.clone().or_else(|| self.obstacle(job)),
            exit_code: latest.exit_code,
            queued_at: attempts[0].queued_at,
            started_at: latest.started_at,
            finished_at: latest.finished_at,
            clean: job.is_clean(),
            executor: spec.executor.to_string(),
            pool: spec.pool.to_string(),
            schedule: Schedule::name_in(spec).map(Into::into),
            state: job.state().and_then(|state| serde_json::from_str(state).ok()),
            scheduled_at: spec.values.get(Plan::VALUES[0]).and_then(|at| at.parse().ok()),
            template: spec.template().map(Into::into),
            env: command.into_iter().flat_map(|command| command.env.into_keys()).collect(),
            retries: spec.retries,
            retry_lost: spec.retry_lost,
            backoff: spec.backoff,
            timeout: spec.timeout,
            grace: spec.grace,
            restartable: spec.restartable,
            application: spec.is_application,
            checkpoint: job.checkpoints.last().and_then(|last| last.value.clone()),
            steps: spec
                .steps
                .iter()
                .flatten()
                .map(|step| StepView { name: step.name.to_string(), partitions: step.partitions })
                .collect(),
            timeline: timeline::of(job, self),
            attempts,
            children: Vec::new(),
        }
    }

    fn attempt_view(
        &self,
        job: &Job,
        id: AttemptId,
        attempt: &Attempt,
        command: Option<&Command>,
    ) -> AttemptView {
        let reason = attempt.end.as_ref().and_then(|end| end.reason.as_ref());
        let is_repeated = job.attempt(id.number + 1).is_some_and(|next| next.overlay.is_empty());
        let ran =
            command.filter(|_| !is_repeated).and_then(|c| c.filled(&job.values(id.number)).ok());
        AttemptView {
            number: id.number,
            parent_attempt: attempt.under,
            checkpoints: job.checkpoint_of(id.number).map_or(0, |last| last.number),
            counts: job.checkpoint_of(id.number).and_then(|last| last.counts),
            origin: attempt.origin,
            status: attempt.status(),
            reason: reason.map(ToString::to_string),
            exit_code: attempt.end.as_ref().and_then(|end| end.exit_code),
            timed_out: reason.is_some_and(Reason::is_timeout),
            queued_at: attempt.times.queued_at.to_jiff(),
            started_at: attempt.times.started_at.map(Timestamp::to_jiff),
            finished_at: attempt.times.finished_at.map(Timestamp::to_jiff),
            timing: attempt.launch.as_ref().map(|launch| launch.timing),
            node: attempt.launch.as_ref().map(|launch| self.name(launch.node)),
            handle: attempt.handle().map(|handle| handle.0.to_string()),
            clean: attempt.clean,
            cwd: ran.as_ref().and_then(Command::folder).map(|cwd| cwd.display().to_string()),
            command: ran.map(|ran| ran.command),
        }
    }

    /// Why no live node can take the job further.
    pub fn hindrance(&self, job: &Job) -> Option<Cause> {
        let executor = &job.spec.executor;
        let mut sites = self.live.iter().filter_map(|offer| offer.executors.get(executor));
        match &job.latest().launch {
            _ if job.latest().end.is_some() || job.spec.steps.is_some() => None,
            Some(launch) => {
                let is_reached = match launch.site {
                    Site::Node => self.nodes.get(&launch.node).is_none_or(|node| node.is_live),
                    _ => sites.any(|site| *site == launch.site),
                };
                (!is_reached).then_some(Cause::HostUnreachable)
            }
            None if sites.next().is_none() => Some(Cause::NoExecutor),
            None => (job.status() == Status::Queued
                && self.slots_for(executor, &job.spec.pool) == 0)
                .then_some(Cause::NoPool),
        }
    }

    /// Those of the live nodes that could run such a job.
    pub fn slots_for(&self, executor: &str, pool: &str) -> u64 {
        self.live.iter().map(|offer| u64::from(offer.slots_for(executor, pool))).sum()
    }

    fn obstacle(&self, job: &Job) -> Option<String> {
        let Spec { executor, pool, .. } = &*job.spec;
        Some(match (self.hindrance(job)?, &job.latest().launch) {
            (_, Some(launch)) => format!(
                "its host is unreachable, so this status may be stale; start node {} again, or force a stop",
                self.name(launch.node)
            ),
            (Cause::NoExecutor, None) => format!("no live node has the executor {executor}"),
            (_, None) => format!("no live node with its executor has slots in the pool {pool}"),
        })
    }
}
