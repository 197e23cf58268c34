//! With no faults, real nodes give the answers of the reference lifecycle.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::Duration;

use jobproof_manager::node::{Config, Node, Output, Time};
use jobproof_manager::store::{Request, Response, SqliteStore, Store};
use jobproof_model::lifecycle::{
    AttemptId, ExecutorKind, Job, JobId, NodeId, Outcome, Reference, Refusal, Spec, Status,
    Timestamp,
};
use jobproof_model::protocol::{Answer, Jobproof, Reply, StoreCall, Task};
use jobproof_sim::scenario::Policy;
use jobproof_sim::scene::{Log, Manner, Scene, State, profile};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use strum::VariantArray;

const HOUR: Duration = Duration::from_hours(1);
const RETAIN: Duration = Duration::from_hours(1000);
const UNSERVED_POOL: &str = "nowhere";

#[derive(Clone, Debug)]
enum Operation {
    Submit {
        retries: u32,
        retry_lost: bool,
        has_timeout: bool,
        is_served: bool,
        restartable: bool,
    },
    Stop {
        force: bool,
    },
    Restart {
        back: u32,
    },
    Abandon,
    /// `None`: the execution vanishes.
    Finish(Option<Outcome>),
    RestartNode,
    PassTimeouts,
    PassRetention,
}

/// Two real nodes on real SQLite, run until they have nothing left to do.
struct Cluster {
    kind: ExecutorKind,
    store: SqliteStore,
    clock: Arc<AtomicI64>,
    nodes: Vec<Node<&'static Jobproof>>,
    incarnations: u64,
    scenes: BTreeMap<JobId, Scene>,
}

impl Cluster {
    fn new(kind: ExecutorKind) -> Self {
        let clock = Arc::new(AtomicI64::new(0));
        let reading = clock.clone();
        let store =
            SqliteStore::in_memory(Arc::new(move || Timestamp(reading.load(Relaxed)))).unwrap();
        let mut cluster = Self {
            kind,
            store,
            clock,
            nodes: Vec::new(),
            incarnations: 0,
            scenes: BTreeMap::new(),
        };
        cluster.nodes = vec![cluster.new_node(0), cluster.new_node(1)];
        cluster.pass(Duration::ZERO);
        cluster
    }

    fn new_node(&mut self, index: usize) -> Node<&'static Jobproof> {
        self.incarnations += 1;
        let second = Duration::from_secs(1);
        let config = Config {
            executors: vec![profile(self.kind)],
            retain: RETAIN,
            observe_every: second,
            patrol_every: second,
            heartbeat_every: second,
            silent_after: RETAIN * 100,
            ..Config::new(index.to_string())
        };
        Node::new(&Jobproof, NodeId(self.incarnations), config)
    }

    /// Performs the node's calls, and returns the last answer that it gave.
    fn serve(&mut self, index: usize) -> Option<Answer> {
        let (node, mut answer) = (&mut self.nodes[index], None);
        loop {
            match node.next_output() {
                Some(Output::Executor(ticket, call)) => {
                    let scene = self
                        .scenes
                        .entry(call.attempt.job)
                        .or_insert_with(|| Scene::new(self.kind));
                    node.executor_replied(
                        ticket,
                        scene.perform(node.id(), &call, Manner::default(), &mut Log::default()),
                    );
                }
                Some(Output::List(_)) => node.listed(Vec::new()),
                Some(Output::Answer(.., given)) => answer = Some(given),
                Some(_) => {}
                None => match node.next_batch() {
                    Some(batch) => {
                        node.store_replied(batch.receipt, self.store.execute(batch.requests))
                    }
                    None => return answer,
                },
            }
        }
    }

    fn pass(&mut self, time: Duration) {
        for leap in [time, Duration::ZERO, Duration::ZERO, Duration::ZERO] {
            let wall = Timestamp(self.clock.load(Relaxed)) + leap + Duration::from_secs(1);
            self.clock.store(wall.0, Relaxed);
            for index in 0..self.nodes.len() {
                self.nodes[index].set_time(Time { elapsed: wall.since(Timestamp(0)), wall });
                self.nodes[index].tick();
                self.serve(index);
            }
        }
    }

    fn ask(&mut self, index: usize, task: Task) -> Answer {
        self.nodes[index].begin(task);
        self.serve(index).expect("a request is answered")
    }

    fn read(&mut self, id: JobId) -> Option<Job> {
        match self.store.execute(vec![Request::Call(StoreCall::Read(id))]).unwrap().responses.pop()
        {
            Some(Response::Reply(Reply::Record(job))) => job,
            other => panic!("a read was answered with {other:?}"),
        }
    }

    /// Ends the job's running execution, and says whether it had one.
    fn finish(&mut self, id: JobId, outcome: Option<Outcome>) -> bool {
        let Some(scene) = self.scenes.get_mut(&id) else { return false };
        let running = scene.executions.iter().position(|execution| execution.runs());
        running
            .inspect(|&index| match outcome {
                Some(outcome) => scene.end(index, outcome, None, &mut Log::default()),
                None => scene.vanish(index, &mut Log::default()),
            })
            .is_some()
    }
}

struct Known {
    id: JobId,
    spec: Spec,
    reference: Reference,
}

fn refusal(answer: Answer) -> Result<(), Refusal> {
    match answer {
        Answer::Job(_) => Ok(()),
        Answer::Refused(refusal) => Err(refusal),
        other => panic!("a request was answered with {other:?}"),
    }
}

fn apply(
    cluster: &mut Cluster,
    jobs: &mut BTreeMap<u8, Known>,
    key: u8,
    node: usize,
    operation: Operation,
) {
    match (operation, jobs.get_mut(&key)) {
        (Operation::Submit { retries, retry_lost, has_timeout, is_served, restartable }, known) => {
            let timeout_ms = has_timeout.then_some(HOUR.as_millis() as u32);
            let mut spec = Policy { retries, retry_lost, timeout_ms, ..Policy::default() }.spec();
            spec.restartable = restartable;
            spec.pool = if is_served { spec.pool } else { UNSERVED_POOL.into() };
            match (
                cluster.ask(
                    node,
                    Task::Submit { key: key.to_string().into(), spec: Arc::new(spec.clone()) },
                ),
                known,
            ) {
                (Answer::Job(job), None) => {
                    drop(jobs.insert(
                        key,
                        Known { id: job.id, reference: Reference::submit(&spec), spec },
                    ))
                }
                (Answer::Job(job), Some(known)) => {
                    assert_eq!((job.id, &spec), (known.id, &known.spec))
                }
                (answer, known) => assert!(
                    answer == Answer::Refused(Refusal::KeyInUse)
                        && known.is_some_and(|known| known.spec != spec)
                ),
            }
        }
        (Operation::Stop { force }, Some(known)) => {
            let Answer::Stop(result, _) = cluster.ask(node, Task::Stop { job: known.id, force })
            else {
                panic!("no result")
            };
            assert_eq!(result, known.reference.stop(force));
            if force {
                cluster.pass(Duration::ZERO);
                let mut executions =
                    cluster.scenes.get(&known.id).into_iter().flat_map(|scene| &scene.executions);
                assert!(
                    executions.all(|execution| execution.state == State::Stopping),
                    "a lost attempt is still stopped"
                );
                cluster.finish(known.id, Some(Outcome::Stopped));
            }
        }
        (Operation::Restart { back }, Some(known)) => {
            let number = (known.reference.attempts().len() as u32).saturating_sub(back);
            assert_eq!(
                refusal(cluster.ask(node, Task::restart(AttemptId { job: known.id, number }))),
                known.reference.restart(number)
            );
        }
        (Operation::Abandon, Some(known)) => assert_eq!(
            refusal(cluster.ask(node, Task::Abandon(known.id))),
            known.reference.abandon()
        ),
        (Operation::Finish(outcome), Some(known)) => {
            assert_eq!(
                cluster.finish(known.id, outcome),
                matches!(known.reference.status(), Status::Running | Status::Stopping)
            );
            known.reference.finish(outcome);
        }
        (Operation::RestartNode, _) => {
            let dead = cluster.nodes[node].id();
            cluster.nodes[node] = cluster.new_node(node);
            for known in jobs.values_mut() {
                if cluster
                    .scenes
                    .get(&known.id)
                    .is_some_and(|scene| scene.executions.iter().any(|e| e.host == Some(dead)))
                {
                    cluster.finish(known.id, None);
                    known.reference.finish(None);
                }
            }
        }
        (operation @ (Operation::PassTimeouts | Operation::PassRetention), _) => {
            let expires = matches!(operation, Operation::PassRetention);
            cluster.pass(if expires { RETAIN } else { HOUR });
            jobs.values_mut()
                .filter(|known| known.spec.timeout.is_some())
                .for_each(|known| known.reference.time_out());
            for (_, known) in
                jobs.extract_if(.., |_, known| expires && known.reference.status().has_ended())
            {
                assert_eq!(cluster.read(known.id), None);
            }
        }
        (_, None) => assert_eq!(
            refusal(cluster.ask(node, Task::Abandon(JobId(999)))),
            Err(Refusal::NoSuchJob)
        ),
    }
}

fn operation() -> impl Strategy<Value = Operation> {
    let outcomes =
        vec![Some(Outcome::Succeeded), Some(Outcome::Failed), Some(Outcome::Stopped), None];
    let submit = (
        0..3u32,
        any::<bool>(),
        any::<bool>(),
        proptest::bool::weighted(0.85),
        proptest::bool::weighted(0.9),
    );
    prop_oneof![
        4 => submit.prop_map(|(retries, retry_lost, has_timeout, is_served, restartable)| Operation::Submit { retries, retry_lost, has_timeout, is_served, restartable }),
        4 => proptest::bool::weighted(0.2).prop_map(|force| Operation::Stop { force }),
        4 => proptest::sample::select(vec![0, 0, 0, 1]).prop_map(|back| Operation::Restart { back }),
        1 => Just(Operation::Abandon),
        8 => proptest::sample::select(outcomes).prop_map(Operation::Finish),
        1 => Just(Operation::RestartNode),
        2 => Just(Operation::PassTimeouts),
        1 => Just(Operation::PassRetention),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 400, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn nodes_follow_the_reference_lifecycle(
        kind in proptest::sample::select(ExecutorKind::VARIANTS),
        operations in proptest::collection::vec((0..2u8, 0..2usize, operation()), 1..50),
    ) {
        let (mut cluster, mut jobs) = (Cluster::new(kind), BTreeMap::new());
        for (key, node, operation) in operations {
            apply(&mut cluster, &mut jobs, key, node, operation);
            cluster.pass(Duration::ZERO);
            for Known { id, spec, reference } in jobs.values_mut() {
                if spec.pool != UNSERVED_POOL {
                    reference.launch();
                }
                let job = cluster.read(*id).expect("the job is on record");
                let attempts: Vec<Status> = job.attempts.iter().map(|attempt| attempt.status()).collect();
                prop_assert_eq!((job.status(), attempts), (reference.status(), reference.attempts()));
                prop_assert_eq!(job.is_clean(), reference.status().has_ended());
            }
        }
    }
}
