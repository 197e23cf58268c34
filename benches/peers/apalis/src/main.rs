//! apalis-bench DB_PATH N w1|w2|w3 PROFILE   (deletes DB_PATH first)
//! PROFILE = SYNC,BATCH,POOL,WAKE[,fresh]: e.g. full,1000,1,hook or off,10,10,poll100.
//! Unless `fresh`, planner statistics are primed (ANALYZE, stat4 cleared; not in its docs): without them each ack scans every job
//! the worker has ever run.
//! apalis's setup() runs `PRAGMA synchronous=OFF` on whichever pooled connection it gets, so the
//! pragma is set here on every connection of a second pool. Submitters share the worker's process.
use apalis::prelude::*;
use apalis_sqlite::{Config, SqlitePool, SqlitePoolOptions, SqliteStorage};
use futures::{StreamExt, channel::mpsc, stream};
use serde_json::json;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};
use tokio::time::sleep;

static HANDLED: AtomicU64 = AtomicU64::new(0);
static STARTED: std::sync::Mutex<Option<Instant>> = std::sync::Mutex::new(None);
const fn ms(n: u64) -> Duration { Duration::from_millis(n) }

async fn handler(_: u64) -> Result<(), BoxDynError> {
    *STARTED.lock().unwrap() = Some(Instant::now());
    HANDLED.fetch_add(1, SeqCst);
    Ok(())
}

async fn settled(pool: &SqlitePool, n: u64) {
    while HANDLED.load(SeqCst) < n { sleep(ms(2)).await }
    let q = "select count(*) from Jobs where status in ('Pending','Queued','Running','Failed')";
    while sqlx::query_scalar::<_, i64>(q).fetch_one(pool).await.unwrap() > 0 { sleep(ms(2)).await }
}

#[tokio::main]
async fn main() {
    std::thread::spawn(|| { std::thread::sleep(ms(120_000)); eprintln!("timed out"); std::process::exit(1) });
    let a: Vec<String> = std::env::args().collect();
    let (path, n, mode) = (&a[1], a[2].parse::<u64>().unwrap(), a[3].as_str());
    let p: Vec<&str> = a[4].split(',').collect();
    let (full, batch, conns, hook) = (p[0] == "full", p[1].parse().unwrap(), p[2].parse().unwrap(), p[3] == "hook");
    let interval = p[3].strip_prefix("poll").map_or(100, |s| s.parse().unwrap());
    let url = format!("sqlite://{path}?mode=rwc");
    for s in ["", "-wal", "-shm"] { let _ = std::fs::remove_file(format!("{path}{s}")); }
    let setup = SqlitePool::connect(&url).await.unwrap();
    SqliteStorage::setup(&setup).await.unwrap();
    if p.get(4) != Some(&"fresh") {
        SqliteStorage::<u64>::new(&setup).push_stream(&mut stream::iter(0..5000u64)).await.unwrap();
        sqlx::query("ANALYZE; DELETE FROM sqlite_stat4; DELETE FROM Jobs").execute(&setup).await.unwrap();
    }
    setup.close().await;
    // The same update hook as SqliteStorage::connect_with_callback, whose pool cannot be configured.
    let (tx, rx) = mpsc::unbounded::<()>();
    let pool = SqlitePoolOptions::new().max_connections(conns).after_connect(move |c, _| {
        let tx = tx.clone();
        Box::pin(async move {
            sqlx::query(if full { "PRAGMA synchronous=FULL" } else { "PRAGMA synchronous=OFF" }).execute(&mut *c).await?;
            sqlx::query("PRAGMA temp_store=MEMORY; PRAGMA cache_size=64000; PRAGMA busy_timeout=60000").execute(&mut *c).await?;
            if hook {
                c.lock_handle().await?.set_update_hook(move |e| {
                    if e.operation == sqlx::sqlite::SqliteOperation::Insert && e.table == "Jobs" { let _ = tx.unbounded_send(()); }
                });
            }
            Ok(())
        })
    }).connect(&url).await.unwrap();
    let config = Config::default().queue("q").batch_size(batch);
    let mut store = SqliteStorage::<u64>::new(&pool).with_config(config);
    let backend = store.clone().poll_with_strategy(Strategy::new().stream(rx.ready_chunks(1 << 20)).interval(ms(interval)));
    let worker = WorkerBuilder::new(format!("w{}", std::process::id())).backend(backend).build(handler);
    let work = move || tokio::spawn(async move { eprintln!("worker ended: {:?}", worker.run().await); std::process::exit(1) });
    let rate = |d: Duration| (n as f64 / d.as_secs_f64()).round();
    let mut out = match mode {
        "w1" => {
            let t0 = Instant::now();
            for i in (0..n).step_by(5000) { store.push_stream(&mut stream::iter(i..n.min(i + 5000))).await.unwrap() }
            let t1 = Instant::now();
            work();
            settled(&pool, n).await;
            json!({"enqueue_per_s": rate(t1 - t0), "drain_per_s": rate(t1.elapsed()), "e2e_per_s": rate(t0.elapsed()), "handled": HANDLED.load(SeqCst)})
        }
        "w2" => {
            work();
            sleep(ms(300)).await;
            let t0 = Instant::now();
            let clients: Vec<_> = (0..32).map(|k| {
                let mut s = store.clone();
                tokio::spawn(async move { for i in (k..n).step_by(32) { s.push(i).await.unwrap() } })
            }).collect();
            for c in clients { c.await.unwrap() }
            let submit = t0.elapsed();
            settled(&pool, n).await;
            json!({"submit_per_s": rate(submit), "e2e_per_s": rate(t0.elapsed()), "handled": HANDLED.load(SeqCst)})
        }
        "w3" => {
            work();
            let mut v = vec![];
            for i in 0..n + 10 {
                sleep(ms(10 + i * 7919 % 21)).await;
                let t = Instant::now();
                store.push(i).await.unwrap();
                while HANDLED.load(SeqCst) <= i { sleep(ms(1)).await }
                if i >= 10 { v.push((STARTED.lock().unwrap().unwrap() - t).as_micros() as f64 / 1e3) }
            }
            v.sort_by(f64::total_cmp);
            let at = |p: f64| v[(p * v.len() as f64).ceil() as usize - 1];
            json!({"p50_ms": at(0.5), "p99_ms": at(0.99)})
        }
        _ => panic!("unknown mode"),
    };
    for (k, v) in [("peer", json!("apalis-sqlite")), ("profile", json!(a[4])), ("mode", json!(mode)), ("n", json!(n))] { out[k] = v }
    println!("{out}");
    std::process::exit(0)
}
