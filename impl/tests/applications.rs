//! Applications whose drivers are Rust handlers.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use jobproof_manager::store::MemoryStore;
use jobproof_manager::{JobContext, Manager, Refusal, Spec, Status};

#[tokio::test]
async fn driver_fails_over_to_another_node_and_the_old_one_can_submit_nothing() {
    let (store, runs) = (MemoryStore::default(), Arc::new(AtomicU32::new(0)));
    let (sender, mut drivers) = tokio::sync::mpsc::unbounded_channel();
    let node = || {
        let (runs, sender) = (runs.clone(), sender.clone());
        let builder =
            Manager::builder(store.clone()).configure(|config| config.name = "same".into());
        let builder = builder.handler("work", move |_| {
            runs.fetch_add(1, Ordering::Relaxed);
            async { Ok(()) }
        });
        builder
            .batchlet("driver", move |driver: JobContext| {
                let sender = sender.clone();
                async move {
                    driver.run("first", Spec::new("work", "")).await?;
                    if driver.attempt().number == 1 {
                        sender.send(driver.clone()).unwrap();
                        std::future::pending::<()>().await;
                    }
                    Ok(driver.submit("second", Spec::new("work", "")).await.map(drop)?)
                }
            })
            .start()
    };
    let old = node().await.unwrap();
    let id = old.submit(Spec::new("driver", "").into_application()).await.unwrap().id;
    let superseded = drivers.recv().await.unwrap();

    // A node with the same name makes the first count as silent, though it still runs.
    let new = node().await.unwrap();
    let job = new.wait(id).await.unwrap();
    assert_eq!(
        (job.attempts[0].status(), job.status(), runs.load(Ordering::Relaxed)),
        (Status::Lost, Status::Succeeded, 2)
    );
    assert_eq!(
        superseded.submit("third", Spec::new("work", "")).await,
        Err(Refusal::Superseded.into())
    );
    assert_eq!(new.children(&job).await.unwrap().len(), 2);
}
