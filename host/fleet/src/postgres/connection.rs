//! This module has pools of connections, and statements that travel to the database together.

use std::time::Duration;

use deadpool::managed::{self, Manager, Metrics, PoolError, RecycleError, RecycleResult};
use deadpool_postgres::ClientWrapper;
use futures_util::future::try_join_all;
use tokio_postgres::Row;
use tokio_postgres::types::ToSql;

use super::address::Address;
use hermes_util::error::Error;
use hermes_web as web;

pub struct Statement<'a> {
    pub text: &'static str,
    pub values: Vec<Box<dyn ToSql + Send + Sync + 'a>>,
}

/// Makes a [`Statement`] from its text and the values of `$1`, `$2` and so on.
macro_rules! sql {
    ($text:expr $(, $value:expr)* $(,)?) => {
        $crate::postgres::connection::Statement {
            text: $text,
            values: vec![$(Box::new($value)),*],
        }
    };
}
pub(super) use sql;

#[derive(Debug)]
pub enum Failure {
    /// Absurd has refused to act on a run, because its claim is over.
    Fenced,
    Other(String),
}

#[derive(Clone)]
pub struct Pool {
    connections: managed::Pool<Address>,
    patience: Duration,
}

/// If a connection is dropped within a transaction, the transaction is rolled back.
pub struct Connection {
    client: Option<Object>,
    patience: Duration,
    is_in_transaction: bool,
}

type Object = managed::Object<Address>;

impl Manager for Address {
    type Type = ClientWrapper;
    type Error = Failure;

    async fn create(&self) -> Result<ClientWrapper, Failure> {
        // Unboxed, this large future would be a part of every call to the database.
        let (client, wire) = Box::pin(self.connect()).await.map_err(Failure::Other)?;
        // The client's next call says why the connection has ended.
        let client = ClientWrapper::new(client, tokio::spawn(async { _ = wire.await }));
        client.batch_execute(SETTINGS).await?;
        Ok(client)
    }

    async fn recycle(&self, client: &mut ClientWrapper, _: &Metrics) -> RecycleResult<Failure> {
        if client.is_closed() { Err(RecycleError::message("it is closed")) } else { Ok(()) }
    }
}

impl Pool {
    /// Makes a pool that connects only when it is first used. `patience` limits the wait for each
    /// answer from the database.
    pub fn new(address: &Address, size: usize, patience: Duration) -> Self {
        let builder = managed::Pool::builder(address.clone()).max_size(size);
        Self { connections: builder.build().expect("it has no timeouts to refuse"), patience }
    }

    pub async fn connection(&self) -> Result<Connection, Failure> {
        let client = tokio::time::timeout(self.patience.min(CONNECT_TIME), self.connections.get());
        let client =
            client.await.map_err(|_| Failure::silence())?.map_err(|error| match error {
                PoolError::Backend(failure) => failure,
                _ => Failure::Other("its pool of connections is closed".into()),
            })?;
        Ok(Connection { client: Some(client), patience: self.patience, is_in_transaction: false })
    }
}

impl Connection {
    /// Runs one statement, outside any transaction unless one is open.
    pub async fn rows(&mut self, statement: Statement<'_>) -> Result<Vec<Row>, Failure> {
        Ok(self.send(vec![statement]).await?.remove(0))
    }

    /// Runs the statements in a transaction that stays open, and returns the rows of each.
    pub async fn step(&mut self, mut all: Vec<Statement<'_>>) -> Result<Vec<Vec<Row>>, Failure> {
        if std::mem::replace(&mut self.is_in_transaction, true) {
            return self.send(all).await;
        }
        all.insert(0, sql!("BEGIN"));
        Ok(self.send(all).await?.split_off(1))
    }

    /// Does what `step` does, and commits.
    pub async fn commit(&mut self, mut all: Vec<Statement<'_>>) -> Result<Vec<Vec<Row>>, Failure> {
        all.push(sql!("COMMIT"));
        let rows = self.step(all).await?;
        self.is_in_transaction = false;
        Ok(rows)
    }

    /// Runs a text of several statements in the open transaction.
    pub async fn script(&mut self, text: &str) -> Result<(), Failure> {
        Ok(self.client.as_ref().ok_or_else(Failure::silence)?.batch_execute(text).await?)
    }

    /// Sends all the statements before it awaits the first answer, so they cost one round trip.
    async fn send(&mut self, all: Vec<Statement<'_>>) -> Result<Vec<Vec<Row>>, Failure> {
        let client = self.client.as_ref().ok_or_else(Failure::silence)?;
        let exchange = async {
            let mut prepared = Vec::new();
            for statement in &all {
                let values: Vec<_> = statement.values.iter().map(|it| &**it as _).collect();
                prepared.push((client.prepare_cached(statement.text).await?, values));
            }
            try_join_all(prepared.iter().map(|(statement, values)| client.query(statement, values)))
                .await
        };
        match tokio::time::timeout(self.patience, exchange).await {
            Ok(rows) => Ok(rows?),
            Err(_) => {
                // The connection's next user would wait behind the answers that it still owes.
                _ = self.client.take().map(Object::take);
                Err(Failure::silence())
            }
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        let Some(client) = self.client.take().filter(|_| self.is_in_transaction) else { return };
        let Ok(runtime) = tokio::runtime::Handle::try_current() else {
            return drop(Object::take(client));
        };
        runtime.spawn(async move {
            let rollback = tokio::time::timeout(CONNECT_TIME, client.batch_execute("ROLLBACK"));
            if !matches!(rollback.await, Ok(Ok(()))) {
                drop(Object::take(client));
            }
        });
    }
}

impl Failure {
    fn silence() -> Self {
        Self::Other("it does not answer".into())
    }
}

impl From<tokio_postgres::Error> for Failure {
    fn from(error: tokio_postgres::Error) -> Self {
        match error.as_db_error() {
            Some(said) if ["AB001", "AB002"].contains(&said.code().code()) => Self::Fenced,
            Some(said) => Self::Other(said.message().into()),
            None => Self::Other(web::cause(&error)),
        }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self::Busy(match failure {
            Failure::Fenced => "this host's claim on the task is over".into(),
            Failure::Other(cause) => format!(
                "the fleet's database cannot be used: {cause}. Check the database and its URL, and try again"
            ),
        })
    }
}

/// The first setting frees the locks of a host that is frozen in a transaction. Without the second,
/// a plan that was made while a table was small would stay in use as it grows.
const SETTINGS: &str = "
    SET idle_in_transaction_session_timeout = '10s';
    SET enable_seqscan = off;
    SET jit = off;
    SET default_transaction_isolation = 'read committed';
";
const CONNECT_TIME: Duration = Duration::from_secs(5);
