//! Decides whether the nodes can fail to settle once faults and requests have ended.
//!
//! stateright's `eventually` looks only at dead ends, and polling nodes have none. Instead: an
//! endless, fair run with no faults lands its late calls, ends what was told to stop, and stays
//! inside one strongly connected component of the finite graph. Then one of three things is true:
//!
//! 1. It changes the record or the executions forever: a cycle has a changing step.
//! 2. Some task never finishes: a cycle has no step that begins one.
//! 3. Every node keeps finishing each of its duties, with all deadlines passed, and changes nothing.
//!    Then the same holds in the state where all are idle: that state is *stalled*.
//!
//! So liveness holds if no stalled state, and no state on such a cycle, would fail at `Quiet`.

use std::sync::Mutex;

use petgraph::algo::TarjanScc;
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::{EdgeFiltered, EdgeRef};
use rustc_hash::FxHashMap;

use crate::broken::Broken;

/// No task that finishes makes nearly this many calls. One that does not is caught as a cycle.
pub(crate) const CALLS_MAX: usize = 64;
/// The search for components recurses along the longest path.
const STACK_BYTES: usize = 1 << 30;

/// The fingerprints of states that lie in a livelock, each with what that breaks.
pub(crate) type Livelocks = FxHashMap<u64, Broken>;

/// A node's step that spends no fault.
#[derive(Clone, Copy)]
pub(crate) struct Edge {
    pub begins_task: bool,
    pub changes_things: bool,
}

/// The steps that nodes can take by themselves, among the states that a fair run can stay in.
#[derive(Default)]
pub(crate) struct Graph(Mutex<Indexed>);

#[derive(Default)]
struct Indexed {
    /// Each state has its fingerprint, and what would be broken if the run stayed there.
    graph: DiGraph<(u64, Broken), Edge>,
    places: FxHashMap<u64, NodeIndex>,
}

impl Graph {
    pub fn add(&self, state: u64, unsettled: Broken, edges: &[(u64, Edge)]) {
        let mut indexed = self.0.lock().expect("no thread panics while it holds the graph");
        let from = indexed.place(state);
        indexed.graph[from].1 = unsettled;
        for &(target, edge) in edges {
            let to = indexed.place(target);
            indexed.graph.add_edge(from, to, edge);
        }
    }

    /// The states on cycles of the first two kinds that would fail at `Quiet`, with what they break.
    pub fn livelocks(&self) -> Livelocks {
        let Indexed { graph, .. } =
            std::mem::take(&mut *self.0.lock().expect("the search is over"));
        let search = || {
            let mut found = FxHashMap::default();
            find_cycles(&graph, |_| true, |edge| edge.changes_things, &mut found);
            find_cycles(&graph, |edge| !edge.begins_task, |_| true, &mut found);
            found
        };
        std::thread::scope(|scope| {
            let thread =
                std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, search);
            thread.expect("a thread can be started").join().expect("the search does not panic")
        })
    }
}

impl Indexed {
    fn place(&mut self, state: u64) -> NodeIndex {
        *self.places.entry(state).or_insert_with(|| self.graph.add_node((state, Broken::default())))
    }
}

/// Finds the unsettled states on cycles that use only `allowed` edges, and at least one `needed`.
fn find_cycles(
    graph: &DiGraph<(u64, Broken), Edge>,
    allowed: impl Fn(Edge) -> bool,
    needed: impl Fn(Edge) -> bool,
    found: &mut Livelocks,
) {
    let mut component_of = vec![NodeIndex::end(); graph.node_count()];
    let subgraph = EdgeFiltered::from_fn(graph, |edge| allowed(*edge.weight()));
    TarjanScc::new().run(&subgraph, |component| {
        component.iter().for_each(|state| component_of[state.index()] = component[0]);
        let is_livelock = component.iter().flat_map(|&state| graph.edges(state)).any(|edge| {
            component_of[edge.target().index()] == component[0]
                && allowed(*edge.weight())
                && needed(*edge.weight())
        });
        if is_livelock {
            found.extend(
                component
                    .iter()
                    .map(|&state| graph[state])
                    .filter(|(_, broken)| !broken.is_empty()),
            );
        }
    });
}
