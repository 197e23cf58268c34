//! Schedules in the workload: quick ones in every run, and a year of cron schedules in a run of
//! its own.

use std::sync::Arc;
use std::time::Duration;

use jobproof_model::designs::{Design, Model};
use jobproof_model::lifecycle::{ExecutorKind, Missed, Name, Overlap, Plan, Rule, Timestamp, When};
use jobproof_model::protocol::{Edit, Task};
use rand::SeedableRng;
use smol_str::format_smolstr;
use strum::VariantArray;

use super::{Happening, Outcome, Simulation};
use crate::scenario::{Policy, SchedulePolicy};
use crate::{Fault, Faults, StoreKind};

const INTERVALS: [u32; 4] = [100, 250, 400, 1_000];
const POLICIES: [Missed; 4] = [Missed::Latest, Missed::Latest, Missed::All(3), Missed::None];
const HOUR: u64 = 3_600_000;
const DAY: u64 = 24 * HOUR;
/// The start of 2027, in milliseconds.
const NEW_YEAR: i64 = 1_798_761_600_000;
const ZONES: [&str; 5] =
    ["UTC", "Europe/Berlin", "America/New_York", "Australia/Lord_Howe", "America/Nuuk"];
const EXPRESSIONS: [&str; 3] = ["30 2 * * *", "30 23 * * sat", "*/30 1-2 * mar,apr,oct,nov sun"];

impl Simulation {
    pub(super) fn draw_schedules(&mut self) {
        for number in 1..=2 * u32::from(self.design.models.contains(&Model::Schedule)) {
            let (name, end_ms): (Name, _) =
                (format_smolstr!("t{number}"), self.calm_from as u32 + 2_000);
            let schedule = SchedulePolicy {
                end_ms,
                overlap: self.one_of(Overlap::VARIANTS),
                missed: self.one_of(&POLICIES),
            };
            let policy = Policy { schedule: Some(schedule), ..Policy::default() };
            let plan = |this: &mut Self| {
                Arc::new(policy.plan(this.one_of(&INTERVALS)).expect("it is a schedule"))
            };
            let mut edits = vec![(self.between(10..=1_000), Edit::Add(plan(self)))];
            for _ in 0..self.between(0..=4) {
                let (time, length) =
                    (self.between(1_000..=self.calm_from), self.one_of(&[0, 5, 300, 2_000]));
                match self.between(0..=9) {
                    0 => edits.push((time, Edit::Drop)),
                    1..=4 => edits.push((time, Edit::Update(plan(self)))),
                    _ => edits.extend([(time, Edit::Pause), (time + length, Edit::Resume)]),
                }
            }
            for (time, edit) in edits {
                self.after(time, Happening::Request(Task::Edit(name.clone(), edit)));
            }
            self.policies.insert(name, policy);
        }
    }

    /// Intervals of hours, where other runs have milliseconds.
    fn slow_hosts_down(&mut self) {
        let hours = |count: u64| Duration::from_secs(count * 3600);
        for config in self.hosts.iter_mut().map(|host| &mut host.config) {
            (config.poll_every, config.observe_every, config.patrol_every) =
                (hours(3), hours(1), hours(12));
            (config.heartbeat_every, config.silent_after, config.retain) =
                (hours(3), hours(12), hours(72));
            (config.store_pause_max, config.request_timeout) = (Duration::from_secs(1), hours(1));
        }
    }
}

/// Runs cron schedules in several zones through 2027, on skewed nodes that seldom poll. There are
/// faults of every kind, and outages of days. Returns how many instants there were, too.
pub fn year(design: &'static Design, seed: u64) -> (Outcome, usize) {
    let mut simulation = Simulation::empty(design, ExecutorKind::Held, StoreKind::Sqlite);
    simulation.rng = SeedableRng::seed_from_u64(seed);
    (simulation.calm_from, simulation.weather.epoch) = (365 * DAY, NEW_YEAR);
    simulation.draw_weather(Faults::ALL.iter().filter(|&fault| fault != Fault::Flood).collect());
    simulation.draw_hosts();
    simulation.slow_hosts_down();
    for host in 0..simulation.hosts.len() {
        simulation.hosts[host].clock_rate = simulation.between(990..=1_010);
    }
    let mut instants = 0;
    let [start, end] =
        [DAY, 365 * DAY].map(|time| Timestamp::from_millis(NEW_YEAR + time.cast_signed()));
    for (number, (zone, expression)) in
        ZONES.iter().flat_map(|&zone| EXPRESSIONS.map(|text| (zone, text))).enumerate()
    {
        let when = When {
            rule: Rule::Cron(expression.into()),
            zone: zone.into(),
            start: Some(start),
            end: Some(end),
        };
        instants +=
            when.timetable().map_or(0, |timetable| timetable.instants_after(Timestamp(0)).count());
        let (overlap, missed) =
            (simulation.one_of(Overlap::VARIANTS), simulation.one_of(&POLICIES[..3]));
        let plan = Arc::new(Plan { when, job: Policy::default().spec(), overlap, missed });
        for hour in 1..=10 {
            simulation.after(
                hour * HOUR,
                Happening::Request(Task::Edit(
                    format_smolstr!("t{number}"),
                    Edit::Add(plan.clone()),
                )),
            );
        }
    }
    for month in 1..12 {
        simulation.run_until(month * 30 * DAY);
        let down_for = simulation.between(HOUR..=4 * DAY);
        (0..simulation.hosts.len()).for_each(|host| simulation.crash(host, down_for));
    }
    simulation.run_until(simulation.calm_from);
    // The calm phase is too short for timers as slow as these.
    for _ in 0..48 {
        simulation.release();
        simulation.run_until(simulation.now + HOUR);
    }
    simulation.calm_down();
    (simulation.outcome(), instants)
}
