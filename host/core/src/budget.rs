//! This module holds the limits that span a day's runs, and says whether one more run fits within
//! them.

use crate::reason::{Reason, ReasonCode};
use crate::remedy::Remedy;
use std::collections::HashSet;

#[derive(Clone, Copy, Debug, Default)]
pub struct DailyLimits {
    /// The day starts at this midnight, in milliseconds since 1970.
    pub since: i64,
    pub budget_usd: Option<f64>,
    /// One task may be paid for this often without completing. Zero means no limit.
    pub attempts: u32,
}

/// A ledger lists the day's charges and attempts. A list is left empty when its limit is off.
#[derive(Clone, Debug, Default)]
pub struct Ledger {
    pub charges: Vec<Charge>,
    /// These are the latest paid attempts at the task in question.
    pub attempts: Vec<PaidAttempt>,
}

#[derive(Clone, Debug)]
pub struct Charge {
    /// A task that has been forgotten has no id.
    pub task_id: Option<String>,
    pub usd: f64,
    /// The task has not ended, so this is its reservation.
    pub is_open: bool,
}

#[derive(Clone, Debug)]
pub struct PaidAttempt {
    pub task_id: String,
    pub ended_at: i64,
    pub completed: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum OverLimit {
    Budget { balance: Balance, wanted: f64 },
    Attempts(u32),
}

/// A balance says where the day's budget stands, in dollars.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Balance {
    pub budget: f64,
    pub spent: f64,
    /// Tasks that have not ended have reserved this much.
    pub reserved: f64,
}

impl Balance {
    /// A task counts once, by the first of its charges.
    pub fn of<'a>(budget: f64, charges: impl IntoIterator<Item = &'a Charge>) -> Self {
        let mut counted = HashSet::new();
        let (mut spent, mut reserved) = (0.0, 0.0);
        for charge in charges {
            if charge.task_id.as_deref().is_none_or(|id| counted.insert(id)) {
                *(if charge.is_open { &mut reserved } else { &mut spent }) += charge.usd;
            }
        }
        Self { budget, spent, reserved }
    }

    /// Returns the largest cap that fits. It allows for the rounding of the sums.
    pub fn room(&self) -> f64 {
        self.budget - self.spent - self.reserved + 1e-9
    }

    /// Returns the room as it is shown to people, in whole cents and never below zero.
    pub fn left(&self) -> f64 {
        (self.room().max(0.0) * 100.0).floor() / 100.0
    }
}

impl DailyLimits {
    /// The store knows its own tasks exactly. Memory adds those that came from elsewhere: an
    /// import, an earlier release, or a store that was lost.
    pub fn admit(
        &self,
        task_id: &str,
        wanted: f64,
        stored: &Ledger,
        remembered: &Ledger,
    ) -> Result<(), OverLimit> {
        if let Some(budget) = self.budget_usd {
            let all = stored.charges.iter().chain(&remembered.charges);
            let others = all.filter(|charge| charge.task_id.as_deref() != Some(task_id));
            let balance = Balance::of(budget, others);
            if wanted > balance.room() {
                return Err(OverLimit::Budget { balance, wanted });
            }
        }

        let mut counted = HashSet::from([task_id]);
        let all = stored.attempts.iter().chain(&remembered.attempts);
        let mut attempts: Vec<_> = all.filter(|it| counted.insert(&it.task_id)).collect();
        attempts.sort_by_key(|attempt| std::cmp::Reverse(attempt.ended_at));
        let failures_in_a_row = attempts.iter().take_while(|attempt| !attempt.completed).count();
        if self.attempts > 0 && failures_in_a_row >= self.attempts as usize {
            return Err(OverLimit::Attempts(self.attempts));
        }
        Ok(())
    }
}

impl OverLimit {
    pub fn reason(&self) -> Reason {
        match *self {
            Self::Budget { balance, wanted } => {
                let Balance { budget, spent, reserved } = balance;
                let cause = format!(
                    "the daily budget of ${budget:.2} has no room for this run's cap of \
                     ${wanted:.2}: ${spent:.2} is spent and ${reserved:.2} is reserved by running \
                     tasks."
                );
                Reason::new(ReasonCode::DailyBudget, cause)
                    .with(Remedy::FitBudget { left_usd: balance.left() })
            }
            Self::Attempts(most) => {
                let cause = format!(
                    "this task has been paid for {most} times today without completing. Change the \
                     task, or raise daily-attempts in config.toml."
                );
                Reason::new(ReasonCode::DailyAttempts, cause)
            }
        }
    }
}
