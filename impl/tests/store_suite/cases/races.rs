//! The part of the suite in which two connections meet.

use jobproof_model::lifecycle::Place;
use jobproof_model::protocol::Which;

use super::*;

pub fn two_connections_never_both_win_a_version(maker: &dyn Maker) {
    let mut stores = maker.pair();
    let Reply::Committed(ids) = write(&mut *stores[0], Write::Insert(job(0, true, 0, false)))
    else {
        panic!("no id")
    };
    let race = |store: &mut dyn Store| {
        let mut won = Vec::new();
        while won.len() < 100 {
            let Reply::Record(Some(job)) = call(store, StoreCall::Read(ids[0])) else {
                panic!("no record")
            };
            if matches!(write(store, Write::Update(job.clone())), Reply::Committed(_)) {
                won.push(job.version.0);
            }
        }
        won
    };
    let mut won = std::thread::scope(|scope| {
        let racers = stores.each_mut().map(|store| scope.spawn(|| race(&mut **store)));
        racers.map(|racer| racer.join().unwrap()).concat()
    });
    won.sort();
    assert_eq!(won, Vec::from_iter(0..200));
}

pub fn batches_that_update_the_same_jobs_in_opposite_orders_each_get_an_answer(maker: &dyn Maker) {
    let mut stores = maker.pair();
    let mut jobs = Vec::from_iter((0..=255).map(|key| job(key, true, 0, false)));
    for job in &mut jobs {
        let Reply::Committed(ids) = write(&mut *stores[0], Write::Insert(job.clone())) else {
            panic!("no id")
        };
        job.id = ids[0];
    }
    for version in (0..20).map(Version) {
        let update = |job: &Job| {
            Request::Call(StoreCall::Commit(Write::Update(Job { version, ..job.clone() }).into()))
        };
        let mut batches =
            [jobs.iter().map(update).collect(), jobs.iter().rev().map(update).collect()]
                .into_iter();
        let responses = std::thread::scope(|scope| {
            let racers = stores.each_mut().map(|store| {
                let batch = batches.next().unwrap();
                scope.spawn(|| store.execute(batch).unwrap().responses)
            });
            racers.map(|racer| racer.join().unwrap()).concat()
        });
        let has_lost = |response: &&Response| matches!(response, Response::Reply(Reply::Conflict(Some(job))) if job.version > version);
        assert_eq!(responses.iter().filter(has_lost).count(), jobs.len());
    }
}

pub fn hint_tells_of_another_connections_write(maker: &dyn Maker) {
    let [mut writer, mut reader] = maker.pair();
    for store in [&mut writer, &mut reader] {
        one(&mut **store, Request::Nodes);
        store.has_changed();
    }
    write(&mut *writer, Write::Insert(job(0, true, 0, false)));
    let hears = |_| {
        std::thread::sleep(Duration::from_millis(5));
        reader.has_changed()
    };
    assert!((0..2000).any(hears));
    assert_eq!([writer.has_changed(), reader.has_changed()], [false, false]);
}

/// The children that a stop finds are all that there will ever be.
pub fn guarded_write_never_lands_after_the_stop_that_bars_it(maker: &dyn Maker) {
    let [mut launcher, mut stopper] = maker.pair();
    for round in 0..200 {
        let mut parent = Job { key: format!("p{round}").into(), ..job(0, true, 0, true) };
        let Reply::Committed(ids) = write(&mut *stopper, Write::Insert(parent.clone())) else {
            panic!("no id")
        };
        parent.id = ids[0];
        let guard = Some(Guard::Open(parent.latest_id()));
        let mut child = job(0, true, 0, false);
        Arc::make_mut(&mut child.spec).place =
            Some(Place { parent: ids[0], step: 0, partition: None });
        let children = |store: &mut dyn Store| match call(
            store,
            StoreCall::Children { parent: ids[0], which: Which::Dirty, limit: u32::MAX },
        ) {
            Reply::Jobs(children) => children.len(),
            other => panic!("{other:?}"),
        };
        let (launching, has_begun) = std::sync::mpsc::channel();
        let found_by_stop = std::thread::scope(|scope| {
            scope.spawn(|| {
                for number in 0.. {
                    let writes = Vec::from_iter((0..20).map(|part| {
                        Write::Insert(Job {
                            key: format!("c{round}-{number}-{part}").into(),
                            ..child.clone()
                        })
                    }));
                    launching.send(()).unwrap();
                    // A few are enough, where one connection can keep the other waiting.
                    if number == 5
                        || matches!(
                            call(&mut *launcher, StoreCall::Commit(Commit { guard, writes })),
                            Reply::Barred(_)
                        )
                    {
                        break;
                    }
                }
            });
            has_begun.recv().unwrap();
            parent.attempts[0].timed_out_at = Some(NOW);
            assert_eq!(write(&mut *stopper, Write::Update(parent)), Reply::Committed(vec![]));
            children(&mut *stopper)
        });
        assert_eq!(children(&mut *stopper), found_by_stop);
    }
}
