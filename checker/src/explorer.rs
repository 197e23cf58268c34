//! A model as stateright's explorer shows it: each move in words, and each state as its record.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::net::SocketAddr;

use jobproof_model::guarantees::{Guarantee, Verdict};
use jobproof_sim::scenario::Line;
use stateright::{Model, Property};
use strum::VariantArray;

use crate::Check;
use crate::broken::Broken;
use crate::search::{Space, conditions};

struct Explorer<S>(S, Check);

/// A state, with the lines that led to it.
#[derive(Clone)]
struct Reached<State> {
    state: State,
    lines: Vec<Line>,
}

impl<State: Hash> Hash for Reached<State> {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.state.hash(hasher);
    }
}

impl<State: PartialEq> PartialEq for Reached<State> {
    fn eq(&self, other: &Self) -> bool {
        self.state == other.state
    }
}

impl<State> fmt::Debug for Reached<State> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.lines.last() {
            Some(line) if !line.record.is_empty() => {
                write!(f, "The record of {}:\n{}", line.step.job, line.record.join("\n"))
            }
            _ => f.write_str("This step shows no record."),
        }
    }
}

fn holds<S: Space, const INDEX: usize>(
    explorer: &Explorer<S>,
    reached: &Reached<S::State>,
) -> bool {
    !explorer.0.breaks(&reached.state, Broken::one(Guarantee::VARIANTS[INDEX], Verdict::Broken))
}

impl<S: Space> Model for Explorer<S> {
    type State = Reached<S::State>;
    type Action = Self::State;

    fn init_states(&self) -> Vec<Self::State> {
        self.0.initial(true).into_iter().map(|state| Reached { state, lines: Vec::new() }).collect()
    }

    fn actions(&self, from: &Self::State, actions: &mut Vec<Self::Action>) {
        actions.extend(
            self.0
                .expand_aloud(&from.state)
                .into_iter()
                .map(|(lines, state)| Reached { state, lines }),
        );
    }

    fn next_state(&self, _from: &Self::State, action: Self::Action) -> Option<Self::State> {
        Some(action)
    }

    fn format_action(&self, action: &Self::Action) -> String {
        let sentences = action
            .lines
            .iter()
            .flat_map(|line| [line.deed()].into_iter().chain(line.effects(false)));
        Vec::from_iter(sentences).join(". ")
    }

    fn properties(&self) -> Vec<Property<Self>> {
        let monitors: [fn(&Self, &Self::State) -> bool; Guarantee::VARIANTS.len()] =
            conditions!(holds for each guarantee);
        let always = |&guarantee: &Guarantee| {
            Property::always(guarantee.into(), monitors[guarantee as usize])
        };
        self.1.model.guarantees().iter().map(always).collect()
    }
}

pub(crate) fn serve<S: Space>(check: &Check, address: SocketAddr) {
    Explorer(S::new(check.clone()), check.clone()).checker().serve(address);
}
