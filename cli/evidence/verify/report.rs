//! What `verify` prints.

use std::collections::BTreeMap;
use std::time::Duration;

use jobproof_model::designs::Model;
use jobproof_model::guarantees::{Guarantee, Verdict};
use serde_json::{Value, json};
use strum::VariantArray;

use super::{Column, Findings};
use crate::colour;
use crate::evidence::{check, sim};
use crate::output::{count, table};

impl Findings {
    pub fn document(&self, elapsed: Duration) -> Value {
        let entry = |column: &Column| {
            let verdicts: BTreeMap<_, _> =
                column.model.guarantees().iter().map(|&g| (g, column.verdict(g))).collect();
            let checks = Vec::from_iter(
                column.checks.iter().map(|(check, report)| check::document(check, report)),
            );
            (
                column.name(),
                json!({"guarantees": verdicts, "can_end_lost": column.can_end_lost, "checks": checks}),
            )
        };
        let (executors, models): (Vec<_>, _) =
            self.columns.iter().partition(|column| column.model == Model::Job);
        json!({
            "verified": self.problems.is_empty(),
            "problems": self.problems,
            "seconds": elapsed.as_secs_f64(),
            "executors": BTreeMap::from_iter(executors.into_iter().map(entry)),
            "models": BTreeMap::from_iter(models.into_iter().map(entry)),
            "sim": sim::document(&self.simulated.0, self.simulated.1),
            "known_bad": self.catches,
        })
    }

    pub fn describe(&self, elapsed: Duration) -> String {
        let mut text = String::new();
        for columns in self.columns.chunk_by(|a, b| a.model == b.model) {
            let bounds =
                Vec::from_iter(columns[0].checks.iter().map(|(check, _)| check::bounds(check)));
            text += &format!(
                "The {} model, with {}:\n\n{}\n\n",
                columns[0].model,
                bounds.join("; and with "),
                guarantee_table(columns)
            );
            for column in columns {
                for (guarantee, found) in
                    Guarantee::VARIANTS.iter().filter_map(|&g| Some((g, column.counterexample(g)?)))
                {
                    text += &format!(
                        "How {guarantee} breaks on a {} executor:\n{}\n",
                        column.kind, found.story
                    );
                }
            }
        }
        text += &format!(
            "Real nodes on real SQLite, under seeded faults:\n{}\n",
            sim::summary(&self.simulated.0, self.simulated.1)
        );
        text += &format!(
            "\nKnown-bad designs, each of which has to be caught:\n\n{}\n\n",
            self.catch_table()
        );
        text.extend(self.problems.iter().map(|problem| format!("FAILED: {problem}\n")));
        let verdict = if self.problems.is_empty() { "Verified" } else { "Not verified" };
        text + &format!("{verdict}, in {:.1} s.", elapsed.as_secs_f64())
    }

    fn catch_table(&self) -> String {
        let or_escaped = |caught: Option<String>| caught.unwrap_or_else(|| "ESCAPED".to_owned());
        let header = ["  design", "breaks", "counterexample", "on real nodes", "simulator"]
            .map(str::to_owned);
        table(std::iter::once(header).chain(self.catches.iter().map(|catch| {
            [
                format!("  {}", catch.design),
                catch.guarantee.to_string(),
                or_escaped(catch.steps.map(|steps| format!("{steps} steps"))),
                or_escaped(catch.replays.then(|| "replays".to_owned())),
                or_escaped(catch.seed.map(|seed| format!("seed {seed}"))),
            ]
        })))
    }
}

fn guarantee_table(columns: &[Column]) -> String {
    let row = |label: &str, cell: &dyn Fn(&Column) -> String| {
        Vec::from_iter(std::iter::once(format!("  {label}")).chain(columns.iter().map(cell)))
    };
    let verdict = |column: &Column, guarantee| match column.verdict(guarantee) {
        Verdict::NotPromised => "cannot hold".to_owned(),
        verdict => colour::verdict(verdict),
    };
    let mut rows = vec![row("executor kind", &|column| column.kind.to_string())];
    for &guarantee in columns[0].model.guarantees() {
        rows.push(row(guarantee.into(), &|column| verdict(column, guarantee)));
    }
    if columns[0].can_end_lost.is_some() {
        rows.push(row("lost after a crash", &|column| {
            if column.can_end_lost == Some(true) { "possible" } else { "never" }.to_owned()
        }));
    }
    rows.push(row("states", &|column| {
        count(column.checks.iter().map(|(_, report)| report.states as u64).sum()).to_string()
    }));
    table(rows)
}
