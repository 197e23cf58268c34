//! Turns a batch into statements. Requests of one kind that follow each other share a statement.

use jobproof_model::lifecycle::{AttemptId, JobId, Name, NodeId, Timestamp};
use jobproof_model::protocol::{Reply, StoreCall};
use postgres_types::ToSql;
use tokio_postgres::Row;

use super::commits::{Commits, Named, live_statuses};
use super::session::Session;
use super::statements::Sql;
use super::{Result, failed, micros, name, reads};
use crate::credential::Identity;
use crate::log::Chunk;
use crate::store::columns::{at_most, parse_schedule, parse_skip};
use crate::store::{
    Heartbeat, NodeRecord, Request, Response, StoreError, TemplateChange, TemplateRefusal,
    catalogue,
};

pub(super) enum Group<'a> {
    Commits(Commits<'a>),
    Reads(Vec<JobId>),
    Logs(Vec<LogWrite<'a>>),
    Single(&'a Request),
}

#[derive(Debug, ToSql)]
#[postgres(name = "log_write")]
pub(super) struct LogWrite<'a> {
    job: i64,
    attempt: i64,
    start: i64,
    frames: &'a [u8],
    keep: i64,
}

pub(super) fn group(batch: &[Request]) -> Vec<Group<'_>> {
    let mut groups = Vec::new();
    for request in batch {
        if !groups.last_mut().is_some_and(|last: &mut Group| last.admit(request)) {
            let mut group = match request {
                Request::Call(StoreCall::Commit(_)) => Group::Commits(Commits::default()),
                Request::Call(StoreCall::Read(_)) => Group::Reads(Vec::new()),
                Request::AppendLog { .. } => Group::Logs(Vec::new()),
                _ => Group::Single(request),
            };
            group.admit(request);
            groups.push(group);
        }
    }
    groups
}

impl<'a> Group<'a> {
    fn admit(&mut self, request: &'a Request) -> bool {
        match (self, request) {
            (Self::Commits(commits), Request::Call(StoreCall::Commit(commit))) => {
                return commits.admit(commit);
            }
            (Self::Reads(ids), Request::Call(StoreCall::Read(id))) => ids.push(*id),
            (Self::Logs(chunks), Request::AppendLog { attempt, chunk, keep }) => {
                chunks.push(LogWrite {
                    job: attempt.job.0.cast_signed(),
                    attempt: attempt.number.into(),
                    start: at_most(chunk.offset()),
                    frames: chunk.as_bytes(),
                    keep: at_most(*keep),
                })
            }
            _ => return false,
        }
        true
    }

    /// Whether other nodes would want to hear of it.
    pub fn is_news(&self) -> bool {
        matches!(self, Self::Commits(_) | Self::Logs(_))
    }

    /// Whether it takes a second round trip, which those that follow must not overtake.
    pub fn is_barrier(&self) -> bool {
        matches!(self, Self::Single(Request::ChangeTemplate(..) | Request::List(_)))
    }

    /// `time` stands in for the server's.
    pub async fn answer(self, session: &Session, time: Option<i64>) -> Result<Vec<Response>> {
        match self {
            Self::Commits(commits) => commits.apply(session).await,
            Self::Reads(ids) => reads::by_id(session, &ids).await,
            Self::Logs(chunks) => {
                let stripe =
                    |chunk: &LogWrite| Named::Job(JobId(chunk.job.cast_unsigned())).stripe();
                let stripes = chunks.iter().map(stripe).fold(0, |all, one| all | one);
                let ends: Vec<i64> =
                    session.row(Sql::AppendLogs, &[&stripes, &chunks]).await?.try_get(0)?;
                Ok(ends.into_iter().map(|end| Response::LogEnd(end.cast_unsigned())).collect())
            }
            Self::Single(request) => match answer(session, request, time).await {
                Err(damage @ StoreError::Damaged(..)) => Ok(vec![Response::Damaged(damage)]),
                response => Ok(vec![response?]),
            },
        }
    }
}

async fn answer(session: &Session, request: &Request, time: Option<i64>) -> Result<Response> {
    Ok(match request {
        Request::Call(StoreCall::Commit(_) | StoreCall::Read(_)) | Request::AppendLog { .. } => {
            unreachable!("{request:?} is answered with its group")
        }
        Request::Call(StoreCall::ReadKeys(keys)) => {
            Response::Reply(Reply::Jobs(reads::by_key(session, keys).await?))
        }
        &Request::Call(StoreCall::Children { parent, which, limit }) => {
            Response::Reply(Reply::Jobs(reads::children(session, parent, which, limit).await?))
        }
        Request::Call(StoreCall::IsSilent(node)) => {
            let row = session.row(Sql::IsSilent, &[&node.0.cast_signed()]).await?;
            Response::Reply(Reply::Silent(row.get(0)))
        }
        Request::Call(StoreCall::ReadSchedule(wanted)) => {
            let row = session.query(Sql::Schedule, &[&name(wanted), &live_statuses()]).await?.pop();
            let record = row.as_ref().map(|row| parse_schedule(wanted, row.get(0))).transpose()?;
            let has_live_job = row.is_some_and(|row| row.get(1));
            Response::Reply(Reply::Schedule { record: record.map(Box::new), has_live_job })
        }
        Request::Scan(scan) => Response::Jobs(reads::scan(session, scan, time).await?),
        Request::Heartbeat(heartbeat) => {
            let (_, live) = tokio::try_join!(biased; beat(session, heartbeat, time), nodes(session, true, time))?;
            Response::Nodes(live)
        }
        Request::Nodes => Response::Nodes(nodes(session, false, time).await?),
        Request::Identify(Identity { id, secret }) => {
            let row = session.row(Sql::Identify, &[&id.cast_signed(), &&secret[..]]).await?;
            let secret =
                row.get::<_, &[u8]>(1).try_into().map_err(|_| failed("its secret is damaged"))?;
            Response::Identity(Identity { id: row.get::<_, i64>(0).cast_unsigned(), secret })
        }
        Request::Window(window) => {
            let rows = session.query(Sql::Window, &[&time, &micros(*window)]).await?;
            Response::Due(rows.iter().map(|row| (Timestamp(row.get(0)), name_in(row, 1))).collect())
        }
        Request::Schedules { after, limit } => {
            let rows = session.query(Sql::Schedules, &[&name(after), &i64::from(*limit)]).await?;
            let schedules = rows.iter().map(|row| parse_schedule(row.get(0), row.get(1)));
            Response::Schedules(schedules.collect::<Result<_>>()?)
        }
        Request::Skips { schedule, limit } => {
            let rows = session.query(Sql::Skips, &[&name(schedule), &i64::from(*limit)]).await?;
            let skips = rows.iter().map(|row| parse_skip(row.get(0), row.get(1), row.get(2)));
            Response::Skips(skips.collect::<Result<_>>()?)
        }
        Request::Backlogs => Response::Backlogs(reads::backlogs(session, time).await?),
        Request::List(listing) => Response::Page(reads::list(session, listing).await?),
        Request::ReadLog { attempt, from } => {
            Response::Log(read_log(session, *attempt, *from).await?)
        }
        Request::Templates(wanted) => {
            Response::Templates(templates(session, wanted.as_deref()).await?)
        }
        Request::ChangeTemplate(wanted, change) => {
            Response::TemplateChanged(change_template(session, wanted, change).await?)
        }
    })
}

fn name_in(row: &Row, column: usize) -> Name {
    Name::new(row.get::<_, &str>(column))
}

async fn beat(session: &Session, heartbeat: &Heartbeat, time: Option<i64>) -> Result<()> {
    let (node, own_name) = (heartbeat.node.0.cast_signed(), name(&heartbeat.name));
    let (live_for, forget_after) = (micros(heartbeat.live_for), micros(heartbeat.forget_after));
    let about = heartbeat.about.as_str();
    session
        .query(Sql::Beat, &[&time, &node, &own_name, &about, &live_for, &forget_after])
        .await
        .map(drop)
}

async fn nodes(session: &Session, only_live: bool, time: Option<i64>) -> Result<Vec<NodeRecord>> {
    let read = |row: &Row| NodeRecord {
        id: NodeId(row.get::<_, i64>(0).cast_unsigned()),
        name: name_in(row, 1),
        about: name_in(row, 2),
        seen_at: Timestamp(row.get(3)),
        live_until: Timestamp(row.get(4)),
    };
    let mut nodes =
        Vec::from_iter(session.query(Sql::Nodes, &[&time, &only_live]).await?.iter().map(read));
    nodes.sort_by_key(|node| node.id);
    Ok(nodes)
}

async fn read_log(session: &Session, attempt: AttemptId, from: u64) -> Result<Vec<Chunk>> {
    let (job, number) = (attempt.job.0.cast_signed(), i64::from(attempt.number));
    let rows = session
        .query(Sql::Log, &[&job, &number, &at_most(from), &(Chunk::BYTES_MAX as i32)])
        .await?;
    let read = |row: &Row| Chunk::from_bytes(row.get::<_, i64>(0).cast_unsigned(), row.get(1));
    Ok(rows.iter().filter_map(read).collect())
}

async fn templates(session: &Session, wanted: Option<&str>) -> Result<Vec<(Name, String)>> {
    let rows = session.query(Sql::Templates, &[&wanted.map(name)]).await?;
    Ok(rows.iter().map(|row| (name_in(row, 0), row.get(1))).collect())
}

async fn change_template(
    session: &Session,
    wanted: &str,
    change: &TemplateChange,
) -> Result<std::result::Result<(), TemplateRefusal>> {
    loop {
        let old = templates(session, Some(wanted)).await?.pop().map(|(_, text)| text);
        let user = reads::newest(session, &catalogue::users_of(wanted), 1)
            .await?
            .first()
            .map(|(id, _)| *id);
        let new = match change.text_after(old.as_deref(), user) {
            Ok(new) => new,
            Err(refusal) => return Ok(Err(refusal)),
        };
        if session.row(Sql::SwapTemplate, &[&name(wanted), &old, &new]).await?.get(0) {
            return Ok(Ok(()));
        }
    }
}
