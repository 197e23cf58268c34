//! One node runs a job, and a second node on the same SQLite file stops it.

use jobproof_manager::store::SqliteStore;
use jobproof_manager::{Manager, Spec, Status};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("jobs.db");

    let worker = Manager::builder(SqliteStore::open(&path)?)
        .handler("watch", async |job| {
            println!("watching {} until told to stop", job.input());
            Err(job.stopped().await.into())
        })
        .start()
        .await?;
    let other = Manager::builder(SqliteStore::open(&path)?).start().await?;

    let job = worker.submit_with_key("watch-inbox", Spec::new("watch", "the inbox")).await?;
    other.wait_until(job.id, |job| job.status() == Status::Running).await?;

    let (result, _) = other.stop(job.id).await?;
    println!("the second node's stop was {result}");
    let job = other.wait(job.id).await?;
    println!("job {} is {}", job.id, job.status());

    worker.shutdown().await;
    other.shutdown().await;
    Ok(())
}
