//! Renews this host's claims with Absurd, and knows by when it must stop work if it cannot.

use std::fs::File;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use super::address::Address;
use super::connection::{Failure, Pool};
use super::engine;
use hermes_sandbox::launch::Deadline;
use hermes_store::HeldLease;
use hermes_util::error::{AtPath, Result};

/// These times follow from the lease, which is the length of an outage that a run outlasts.
#[derive(Clone, Copy)]
pub struct Terms {
    pub lease: Duration,
}

impl Terms {
    fn renew_every(self) -> Duration {
        self.lease / 10
    }

    /// An outage may begin just before one renewal, and end just after another.
    fn give_up_after(self) -> Duration {
        self.lease + 2 * self.renew_every()
    }

    /// Returns the length of the claim that is asked of Absurd. It leaves time to end an agent that
    /// ignores SIGTERM.
    pub fn claim_time(self) -> Duration {
        self.give_up_after() + Duration::from_secs(5)
    }
}

pub struct Leases {
    pub terms: Terms,
    /// Renewals have a connection of their own, so that none waits behind other work.
    pool: Pool,
    held: Arc<Mutex<Vec<Weak<Hold>>>>,
    renewer: OnceLock<AbortOnDropHandle<()>>,
}

pub struct Hold {
    task_id: String,
    pub lease: String,
    deadline: Deadline,
    /// A hold is released once this host itself has taken the lease out of the task's state.
    is_released: AtomicBool,
}

impl Leases {
    pub fn new(address: &Address, terms: Terms) -> Self {
        let pool = Pool::new(address, 1, terms.lease / 3);
        Self { terms, pool, held: Arc::default(), renewer: OnceLock::new() }
    }

    /// Makes a hold. Call this before the claim is sent, so that the hold's time runs out before
    /// Absurd's does.
    pub fn hold(&self, task_id: &str) -> Result<Arc<Hold>> {
        Ok(Arc::new(Hold {
            task_id: task_id.into(),
            lease: uuid::Uuid::new_v4().to_string(),
            deadline: Deadline::after(self.terms.give_up_after()).at("a timer".as_ref())?,
            is_released: AtomicBool::new(false),
        }))
    }

    /// Renews the hold from now on, until it is dropped.
    pub fn keep(&self, hold: &Arc<Hold>) {
        let mut held = self.held.lock();
        held.retain(|it| it.strong_count() > 0);
        held.push(Arc::downgrade(hold));
        self.renewer.get_or_init(|| {
            let renew = renew_all(self.pool.clone(), self.held.clone(), self.terms);
            AbortOnDropHandle::new(tokio::spawn(renew))
        });
    }

    /// Returns this process's latest hold on a task, unless that hold has been released.
    pub fn on(&self, task_id: &str) -> Option<Arc<Hold>> {
        let held = self.held.lock();
        let latest = held.iter().rev().filter_map(Weak::upgrade).find(|it| it.task_id == task_id);
        latest.filter(|hold| !hold.is_released.load(Ordering::Relaxed))
    }
}

impl Hold {
    pub fn is_lost(&self) -> bool {
        self.deadline.has_passed()
    }

    pub fn release(&self) {
        self.is_released.store(true, Ordering::Relaxed);
    }

    async fn renew(&self, pool: &Pool, terms: Terms) -> Result<(), Failure> {
        let asked_at = Deadline::now();
        let renewal = engine::renew(&self.task_id, &self.lease, terms.claim_time());
        match pool.connection().await?.rows(renewal).await {
            Ok(rows) if !rows.is_empty() => self.deadline.move_to(asked_at + terms.give_up_after()),
            Ok(_) | Err(Failure::Fenced) => self.deadline.move_to(Duration::ZERO),
            Err(failure) => return Err(failure),
        }
        Ok(())
    }
}

async fn renew_all(pool: Pool, held: Arc<Mutex<Vec<Weak<Hold>>>>, terms: Terms) {
    let mut pause = terms.renew_every();
    loop {
        tokio::time::sleep(pause).await;
        pause = terms.renew_every();
        let holds = held.lock().clone();
        for hold in holds.iter().filter_map(Weak::upgrade) {
            let is_over = hold.is_lost() || hold.is_released.load(Ordering::Relaxed);
            if !is_over && hold.renew(&pool, terms).await.is_err() {
                pause /= 4;
                break;
            }
        }
    }
}

/// The task's worker has this end of a hold.
pub struct FleetLease(pub Arc<Hold>);

impl HeldLease for FleetLease {
    fn id(&self) -> &str {
        &self.0.lease
    }

    fn presence(&self) -> Option<Arc<File>> {
        None
    }

    fn deadline(&self) -> Option<Deadline> {
        Some(self.0.deadline.clone())
    }

    fn give_back(self: Box<Self>) {}
}
