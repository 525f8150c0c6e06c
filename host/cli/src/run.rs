//! Implements `run`, `retry` and `continue`.

use std::time::Duration;

use super::args::{Continue, Launch, Retry, Run};
use super::exit_code;
use super::host::{Global, builder};
use super::output::{Output, count, log};
use super::result::{abridged, describe_result};
use super::signal::stop_signal;
use super::task_args::task_text;
use super::terminal::Terminal;
use hermes_core::task::{Outcome, Spelling, Status, Task};
use hermes_engine::orchestrator::{Control, Preview, Services, Worker};
use hermes_util::clock::spoken;
use hermes_util::error::Result;

pub async fn run(run: Run, global: &Global, output: Output) -> Result<u8> {
    let has_own_place = run.task.options.dir.is_some() || run.task.options.repo.is_some();
    let task = run.task.options.over(Task::new(task_text(run.task.text)?, "."), Spelling::Flag)?;
    let session = Session::open(run.launch, global, output)?;
    session.run(session.services.tasks.chained(task, has_own_place).await?).await
}

pub async fn retry(retry: Retry, global: &Global, output: Output) -> Result<u8> {
    let session = Session::open(retry.launch, global, output)?;
    let tasks = &session.services.tasks;
    tasks.recover().await?;
    let earlier = tasks.retry_of(&tasks.whole_id(&retry.task).await?).await?;
    session.run(tasks.chained(retry.options.over(earlier, Spelling::Flag)?, true).await?).await
}

pub async fn follow_up(
    Continue { task, run }: Continue,
    global: &Global,
    output: Output,
) -> Result<u8> {
    let session = Session::open(run.launch, global, output)?;
    let tasks = &session.services.tasks;
    let earlier = tasks.follow_up(&tasks.whole_id(&task).await?, task_text(run.task.text)?).await?;
    session.run(tasks.chained(run.task.options.over(earlier, Spelling::Flag)?, true).await?).await
}

/// A session is a host for one task, with the terminal as its operator.
struct Session {
    services: Services,
    dry_run: bool,
    output: Output,
}

impl Session {
    fn open(launch: Launch, global: &Global, output: Output) -> Result<Self> {
        let mut builder = launch.agent.apply(builder(global));
        if let Some(terminal) = Terminal::open() {
            builder = builder.approver(terminal);
        }
        Ok(Self { services: global.open(builder)?, dry_run: launch.dry_run, output })
    }

    async fn run(&self, task: Task) -> Result<u8> {
        let Services { planner, routing, worker, delivery, .. } = &self.services;
        if self.dry_run {
            return Ok(report_preview(&planner.preview(routing, task).await?, self.output));
        }
        let code = report(&run_until_signal(worker, task).await?, self.output);
        delivery.flush(super::FLUSH_TIME).await;
        Ok(code)
    }
}

/// Prints the outcome, and returns the exit code.
pub fn report(outcome: &Outcome, output: Output) -> u8 {
    output.print(outcome, || describe(outcome));
    exit_code(outcome.status)
}

pub fn report_preview(preview: &Preview, output: Output) -> u8 {
    output.print(preview, || describe_preview(preview));
    preview.awaiting.as_ref().map_or(0, |_| exit_code(Status::AwaitingConfirm))
}

pub async fn run_until_signal(worker: &Worker, task: Task) -> Result<Outcome> {
    let (control, signalled) = (Control::new(), stop_signal());
    let stop = async {
        signalled.await;
        log("stopping the agent");
        control.stop();
        std::future::pending().await
    };
    tokio::select! {
        outcome = worker.run_directly(task, &control) => outcome,
        never = stop => never,
    }
}

pub fn describe(outcome: &Outcome) -> String {
    format!(
        "{}\n\n{}: {}, {}, {}, {} (task {}){}",
        abridged(&outcome.summary, &outcome.task_id),
        outcome.status,
        outcome.pattern,
        hermes_util::text::dollars(outcome.cost_usd),
        spoken(Duration::from_millis(outcome.duration_ms)),
        count(outcome.interventions.len(), "intervention"),
        outcome.task_id,
        describe_result(outcome),
    )
}

fn describe_preview(preview: &Preview) -> String {
    let Preview { pattern, prompt, system_prompt, max_cost_usd, loop_threshold, .. } = preview;
    let awaiting = preview.awaiting.clone().unwrap_or_default();
    if prompt.is_empty() {
        return awaiting;
    }
    format!(
        "pattern: {pattern}\ntools: {}\ncost cap: ${max_cost_usd:.2}\nloop threshold: {loop_threshold}\n\n\
         --- system prompt ---\n{system_prompt}\n\n--- prompt ---\n{prompt}\n\n{awaiting}",
        preview.allowed_tools.join(", "),
    )
}
