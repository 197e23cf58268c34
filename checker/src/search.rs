//! The model, as stateright sees it, and the two searches that are run over it.

use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use jobproof_model::guarantees::Guarantee;
use jobproof_sim::scene::Log;
use rustc_hash::FxHashMap;
use stateright::{Checker, Model, Property};
use strum::VariantArray;
use xxhash_rust::xxh3::xxh3_64;

use crate::liveness::{Edge, Graph};
use crate::world::{Broken, Move, Rules, World};
use crate::{Check, Landmark};

/// A world, and how many faults it may still have.
#[derive(Clone, Debug)]
pub(crate) struct State {
    pub world: Box<World>,
    pub faults_left: u8,
    world_hash: u64,
}

impl State {
    pub fn new(mut world: Box<World>, faults_left: u8, rules: &Rules) -> Self {
        world.make_finite();
        if rules.check.reduce {
            world.reduce(rules);
        }
        let mut bytes = Bytes(Vec::with_capacity(2048));
        world.hash(&mut bytes);
        Self { world, faults_left, world_hash: bytes.finish() }
    }

    pub fn fingerprint(&self) -> u64 {
        self.world_hash.wrapping_add(self.faults_left.into())
    }
}

impl Hash for State {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        hasher.write_u64(self.fingerprint());
    }
}

impl PartialEq for State {
    fn eq(&self, other: &Self) -> bool {
        self.fingerprint() == other.fingerprint()
    }
}

/// A world hashes as hundreds of tiny writes, which are quicker to gather and hash at once.
struct Bytes(Vec<u8>);

impl Hasher for Bytes {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        xxh3_64(&self.0)
    }
}

/// What exploring every state showed.
pub(crate) struct Survey {
    pub complete: bool,
    pub states: usize,
    pub reached: Vec<Landmark>,
    pub livelocks: Arc<FxHashMap<u64, Broken>>,
    broken: Broken,
}

impl Survey {
    pub fn broken(&self) -> impl Iterator<Item = Guarantee> {
        Guarantee::VARIANTS.iter().copied().filter(|&guarantee| self.broken.has(guarantee))
    }
}

struct Search {
    rules: Rules,
    goal: Goal,
    /// The properties that have been discovered. stateright would replace a discovery with each
    /// later and longer one, so each is reported to it only once.
    discovered: AtomicU64,
    is_cut_short: AtomicBool,
}

enum Goal {
    Everything {
        graph: Graph,
        deadline: Option<Instant>,
    },
    /// `livelocks` holds the fingerprints of states under the rules of the `survey`.
    Breach {
        guarantee: Guarantee,
        livelocks: Arc<FxHashMap<u64, Broken>>,
        survey: Box<Rules>,
    },
}

impl Search {
    fn new(check: &Check, goal: Goal) -> Self {
        let rules = Rules::new(check.clone());
        Self { rules, goal, discovered: AtomicU64::new(0), is_cut_short: AtomicBool::new(false) }
    }

    fn discovers(&self, property: usize, is_found: impl FnOnce() -> bool) -> bool {
        let bit = 1 << property;
        self.discovered.load(Relaxed) & bit == 0
            && is_found()
            && self.discovered.fetch_or(bit, Relaxed) & bit == 0
    }

    fn successors(&self, state: &State, found: &mut Vec<State>) -> Vec<(u64, Edge)> {
        let (mut edges, mut log) = (Vec::new(), Log::default());
        for (play, fault) in state.world.choices(&self.rules, state.faults_left > 0) {
            let mut world = state.world.clone();
            log.events.clear();
            log.breaches.clear();
            world.apply(&self.rules, &play, &mut log);
            let changes_things = world.differs_outside_nodes(&state.world);
            let next =
                State::new(world, state.faults_left - u8::from(fault.is_some()), &self.rules);
            let begins_task = match &play {
                Move::Begin(_, task, _) if !task.is_request() => Some(true),
                Move::Call { .. } => Some(false),
                _ => None,
            };
            if let Some(begins_task) = begins_task.filter(|_| fault.is_none())
                && (next != *state || changes_things || !begins_task)
            {
                edges.push((next.fingerprint(), Edge { begins_task, changes_things }));
            }
            // A fault that leads where one can get without it only leaves fewer faults to spend.
            let is_known = |known: &State| known.world_hash == next.world_hash;
            if !self.rules.check.reduce || !is_known(state) && !found.iter().any(is_known) {
                found.push(next);
            }
        }
        edges
    }
}

/// stateright takes plain functions as conditions, so each property needs one of its own.
macro_rules! conditions {
    ($condition:ident: $($index:literal)*) => { [$($condition::<$index> as fn(&Search, &State) -> bool),*] };
}

fn holds<const INDEX: usize>(search: &Search, state: &State) -> bool {
    let guarantee = Guarantee::VARIANTS[INDEX];
    let in_livelock = match &search.goal {
        Goal::Breach { livelocks, survey, .. } if !livelocks.is_empty() => {
            let mut world = state.world.clone();
            if survey.is_anonymous {
                world.rename_nodes(|_| survey.node_id(0));
            }
            let surveyed = State::new(world, state.faults_left, survey);
            livelocks.get(&surveyed.fingerprint()).copied().unwrap_or_default()
        }
        _ => Broken::default(),
    };
    !search.discovers(INDEX, || {
        state.world.broken.and(in_livelock).has(guarantee)
            || state.world.is_stalled_against(guarantee, &search.rules)
    })
}

fn reaches<const INDEX: usize>(search: &Search, state: &State) -> bool {
    search.discovers(Guarantee::VARIANTS.len() + INDEX, || {
        Landmark::VARIANTS[INDEX].is_in(&state.world)
    })
}

impl Model for Search {
    type State = State;
    /// Working out which moves are worth making takes making them, so an action is its result.
    type Action = State;

    fn init_states(&self) -> Vec<State> {
        let initial = |policy| {
            State::new(
                Box::new(World::new(&self.rules, policy)),
                self.rules.check.faults,
                &self.rules,
            )
        };
        (0..self.rules.policies.len()).map(initial).collect()
    }

    fn actions(&self, state: &State, actions: &mut Vec<State>) {
        let Goal::Everything { graph, deadline } = &self.goal else {
            return drop(self.successors(state, actions));
        };
        // stateright's own timeout does not stop one thread, and does not say that it struck.
        if deadline.is_some_and(|deadline| deadline <= Instant::now()) {
            return self.is_cut_short.store(true, Relaxed);
        }
        self.rules.check.progress.fetch_add(1, Relaxed);
        let edges = self.successors(state, actions);
        if state.world.can_linger() {
            graph.add(state.fingerprint(), state.world.unsettled(), &edges);
        }
    }

    fn next_state(&self, _state: &State, action: State) -> Option<State> {
        Some(action)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        let monitors: [_; Guarantee::VARIANTS.len()] = conditions!(holds: 0 1 2 3 4 5);
        let landmarks: [_; Landmark::VARIANTS.len()] =
            conditions!(reaches: 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24);
        let always =
            |guarantee: Guarantee| Property::always(guarantee.into(), monitors[guarantee as usize]);
        let sometimes =
            |landmark: Landmark| Property::sometimes(landmark.into(), landmarks[landmark as usize]);
        match self.goal {
            Goal::Breach { guarantee, .. } => vec![always(guarantee)],
            Goal::Everything { .. } => {
                // stateright stops once every property has a discovery, and this one never does.
                let mut properties = vec![Property::always("explored", |_, _| true)];
                properties.extend(Guarantee::VARIANTS.iter().copied().map(always));
                properties.extend(Landmark::VARIANTS.iter().copied().map(sometimes));
                properties
            }
        }
    }
}

/// Explores every state. Depth first, since its frontier takes far less memory.
pub(crate) fn survey(check: &Check, deadline: Option<Instant>) -> Survey {
    let search = Search::new(check, Goal::Everything { graph: Graph::default(), deadline });
    let checker = search.checker().threads(check.threads).spawn_dfs().join();
    let Search { goal: Goal::Everything { graph, .. }, discovered, is_cut_short, .. } =
        checker.model()
    else {
        unreachable!("the goal does not change")
    };
    let is_discovered = |property: usize| discovered.load(Relaxed) >> property & 1 == 1;
    let livelocks = graph.livelocks();
    let breached =
        Guarantee::VARIANTS.iter().copied().filter(|&guarantee| is_discovered(guarantee as usize));
    let reached = Landmark::VARIANTS
        .iter()
        .filter(|&&landmark| is_discovered(Guarantee::VARIANTS.len() + landmark as usize));
    Survey {
        complete: !is_cut_short.load(Relaxed),
        states: checker.unique_state_count(),
        reached: reached.copied().collect(),
        broken: livelocks.values().copied().fold(breached.collect(), Broken::and),
        livelocks: Arc::new(livelocks),
    }
}

/// The unreduced states along a shortest path to a breach: breadth first, on one thread, for one property.
pub(crate) fn shortest_path(check: &Check, guarantee: Guarantee, survey: &Survey) -> Vec<State> {
    let goal = Goal::Breach {
        guarantee,
        livelocks: survey.livelocks.clone(),
        survey: Box::new(Rules::new(check.clone())),
    };
    let search = Search::new(&Check { reduce: false, ..check.clone() }, goal);
    let path = search.checker().spawn_bfs().join().discovery(guarantee.into());
    path.expect("the survey found a breach").into_states()
}
