//! One suite that every store passes.

mod catalogue;
mod races;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

pub use catalogue::*;
use jobproof_manager::store::{Clock, Heartbeat, Request, Response, Scan, Share, Store};
use jobproof_model::lifecycle::{
    AttemptId, Checkpoint, Handle, Job, JobId, Launch, NodeId, Site, Spec, Target, Timestamp,
    Version,
};
use jobproof_model::protocol::{Agenda, Commit, Guard, Lane, Now, Reply, StoreCall, Write, moves};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
pub use races::*;

pub trait Maker {
    /// An empty store that reads this clock.
    fn with_clock(&self, clock: Clock) -> Box<dyn Store>;
    /// Two connections to one empty store.
    fn pair(&self) -> [Box<dyn Store>; 2];
}

/// A test for each case, in a module that has these cases in scope as `cases`.
macro_rules! suite {
    ($maker:expr) => {
        cases::suite!($maker;
    random_batches_give_the_answers_of_a_plain_map,
    heartbeat_runs_out_by_the_stores_clock,
    outage_of_the_store_silences_nobody,
    new_incarnation_silences_the_last,
    two_connections_never_both_win_a_version,
    batches_that_update_the_same_jobs_in_opposite_orders_each_get_an_answer,
    backlog_counts_what_is_due_in_each_queue,
    hint_tells_of_another_connections_write,
    first_identity_stands,
    fire_is_applied_whole_or_not_at_all,
    skips_are_kept_for_their_time,
    children_come_by_rank_and_go_with_their_parent,
    listing_pages_through_the_chosen_jobs_newest_first,
    log_takes_each_chunk_once_keeps_its_end_and_goes_with_its_job,
    template_with_a_live_job_cannot_be_dropped,
    guarded_write_never_lands_after_the_stop_that_bars_it,
    names_that_no_record_can_have_find_nothing,
        );
    };
    ($maker:expr; $($case:ident,)*) => {
        $(#[test] fn $case() { cases::$case(&$maker) })*
    };
}
pub(crate) use suite;

const NOW: Timestamp = Timestamp(2);

fn job(key: u8, pool: bool, due: i64, is_launched: bool) -> Job {
    let spec = Spec {
        pool: if pool { "a" } else { "b" }.into(),
        ..Spec::new("e", "naïve \"text\"\0'; --")
    };
    let now = Now { wall: Timestamp(0), store: Timestamp(due) };
    let mut job = moves::new_job(format!("k{key}").into(), Arc::new(spec), now);
    let target = Target::Handle(Handle("h".into()));
    let launch = Launch {
        node: NodeId(u64::MAX),
        at: now.wall,
        site: Site::Node,
        target,
        seen_running: false,
        timing: Default::default(),
    };
    job.attempts[0].launch = is_launched.then_some(launch);
    job
}

fn one(store: &mut dyn Store, request: Request) -> Response {
    store.execute(vec![request]).unwrap().responses.remove(0)
}

fn call(store: &mut dyn Store, call: StoreCall) -> Reply {
    match one(store, Request::Call(call)) {
        Response::Reply(reply) => reply,
        other => panic!("a call was answered with {other:?}"),
    }
}

fn write(store: &mut dyn Store, write: Write) -> Reply {
    call(store, StoreCall::Commit(write.into()))
}

/// Ids are named by the order of their insertion, since a store may leave gaps between them.
#[derive(Clone, Debug)]
enum Operation {
    Read(usize),
    /// For each of a few records: what to do, its version, and its new content.
    Commit(BTreeMap<usize, (u8, u64, Job)>),
    Lane {
        pool: bool,
        age: u64,
        after: Option<(i64, usize)>,
        share: (u32, u32),
        limit: u32,
    },
    Watched {
        after: usize,
        limit: u32,
    },
}

fn operation() -> impl Strategy<Value = Operation> {
    let content = (0..4u8, any::<bool>(), 0..4i64, any::<bool>())
        .prop_map(|(key, pool, due, launched)| job(key, pool, due, launched));
    let lane = (
        any::<bool>(),
        0..2u64,
        proptest::option::of((0..4i64, 0..6usize)),
        (0..2u32, 1..3u32),
        1..4u32,
    );
    prop_oneof![
        1 => (0..6usize).prop_map(Operation::Read),
        4 => proptest::collection::btree_map(0..6usize, (0..7u8, 0..2u64, content), 1..3).prop_map(Operation::Commit),
        2 => lane.prop_map(|(pool, age, after, share, limit)| Operation::Lane { pool, age, after, share, limit }),
        1 => (0..6usize, 1..4u32).prop_map(|(after, limit)| Operation::Watched { after, limit }),
    ]
}

#[derive(Default)]
struct PlainMap {
    jobs: BTreeMap<JobId, Job>,
    ids: Vec<JobId>,
}

impl PlainMap {
    fn id(&self, index: usize) -> JobId {
        self.ids.get(index).copied().unwrap_or(JobId(1000 + index as u64))
    }

    fn request(&self, operation: Operation) -> Request {
        match operation {
            Operation::Read(index) => Request::Call(StoreCall::Read(self.id(index))),
            Operation::Commit(parts) => {
                let mut commit = Commit::default();
                for (index, (what, version, content)) in parts {
                    let (id, version) = (self.id(index), Version(version));
                    let old = self.jobs.get(&id).unwrap_or(&content).clone();
                    match what {
                        0 => {
                            commit.guard = Some(Guard::Open(AttemptId {
                                job: id,
                                number: version.0 as u32 + 1,
                            }))
                        }
                        6 => commit.writes.push(Write::Checkpoint(
                            id,
                            Checkpoint {
                                attempt: 1,
                                number: version.0 + 1,
                                value: Some(content.key.into()),
                                counts: None,
                            },
                        )),
                        1 => commit.writes.push(Write::Delete(id, version)),
                        2 | 3 => commit.writes.push(Write::Update(Job {
                            id,
                            version,
                            attempts: content.attempts,
                            ..old
                        })),
                        _ => commit.writes.push(Write::Insert(Job {
                            key: format!("{}-{index}", content.key).into(),
                            ..content
                        })),
                    }
                }
                Request::Call(StoreCall::Commit(commit))
            }
            Operation::Lane { pool, age, after, share: (index, of), limit } => {
                Request::Scan(Scan::Lane {
                    lane: Lane::queued("e", if pool { "a" } else { "b" }),
                    age: Duration::from_micros(age),
                    after: after.map(|(due, index)| (Timestamp(due), self.id(index))),
                    share: Share { index: index % of, of },
                    limit,
                })
            }
            Operation::Watched { after, limit } => {
                Request::Scan(Scan::Watched { after: self.id(after), limit })
            }
        }
    }

    fn expect(&mut self, request: Request, got: &Response) -> Response {
        match request {
            Request::Call(StoreCall::Read(id)) => {
                Response::Reply(Reply::Record(self.jobs.get(&id).cloned()))
            }
            Request::Call(StoreCall::Commit(commit)) => Response::Reply(self.commit(commit, got)),
            Request::Scan(Scan::Lane { lane, age, after, share, limit }) => {
                let place = |job: &Job| {
                    Agenda::of(job)
                        .lane
                        .filter(|(own, _)| *own == lane)
                        .map(|(_, due)| (due, job.id))
                };
                let is_wanted = |(due, id): (Timestamp, JobId)| {
                    due <= NOW - age
                        && Some((due, id)) > after
                        && id.0 % u64::from(share.of) == u64::from(share.index)
                };
                let mut jobs: Vec<Job> = self
                    .jobs
                    .values()
                    .filter(|job| place(job).is_some_and(is_wanted))
                    .cloned()
                    .collect();
                jobs.sort_by_key(place);
                jobs.truncate(limit as usize);
                Response::Jobs(jobs)
            }
            Request::Scan(Scan::Watched { after, limit }) => {
                let jobs =
                    self.jobs.values().filter(|job| job.id > after && Agenda::of(job).watched);
                Response::Jobs(jobs.take(limit as usize).cloned().collect())
            }
            other => unreachable!("{other:?} is not generated"),
        }
    }

    fn commit(&mut self, commit: Commit, got: &Response) -> Reply {
        let moved = |id, version| {
            Some(self.jobs.get(&id).cloned())
                .filter(|job| job.as_ref().is_none_or(|job| job.version != version))
        };
        if let Some(guard) = commit.guard
            && !guard.holds(self.jobs.get(&guard.attempt().job))
        {
            return Reply::Barred(self.jobs.get(&guard.attempt().job).cloned());
        }
        let obstacles = commit.writes.iter().map(|write| match write {
            Write::Checkpoint(id, next) => Some(self.jobs.get(id).cloned()).filter(|job| {
                job.as_ref().is_none_or(|job| {
                    job.checkpoints.last().map_or(0, |last| last.number) + 1 != next.number
                })
            }),
            Write::Insert(new) => {
                self.jobs.values().find(|job| job.key == new.key).cloned().map(Some)
            }
            Write::Update(new) => moved(new.id, new.version),
            Write::Delete(id, version) => moved(*id, *version),
            other => unreachable!("{other:?} is not generated"),
        });
        if let Some(obstacle) = obstacles.flatten().next() {
            return Reply::Conflict(obstacle);
        }
        let Response::Reply(Reply::Committed(given)) = got else {
            panic!("a valid commit got {got:?}")
        };
        let first_new = self.ids.len();
        for write in commit.writes {
            match write {
                Write::Insert(job) => {
                    let id = given[self.ids.len() - first_new];
                    assert!(self.ids.last().is_none_or(|&last| last < id), "id {id} is not new");
                    self.ids.push(id);
                    self.jobs.insert(id, Job { id, ..job })
                }
                Write::Update(job) => {
                    let checkpoints = self.jobs[&job.id].checkpoints.clone();
                    self.jobs.insert(
                        job.id,
                        Job { version: Version(job.version.0 + 1), checkpoints, ..job },
                    )
                }
                Write::Checkpoint(id, next) => {
                    self.jobs.insert(id, Job { checkpoints: vec![next], ..self.jobs[&id].clone() })
                }
                Write::Delete(id, _) => self.jobs.remove(&id),
                other => unreachable!("{other:?} is not generated"),
            };
        }
        Reply::Committed(self.ids[first_new..].to_vec())
    }
}

pub fn random_batches_give_the_answers_of_a_plain_map(maker: &dyn Maker) {
    let batches = proptest::collection::vec(proptest::collection::vec(operation(), 1..5), 1..30);
    let config = Config {
        cases: 300,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    };
    let test = |batches: Vec<Vec<Operation>>| {
        let (mut store, mut map) = (maker.with_clock(Arc::new(|| NOW)), PlainMap::default());
        for batch in batches {
            let requests: Vec<Request> =
                batch.into_iter().map(|operation| map.request(operation)).collect();
            let executed = store.execute(requests.clone()).unwrap();
            prop_assert_eq!((executed.now, executed.responses.len()), (NOW, requests.len()));
            for (request, got) in requests.into_iter().zip(&executed.responses) {
                prop_assert_eq!(got, &map.expect(request, got));
            }
        }
        Ok(())
    };
    TestRunner::new(config).run(&batches, test).unwrap();
}

fn beat(store: &mut dyn Store, node: u64, name: &str) -> Vec<u64> {
    let live_for = Duration::from_micros(10);
    let heartbeat = Heartbeat {
        node: NodeId(node),
        name: name.into(),
        about: "{}".into(),
        live_for,
        forget_after: Duration::MAX,
    };
    let Response::Nodes(live) = one(store, Request::Heartbeat(heartbeat)) else {
        panic!("no nodes")
    };
    live.iter().map(|node| node.id.0).collect()
}

fn is_silent(store: &mut dyn Store, node: u64) -> bool {
    call(store, StoreCall::IsSilent(NodeId(node))) == Reply::Silent(true)
}

fn with_time(maker: &dyn Maker) -> (Box<dyn Store>, impl Fn(i64)) {
    let time = Arc::new(AtomicI64::new(0));
    let reading = time.clone();
    let store = maker.with_clock(Arc::new(move || Timestamp(reading.load(Ordering::Relaxed))));
    (store, move |now| time.store(now, Ordering::Relaxed))
}

pub fn heartbeat_runs_out_by_the_stores_clock(maker: &dyn Maker) {
    let (mut store, set_time) = with_time(maker);
    let store = &mut *store;
    assert!(is_silent(store, 7));
    assert_eq!(beat(store, u64::MAX, "a"), [u64::MAX]);
    for time in [5, 9] {
        set_time(time);
        assert_eq!(beat(store, 7, "b"), [7, u64::MAX]);
    }
    set_time(10);
    assert_eq!(beat(store, 7, "b"), [7]);
    assert_eq!([is_silent(store, u64::MAX), is_silent(store, 7)], [true, false]);
}

pub fn outage_of_the_store_silences_nobody(maker: &dyn Maker) {
    let (mut store, set_time) = with_time(maker);
    let store = &mut *store;
    beat(store, 1, "a");
    set_time(1000);
    assert!(!is_silent(store, 1));
    assert_eq!(beat(store, 2, "b"), [1, 2]);
    set_time(1005);
    assert_eq!(beat(store, 2, "b"), [2]);
}

pub fn new_incarnation_silences_the_last(maker: &dyn Maker) {
    let store = &mut *maker.with_clock(Arc::new(|| NOW));
    beat(store, 1, "a");
    beat(store, 2, "b");
    assert_eq!(beat(store, 3, "a"), [2, 3]);
    assert!(is_silent(store, 1));
    beat(store, 1, "a");
    assert!(!is_silent(store, 3));
}
