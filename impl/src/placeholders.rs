//! `{{name}}` and `{{name:-default}}` in the texts of a job.
//!
//! `\{{` is a literal `{{`. An empty value is a value, and values are not scanned again.

use std::collections::BTreeSet;

use jobproof_model::lifecycle::{Name, Spec, Values, check_name};

/// Why the placeholders of a job cannot be filled.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unfilled {
    /// The beginning of a text that opens with `{{` and is not a placeholder.
    #[error(
        "{0:?} is not a placeholder; write {{{{name}}}}, {{{{name:-default}}}}, or \\{{{{ for a literal {{{{"
    )]
    Malformed(String),
    /// These placeholders have neither a value nor a default.
    #[error("no value was given for {}", .0.join(", "))]
    Missing(Vec<Name>),
    /// These values fill no placeholder.
    #[error("the job has no placeholder for {}", .0.join(", "))]
    Unused(Vec<Name>),
    /// The values that were filled in come to more than [`Spec::INPUT_BYTES_MAX`].
    #[error(
        "with its values filled in, the job is past the limit of {} bytes",
        Spec::INPUT_BYTES_MAX
    )]
    TooLarge,
}

/// The text that fills to exactly `text`.
pub fn escape(text: &str) -> String {
    text.replace("{{", r"\{{")
}

/// Fills any number of texts, so that all the missing names can be reported at once.
pub struct Filler<'a> {
    values: &'a Values,
    used: BTreeSet<Name>,
    missing: BTreeSet<Name>,
    bytes: usize,
}

impl<'a> Filler<'a> {
    /// One that takes from `values`, and has filled nothing yet.
    pub fn new(values: &'a Values) -> Self {
        Self { values, used: BTreeSet::new(), missing: BTreeSet::new(), bytes: 0 }
    }

    /// The result counts only once [`Filler::check_complete`] has passed.
    pub fn fill(&mut self, mut text: &str) -> Result<String, Unfilled> {
        let mut filled = String::new();
        while let Some((before, after)) = text.split_once("{{") {
            if let Some(before) = before.strip_suffix('\\') {
                filled.extend([before, "{{"]);
                text = after;
                continue;
            }
            let malformed = |inside: &str| {
                Unfilled::Malformed("{{".chars().chain(inside.chars().take(20)).collect())
            };
            let (inside, rest) = after.split_once("}}").ok_or_else(|| malformed(after))?;
            let (name, default) = inside
                .split_once(":-")
                .map_or((inside, None), |(name, default)| (name, Some(default)));
            let name = Name::new(name.trim());
            check_name("placeholder", &name).map_err(|_| malformed(&after[..inside.len() + 2]))?;
            let value = self.values.get(&name).map(String::as_str).or(default);
            self.bytes += value.map_or(0, str::len);
            if self.bytes > Spec::INPUT_BYTES_MAX {
                return Err(Unfilled::TooLarge);
            }
            filled.extend([before, value.unwrap_or_default()]);
            if value.is_some() { &mut self.used } else { &mut self.missing }.insert(name);
            text = rest;
        }
        Ok(filled + text)
    }

    /// Fails with every name so far that had neither a value nor a default.
    pub fn check_complete(&self) -> Result<(), Unfilled> {
        let missing = Vec::from_iter(self.missing.iter().cloned());
        if missing.is_empty() { Ok(()) } else { Err(Unfilled::Missing(missing)) }
    }

    /// A value that fills nothing is probably misspelt, and its default would be used in silence.
    pub fn check_used(&self, given: &Values) -> Result<(), Unfilled> {
        let unused: Vec<Name> =
            given.keys().filter(|name| !self.used.contains(*name)).cloned().collect();
        if unused.is_empty() { Ok(()) } else { Err(Unfilled::Unused(unused)) }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn fill(text: &str, values: &[(&str, &str)]) -> Result<String, Unfilled> {
        let values = values.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        let mut filler = Filler::new(&values);
        let filled = filler.fill(text)?;
        filler.check_complete().and(filler.check_used(&values)).map(|()| filled)
    }

    #[test]
    fn default_is_used_only_without_a_value() {
        assert_eq!(fill("<{{a:-x:-y}}>", &[]).unwrap(), "<x:-y>");
        assert_eq!(fill("<{{a:-x}}>", &[("a", "")]).unwrap(), "<>");
        assert_eq!(fill("<{{ a }}{{b:-}}>", &[("a", "é")]).unwrap(), "<é>");
    }

    #[test]
    fn values_are_not_scanned_again() {
        assert_eq!(fill("{{a}}{{b}}", &[("a", "{{b}}\\"), ("b", "{{")]).unwrap(), "{{b}}\\{{");
    }

    #[test]
    fn all_missing_names_are_reported_at_once() {
        let missing = Unfilled::Missing(vec!["a".into(), "b".into()]);
        assert_eq!(fill("{{b}} {{a}} {{b}} {{c:-1}}", &[]), Err(missing));
    }

    #[test]
    fn value_without_a_placeholder_is_refused() {
        assert_eq!(fill("{{day:-1}}", &[("dya", "2")]), Err(Unfilled::Unused(vec!["dya".into()])));
    }

    #[test]
    fn malformed_placeholder_is_refused() {
        for text in ["{{a", "{{}}", "{{.State}}", "{{a b}}"] {
            assert_eq!(fill(text, &[]), Err(Unfilled::Malformed(text.into())));
        }
    }

    #[test]
    fn values_cannot_blow_a_job_up() {
        let value = "x".repeat(60_000);
        assert_eq!(fill(&"{{a}}".repeat(100_000), &[("a", &value)]), Err(Unfilled::TooLarge));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]
        #[test]
        fn escaped_text_fills_to_itself(text in r"[a{}\\:-]{0,12}") {
            prop_assert_eq!(fill(&escape(&text), &[]), Ok(text));
        }
    }
}
