//! Whether a world can stay as it is, and what that would break.

use jobproof_model::guarantees::Event;
use jobproof_model::protocol::Task;
use jobproof_sim::scene::{Log, State};

use super::world::{Move, Rules, Slot, World};
use crate::broken::Broken;
use crate::liveness::CALLS_MAX;

impl World {
    /// What would be broken if nothing more happened.
    pub fn unsettled(&self) -> Broken {
        Broken::by(self.scene.ledger.judge(Event::Quiet))
    }

    /// Whether a fair run can stay here: nothing is bound to happen outside the nodes.
    pub fn can_linger(&self) -> bool {
        self.late.is_empty() && self.scene.executions.iter().all(|e| e.state != State::Stopping)
    }

    /// Whether any of `sought` is broken for good, because no node will ever change anything.
    pub fn is_stalled_against(&self, sought: Broken, rules: &Rules) -> bool {
        let helps =
            |node| self.duties(rules, node).any(|task| self.is_changed_by(rules, node, task));
        self.busy().next().is_none()
            && self.can_linger()
            && self.unsettled().overlaps(sought)
            && !(0..self.machines.len() / 2).any(helps)
    }

    fn is_changed_by(&self, rules: &Rules, node: usize, task: Task) -> bool {
        let (slot, clocks) = (Slot::new(node, false), self.clocks(true));
        let (mut world, mut play) = (self.clone(), Move::Begin(slot, task, clocks));
        for _ in 0..CALLS_MAX {
            world.apply(rules, &play, &mut Log::default());
            if world.differs_outside_nodes(self) {
                return true;
            }
            let Some(machine) = &world.machines[slot.0] else { break };
            let (fate, at) = World::sound_call(machine);
            play = Move::Call { slot, fate, clocks, at };
        }
        false
    }

    /// Only for a world that has not been renamed since it was cloned from `other`.
    pub fn differs_outside_nodes(&self, other: &Self) -> bool {
        let version = |world: &Self| world.record.as_ref().map(|job| (job.id, job.version));
        version(self) != version(other) || self.scene.executions != other.scene.executions
    }
}
