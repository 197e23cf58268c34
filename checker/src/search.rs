//! A model, as stateright sees it, and the two searches that are run over it.

use std::fmt::Debug;
use std::hash::Hash;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use jobproof_model::guarantees::{Guarantee, Verdict};
use jobproof_sim::scenario::{Line, Policy, Story};
use stateright::{Checker, Model, Path, Property};
use strum::VariantArray;

use crate::broken::Broken;
use crate::liveness::{Edge, Graph, Livelocks};
use crate::{Check, Landmark};

/// Is shown each world that lies within a step, as a test for landmarks.
pub(crate) type Passes<'a> = &'a dyn Fn(&dyn Fn(Landmark) -> bool);

/// The states of one model, within the bounds of one check.
///
/// A survey may merge states in any way that keeps the verdicts. A *literal* state keeps all that
/// it takes to tell its path as a scenario.
pub(crate) trait Space: Send + Sync + 'static {
    type State: Clone + Debug + Hash + PartialEq + Send + Sync;

    fn new(check: Check) -> Self;
    fn initial(&self, is_literal: bool) -> Vec<Self::State>;
    /// Adds the states that follow, and returns the edges that matter to liveness.
    fn expand(
        &self,
        state: &Self::State,
        found: &mut Vec<Self::State>,
        passes: Passes,
    ) -> Vec<(u64, Edge)>;
    fn expand_literally(&self, state: &Self::State, found: &mut Vec<Self::State>);
    /// The same states, each with the lines that lead to it.
    fn expand_aloud(&self, state: &Self::State) -> Vec<(Vec<Line>, Self::State)>;
    fn fingerprint(state: &Self::State) -> u64;
    /// The fingerprint by which the survey knows a literal state, if it does.
    fn surveyed(&self, literal: &Self::State) -> Option<u64>;
    /// Whether the last move broke any of `sought`, or the state is stalled against it.
    fn breaks(&self, state: &Self::State, sought: Broken) -> bool;
    /// What would be broken if the run stayed here. `None` if no fair run can.
    fn lingering(state: &Self::State) -> Option<Broken>;
    fn shows(state: &Self::State, landmark: Landmark) -> bool;
    fn narrate(&self, path: &[Self::State], guarantee: Guarantee) -> (Policy, Story);
}

/// What exploring every state showed.
pub(crate) struct Survey {
    pub complete: bool,
    pub states: usize,
    pub reached: Vec<Landmark>,
    pub livelocks: Arc<Livelocks>,
    pub broken: Broken,
}

struct Search<S> {
    space: S,
    check: Check,
    goal: Goal,
    deadline: Option<Instant>,
    /// The properties that have been discovered. stateright would replace a discovery with each
    /// later and longer one, so each is reported to it only once.
    breached: AtomicU64,
    reached: AtomicU64,
    is_cut_short: AtomicBool,
}

enum Goal {
    Everything(Graph),
    /// With the states of the survey that lie in a livelock.
    Breach(Guarantee, Verdict, Arc<Livelocks>),
}

impl<S: Space> Search<S> {
    fn new(check: &Check, goal: Goal) -> Self {
        Self {
            space: S::new(check.clone()),
            check: check.clone(),
            goal,
            deadline: check.time_limit.and_then(|limit| Instant::now().checked_add(limit)),
            breached: AtomicU64::new(0),
            reached: AtomicU64::new(0),
            is_cut_short: AtomicBool::new(false),
        }
    }

    fn reaches(&self, landmark: Landmark, is_shown: impl FnOnce(Landmark) -> bool) -> bool {
        discovers(&self.reached, 1 << landmark as u32, || is_shown(landmark))
    }
}

fn discovers(known: &AtomicU64, bit: u64, is_found: impl FnOnce() -> bool) -> bool {
    known.load(Relaxed) & bit == 0 && is_found() && known.fetch_or(bit, Relaxed) & bit == 0
}

type Condition<S> = fn(&Search<S>, &<S as Space>::State) -> bool;

/// stateright takes plain functions as conditions, so each property needs one of its own.
macro_rules! conditions {
    ($condition:ident for each guarantee) => { conditions!($condition: 0 1 2 3 4 5 6 7 8) };
    ($condition:ident: $($index:literal)*) => { [$($condition::<S, $index>),*] };
}
pub(crate) use conditions;

fn holds<S: Space, const INDEX: usize>(search: &Search<S>, state: &S::State) -> bool {
    let guarantee = Guarantee::VARIANTS[INDEX];
    let in_livelock = match &search.goal {
        Goal::Breach(.., livelocks) if !livelocks.is_empty() => {
            search.space.surveyed(state).and_then(|state| livelocks.get(&state))
        }
        _ => None,
    };
    let discovers = |verdict| {
        let sought = Broken::one(guarantee, verdict);
        discovers(&search.breached, sought.0.into(), || {
            in_livelock.is_some_and(|broken| broken.overlaps(sought))
                || search.space.breaks(state, sought)
        })
    };
    match search.goal {
        Goal::Breach(_, verdict, _) => !discovers(verdict),
        Goal::Everything(_) => {
            // A breach with an excuse is noted, and the search for one without goes on.
            discovers(Verdict::NotPromised);
            !discovers(Verdict::Broken)
        }
    }
}

fn reaches<S: Space, const INDEX: usize>(search: &Search<S>, state: &S::State) -> bool {
    search.reaches(Landmark::of(search.check.model)[INDEX], |landmark| S::shows(state, landmark))
}

impl<S: Space> Model for Search<S> {
    type State = S::State;
    /// Working out which moves are worth making takes making them, so an action is its result.
    type Action = S::State;

    fn init_states(&self) -> Vec<S::State> {
        self.space.initial(matches!(self.goal, Goal::Breach(..)))
    }

    fn actions(&self, state: &S::State, actions: &mut Vec<S::State>) {
        // stateright's own timeout does not stop one thread, and does not say that it struck.
        let has_found_breach =
            matches!(self.goal, Goal::Breach(..)) && self.breached.load(Relaxed) != 0;
        let is_pointless = self
            .check
            .moot_once_broken
            .is_some_and(|moot| self.breached.load(Relaxed) as u32 & moot.0 == moot.0);
        if is_pointless
            || !has_found_breach && self.deadline.is_some_and(|deadline| deadline <= Instant::now())
        {
            return self.is_cut_short.store(true, Relaxed);
        }
        self.check.progress.fetch_add(1, Relaxed);
        match &self.goal {
            Goal::Everything(graph) => {
                let landmarks = Landmark::of(self.check.model);
                let passes: Passes = &|is_shown| {
                    landmarks.iter().for_each(|&landmark| _ = self.reaches(landmark, is_shown))
                };
                let edges = self.space.expand(state, actions, passes);
                if let Some(unsettled) = S::lingering(state) {
                    graph.add(S::fingerprint(state), unsettled, &edges);
                }
            }
            Goal::Breach(..) => self.space.expand_literally(state, actions),
        }
    }

    fn next_state(&self, _state: &S::State, action: S::State) -> Option<S::State> {
        Some(action)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        let monitors: [Condition<S>; Guarantee::VARIANTS.len()] =
            conditions!(holds for each guarantee);
        let landmarks: [Condition<S>; _] =
            conditions!(reaches: 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24);
        let always =
            |guarantee: Guarantee| Property::always(guarantee.into(), monitors[guarantee as usize]);
        let sometimes = |(index, &landmark): (usize, &Landmark)| {
            Property::sometimes(landmark.into(), landmarks[index])
        };
        match self.goal {
            Goal::Breach(guarantee, ..) => vec![always(guarantee)],
            Goal::Everything(_) => {
                // stateright stops once every property has a discovery, and this one never does.
                let mut properties = vec![Property::always("explored", |_, _| true)];
                properties.extend(self.check.model.guarantees().iter().copied().map(always));
                properties.extend(Landmark::of(self.check.model).iter().enumerate().map(sometimes));
                properties
            }
        }
    }
}

/// Explores every state. Depth first, since its frontier takes far less memory.
pub(crate) fn survey<S: Space>(check: &Check) -> Survey {
    let search = Search::<S>::new(check, Goal::Everything(Graph::default()));
    let checker = search.checker().threads(check.threads).spawn_dfs().join();
    let Search { goal: Goal::Everything(graph), breached, reached, is_cut_short, .. } =
        checker.model()
    else {
        unreachable!("the goal does not change")
    };
    let livelocks = graph.livelocks();
    let is_reached = |landmark: &Landmark| reached.load(Relaxed) >> *landmark as u32 & 1 == 1;
    Survey {
        complete: !is_cut_short.load(Relaxed),
        states: checker.unique_state_count(),
        reached: Landmark::VARIANTS.iter().copied().filter(is_reached).collect(),
        broken: livelocks
            .values()
            .copied()
            .fold(Broken(breached.load(Relaxed) as u32), Broken::and),
        livelocks: Arc::new(livelocks),
    }
}

/// The states along a shortest path to a breach: breadth first, on one thread, for one property.
pub(crate) fn shortest_path<S: Space>(
    check: &Check,
    guarantee: Guarantee,
    verdict: Verdict,
    livelocks: Arc<Livelocks>,
) -> Option<Vec<S::State>> {
    let search = Search::<S>::new(check, Goal::Breach(guarantee, verdict, livelocks));
    search.checker().spawn_bfs().join().discovery(guarantee.into()).map(Path::into_states)
}
