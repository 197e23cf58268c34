//! Runs a scenario on real nodes, one call at a time, and then lets them settle.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jobproof_manager::node::{Config, Ticket, Time};
use jobproof_manager::store::{Heartbeat, Request};
use jobproof_model::designs::Design;
use jobproof_model::guarantees::{Guarantee, Verdict};
use jobproof_model::lifecycle::{AttemptId, Job, Status, Timestamp};
use jobproof_model::protocol::{Edit, StoreCall, Task};
use smol_str::ToSmolStr;
use strum::VariantArray;

use crate::StoreKind;
use crate::run::{Happening, Host, Late, LateCall, Message, Simulation};
use crate::scenario::{Action, Fate, Line, NodeName, Scenario, Step, Story, enlist, snapshot};
use crate::scene::{checkpoint, profile};
use crate::world::{Subject, World};

/// What a replay showed.
#[derive(Clone, Debug)]
pub struct Replayed {
    /// The steps that applied, and what broke.
    pub story: Story,
    /// The step at which it had to give up, if any.
    pub stuck: Option<CannotApply>,
    /// What the scenario expects, and did not come true.
    pub unmet: Vec<String>,
}

impl Replayed {
    pub fn verdicts(&self) -> BTreeMap<Guarantee, Verdict> {
        let verdict = |guarantee| Verdict::new(self.story.verdict(guarantee), self.stuck.is_none());
        Guarantee::VARIANTS.iter().map(|&guarantee| (guarantee, verdict(guarantee))).collect()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("step {number} cannot apply: {cause}")]
pub struct CannotApply {
    pub number: usize,
    pub cause: String,
}

/// Runs `scenario` on nodes that follow `design`, on real SQLite.
pub fn replay(scenario: &Scenario, design: &'static Design) -> Replayed {
    let mut player = Player::new(scenario, design, StoreKind::Sqlite);
    let mut unmet = Vec::new();
    for (number, step) in (1..).zip(&scenario.steps) {
        if let Err(cause) = player.play(step) {
            return Replayed {
                story: player.story,
                stuck: Some(CannotApply { number, cause }),
                unmet,
            };
        }
        let surprise =
            step.shows.and_then(|status| surprise(&player.simulation.world, &step.job, status));
        unmet.extend(surprise.map(|surprise| format!("after step {number}, {surprise}")));
    }
    let (story, world) = player.settle();
    let surprises = scenario.ends.iter().filter_map(|(job, &status)| surprise(&world, job, status));
    unmet.extend(surprises.map(|surprise| format!("in the end, {surprise}")));
    Replayed { story, stuck: None, unmet }
}

fn surprise(world: &World, job: &str, expected: Status) -> Option<String> {
    match world
        .subject_with_key(job)
        .and_then(|at| world.subjects[at].record.as_ref())
        .map(Job::status)
    {
        Some(status) if status == expected => None,
        Some(status) => Some(format!("{job} is {status}, and not {expected}")),
        None => Some(format!("{job} is not on record, and so is not {expected}")),
    }
}

pub(crate) struct Player<'a> {
    pub story: Story,
    scenario: &'a Scenario,
    simulation: Simulation,
    /// The calls that nodes have made and no step has settled, each with its host.
    held: Vec<(usize, Message)>,
    late: Vec<Late>,
}

impl<'a> Player<'a> {
    pub fn new(scenario: &'a Scenario, design: &'static Design, store: StoreKind) -> Self {
        let simulation = Simulation::empty(design, scenario.executor, store);
        let mut player = Self {
            story: Story::default(),
            scenario,
            simulation,
            held: Vec::new(),
            late: Vec::new(),
        };
        for host in 0..scenario.nodes.into() {
            // A node's timers stand still until the last step, so it does only what the steps say.
            player.simulation.hosts.push(Host::new(Config {
                executors: vec![profile(scenario.executor)],
                retain: Duration::MAX,
                poll_every: Duration::from_secs(2),
                observe_every: Duration::from_secs(2),
                patrol_every: Duration::from_secs(4),
                silent_after: Duration::from_secs(6),
                request_timeout: Duration::from_secs(u32::MAX.into()),
                store_pause_max: Duration::ZERO,
                batch_max: 1,
                batches_in_flight_max: u32::MAX,
                overlap_min: 0,
                ..Config::new(NodeName(host).to_smolstr())
            }));
            player.boot(host);
        }
        player
    }

    /// A step that cannot apply changes nothing.
    pub fn play(&mut self, step: &Step) -> Result<(), String> {
        let host = step.node.map_or(0, |node| node.0);
        self.set_clocks(host, step.clock, step.wall);
        let at = step.at.map(Timestamp::from_millis);
        match (step.action, step.fate) {
            (Action::Crash, _) => {
                self.held.retain(|(caller, _)| *caller != host);
                self.simulation.kill_node(host).for_each(drop);
                self.boot(host);
            }
            (Action::End | Action::Vanish, _) => {
                let (subject, index) = self.execution(step)?;
                let world = &mut self.simulation.world;
                if step.outcome.is_some() && !world.subjects[subject].scene.executions[index].runs()
                {
                    return Err("that execution is not running".to_owned());
                }
                world.with_scene(subject, |scene, log| match step.outcome {
                    Some(outcome) => scene.end(index, outcome, at, log),
                    None => scene.vanish(index, log),
                });
            }
            (_, Fate::Lands) => {
                let found = self.late.iter().position(|late| late.steps[0].is_same_call(step));
                let late = self.late.remove(found.ok_or("no such call is on its way")?);
                self.simulation.apply_late(late.call, at);
            }
            (action, _) if action.is_call() => {
                let ticket = self.waiting(host, step).ok_or_else(|| self.instead(host, step))?;
                self.answer(host, ticket, step);
            }
            // A node that ends a child looks at the parent unasked.
            (Action::Look, _) if let Some(ticket) = self.waiting(host, step) => {
                self.answer(host, ticket, step)
            }
            _ => self.begin(host, step)?,
        }
        let world = &mut self.simulation.world;
        let own =
            world.events.drain(..).filter(|&(subject, _)| world.subjects[subject].key == step.job);
        let events = own.map(|(_, event)| event).collect();
        let record = world.subject_with_key(&step.job).map_or_default(|at| {
            let Subject { record, schedule, .. } = &world.subjects[at];
            [snapshot::of_job(record.as_ref()), snapshot::of_schedule(schedule.as_ref())].concat()
        });
        let breaches = Vec::from_iter(world.breaches.drain(..).map(|(_, breach)| breach));
        breaches.iter().for_each(|&breach| self.story.add_breach(breach, false));
        self.story.lines.push(Line { step: step.clone(), events, record, breaches });
        Ok(())
    }

    /// Ends the faults, gives the nodes their timers back, and judges how things end up.
    pub fn settle(self) -> (Story, World) {
        let Self { mut story, mut simulation, held, late, .. } = self;
        simulation.now = story.lines.iter().map(|line| line.step.clock).max().unwrap_or(0);
        for (host, message) in held {
            let address = simulation.address(host).expect("a crashed node starts again at once");
            simulation.after(0, Happening::Call(address, message));
        }
        late.into_iter().for_each(|late| simulation.send_late(0, late));
        (0..simulation.world.subjects.len()).for_each(|subject| simulation.obey_stops(subject));
        (0..simulation.hosts.len()).for_each(|host| simulation.tick(host));
        simulation.calm_down();
        simulation.world.breaches.drain(..).for_each(|(_, breach)| story.add_breach(breach, true));
        (story, simulation.world)
    }

    fn set_clocks(&mut self, host: usize, clock: u64, wall: i64) {
        self.simulation.world.set_store_clock(clock.cast_signed());
        let time =
            Time { elapsed: Duration::from_millis(clock), wall: Timestamp::from_millis(wall) };
        self.simulation.hosts[host].node().set_time(time);
    }

    fn boot(&mut self, host: usize) {
        self.simulation.start_node(host);
        self.set_clocks(host, 0, 0);
        let heartbeat = self.simulation.next_call(host).expect("a node begins with a heartbeat");
        self.deliver(host, heartbeat, Fate::Applied, None);
    }

    fn begin(&mut self, host: usize, step: &Step) -> Result<(), String> {
        let task = self.task(step)?;
        self.simulation.world.requested(&task);
        let ticket = self.simulation.hosts[host].begin(task, step.clock);
        if step.action == Action::Look
            && self.simulation.hosts[host].node().machine(ticket).is_none()
        {
            return Err(self.instead(host, step));
        }
        self.collect(host);
        if !matches!(step.action, Action::Submit | Action::Checkpoint) {
            self.answer(host, ticket, step);
        }
        Ok(())
    }

    fn task(&self, step: &Step) -> Result<Task, String> {
        let world = &self.simulation.world;
        let record =
            world.subject_with_key(&step.job).and_then(|at| world.subjects[at].record.as_ref());
        let job =
            || record.map(|job| job.id).ok_or_else(|| format!("{} is not on record", step.job));
        let attempt = || job().map(|job| AttemptId { job, number: step.attempt });
        let policy = self.scenario.jobs.get(&step.job).cloned().unwrap_or_default();
        let plan = || {
            step.every_ms
                .and_then(|every| policy.plan(every))
                .map(Arc::new)
                .ok_or_else(|| format!("`jobs` gives {} no `schedule`", step.job))
        };
        let edit = |edit| Task::Edit(step.job.clone(), edit);
        Ok(match step.action {
            Action::Submit => Task::Submit { key: step.job.clone(), spec: Arc::new(policy.spec()) },
            Action::AddSchedule => edit(Edit::Add(plan()?)),
            Action::UpdateSchedule => edit(Edit::Update(plan()?)),
            Action::Pause => edit(Edit::Pause),
            Action::Resume => edit(Edit::Resume),
            Action::DropSchedule => edit(Edit::Drop),
            Action::Enlist => enlist(attempt()?, step.number),
            Action::Tick => Task::Fire(step.job.clone()),
            Action::Restart => Task::restart(attempt()?),
            Action::Abandon => Task::Abandon(job()?),
            Action::Look => Task::Drive(attempt()?),
            Action::Checkpoint => {
                Task::Checkpoint(job()?, checkpoint(step.attempt, step.number.into()))
            }
            Action::Expire => Task::Expire(job()?),
            Action::Sweep => {
                let (subject, index) = self.execution(step)?;
                Task::Sweep(world.subjects[subject].scene.executions[index].listing())
            }
            action => Task::Stop { job: job()?, force: action == Action::ForceStop },
        })
    }

    fn execution(&self, step: &Step) -> Result<(usize, usize), String> {
        let world = &self.simulation.world;
        let found = world.subject_with_key(&step.job).and_then(|subject| {
            Some((subject, world.subjects[subject].scene.ranked(step.attempt, step.execution)?))
        });
        found.ok_or_else(|| {
            format!("attempt {} of {} has no such execution", step.attempt, step.job)
        })
    }

    /// The calls that the node's machines wait on.
    fn calls(&self, host: usize) -> impl Iterator<Item = (Ticket, Step)> {
        let machines = self.simulation.hosts[host].node.iter().flat_map(|node| node.machines());
        machines.map(move |(ticket, machine)| {
            (ticket, Step::calling(machine, host, self.simulation.world.key_of(&machine.task)))
        })
    }

    fn waiting(&self, host: usize, step: &Step) -> Option<Ticket> {
        let same = self.calls(host).filter(|(_, call)| call.is_same_call(step));
        same.min_by_key(|(_, call)| call.in_request != step.in_request).map(|(ticket, _)| ticket)
    }

    fn instead(&self, host: usize, step: &Step) -> String {
        let calls = self.calls(host).filter(|(_, call)| call.job == step.job);
        let calls: Vec<String> = calls.map(|(_, call)| format!("`{}`", call.action)).collect();
        let doing = if calls.is_empty() { "nothing".to_owned() } else { calls.join(" and ") };
        format!(
            "for {}, node {} is about to do {doing}, not `{}`",
            step.job,
            NodeName(host),
            step.action
        )
    }

    /// Gives the call that this machine waits on the fate that the step names.
    fn answer(&mut self, host: usize, ticket: Ticket, step: &Step) {
        let is_own = |(caller, message): &(usize, Message)| match message {
            _ if *caller != host => false,
            Message::Store(batch) => {
                batch.receipt.machines().any(|machine| machine == Some(ticket))
            }
            Message::Executor(machine, _) => *machine == ticket,
            Message::List => false,
        };
        let (_, message) =
            self.held.remove(self.held.iter().position(is_own).expect("its call is held"));
        if let Message::Store(batch) = &message
            && let Request::Call(StoreCall::IsSilent(node)) = batch.requests[0]
        {
            // Heartbeats are not steps, so the step says what the last one left in the store.
            let live_for = Duration::from_millis((step.fate != Fate::Silent).into());
            let beat = Heartbeat {
                about: "".into(),
                node,
                name: node.to_smolstr(),
                live_for,
                forget_after: Duration::MAX,
            };
            self.simulation.world.execute(vec![Request::Heartbeat(beat)]);
        }
        let at = step.at.map(Timestamp::from_millis);
        let late = self.deliver(host, message, step.fate, at);
        self.late.extend(late.map(|call| Late { call, steps: vec![step.clone()] }));
    }

    fn deliver(
        &mut self,
        host: usize,
        message: Message,
        fate: Fate,
        at: Option<Timestamp>,
    ) -> Option<LateCall> {
        let node = self.simulation.hosts[host].node().id();
        let (input, late) = self.simulation.settle(node, message, fate, at);
        self.simulation.hand_over(host, input);
        self.collect(host);
        late
    }

    fn collect(&mut self, host: usize) {
        while let Some(message) = self.simulation.next_call(host) {
            self.held.push((host, message));
        }
    }
}
