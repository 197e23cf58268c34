//! The part of the suite that is about identity, children, schedules, listings, logs and templates.

use std::assert_matches;

use jobproof_manager::credential::Identity;
use jobproof_manager::log::{Chunk, Stream};
use jobproof_manager::store::{Listing, TemplateChange, TemplateRefusal};
use jobproof_model::lifecycle::{
    End, Place, Plan, Rule, Schedule, Skip, SkipReason, Status, WriteId,
};
use jobproof_model::protocol::Which;

use super::*;

fn empty(maker: &dyn Maker) -> Box<dyn Store> {
    maker.with_clock(Arc::new(|| NOW))
}

fn insert(store: &mut dyn Store, key: u8, is_launched: bool, template: Option<&str>) -> JobId {
    let mut job = job(key, true, 0, is_launched);
    Arc::make_mut(&mut job.spec).source = template.map(Spec::template_source);
    let Reply::Committed(ids) = write(store, Write::Insert(job)) else { panic!("no id") };
    ids[0]
}

pub fn first_identity_stands(maker: &dyn Maker) {
    let (mut store, first) = (empty(maker), Identity::random());
    for offered in [first.clone(), Identity::random()] {
        assert_eq!(one(&mut *store, Request::Identify(offered)), Response::Identity(first.clone()));
    }
}

pub fn listing_pages_through_the_chosen_jobs_newest_first(maker: &dyn Maker) {
    let store = &mut *empty(maker);
    let ids =
        Vec::from_iter((0..7).map(|n| insert(store, n, n % 2 == 1, (n % 3 == 0).then_some("t"))));
    let mut pages = |statuses: &[Status], template: Option<&str>| {
        let (source, statuses) = (template.map(Spec::template_source), statuses.to_vec());
        let (mut listing, mut pages) =
            (Listing { statuses, source, before: None, limit: 3 }, Vec::new());
        while pages.is_empty() || listing.before.is_some() {
            let Response::Page(page) = one(store, Request::List(listing.clone())) else {
                panic!("no page")
            };
            pages.push(Vec::from_iter(
                page.jobs.iter().map(|job| ids.binary_search(&job.id).unwrap()),
            ));
            listing.before = page.next;
        }
        pages
    };
    assert_eq!(pages(&[], None), [vec![6, 5, 4], vec![3, 2, 1], vec![0]]);
    assert_eq!(pages(&[Status::Starting, Status::Lost], None), [[5, 3, 1]]);
    assert_eq!(pages(&[Status::Queued], Some("t")), [[6, 0]]);
}

pub fn log_takes_each_chunk_once_keeps_its_end_and_goes_with_its_job(maker: &dyn Maker) {
    let store = &mut *empty(maker);
    let attempt = AttemptId { job: insert(store, 0, true, None), number: 1 };
    let chunk = |offset| Chunk::frame(offset, Stream::Stdout, b"12345");
    let append = |offset| Request::AppendLog { attempt, chunk: chunk(offset), keep: 30 };
    let read = |from| Request::ReadLog { attempt, from };
    for (offset, end) in [(0, 10), (10, 20), (0, 20), (15, 20), (30, 40)] {
        assert_eq!(one(store, append(offset)), Response::LogEnd(end));
    }
    assert_eq!(one(store, read(0)), Response::Log(vec![chunk(10), chunk(30)]));
    assert_eq!(one(store, read(20)), Response::Log(vec![chunk(30)]));
    assert_eq!(one(store, read(u64::MAX)), Response::Log(vec![]));
    write(store, Write::Delete(attempt.job, Version(0)));
    one(store, append(40));
    assert_eq!(one(store, read(0)), Response::Log(vec![]));
}

pub fn template_with_a_live_job_cannot_be_dropped(maker: &dyn Maker) {
    let store = &mut *empty(maker);
    let job = insert(store, 0, false, Some("t"));
    let add = |text: &str| TemplateChange::Add(text.into());
    for (name, change, expected) in [
        ("t", TemplateChange::Update("a".into()), Err(TemplateRefusal::Unknown)),
        ("t", add("a"), Ok(())),
        ("t", add("a"), Ok(())),
        ("t", add("b"), Err(TemplateRefusal::Exists)),
        ("t", TemplateChange::Update("c".into()), Ok(())),
        ("t", TemplateChange::Drop, Err(TemplateRefusal::InUse(job))),
        ("u", add("d"), Ok(())),
        ("u", TemplateChange::Drop, Ok(())),
    ] {
        assert_eq!(
            one(store, Request::ChangeTemplate(name.into(), change)),
            Response::TemplateChanged(expected)
        );
    }
    assert_eq!(
        one(store, Request::Templates(None)),
        Response::Templates(vec![("t".into(), "c".into())])
    );
}

pub fn children_come_by_rank_and_go_with_their_parent(maker: &dyn Maker) {
    let store = &mut *empty(maker);
    let parent = insert(store, 9, false, None);
    let ends =
        [Some(Status::Succeeded), None, Some(Status::Lost), None, Some(Status::Failed), None];
    for (key, end) in (0..).zip(ends) {
        let mut child = job(key, true, 0, false);
        Arc::make_mut(&mut child.spec).place =
            Some(Place { parent, step: (key / 5).into(), partition: None });
        if let Some(status) = end {
            moves::close(&mut child.attempts[0], End::from(status), Now::default());
        }
        write(store, Write::Insert(child));
    }
    let mut keys = |asked| match call(store, asked) {
        Reply::Jobs(jobs) => Vec::from_iter(jobs.iter().map(|job| job.key.as_str())).join(" "),
        _ => "none".to_owned(),
    };
    let children = |which, limit| StoreCall::Children { parent, which, limit };
    let by_key = || StoreCall::ReadKeys(vec!["k2".into(), "k7".into(), "k5".into()]);
    assert_eq!(keys(children(Which::Step(0), 9)), "k3 k1 k2 k4 k0");
    assert_eq!([keys(children(Which::Dirty, 2)), keys(by_key())], ["k5 k3", "k2 k5"]);
    keys(StoreCall::Commit(Write::Delete(parent, Version(0)).into()));
    assert_eq!([keys(children(Which::Step(0), 9)), keys(by_key())], ["", ""]);
}

fn schedule() -> Schedule {
    Schedule {
        name: "s".into(),
        added_by: WriteId(7),
        version: Version(0),
        plan: Arc::new(Plan::new(Rule::Manual, Spec::new("e", ""))),
        added_at: NOW,
        cursor: NOW,
        next: Some(Timestamp(3)),
        owed_until: NOW,
        fired_at: NOW,
        paused_at: None,
        skip: None,
    }
}

pub fn skips_are_kept_for_their_time(maker: &dyn Maker) {
    let (mut store, set_time) = with_time(maker);
    let store = &mut *store;
    let skip = Skip { first: Timestamp(3), last: Timestamp(4), reason: SkipReason::Missed };
    write(store, Write::AddSchedule(schedule()));
    write(store, Write::UpdateSchedule(Schedule { skip: Some(skip), ..schedule() }));
    for (now, kept) in [(10, vec![skip]), (104, vec![skip]), (105, vec![])] {
        set_time(now);
        let heartbeat = Heartbeat {
            node: NodeId(1),
            name: "a".into(),
            about: "{}".into(),
            live_for: Duration::from_secs(1),
            forget_after: Duration::from_micros(100),
        };
        one(store, Request::Heartbeat(heartbeat));
        let skips = one(store, Request::Skips { schedule: "s".into(), limit: 9 });
        assert_eq!(skips, Response::Skips(kept), "at {now}");
    }
}

pub fn fire_is_applied_whole_or_not_at_all(maker: &dyn Maker) {
    let (store, at, added) = (&mut *empty(maker), Timestamp, schedule());
    let skip = Skip { first: at(3), last: at(4), reason: SkipReason::Missed };
    let moved = Schedule { next: Some(at(6)), skip: Some(skip), ..added.clone() };
    let fire = |schedule: &Schedule, key| {
        let mut job = job(key, true, 0, false);
        Arc::make_mut(&mut job.spec).source = Some(Schedule::source("s"));
        StoreCall::Commit(Commit {
            guard: None,
            writes: vec![Write::UpdateSchedule(schedule.clone()), Write::Insert(job)],
        })
    };
    let stands = |schedule: &Schedule, has_live_job| Reply::Schedule {
        record: Some(Box::new(schedule.clone())),
        has_live_job,
    };
    let window = |micros| Request::Window(Duration::from_micros(micros));
    let skips = || Request::Skips { schedule: "s".into(), limit: 9 };

    write(store, Write::AddSchedule(added.clone()));
    insert(store, 0, false, None);
    assert_eq!(write(store, Write::AddSchedule(moved.clone())), stands(&added, false));
    assert_eq!(
        call(store, fire(&Schedule { added_by: WriteId(8), ..moved.clone() }, 1)),
        stands(&added, false)
    );
    assert_matches!(call(store, fire(&moved, 0)), Reply::Conflict(Some(_)));
    assert_eq!(
        [one(store, window(1)), one(store, skips())],
        [Response::Due(vec![(at(3), "s".into())]), Response::Skips(vec![])]
    );

    assert_matches!(call(store, fire(&moved, 1)), Reply::Committed(_));
    let stored = Schedule { version: Version(1), ..moved.clone() };
    assert_eq!(call(store, fire(&moved, 2)), stands(&stored, true));
    assert_eq!(
        [one(store, window(3)), one(store, skips())],
        [Response::Due(vec![]), Response::Skips(vec![skip])]
    );
    write(store, Write::DropSchedule(stored));
    assert_eq!(
        [one(store, window(9)), one(store, skips())],
        [Response::Due(vec![]), Response::Skips(vec![])]
    );
}

pub fn names_that_no_record_can_have_find_nothing(maker: &dyn Maker) {
    let store = &mut *empty(maker);
    insert(store, 0, false, Some("t"));
    for name in ["t\0", "'; --", "%"] {
        let listing = Listing { source: Some(Spec::template_source(name)), ..Listing::default() };
        assert_eq!(one(store, Request::List(listing)), Response::Page(Default::default()));
        assert_eq!(one(store, Request::Templates(Some(name.into()))), Response::Templates(vec![]));
        assert_eq!(call(store, StoreCall::ReadKeys(vec![name.into()])), Reply::Jobs(vec![]));
    }
}

pub fn backlog_counts_what_is_due_in_each_queue(maker: &dyn Maker) {
    let mut store = maker.with_clock(Arc::new(|| NOW));
    let mut stopping = job(5, false, 0, true);
    stopping.attempts[0].stop = Some(jobproof_model::lifecycle::Stop {
        node: NodeId(1),
        at: NOW,
        write: Default::default(),
        forced_by: None,
        forces_children: false,
        has_cut_jobs: false,
        cause: None,
    });
    let queued = [(0, true, 2), (1, true, 1), (2, true, 3), (3, false, 3)];
    let queued = queued.map(|(key, pool, due)| job(key, pool, due, false));
    for job in queued.into_iter().chain([job(4, true, 0, true), stopping]) {
        write(&mut *store, Write::Insert(job));
    }
    let backlog = jobproof_manager::store::Backlog {
        lane: Lane::queued("e", "a"),
        jobs: 2,
        oldest_due: Timestamp(1),
    };
    assert_eq!(one(&mut *store, Request::Backlogs), Response::Backlogs(vec![backlog]));
}
