//! A node's copy of its store's objects in one namespace, kept by list and watch.
//!
//! It may lag. So it is trusted for what cannot be undone, and never for an object's absence.

use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use jobproof_model::backoff;
use jobproof_model::lifecycle::{AttemptId, JobId};
use kube::ResourceExt;
use kube::api::{Api, DynamicObject};
use kube::runtime::watcher::{self, Event};
use rustc_hash::{FxHashMap, FxHashSet};

use super::pods::Pod;
use crate::executor::News;

pub(super) const JOB_LABEL: &str = "jobproof/job";
pub(super) const ATTEMPT_LABEL: &str = "jobproof/attempt";
/// A watch is renewed this often, which is also how long a dead connection can go unnoticed.
const WATCH_SECONDS: u32 = 30;
const LAG_MAX: Duration = Duration::from_secs(2);
const PAUSE_FIRST: Duration = Duration::from_millis(50);
const PAUSE_MAX: Duration = Duration::from_secs(5);

pub(super) fn attempt_of(object: &impl ResourceExt) -> Option<AttemptId> {
    let (job, number) = (object.labels().get(JOB_LABEL)?, object.labels().get(ATTEMPT_LABEL)?);
    Some(AttemptId { job: JobId(job.parse().ok()?), number: number.parse().ok()? })
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Watched {
    Executions,
    Pods,
}

pub(super) struct Mirror {
    /// The name of the main container.
    container: &'static str,
    news: News,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    executions: FxHashMap<AttemptId, Arc<DynamicObject>>,
    /// A stop deletes the pod, so its last state is kept for as long as its execution is there.
    main_pods: FxHashMap<AttemptId, (Pod, bool)>,
    /// Why each watch is down.
    troubles: [Option<String>; 2],
}

impl Mirror {
    pub fn new(container: &'static str, news: News) -> Self {
        Self { container, news, state: Mutex::default() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("nothing panics under this lock")
    }

    pub fn execution(&self, attempt: AttemptId) -> Option<Arc<DynamicObject>> {
        self.state().executions.get(&attempt).cloned()
    }

    pub fn main_pod(&self, attempt: AttemptId) -> Option<Pod> {
        self.state().main_pods.get(&attempt).map(|(pod, _)| pod.clone())
    }

    /// For a pod that is known to be gone: gives the watch a moment to show how it ended.
    pub async fn catch_up_with(&self, attempt: AttemptId) {
        let lags = || {
            let state = self.state();
            state.main_pods.get(&attempt).is_some_and(|(pod, is_gone)| pod.is_live && !is_gone)
        };
        let deadline = Instant::now() + LAG_MAX;
        while lags() && Instant::now() < deadline {
            tokio::time::sleep(LAG_MAX / 100).await;
        }
    }

    pub fn trouble(&self) -> Option<String> {
        self.state().troubles.iter().flatten().next().cloned()
    }

    /// Never returns. After any error it lists again, since only that tells when all is well.
    pub async fn keep(
        self: Arc<Self>,
        watched: Watched,
        api: Api<DynamicObject>,
        selector: String,
    ) {
        let config = watcher::Config::default().labels(&selector).timeout(WATCH_SECONDS);
        let mut failures = 0;
        loop {
            let mut events = pin!(watcher::watcher(api.clone(), config.clone()));
            let mut listed = FxHashSet::default();
            let error = loop {
                match events.next().await {
                    Some(Ok(Event::Init)) => listed.clear(),
                    Some(Ok(Event::InitApply(object))) => {
                        listed.extend(self.put(watched, object, false))
                    }
                    Some(Ok(Event::InitDone)) => self.listed(watched, &listed),
                    Some(Ok(Event::Apply(object))) => {
                        (failures, _) = (0, self.put(watched, object, false))
                    }
                    Some(Ok(Event::Delete(object))) => _ = self.put(watched, object, true),
                    Some(Err(error)) => break error.to_string(),
                    None => break "it ended".to_owned(),
                }
            };
            self.state().troubles[watched as usize] =
                Some(format!("the watch is down: {error:.500}"));
            tokio::time::sleep(backoff(PAUSE_FIRST, failures, PAUSE_MAX)).await;
            failures += 1;
        }
    }

    /// Returns the attempt, if the object is one that is kept.
    fn put(&self, watched: Watched, mut object: DynamicObject, is_gone: bool) -> Option<AttemptId> {
        let attempt = attempt_of(&object)?;
        let mut state = self.state();
        match watched {
            Watched::Executions if is_gone => drop(state.executions.remove(&attempt)),
            Watched::Executions => {
                object.metadata.managed_fields = None;
                if let Some(spec) = object.data["spec"].as_object_mut() {
                    spec.retain(|_, field| !field.is_object());
                }
                state.executions.insert(attempt, Arc::new(object));
            }
            Watched::Pods => {
                let pod = Pod::of(&object, self.container);
                if !pod.is_main {
                    return is_gone.then(|| (self.news)(attempt)).and(None);
                }
                let known =
                    state.main_pods.get(&attempt).and_then(|(known, _)| known.trouble.as_ref());
                if let Some(why) =
                    pod.trouble.as_ref().filter(|&why| pod.is_live && known != Some(why))
                {
                    tracing::warn!(job = %attempt.job, pod = pod.name, %why, "the pod is waiting");
                }
                state.main_pods.insert(attempt, (pod, is_gone));
            }
        }
        if state.main_pods.get(&attempt).is_some_and(|&(_, is_gone)| is_gone)
            && !state.executions.contains_key(&attempt)
        {
            state.main_pods.remove(&attempt);
        }
        (self.news)(attempt);
        Some(attempt)
    }

    /// What a list leaves out was deleted while the watch was down.
    fn listed(&self, watched: Watched, listed: &FxHashSet<AttemptId>) {
        let State { executions, main_pods, troubles } = &mut *self.state();
        match watched {
            Watched::Executions => executions.retain(|attempt, _| listed.contains(attempt)),
            Watched::Pods => main_pods
                .iter_mut()
                .for_each(|(attempt, (_, is_gone))| *is_gone = !listed.contains(attempt)),
        }
        main_pods.retain(|attempt, (_, is_gone)| !*is_gone || executions.contains_key(attempt));
        troubles[watched as usize] = None;
    }
}
