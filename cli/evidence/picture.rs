//! A replay as one page: a lane for each party, and a row for each step.

use jobproof_model::guarantees::{Breach, Guarantee};
use jobproof_sim::scenario::{Action, Fate, Line, NodeName};
use jobproof_sim::{Replayed, Scenario};
use maud::{DOCTYPE, Html, html};

/// From left to right: the user, each node, the store, and the executor.
struct Lanes {
    nodes: usize,
}

impl Lanes {
    fn names(&self) -> Vec<String> {
        let nodes = (0..self.nodes).map(|node| format!("Node {}", NodeName(node)));
        ["User".into()]
            .into_iter()
            .chain(nodes)
            .chain(["Store".into(), "Executor".into()])
            .collect()
    }

    /// Where the step comes from, and where it goes.
    fn of(&self, line: &Line) -> (usize, usize) {
        use Action::*;
        let (node, store) = (line.step.node.map_or(0, |node| node.0 + 1), self.nodes + 1);
        match line.step.action {
            Submit | Stop | ForceStop | Restart | Abandon | AddSchedule | UpdateSchedule
            | Pause | Resume | DropSchedule => (0, node),
            Checkpoint | Enlist => (store + 1, node),
            Prepare | Execute | Find | Start | Observe | Terminate | Discard => (node, store + 1),
            End | Vanish => (store + 1, store + 1),
            Crash => (node, node),
            _ => (node, store),
        }
    }
}

/// The fault in a step, if it has one.
fn fault(line: &Line) -> Option<String> {
    match (line.step.action, line.step.fate) {
        (Action::Crash | Action::Vanish, _) => Some("fault".into()),
        (_, Fate::Applied | Fate::Reused) => None,
        (_, fate) => Some(fate.to_string()),
    }
}

pub fn page(design: &str, scenario: &Scenario, replayed: &Replayed) -> Html {
    let (lanes, story) = (Lanes { nodes: scenario.nodes.into() }, &replayed.story);
    let broken =
        Vec::from_iter(story.breaches.iter().map(|(breach, _)| breach.guarantee.to_string()));
    let title = match &broken[..] {
        [] if replayed.stuck.is_some() => format!("{design}: no verdict"),
        [] => format!("{design} keeps every guarantee"),
        broken => format!("{design} breaks {}", broken.join(", ")),
    };
    let when_calm = Vec::from_iter(
        story.breaches.iter().filter(|(_, is_when_calm)| *is_when_calm).map(|(breach, _)| *breach),
    );
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width";
                title { (title) }
                style { (Html::from_already_escaped_const(include_str!("picture.css"))) }
            }
            body style={ "--lanes:" (lanes.nodes + 3) } {
                h1 { (title) }
                p { "Replayed on real nodes and real SQLite, with a " (scenario.executor) " executor." }
                .row.head {
                    span {}
                    .lanes { @for name in lanes.names() { span { (name) } } }
                    span { "What happens" }
                    span { "The record afterwards" }
                }
                @for (index, line) in story.lines.iter().enumerate() {
                    @let before = story.lines[..index].iter().rfind(|earlier| earlier.step.job == line.step.job);
                    (row(index + 1, line, &lanes, story.breaks(Guarantee::TrueTimes), before.is_none_or(|before| before.record != line.record)))
                }
                .ending.breaks[!when_calm.is_empty()] {
                    @match &replayed.stuck {
                        Some(stuck) => { "No verdict, since " (stuck) "." }
                        None => { "From here on there are no faults, and the nodes have all the time they need." }
                    }
                    (breaches(&when_calm))
                    @for unmet in &replayed.unmet { strong { "Not as the scenario expects: " (unmet) "." } }
                }
            }
        }
    }
}

fn row(number: usize, line: &Line, lanes: &Lanes, with_times: bool, is_changed: bool) -> Html {
    let ((from, to), fault) = (lanes.of(line), fault(line));
    html! {
        .row.breaks[!line.breaches.is_empty()] {
            span.number { (number) }
            .lanes {
                .move.fault[fault.is_some()].leftward[to < from].still[to == from]
                    style={ "--from:" (from.min(to)) ";--length:" (from.abs_diff(to)) } {
                    span { (line.step.action) @if let Some(fault) = &fault { " " b { "⚡" (fault) } } }
                }
            }
            span {
                (line.deed()) "."
                @for effect in line.effects(with_times) { " " em { (effect) "." } }
                (breaches(&line.breaches))
            }
            span.record.changed[is_changed] { @for part in &line.record { div { (part) } } }
        }
    }
}

fn breaches(breaches: &[Breach]) -> Html {
    html! { @for breach in breaches { strong { "This breaks " (breach.guarantee) ": " (breach.how) "." } } }
}
