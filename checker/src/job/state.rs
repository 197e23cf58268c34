//! A world with its fault budget and its fingerprint, and the states that follow it.

use std::hash::{Hash, Hasher};

use jobproof_sim::Fault;
use jobproof_sim::scenario::Fate;
use jobproof_sim::scene::Log;

use super::world::{Move, Rules, Slot, World};
use crate::fingerprint::hash;
use crate::liveness::Edge;

/// Two states count as one if their 64-bit fingerprints are equal.
#[derive(Clone, Debug)]
pub(crate) struct State {
    pub world: Box<World>,
    pub faults_left: u8,
    /// The only machine that may move next.
    pub pinned: Option<Slot>,
    world_hash: u64,
}

impl State {
    /// A state of the survey, which is pruned and normalised if the check reduces.
    pub fn reduced(mut world: Box<World>, faults_left: u8, rules: &Rules) -> Self {
        world.make_finite();
        if rules.check.reduce {
            world.prune(rules);
            world.normalise(rules, faults_left > 0);
        }
        Self { world_hash: hash(&world), world, faults_left, pinned: None }
    }

    /// A state of a counterexample. It keeps its names and all its machines, so that node A stays
    /// node A and no step is left out. Only its fingerprint is normalised.
    pub fn literal(
        mut world: Box<World>,
        faults_left: u8,
        pinned: Option<Slot>,
        rules: &Rules,
    ) -> Self {
        world.make_finite();
        let mut normal = World::clone(&world);
        if rules.check.reduce && pinned.is_none() {
            normal.normalise(rules, faults_left > 0);
        }
        Self { world_hash: hash(&(normal, pinned.map(|slot| slot.0))), world, faults_left, pinned }
    }

    pub fn fingerprint(&self) -> u64 {
        self.world_hash.wrapping_add(self.faults_left.into())
    }

    /// Each literal state that one move leads to, with the move and what came of it.
    pub fn literal_successors(&self, rules: &Rules) -> impl Iterator<Item = (Move, Log, Self)> {
        self.world.choices(rules, self.faults_left > 0, self.pinned).into_iter().map(
            |(play, fault)| {
                let (mut world, mut log) = (self.world.clone(), Log::default());
                world.apply(rules, &play, &mut log);
                let pinned = world.must_go_on(rules, &play);
                (
                    play,
                    log,
                    Self::literal(
                        world,
                        self.faults_left - u8::from(fault.is_some()),
                        pinned,
                        rules,
                    ),
                )
            },
        )
    }

    /// Adds the reduced states that follow, and returns the edges that matter to liveness.
    /// `passes` sees the worlds that lie within a step.
    pub fn expand(
        &self,
        rules: &Rules,
        found: &mut Vec<Self>,
        passes: &dyn Fn(&World),
    ) -> Vec<(u64, Edge)> {
        let mut expansion = Expansion {
            source: self,
            rules,
            found,
            passes,
            edges: Vec::new(),
            log: Log::default(),
        };
        expansion.from(&self.world.with_own_spec(), self.faults_left, None);
        expansion.edges
    }
}

struct Expansion<'a> {
    source: &'a State,
    rules: &'a Rules,
    found: &'a mut Vec<State>,
    passes: &'a dyn Fn(&World),
    edges: Vec<(u64, Edge)>,
    log: Log,
}

impl Expansion<'_> {
    /// `begun` is the first move of a step that is not over, and the machine that goes on with it.
    fn from(&mut self, before: &World, faults_left: u8, begun: Option<(&Move, Slot)>) {
        let rules = self.rules;
        for (play, fault) in before.choices(rules, faults_left > 0, begun.map(|(_, slot)| slot)) {
            let (mut world, mut faults_left) =
                (Box::new(before.clone()), faults_left - u8::from(fault.is_some()));
            self.log.events.clear();
            self.log.breaches.clear();
            world.apply(rules, &play, &mut self.log);
            if let Move::Call { slot, fate: fate @ (Fate::Dropped | Fate::Late), .. } = play
                && rules.check.reduce
                && world.machines[slot.0] == before.machines[slot.0]
            {
                // The machine sends the same call again. A late copy adds nothing to a lost reply,
                // unless the machine is no longer there when it lands.
                if fate == Fate::Dropped
                    || faults_left == 0
                    || !rules.check.fault_kinds.has(Fault::Crash)
                {
                    continue;
                }
                faults_left -= 1;
                world.apply(rules, &Move::Crash(slot.node()), &mut self.log);
            }
            if begun.is_some() {
                world.broken = world.broken.and(before.broken);
            }
            let first = begun.map_or(&play, |(first, _)| first);
            match world.must_go_on(rules, &play).or_else(|| world.hurried(rules)) {
                Some(slot) => {
                    (self.passes)(&world);
                    self.from(&world, faults_left, Some((first, slot)));
                }
                None => self.add(world, faults_left, first),
            }
        }
    }

    fn add(&mut self, world: Box<World>, faults_left: u8, first_move: &Move) {
        let (source, reduces) = (self.source, self.rules.check.reduce);
        let begins_task = match first_move {
            Move::Begin(_, task, _) if !task.is_request() => Some(true),
            Move::Call { .. } => Some(false),
            _ => None,
        };
        // Most looks at the record find nothing to do.
        if begins_task == Some(true)
            && (reduces || faults_left == source.faults_left)
            && world == source.world
        {
            return;
        }
        let changes_things = world.differs_outside_nodes(&source.world);
        let next = State::reduced(world, faults_left, self.rules);
        if let Some(begins_task) = begins_task.filter(|_| faults_left == source.faults_left) {
            self.edges.push((next.fingerprint(), Edge { begins_task, changes_things }));
        }
        // A fault that leads where one can get without it only leaves fewer faults to spend.
        let covers =
            |known: &State| known.world_hash == next.world_hash && known.faults_left >= faults_left;
        if !reduces || !covers(source) && !self.found.iter().any(covers) {
            self.found.push(next);
        }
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
