//! One connection: its settings, the schema, its prepared statements, and its notifications.

use futures_util::future::{poll_fn, select_ok, try_join_all};
use jobproof_model::lifecycle::Timestamp;
use strum::VariantArray;
use tokio::sync::watch;
use tokio_postgres::types::ToSql;
use tokio_postgres::{AsyncMessage, Client, Row, Statement};
use tokio_util::task::AbortOnDropHandle;

use super::address::Address;
use super::statements::Sql;
use super::{Result, failed};

const FORMAT: i32 = 1;
const SERVER_VERSION_MIN: i32 = 14;

/// Each statement has one right plan, which follows an index. Left to statistics from an empty
/// queue, the planner would cache another. And what is acknowledged has to be durable.
const SETTINGS: &str = "
    SET plan_cache_mode = force_generic_plan; SET jit = off; SET enable_seqscan = off;
    SET enable_bitmapscan = off; SET enable_hashjoin = off; SET enable_mergejoin = off;
    SET enable_sort = off; SET enable_memoize = off; SET max_parallel_workers_per_gather = 0;
    SET default_transaction_isolation = 'read committed'; SET lock_timeout = '5s';
    SELECT set_config('synchronous_commit', 'on', false)
    WHERE current_setting('synchronous_commit') = 'off';";

pub(super) struct Session {
    client: Client,
    statements: Vec<Statement>,
    /// Marks this connection's own notifications.
    mark: String,
    schema: String,
    has_news: watch::Sender<bool>,
    _connection: AbortOnDropHandle<()>,
}

impl Session {
    /// With `known`, the store has to be there already, and to have that id.
    pub async fn open(address: &Address, known: Option<u64>, listens: bool) -> Result<Self> {
        let tries =
            address.configs.iter().map(|config| Box::pin(config.connect(address.tls.clone())));
        let ((client, mut connection), _) = select_ok(tries).await?;
        // Whatever was said while there was no connection has been missed.
        let (mark, has_news) = (rand::random::<u64>().to_string(), watch::Sender::new(true));
        let (own_mark, news) = (mark.clone(), has_news.clone());
        let _connection = AbortOnDropHandle::new(tokio::spawn(async move {
            while let Some(Ok(message)) = poll_fn(|cx| connection.poll_message(cx)).await {
                if matches!(message, AsyncMessage::Notification(heard) if heard.payload() != own_mark)
                {
                    news.send_replace(true);
                }
            }
        }));

        let schema = address.schema.clone();
        check_server(&client).await?;
        let listen = if listens { format!(r#"LISTEN "{schema}";"#) } else { String::new() };
        client
            .batch_execute(&format!(r#"SET search_path = "{schema}"; {listen} {SETTINGS}"#))
            .await?;
        if known.is_none() {
            client.batch_execute(&installation(&schema)).await?;
        }
        check_store(&client, known).await?;
        let statements =
            try_join_all(Sql::VARIANTS.iter().map(|sql| client.prepare(sql.text()))).await?;
        Ok(Self { client, statements, mark, schema, has_news, _connection })
    }

    /// The statement is sent when this is first polled, so statements run in that order.
    pub async fn query(&self, sql: Sql, parameters: &[&(dyn ToSql + Sync)]) -> Result<Vec<Row>> {
        Ok(self.client.query(&self.statements[sql as usize], parameters).await?)
    }

    pub async fn row(&self, sql: Sql, parameters: &[&(dyn ToSql + Sync)]) -> Result<Row> {
        Ok(self.client.query_one(&self.statements[sql as usize], parameters).await?)
    }

    /// The last statement of a batch, which gives the store's time.
    pub async fn conclude(&self, time: Option<i64>, notifies: bool) -> Result<Timestamp> {
        let row = self.row(Sql::Conclude, &[&time, &notifies, &self.schema, &self.mark]).await?;
        Ok(Timestamp(row.get(0)))
    }

    pub fn take_news(&self) -> bool {
        self.has_news.send_replace(false)
    }

    /// Completes once there is news to take.
    pub async fn heard(&self) {
        let _ = self.has_news.subscribe().wait_for(|&has_news| has_news).await;
    }

    pub async fn drop_schema(self) -> Result<()> {
        Ok(self.client.batch_execute(&format!(r#"DROP SCHEMA "{}" CASCADE"#, self.schema)).await?)
    }

    pub fn is_closed(&self) -> bool {
        self.client.is_closed()
    }
}

async fn check_server(client: &Client) -> Result<()> {
    let sql = "SELECT current_setting('server_version_num')::int / 10000, current_setting('server_encoding')";
    let server = client.query_one(sql, &[]).await?;
    match (server.get::<_, i32>(0), server.get(1)) {
        (SERVER_VERSION_MIN.., "UTF8") => Ok(()),
        (SERVER_VERSION_MIN.., other) => {
            Err(failed(format!("its encoding is {other}, and has to be UTF8")))
        }
        (old, _) => Err(failed(format!(
            "it has version {old}, and {SERVER_VERSION_MIN} is the oldest that works"
        ))),
    }
}

/// One statement, under a lock, so that of the nodes that start together one creates the schema.
fn installation(schema: &str) -> String {
    let (tables, procedures) = (include_str!("schema.sql"), include_str!("procedures.sql"));
    format!(
        r#"DO $install$
        DECLARE
            present name[];
        BEGIN
            PERFORM pg_advisory_xact_lock(hashtextextended('jobproof {schema}', 0));
            IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = '{schema}') THEN
                CREATE SCHEMA "{schema}";
            END IF;
            present := ARRAY(
                SELECT relname FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
                WHERE nspname = '{schema}');
            IF cardinality(present) = 0 THEN
                {tables}
                {procedures}
            ELSIF NOT present @> '{{store, jobs}}' THEN
                RAISE 'the schema {schema} holds the tables of another program; add schema=NAME to the URL';
            END IF;
        END $install$"#
    )
}

async fn check_store(client: &Client, known: Option<u64>) -> Result<()> {
    let store = client.query_one("SELECT format, id FROM store", &[]).await?;
    let id = store.try_get::<_, Option<i64>>(1)?.map(i64::cast_unsigned);
    match store.try_get(0)? {
        FORMAT if known.is_none() || known == id => Ok(()),
        FORMAT => Err(failed("it now holds another store than the one that this node started on")),
        format => Err(failed(crate::store::newer_format(format, FORMAT))),
    }
}
