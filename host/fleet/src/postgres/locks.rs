//! These locks hold for the whole fleet. Each is an open transaction, which PostgreSQL ends if its
//! host falls silent.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::Mutex;
use tokio_util::task::AbortOnDropHandle;

use super::connection::{Connection, Pool, sql};
use hermes_store::HeldLock;
use hermes_util::error::Result;

pub struct FleetLock {
    transaction: Arc<Mutex<Connection>>,
    _signs_of_life: AbortOnDropHandle<()>,
}

impl FleetLock {
    pub async fn take(pool: &Pool, name: &str) -> Result<Self> {
        loop {
            let mut db = pool.connection().await?;
            let attempt = sql!("SELECT pg_try_advisory_xact_lock(hashtextextended($1, 1))", name);
            if db.step(vec![attempt]).await?[0][0].get(0) {
                return Ok(Self::holding(Arc::new(Mutex::new(db))));
            }
            drop(db);
            tokio::time::sleep(TRY_EVERY).await;
        }
    }

    fn holding(transaction: Arc<Mutex<Connection>>) -> Self {
        let own = transaction.clone();
        let signs = tokio::spawn(async move {
            loop {
                tokio::time::sleep(SIGN_EVERY).await;
                _ = give_sign(&own).await;
            }
        });
        Self { transaction, _signs_of_life: AbortOnDropHandle::new(signs) }
    }
}

#[async_trait]
impl HeldLock for FleetLock {
    async fn confirm(&self) -> Result<()> {
        give_sign(&self.transaction).await
    }
}

async fn give_sign(transaction: &Mutex<Connection>) -> Result<()> {
    transaction.lock().await.rows(sql!("SELECT")).await?;
    Ok(())
}

const TRY_EVERY: Duration = Duration::from_millis(150);
const SIGN_EVERY: Duration = Duration::from_secs(2);
