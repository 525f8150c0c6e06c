//! The limits that span a day's runs, and whether one more run fits within them.

use std::collections::HashSet;
use std::fmt;

#[derive(Clone, Copy, Debug, Default)]
pub struct DailyLimits {
    /// Midnight, in milliseconds since 1970.
    pub since: i64,
    pub budget_usd: Option<f64>,
    /// How often one task may be paid for without completing. Zero is no limit.
    pub attempts: u32,
}

/// What the day has seen. A list is left empty when its limit is off.
#[derive(Clone, Debug, Default)]
pub struct Ledger {
    pub charges: Vec<Charge>,
    /// The latest paid attempts at the task in question.
    pub attempts: Vec<PaidAttempt>,
}

#[derive(Clone, Debug)]
pub struct Charge {
    /// `None` for a task that has been forgotten.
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
    Budget { budget: f64, wanted: f64, spent: f64, reserved: f64 },
    Attempts(u32),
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
            let mut counted = HashSet::from([task_id]);
            let (mut spent, mut reserved) = (0.0, 0.0);
            for charge in stored.charges.iter().chain(&remembered.charges) {
                if charge.task_id.as_deref().is_none_or(|id| counted.insert(id)) {
                    *(if charge.is_open { &mut reserved } else { &mut spent }) += charge.usd;
                }
            }
            if wanted > budget - spent - reserved + 1e-9 {
                return Err(OverLimit::Budget { budget, wanted, spent, reserved });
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

impl fmt::Display for OverLimit {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Budget { budget, wanted, spent, reserved } => {
                let room = ((budget - spent - reserved) * 100.0 + 1e-6).floor() / 100.0;
                let lower =
                    if room > 0.0 { format!("pass --cost-cap {room:.2}, ") } else { String::new() };
                write!(
                    formatter,
                    "the daily budget of ${budget:.2} has no room for this run's cap of \
                     ${wanted:.2}: ${spent:.2} is spent and ${reserved:.2} is reserved by running \
                     tasks. Wait, {lower}or raise daily-budget-usd in config.toml"
                )
            }
            Self::Attempts(most) => write!(
                formatter,
                "this task has been paid for {most} times today without completing. Change the \
                 task, or raise daily-attempts in config.toml"
            ),
        }
    }
}
