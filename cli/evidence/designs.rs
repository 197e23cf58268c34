//! `jobproof designs`

use jobproof_model::designs::{ALL, Design};
use serde_json::json;

use crate::output::{Exit, Output, table};

pub fn run(output: Output) -> Exit {
    let describe = |design: &Design| {
        json!({
            "name": design.name,
            "summary": design.summary,
            "models": design.models,
            "executors": design.executors,
            "breaks": design.breaks,
        })
    };
    let row = |design: &Design| {
        let breaks: Vec<&str> = design.breaks.iter().map(|&guarantee| guarantee.into()).collect();
        let verdict = if breaks.is_empty() {
            "shipped".to_owned()
        } else {
            format!("must be caught breaking {}", breaks.join(", "))
        };
        [design.name.to_owned(), format!("{}\n  {verdict}", design.summary)]
    };
    output.print(
        &json!({"designs": ALL.iter().map(describe).collect::<Vec<_>>()}),
        table(ALL.iter().map(row)),
    );
    Exit::DONE
}
