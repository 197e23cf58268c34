//! Puts what users, the store and the jobs' own files saw into one history, for the monitors.

use std::collections::BTreeMap;
use std::sync::Arc;

use jobproof_model::guarantees::{Breach, Event};
use jobproof_model::lifecycle::{ExecutorKind, Job, JobId, Outcome, Spec, Status, Version};
use jobproof_sim::scene::{Log, Scene};
use rusqlite::Connection;

use crate::harness::Home;

/// Copies each write to a table that outlasts any node, inside the write's own transaction.
pub const WITNESS: &str = "
    CREATE TABLE witness (millis, id, key, attempts);
    CREATE TRIGGER witness_insert AFTER INSERT ON jobs BEGIN
        INSERT INTO witness VALUES (round(unixepoch('subsec') * 1000), NEW.id, NEW.key, NEW.attempts);
    END;
    CREATE TRIGGER witness_update AFTER UPDATE ON jobs BEGIN
        INSERT INTO witness VALUES (round(unixepoch('subsec') * 1000), NEW.id, NEW.key, NEW.attempts);
    END;";

/// SQLite's clock drops the microseconds. What follows an end is moved later by this much, so that
/// it cannot seem to come before it.
pub const TICK: i64 = 1000;

pub enum Sighting {
    Event(Event),
    Record(Job),
}

/// By key, each with its time in microseconds.
pub type History = BTreeMap<String, Vec<(i64, Sighting)>>;

pub fn add_records(history: &mut History, store: &Connection) {
    let mut statement = store.prepare("SELECT * FROM witness ORDER BY rowid").unwrap();
    let mut rows = statement.query([]).unwrap();
    while let Some(row) = rows.next().unwrap() {
        let key: String = row.get_unwrap(2);
        let job = Job {
            id: JobId(row.get_unwrap::<_, u32>(1).into()),
            version: Version::default(),
            key: key.as_str().into(),
            spec: Arc::new(Spec::new("process", "")),
            attempts: serde_json::from_str(&row.get_unwrap::<_, String>(3)).unwrap(),
            abandoned_at: None,
            checkpoints: Vec::new(),
        };
        let at = row.get_unwrap::<_, f64>(0) as i64 * TICK + i64::from(job.has_ended()) * TICK;
        // A process runs for a moment before it can say so in its file.
        if job.status() != Status::Running {
            history.entry(key).or_default().push((at, Sighting::Record(job)));
        }
    }
}

/// A job's file has a line for its start and one for its end: a word, and a time in seconds.
pub fn add_files(history: &mut History, home: &Home) {
    for (key, sightings) in history {
        let mut is_running = false;
        for line in home.read(key).lines() {
            let (word, time) = line.split_once(' ').unwrap();
            let (attempt, at) = (1, None);
            let event = match word {
                "started" => Event::ExecutionStarted { attempt, at },
                // The stop came between the trap and the first line.
                _ if !is_running => continue,
                "stopped" => Event::ExecutionEnded { attempt, outcome: Outcome::Stopped, at },
                _ => Event::ExecutionEnded { attempt, outcome: Outcome::Succeeded, at },
            };
            is_running = word == "started";
            sightings.push((time.replace('.', "").parse().unwrap(), Sighting::Event(event)));
        }
    }
}

pub fn judge(history: History) -> Vec<(String, Breach)> {
    let mut breaches = Vec::new();
    for (key, mut sightings) in history {
        sightings.sort_by_key(|(at, _)| *at);
        let (mut scene, mut log, mut record) =
            (Scene::new(ExecutorKind::Held), Log::default(), None);
        for (_, sighting) in sightings {
            match sighting {
                Sighting::Event(event) => scene.emit(event, &mut log),
                Sighting::Record(job) => {
                    scene.record_changed(record.as_ref(), Some(&job), &mut log);
                    record = Some(job);
                }
            }
        }
        scene.emit(Event::Quiet, &mut log);
        breaches.extend(log.breaches.into_iter().map(|breach| (key.clone(), breach)));
    }
    breaches
}
