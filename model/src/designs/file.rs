//! Design files.

use serde::Deserialize;
use toml::Spanned;

use super::choices::{ExpiredLease, Launch, Stop};
use super::{Choices, Design, Model, SHIPPED};
use crate::guarantees::Guarantee;
use crate::lifecycle::{ExecutorKind, check_name};
use crate::toml_text::{BadText, Toml};

/// What `jobproof designs --init` writes: the shipped design, with every choice explained.
pub const TEMPLATE: &str = include_str!("template.toml");

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    name: Option<Spanned<String>>,
    #[serde(default)]
    summary: String,
    executor: Option<Spanned<ExecutorKind>>,
    model: Option<Model>,
    faults: Option<Spanned<u8>>,
    attempts: Option<Spanned<u8>>,
    #[serde(default)]
    breaks: Vec<Guarantee>,
    #[serde(default)]
    choices: Choices,
}

impl Design {
    /// Designs last as long as the program, so this leaks a few bytes.
    pub fn parse(text: &str, default_name: &str) -> Result<&'static Self, BadText> {
        // Names and choices may be written in any case.
        let lowered = text.to_ascii_lowercase();
        let toml = Toml(&lowered);
        let File { name, summary, executor, model, faults, attempts, breaks, choices } =
            toml.read()?;
        name.iter().try_for_each(|name| {
            check_name("name", name.get_ref()).map_err(|error| toml.bad(name, error))
        })?;
        let bound =
            |given: Option<Spanned<u8>>, range: std::ops::RangeInclusive<u8>| match given {
                Some(given) if !range.contains(given.get_ref()) => Err(toml
                    .bad(&given, format!("it must be from {} to {}", range.start(), range.end()))),
                given => Ok(given.map(Spanned::into_inner)),
            };
        let design = Self::of(name.as_ref().map_or(default_name, |name| name.get_ref()), choices);
        if let Some(kind) = &executor {
            design.check_executor(*kind.get_ref()).map_err(|error| toml.bad(kind, error))?;
        }
        Ok(Box::leak(Box::new(Self {
            summary: summary.leak(),
            models: with_first(model, design.models),
            executors: with_first(executor.map(Spanned::into_inner), design.executors),
            breaks: breaks.leak(),
            faults: bound(faults, 0..=16)?.unwrap_or(design.faults),
            attempts: bound(attempts, 1..=8)?.unwrap_or(design.attempts),
            ..design
        })))
    }

    /// With the models in which its choices differ from jobproof's, and the least bounds that suit.
    pub fn of(name: &str, choices: Choices) -> Self {
        let models = choices.models();
        Self {
            name: name.to_owned().leak(),
            summary: "",
            protocol: Box::leak(Box::new(choices)),
            choices: Some(choices),
            executors: match choices.launch {
                Launch::Queue => with_first(
                    choices.concerns_one_shots().then_some(ExecutorKind::Findable),
                    SHIPPED.executors,
                ),
                _ => &[ExecutorKind::Findable, ExecutorKind::Blind],
            },
            breaks: &[],
            faults: u8::from(!matches!(models[0], Model::Batch | Model::Application)),
            attempts: choices.attempts_min(),
            tells_nodes_apart: choices.stop == Stop::Memory
                || choices.expired_lease != ExpiredLease::Adopt,
            models: models.leak(),
        }
    }
}

fn with_first<T: Copy + PartialEq>(first: Option<T>, all: &[T]) -> &'static [T] {
    Vec::from_iter(
        first.into_iter().chain(all.iter().copied().filter(|&other| Some(other) != first)),
    )
    .leak()
}
