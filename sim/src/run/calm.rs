//! The end of every run: no more faults, and time for the liveness promises to come true.

use jobproof_model::lifecycle::Outcome;

use super::{Happening, Simulation};
use crate::scene::State;
use crate::world::Subject;

const LOOK_EVERY: u64 = 250;
/// How long nothing may change before the run is judged as it stands. It is longer than every
/// timer that a simulated node has.
const PATIENCE: u64 = 45_000;
/// Where a run is judged even if things keep changing, as they do in a livelock.
const CALM_MAX: u64 = 600_000;

impl Simulation {
    pub fn calm_down(&mut self) {
        self.calm_from = self.now;
        // A node that is down for long comes back by itself, and the patience starts from there.
        while self.hosts.iter().any(|host| host.node.is_none()) {
            self.run_until(self.now + LOOK_EVERY);
        }
        let end = self.now + CALM_MAX;
        let mut last_change = (self.now, self.world.hash());
        while self.now < end.min(last_change.0 + PATIENCE) && (self.release() || self.is_busy()) {
            self.run_until(self.now + LOOK_EVERY);
            if self.world.hash() != last_change.1 {
                last_change = (self.now, self.world.hash());
            }
        }
        self.world.declare_quiet();
    }

    fn is_busy(&self) -> bool {
        let mut nodes = self.hosts.iter().flat_map(|host| &host.node);
        self.late_calls > 0
            || self.hosts.iter().any(|host| host.node.is_none() || host.notes.is_draining)
            // A frozen node may yet take requests that were sent before the calm.
            || self.hosts.iter().any(|host| host.paused_until >= self.now)
            || nodes.any(|node| node.machines().next().is_some())
            || self.world.is_unsettled()
    }

    /// Lets the executions end that nobody has to stop, so that they free their slots. The others
    /// run until a node stops them. Returns whether it released any.
    pub(super) fn release(&mut self) -> bool {
        let mut endings = Vec::new();
        let subjects = &self.world.subjects;
        for (subject, Subject { scene, parent, .. }) in subjects.iter().enumerate() {
            let is_stopped =
                parent.is_some_and(|parent| subjects[parent].scene.ledger.lets_no_child_run());
            for execution in scene.executions.iter().filter(|e| e.state == State::Running) {
                if !is_stopped && !scene.ledger.must_end(execution.attempt.number) {
                    let handle = execution.handle.clone();
                    endings.push(Happening::End { subject, handle, outcome: Outcome::Succeeded });
                }
            }
        }
        let any = !endings.is_empty();
        endings.into_iter().for_each(|ending| self.after(0, ending));
        any
    }
}
