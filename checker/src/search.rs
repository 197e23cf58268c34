//! The model, as stateright sees it, and the two searches that are run over it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use jobproof_model::guarantees::{Guarantee, Verdict};
use stateright::{Checker, Model, Path, Property};
use strum::VariantArray;

use crate::liveness::{Graph, Livelocks};
use crate::state::State;
use crate::world::{Broken, Rules, World};
use crate::{Check, Landmark};

/// What exploring every state showed.
pub(crate) struct Survey {
    pub complete: bool,
    pub states: usize,
    pub reached: Vec<Landmark>,
    pub livelocks: Arc<Livelocks>,
    pub broken: Broken,
}

struct Search {
    rules: Rules,
    goal: Goal,
    deadline: Option<Instant>,
    /// The properties that have been discovered. stateright would replace a discovery with each
    /// later and longer one, so each is reported to it only once.
    discovered: AtomicU64,
    is_cut_short: AtomicBool,
}

enum Goal {
    Everything(Graph),
    /// With the states of the survey that lie in a livelock.
    Breach(Guarantee, Verdict, Arc<Livelocks>),
}

impl Search {
    fn new(check: &Check, goal: Goal) -> Self {
        let rules = Rules::new(check.clone());
        let deadline = check.time_limit.and_then(|limit| Instant::now().checked_add(limit));
        Self {
            rules,
            goal,
            deadline,
            discovered: AtomicU64::new(0),
            is_cut_short: AtomicBool::new(false),
        }
    }

    fn reaches(&self, landmark: Landmark, world: &World) -> bool {
        self.discovers(landmark_bit(landmark), || landmark.is_in(world))
    }

    fn discovers(&self, bit: u64, is_found: impl FnOnce() -> bool) -> bool {
        self.discovered.load(Relaxed) & bit == 0
            && is_found()
            && self.discovered.fetch_or(bit, Relaxed) & bit == 0
    }
}

/// The bits below these are those of [`Broken`].
fn landmark_bit(landmark: Landmark) -> u64 {
    1 << (2 * Guarantee::VARIANTS.len() + landmark as usize)
}

/// stateright takes plain functions as conditions, so each property needs one of its own.
macro_rules! conditions {
    ($condition:ident: $($index:literal)*) => { [$($condition::<$index> as fn(&Search, &State) -> bool),*] };
}

fn holds<const INDEX: usize>(search: &Search, state: &State) -> bool {
    let guarantee = Guarantee::VARIANTS[INDEX];
    let in_livelock = match &search.goal {
        Goal::Breach(.., livelocks) if !livelocks.is_empty() && state.pinned.is_none() => {
            let surveyed = State::reduced(state.world.clone(), state.faults_left, &search.rules);
            livelocks.get(&surveyed.fingerprint()).copied().unwrap_or_default()
        }
        _ => Broken::default(),
    };
    let discovers = |verdict| {
        let sought = Broken::one(guarantee, verdict);
        search.discovers(sought.0.into(), || {
            state.world.broken.and(in_livelock).overlaps(sought)
                || state.world.is_stalled_against(sought, &search.rules)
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

fn reaches<const INDEX: usize>(search: &Search, state: &State) -> bool {
    search.reaches(Landmark::VARIANTS[INDEX], &state.world)
}

impl Model for Search {
    type State = State;
    /// Working out which moves are worth making takes making them, so an action is its result.
    type Action = State;

    fn init_states(&self) -> Vec<State> {
        let (rules, faults) = (&self.rules, self.rules.check.faults);
        let worlds = (0..rules.policies.len()).map(|policy| Box::new(World::new(rules, policy)));
        match self.goal {
            Goal::Everything(_) => {
                worlds.map(|world| State::reduced(world, faults, rules)).collect()
            }
            Goal::Breach(..) => {
                worlds.map(|world| State::literal(world, faults, None, rules)).collect()
            }
        }
    }

    fn actions(&self, state: &State, actions: &mut Vec<State>) {
        // stateright's own timeout does not stop one thread, and does not say that it struck.
        let has_found_breach =
            matches!(self.goal, Goal::Breach(..)) && self.discovered.load(Relaxed) != 0;
        if !has_found_breach && self.deadline.is_some_and(|deadline| deadline <= Instant::now()) {
            return self.is_cut_short.store(true, Relaxed);
        }
        self.rules.check.progress.fetch_add(1, Relaxed);
        match &self.goal {
            Goal::Everything(graph) => {
                let passes = |world: &World| {
                    Landmark::VARIANTS
                        .iter()
                        .for_each(|&landmark| _ = self.reaches(landmark, world))
                };
                let edges = state.expand(&self.rules, actions, &passes);
                if state.world.can_linger() {
                    graph.add(state.fingerprint(), state.world.unsettled(), &edges);
                }
            }
            Goal::Breach(..) => {
                actions.extend(state.literal_successors(&self.rules).map(|(_, _, next)| next))
            }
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
            Goal::Breach(guarantee, ..) => vec![always(guarantee)],
            Goal::Everything(_) => {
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
pub(crate) fn survey(check: &Check) -> Survey {
    let search = Search::new(check, Goal::Everything(Graph::default()));
    let checker = search.checker().threads(check.threads).spawn_dfs().join();
    let Search { goal: Goal::Everything(graph), discovered, is_cut_short, .. } = checker.model()
    else {
        unreachable!("the goal does not change")
    };
    let discovered = discovered.load(Relaxed);
    let livelocks = graph.livelocks();
    let breached = Broken((discovered % landmark_bit(Landmark::VARIANTS[0])) as u32);
    let reached =
        Landmark::VARIANTS.iter().filter(|&&landmark| discovered & landmark_bit(landmark) != 0);
    Survey {
        complete: !is_cut_short.load(Relaxed),
        states: checker.unique_state_count(),
        reached: reached.copied().collect(),
        broken: livelocks.values().copied().fold(breached, Broken::and),
        livelocks: Arc::new(livelocks),
    }
}

/// The states along a shortest path to a breach: breadth first, on one thread, for one property.
pub(crate) fn shortest_path(
    check: &Check,
    guarantee: Guarantee,
    verdict: Verdict,
    livelocks: Arc<Livelocks>,
) -> Option<Vec<State>> {
    let search = Search::new(check, Goal::Breach(guarantee, verdict, livelocks));
    search.checker().spawn_bfs().join().discovery(guarantee.into()).map(Path::into_states)
}
