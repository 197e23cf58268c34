//! A schedule gives each instant the fate that the manual gives it, worked out here with plain lists.

use std::assert_matches;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use jobproof_manager::store::{MemoryStore, Request, Response, Store};
use jobproof_model::lifecycle::{
    Job, JobId, Missed, NodeId, Overlap, Plan, Refusal, Rule, SkipReason, Spec, Timestamp, When,
    WriteId,
};
use jobproof_model::protocol::{
    Answer, Call, Edit, Jobproof, Machine, Now, Reply, Rest, Step, StoreCall, Task,
};
use jobproof_sim::scene::instant_of;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use strum::VariantArray;

const MINUTE: i64 = 60_000;

#[derive(Clone, Debug)]
enum Operation {
    /// Nodes look at each of this many instants as it comes.
    Pass(usize),
    /// No node looks until this many milliseconds after the last of these instants.
    Outage(usize, i64),
    EndJobs,
    Pause(usize),
    /// Instants pass unseen, and then the interval is changed.
    Retime(usize),
    /// Only the job is changed.
    Rename,
    Backfill,
}

/// Instants are in milliseconds. `None` for one that gets a job.
type Fates = BTreeMap<i64, Option<SkipReason>>;

struct Trial {
    store: MemoryStore,
    plan: Plan,
    writes: u64,
    now: i64,
    every: i64,
    owed: VecDeque<i64>,
    is_busy: bool,
    fates: Fates,
}

impl Trial {
    fn ask(&mut self, request: Request) -> Response {
        self.store.execute(vec![request]).unwrap().responses.remove(0)
    }

    fn run(&mut self, task: Task) -> Answer {
        let (now, place) = (
            Now { store: Timestamp::from_millis(self.now), ..Now::default() },
            (NodeId(1), &[][..]),
        );
        self.writes += 1;
        let mut step = Machine::begin(&Jobproof, task, WriteId(self.writes), place, now);
        for _ in 0..10 {
            let machine = match step {
                Step::Waiting(machine) => machine,
                Step::Done(_, answer) => return answer,
            };
            let Call::Store(call) = machine.call() else { panic!("a schedule calls no executor") };
            let Response::Reply(reply) = self.ask(Request::Call(call)) else { panic!("no reply") };
            step = machine.step(&Jobproof, reply, place, now);
        }
        panic!("the task never ends")
    }

    /// An edit that is sent again changes nothing.
    fn edit(&mut self, edit: Edit) {
        let answers = [(); 2].map(|()| self.run(Task::Edit("s".into(), edit.clone())));
        assert_matches!(
            &answers,
            [Answer::Schedule(a), Answer::Schedule(b)]
                if (a.next, &a.plan, a.paused_at) == (b.next, &b.plan, b.paused_at)
        );
    }

    fn timed(&self, every: i64) -> Plan {
        Plan {
            when: Rule::Every(Duration::from_millis(every.cast_unsigned())).into(),
            ..self.plan.clone()
        }
    }

    /// Lets this many instants go by, and returns them.
    fn advance(&mut self, count: usize, then: i64) -> Vec<i64> {
        let instants = Vec::from_iter(
            (1..=count as i64).map(|ahead| (self.now / self.every + ahead) * self.every),
        );
        self.now = instants.last().map_or(self.now, |last| last + then);
        instants
    }

    fn skip(&mut self, instants: impl IntoIterator<Item = i64>, reason: SkipReason) {
        self.fates.extend(instants.into_iter().map(|instant| (instant, Some(reason))));
    }

    fn fire(&mut self) {
        while (!self.is_busy || self.plan.overlap == Overlap::Allow)
            && let Some(instant) = self.owed.pop_front()
        {
            self.fates.insert(instant, None);
            self.is_busy = true;
        }
        let next = Timestamp::from_millis((self.now / self.every + 1) * self.every);
        let rests = |_| {
            self.run(Task::Fire("s".into()))
                == Answer::Rest(Rest::Waiting { until: Some(next), launcher: None })
        };
        assert!((0..10).any(rests), "it does not rest until the next instant");
    }

    fn jobs(&mut self) -> Vec<Job> {
        let read = |id| match self.ask(Request::Call(StoreCall::Read(JobId(id)))) {
            Response::Reply(Reply::Record(job)) => job,
            other => panic!("{other:?}"),
        };
        (1..).map_while(read).collect()
    }

    fn apply(&mut self, operation: Operation) {
        match operation {
            Operation::Pass(count) => (0..count).for_each(|_| self.pass()),
            Operation::EndJobs => {
                for job in
                    self.jobs().iter().filter(|job| !job.has_ended() && job.spec.source.is_some())
                {
                    self.run(Task::Stop { job: job.id, force: false });
                }
                self.is_busy = false;
                self.fire();
            }
            // The manual leaves open what these do to instants that wait their turn.
            _ if !self.owed.is_empty() => {}
            Operation::Outage(count, late) => {
                let mut due = self.advance(count, late);
                let kept = match self.plan.missed {
                    Missed::All(bound) => count.min(bound as usize),
                    Missed::None if late > 10_000 => 0,
                    _ => 1,
                };
                self.owed = due.split_off(count - kept).into();
                self.skip(due, SkipReason::Missed);
                self.fire();
            }
            Operation::Pause(count) => {
                self.edit(Edit::Pause);
                let passed = self.advance(count, 0);
                assert_eq!(self.run(Task::Fire("s".into())), Answer::Rest(Rest::Settled));
                self.skip(passed, SkipReason::Paused);
                self.edit(Edit::Resume);
            }
            Operation::Retime(count) => {
                let passed = self.advance(count, 5);
                self.skip(passed, SkipReason::Edited);
                self.every = 3 * MINUTE - self.every;
                self.plan = self.timed(self.every);
                self.edit(Edit::Update(self.plan.clone().into()));
            }
            Operation::Rename => {
                let due = self.advance(usize::from(!self.is_busy), 5);
                self.plan.job.input += "x";
                self.edit(Edit::Update(self.plan.clone().into()));
                self.owed.extend(due);
                self.fire();
            }
            Operation::Backfill if self.is_busy => {}
            Operation::Backfill => {
                let Response::Reply(Reply::Schedule { record: Some(schedule), .. }) =
                    self.ask(Request::Call(StoreCall::ReadSchedule("s".into())))
                else {
                    panic!("no schedule")
                };
                let due = self.advance(1, 5);
                let (key, _) = schedule
                    .job_at(Timestamp::from_millis(due[0]), &self.plan.when.timetable().unwrap());
                self.run(Task::Submit { key, spec: Arc::new(Spec::new("e", "")) });
                self.skip(due, SkipReason::Backfilled);
                self.fire();
            }
        }
    }

    fn pass(&mut self) {
        // What a catch-up still owes has to be over before the manual says what comes next.
        if !self.owed.is_empty() && self.plan.overlap == Overlap::Skip {
            return;
        }
        let due = self.advance(1, 0);
        if self.is_busy && self.plan.overlap == Overlap::Skip {
            self.skip(due, SkipReason::Overlap);
        } else {
            self.owed.extend(due);
        }
        let oldest = Vec::from_iter(
            self.owed.drain(..self.owed.len().saturating_sub(Plan::QUEUE_MAX as usize)),
        );
        self.skip(oldest, SkipReason::Overlap);
        self.fire();
    }

    fn assert_fates(&mut self) {
        let fired = self.jobs().into_iter().filter(|job| job.spec.source.is_some());
        let mut fates: Fates = fired.map(|job| (instant_of(&job).as_millis(), None)).collect();
        let Response::Skips(skips) = self.ask(Request::Skips { schedule: "s".into(), limit: 1000 })
        else {
            panic!("no skips")
        };
        for skip in &skips {
            let (first, last) = (skip.first.as_millis(), skip.last.as_millis());
            assert!(self.fates.contains_key(&first) && self.fates.contains_key(&last), "{skip:?}");
            fates.extend(
                self.fates.range(first..=last).map(|(&instant, _)| (instant, Some(skip.reason))),
            );
        }
        assert_eq!(fates, self.fates);
        // Instants in a row that are skipped for one reason share one record.
        let changes = Vec::from_iter(fates.values())
            .chunk_by(|a, b| a == b && **a != Some(SkipReason::Backfilled))
            .filter(|run| run[0].is_some())
            .count();
        assert!(skips.len() <= changes + self.retimings(), "{skips:?}");
    }

    fn retimings(&self) -> usize {
        self.fates.values().filter(|fate| **fate == Some(SkipReason::Edited)).count()
    }
}

fn operation() -> impl Strategy<Value = Operation> {
    prop_oneof![
        8 => select(vec![1, 1, 1, 1, 2, 3, 3, 104]).prop_map(Operation::Pass),
        4 => (1..5usize, select(vec![1_001, 10_000, 10_001])).prop_map(|(count, late)| Operation::Outage(count, late)),
        8 => Just(Operation::EndJobs),
        2 => (0..3usize).prop_map(Operation::Pause),
        2 => (1..3usize).prop_map(Operation::Retime),
        1 => Just(Operation::Rename),
        1 => Just(Operation::Backfill),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 300, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn each_instant_meets_the_fate_that_its_policies_give_it(
        overlap in select(Overlap::VARIANTS),
        missed in select(vec![Missed::Latest, Missed::All(2), Missed::None]),
        operations in proptest::collection::vec(operation(), 1..12),
    ) {
        let plan = Plan { overlap, missed, ..Plan::new(Rule::Manual, Spec::new("e", "")) };
        let (store, owed, fates) = Default::default();
        let mut trial = Trial { store, plan, writes: 0, now: 1, every: MINUTE, owed, is_busy: false, fates };
        let (manual, timed) = (trial.plan.clone(), trial.timed(MINUTE));
        let over = Plan { when: When { end: Some(Timestamp(2000)), ..timed.when.clone() }, ..timed.clone() };
        let refusal = |trial: &mut Trial, edit| trial.run(Task::Edit("s".into(), edit));
        prop_assert_eq!(refusal(&mut trial, Edit::Pause), Answer::Refused(Refusal::NoSuchSchedule));
        prop_assert_eq!(refusal(&mut trial, Edit::Add(over.clone().into())), Answer::Refused(Refusal::NeverFires));
        trial.edit(Edit::Add(manual.clone().into()));
        prop_assert_eq!(refusal(&mut trial, Edit::Add(timed.clone().into())), Answer::Refused(Refusal::ScheduleExists));
        prop_assert_eq!(refusal(&mut trial, Edit::Update(over.into())), Answer::Refused(Refusal::NeverFires));
        for plan in [timed.clone(), manual, timed] {
            trial.plan = plan.clone();
            trial.edit(Edit::Update(plan.into()));
        }
        for operation in operations {
            trial.apply(operation);
            trial.assert_fates();
        }
    }
}
