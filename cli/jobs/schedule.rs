//! `jobproof schedule`.

use std::time::Duration;

use jiff::Timestamp;
use jobproof_manager::http::Client;
use jobproof_manager::http::wire::{
    Backfill, ScheduleDefinition, ScheduleList, ScheduleQuery, ScheduleView, Times,
};
use jobproof_manager::lifecycle::{Missed, Overlap, Refusal};
use serde_json::json;

use super::definition::JobFlags;
use super::follow;
use crate::output::{Exit, Failure, Output, printable, table};
use crate::values;

const SKIPS_SHOWN_MAX: usize = 20;

#[derive(clap::Subcommand)]
pub enum Action {
    /// Run a command, a job file or a template at set times
    Add(Box<Settings>),
    /// List the schedules
    List,
    /// Show a schedule, and the instants that gave no job
    Show { name: String },
    /// Change what is given, and keep the rest. A job is replaced whole
    Update(Box<Settings>),
    /// Fire nothing until it is resumed
    Pause { name: String },
    /// Go on from now, and skip the instants of the pause
    Resume { name: String },
    /// Submit its job now, or backfill the instants that have none
    Trigger(Trigger),
    /// Remove a schedule. Its jobs go on
    Drop { name: String },
    /// Print the next instants. It needs no node
    Preview(Box<Preview>),
}

#[derive(clap::Args)]
#[command(next_help_heading = "When")]
struct TimeFlags {
    /// Such as "30 2 * * mon-fri" or @daily. A sixth field, first, is for seconds
    #[arg(long, value_name = "EXPR")]
    cron: Option<String>,
    /// Counted from --start, or else from midnight UTC on 1 January 1970
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    every: Option<Duration>,
    /// Once
    #[arg(long, value_name = "TIME", value_parser = values::time)]
    at: Option<Timestamp>,
    /// Only when it is triggered
    #[arg(long)]
    manual: bool,
    /// Such as Europe/Berlin [default: UTC]
    #[arg(long, value_name = "ZONE")]
    tz: Option<String>,
    /// No instant is earlier
    #[arg(long, value_name = "TIME", value_parser = values::time)]
    start: Option<Timestamp>,
    /// Every instant is earlier
    #[arg(long, value_name = "TIME", value_parser = values::time)]
    end: Option<Timestamp>,
}

#[derive(clap::Args)]
pub struct Settings {
    name: String,
    /// What an instant does while the last job has not ended [default: skip]
    #[arg(long, ignore_case = true, value_parser = values::one_of::<Overlap>())]
    overlap: Option<Overlap>,
    /// Which instants fire after an outage: latest, none, all (up to 100) or all:N [default: latest]
    #[arg(long, value_parser = missed)]
    missed: Option<Missed>,
    /// A stored template, which is copied now
    #[arg(long, value_name = "NAME")]
    template: Option<String>,
    #[command(flatten)]
    job: JobFlags,
    #[command(flatten)]
    times: TimeFlags,
}

#[derive(clap::Args)]
pub struct Trigger {
    name: String,
    /// The first time of a backfill
    #[arg(long, value_name = "TIME", value_parser = values::time, requires = "to")]
    from: Option<Timestamp>,
    /// The end of a backfill, which is not included
    #[arg(long, value_name = "TIME", value_parser = values::time, requires = "from")]
    to: Option<Timestamp>,
    /// A repeated key gives the first job
    #[arg(long, conflicts_with = "from")]
    key: Option<String>,
    /// Show the job's output, and exit as it did
    #[arg(long, conflicts_with = "from")]
    wait: bool,
}

#[derive(clap::Args)]
pub struct Preview {
    /// Only instants after this time [default: now]
    #[arg(long, value_name = "TIME", value_parser = values::time)]
    from: Option<Timestamp>,
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..=100_000))]
    count: u32,
    #[command(flatten)]
    times: TimeFlags,
}

fn missed(text: &str) -> Result<Missed, &'static str> {
    match text.to_ascii_lowercase().as_str() {
        "latest" => Ok(Missed::Latest),
        "none" => Ok(Missed::None),
        "all" => Ok(Missed::All(100)),
        other => other
            .strip_prefix("all:")
            .and_then(|bound| bound.parse().ok())
            .map(Missed::All)
            .ok_or("it is latest, none, all or all:N"),
    }
}

impl From<TimeFlags> for Times {
    fn from(TimeFlags { cron, every, at, manual, tz, start, end }: TimeFlags) -> Self {
        Self { cron, every, at, manual, tz, start, end }
    }
}

impl Settings {
    fn definition(self) -> Result<(String, ScheduleDefinition), Failure> {
        let (times, job) = (self.times.into(), self.job.for_schedule(self.template)?);
        Ok((
            self.name,
            ScheduleDefinition { times, overlap: self.overlap, missed: self.missed, job },
        ))
    }
}

pub async fn run(action: Action, client: &Client, output: Output) -> Result<Exit, Failure> {
    let done = |view: ScheduleView| output.print(&view, summary(&view));
    match action {
        Action::Add(settings) => {
            let (name, definition) = settings.definition()?;
            definition.job.as_ref().ok_or_else(JobFlags::nothing_to_run)?;
            done(client.add_schedule(&name, &definition).await?);
        }
        Action::Update(settings) => {
            let (name, definition) = settings.definition()?;
            done(client.update_schedule(&name, &definition).await?);
        }
        Action::Pause { name } => done(client.pause_schedule(&name).await?),
        Action::Resume { name } => done(client.resume_schedule(&name).await?),
        Action::Drop { name } => output
            .print(&client.drop_schedule(&name).await?, format!("schedule {name} was dropped")),
        Action::Show { name } => {
            let view = client.schedule(&name).await?;
            output.print(&view, describe(&view));
        }
        Action::List => list(client, output).await?,
        Action::Preview(arguments) => preview(*arguments, output)?,
        Action::Trigger(Trigger { name, from: Some(from), to: Some(to), .. }) => {
            let list = client.backfill(&name, &Backfill { from, to }).await?;
            let ids = Vec::from_iter(list.jobs.iter().rev().map(|job| job.id.to_string()));
            output.print(
                &list,
                if ids.is_empty() {
                    "no instant of the schedule is in that range without a job".to_owned()
                } else {
                    ids.join("\n")
                },
            );
        }
        Action::Trigger(Trigger { name, key, wait, .. }) => match client.trigger(&name, key).await?
        {
            job if wait => return follow::see_through(client, job, output).await,
            job => output.print(&job, job.id),
        },
    }
    Ok(Exit::DONE)
}

async fn list(client: &Client, output: Output) -> Result<(), Failure> {
    let mut list = ScheduleList { next: Some(String::new()), ..ScheduleList::default() };
    while let Some(after) = list.next.take() {
        let ScheduleList { schedules, next } =
            client.schedules(&ScheduleQuery { after: Some(after) }).await?;
        list.schedules.extend(schedules);
        list.next = next;
    }
    let rows = list.schedules.iter().map(|view| {
        [view.name.clone(), rule(&view.times), next(view), format!("{:.60}", work(view))]
    });
    output.print(
        &list,
        table([["NAME", "WHEN", "NEXT", "RUNS"].map(String::from)].into_iter().chain(rows)),
    );
    Ok(())
}

fn preview(Preview { from, count, times }: Preview, output: Output) -> Result<(), Failure> {
    let when = Times::from(times).over(None).map_err(Failure::bad_input)?;
    let timetable = when.timetable().map_err(Failure::bad_input)?;
    let instants =
        timetable.instants_after(from.unwrap_or_else(Timestamp::now).into()).take(count as usize);
    let shown = |instant| {
        timetable
            .local(instant)
            .timestamp()
            .display_with_offset(timetable.local(instant).offset())
            .to_string()
    };
    let times = Vec::from_iter(instants.map(shown));
    if times.is_empty() {
        return Err(Failure::bad_input(Refusal::NeverFires));
    }
    output.print(&json!({"times": times}), times.join("\n"));
    Ok(())
}

fn rule(times: &Times) -> String {
    match (&times.cron, times.every, times.at) {
        (Some(cron), ..) => {
            printable(&format!("{cron} ({})", times.tz.as_deref().unwrap_or_default()))
        }
        (_, Some(every), _) => format!("every {}", humantime::format_duration(every)),
        (.., Some(at)) => format!("at {at}"),
        _ => "manual".to_owned(),
    }
}

fn next(view: &ScheduleView) -> String {
    view.next.map_or_else(
        || if view.paused { "paused" } else { "none" }.to_owned(),
        |next| next.to_string(),
    )
}

fn work(view: &ScheduleView) -> String {
    printable(&view.command.as_ref().map_or_else(|| view.executor.clone(), shell_words::join))
}

fn summary(view: &ScheduleView) -> String {
    match view.next {
        _ if view.paused => format!("schedule {} is paused", view.name),
        Some(next) if next < Timestamp::now() => {
            format!("schedule {} has instants waiting, from {next}", view.name)
        }
        Some(next) => format!("schedule {} fires next at {next}", view.name),
        None => format!("schedule {} has no instant ahead, and can be triggered", view.name),
    }
}

fn describe(view: &ScheduleView) -> String {
    let missed = match view.missed {
        Missed::Latest => "latest".to_owned(),
        Missed::None => "none".to_owned(),
        Missed::All(bound) => format!("all:{bound}"),
    };
    let facts = [
        ("when", Some(rule(&view.times))),
        ("zone", view.times.tz.clone()),
        ("start", view.times.start.map(|time| time.to_string())),
        ("end", view.times.end.map(|time| time.to_string())),
        ("runs", Some(work(view))),
        ("pool", Some(view.pool.clone())),
        ("overlap", Some(view.overlap.to_string())),
        ("missed", Some(missed)),
    ];
    let facts =
        table(facts.into_iter().filter_map(|(name, value)| Some([name.to_owned(), value?])));
    let skips = view
        .skips
        .iter()
        .take(SKIPS_SHOWN_MAX)
        .map(|skip| [skip.first.to_string(), skip.last.to_string(), skip.reason.to_string()]);
    let heading = (!view.skips.is_empty()).then(|| ["SKIPPED FROM", "TO", "WHY"].map(String::from));
    let more = if view.skips.len() > SKIPS_SHOWN_MAX { "\n--json has earlier ones" } else { "" };
    format!("{}\n\n{facts}\n\n{}{more}", summary(view), table(heading.into_iter().chain(skips)))
}
