//! These tests cover the limits on time and money. None of them waits for a timer.

use std::time::Duration;

use async_trait::async_trait;

use crate::agent::{Turn, does};
use crate::host::{Host, as_it_is, checked_by};
use crate::project::{holds, shell};
use hermes_agents::{Link, RunSpec, Runner};
use hermes_core::agent::AgentEvent;
use hermes_core::task::Status;

const COSTLY: Turn = Turn { cost_usd: 1.0, ..does("echo x >> work") };

#[tokio::test]
async fn the_daily_budget_spans_runs() {
    let host = Host::new(&[COSTLY; 3]);
    host.configure("daily-budget-usd = 3.5");
    host.complete(as_it_is).await;
    let second = host.complete(as_it_is).await;
    host.tasks().forget(&second.task_id).await.unwrap();
    let refused = host.run(Status::Aborted, as_it_is).await;
    holds(refused.summary, &["daily budget of $3.50", "--cost-cap 1.50"]);
    host.complete(|task| task.cost_cap_usd = Some(1.5)).await;
}

#[tokio::test]
async fn a_task_that_never_gets_done_is_not_paid_for_all_night() {
    let host = Host::new(&[COSTLY; 3]);
    host.configure("daily-attempts = 2\nmax-interventions = 0");
    for _ in 0..2 {
        host.run(Status::Failed, checked_by("false")).await;
    }
    holds(host.run(Status::Aborted, as_it_is).await.summary, &["2 times today", "daily-attempts"]);
    host.complete(|task| task.text = "fix some other bug".into()).await;
}

/// The host's clock jumps by a day while this agent works, as it does when the host is frozen.
struct Freezing;

#[async_trait]
impl Runner for Freezing {
    async fn run(&self, spec: &RunSpec, link: &mut Link) -> Result<(), String> {
        link.report(AgentEvent::TurnStarted).await;
        tokio::time::pause();
        tokio::time::advance(Duration::from_hours(24)).await;
        tokio::time::resume();
        // The host's timers get their turn before the agent shows a sign of life.
        tokio::time::sleep(Duration::from_millis(50)).await;
        shell(&spec.dir, "echo x > work");
        link.report(AgentEvent::Finished("Done.".into())).await;
        link.ended().await;
        Ok(())
    }
}

#[tokio::test]
async fn time_for_which_the_host_is_frozen_counts_for_no_timer() {
    let host = Host::with(&[], |builder| builder.runner("claude", Freezing));
    let hour = Some(Duration::from_hours(1));
    let outcome = host.complete(|task| (task.stuck_timeout, task.time_limit) = (hour, hour)).await;
    assert!(outcome.interventions.is_empty(), "{outcome:?}");
}
