//! Loads a CSV file into SQLite in four partitions, stops half way, and resumes.
//!
//! A chunk that was written, but not yet checkpointed, is written again by the next attempt. Here
//! one partition fails at just that point. No row is doubled, because the writer stores each row
//! under its place in the file, and ignores one that it has already.

use std::error::Error;
use std::fs::File;
use std::path::{Path, PathBuf};

use jobproof_manager::chunk::{Chunks, ItemError, Reader, Writer};
use jobproof_manager::lifecycle::Partition;
use jobproof_manager::store::SqliteStore;
use jobproof_manager::{HandlerResult, Job, JobContext, Manager, Spec, Status, Step};
use rusqlite::{Connection, TransactionBehavior};

const ROWS: u32 = 40_000;

struct Row {
    number: u32,
    name: String,
    amount: i64,
}

/// Reads every record whose number belongs to its partition.
struct CsvReader {
    records: csv::Reader<File>,
    partition: Partition,
}

impl Reader for CsvReader {
    type Item = (u32, csv::StringRecord);
    /// The byte, and the number of the record that begins there.
    type Position = (u64, u64);

    async fn seek(&mut self, (byte, record): (u64, u64)) -> HandlerResult {
        let mut position = csv::Position::new();
        position.set_byte(byte).set_record(record);
        Ok(self.records.seek(position)?)
    }

    async fn read(&mut self) -> Result<Option<Self::Item>, ItemError> {
        let mut record = csv::StringRecord::new();
        while self.records.read_record(&mut record)? {
            let number = u32::try_from(self.records.position().record())?;
            if number % self.partition.of == self.partition.index {
                return Ok(Some((number, record)));
            }
        }
        Ok(None)
    }

    fn position(&self) -> (u64, u64) {
        (self.records.position().byte(), self.records.position().record())
    }
}

fn parse((number, record): &(u32, csv::StringRecord)) -> Result<Option<Row>, ItemError> {
    Ok(Some(Row { number: *number, name: record[0].to_owned(), amount: record[1].parse()? }))
}

struct TableWriter {
    database: Connection,
    fails_after_writing: bool,
}

impl Writer<Row> for TableWriter {
    async fn write(&mut self, rows: &[Row]) -> Result<(), ItemError> {
        tokio::task::block_in_place(|| {
            let transaction =
                self.database.transaction_with_behavior(TransactionBehavior::Immediate)?;
            for Row { number, name, amount } in rows {
                let sql = "INSERT INTO sales VALUES (?, ?, ?) ON CONFLICT (number) DO NOTHING";
                transaction.prepare_cached(sql)?.execute((number, name, amount))?;
            }
            transaction.commit()
        })?;
        if self.fails_after_writing {
            Err("a failure between write and checkpoint".into())
        } else {
            Ok(())
        }
    }
}

async fn load(job: JobContext) -> HandlerResult {
    let (folder, partition): (PathBuf, _) = (job.input_as()?, job.partition());
    let reader =
        CsvReader { records: csv::Reader::from_path(folder.join("sales.csv"))?, partition };
    let fails_after_writing = partition.index == 0 && job.attempt().number == 1;
    let writer =
        TableWriter { database: Connection::open(folder.join("sales.db"))?, fails_after_writing };
    Chunks::of(100).run(&job, reader, parse, writer).await
}

fn set_up(folder: &Path) -> Result<Connection, Box<dyn Error>> {
    let lines: String = (1..=ROWS).map(|row| format!("\"item, {row}\",{row}\n")).collect();
    std::fs::write(folder.join("sales.csv"), format!("name,amount\n{lines}"))?;
    let database = Connection::open(folder.join("sales.db"))?;
    database.execute_batch(
        "PRAGMA journal_mode = WAL; CREATE TABLE sales (number INTEGER PRIMARY KEY, name, amount)",
    )?;
    Ok(database)
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    let database = set_up(folder.path())?;
    let totals = || {
        let sql = "SELECT count(*), coalesce(sum(amount), 0) FROM sales";
        database.query_one(sql, [], |row| <(u32, u32)>::try_from(row))
    };
    let store = SqliteStore::open(folder.path().join("jobs.db"))?;
    let manager = Manager::builder(store).handler("load", load).start().await?;

    let work = Spec::new("load", serde_json::to_string(folder.path())?);
    let job = manager.submit(Spec::batch([Step::new("load", work).partitioned(4)])).await?;
    while totals()?.0 < ROWS / 4 {
        tokio::time::sleep(std::time::Duration::from_millis(1)).await;
    }
    manager.stop(job.id).await?;
    let job: Job = manager.wait(job.id).await?;
    println!("{} with {} rows loaded", job.status(), totals()?.0);

    manager.restart(job.latest_id()).await?;
    let job = manager.wait(job.id).await?;
    println!("{} with {} rows loaded", job.status(), totals()?.0);
    assert_eq!((job.status(), totals()?), (Status::Succeeded, (ROWS, ROWS * (ROWS + 1) / 2)));
    manager.shutdown().await;
    Ok(())
}
