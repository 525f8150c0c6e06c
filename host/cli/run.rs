//! `run`, `retry` and `continue`.

use std::io::Read;
use std::path::PathBuf;
use std::time::Duration;

use futures_util::future::select_all;
use tokio::signal::unix::{SignalKind, signal};

use super::args::{AgentArgs, Continue, Launch, Retry, Run, TaskArgs, TaskOptions};
use super::exit_code;
use super::output::{Output, count, log};
use super::result::describe_result;
use super::terminal::Terminal;
use crate::model::attachment::Attachment;
use crate::model::task::{LONGEST_TASK, Outcome, Status, Task, too_long};
use crate::orchestrator::{Builder, Control, Preview, Services, Worker};
use crate::util::clock::spoken;
use crate::util::error::{Error, Result};
use crate::util::files::expand_tilde;
use crate::util::text::without_bom;

pub async fn run(run: Run, builder: Builder, output: Output) -> Result<u8> {
    let task = run.task.into_task()?;
    Session::open(run.launch, builder, output)?.run(task).await
}

pub async fn retry(retry: Retry, builder: Builder, output: Output) -> Result<u8> {
    let session = Session::open(retry.launch, builder, output)?;
    let tasks = &session.services.tasks;
    tasks.recover().await?;
    let earlier = tasks.retry_of(&tasks.whole_id(&retry.task).await?).await?;
    session.run(retry.options.over(earlier)?).await
}

pub async fn follow_up(
    Continue { task, run }: Continue,
    builder: Builder,
    output: Output,
) -> Result<u8> {
    let session = Session::open(run.launch, builder, output)?;
    let tasks = &session.services.tasks;
    let earlier = tasks.follow_up(&tasks.whole_id(&task).await?, task_text(run.task.text)?).await?;
    session.run(run.task.options.over(earlier)?).await
}

/// A host for one task, with the terminal as its operator.
struct Session {
    services: Services,
    dry_run: bool,
    output: Output,
}

impl Session {
    fn open(launch: Launch, builder: Builder, output: Output) -> Result<Self> {
        let mut builder = launch.agent.apply(builder);
        if let Some(terminal) = Terminal::open() {
            builder = builder.approver(terminal);
        }
        Ok(Self { services: builder.services()?, dry_run: launch.dry_run, output })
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

/// Listens at once. A hang-up counts unless it is ignored, as under `nohup`.
pub fn stop_signal() -> impl Future<Output = ()> {
    let mut before = std::mem::MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: with no new action, `sigaction` only fills in the old one; all zeros is valid too.
    let ignores_hangup = unsafe {
        libc::sigaction(libc::SIGHUP, std::ptr::null(), before.as_mut_ptr());
        before.assume_init().sa_sigaction == libc::SIG_IGN
    };
    let hangup = (!ignores_hangup).then(SignalKind::hangup);
    let kinds = [SignalKind::interrupt(), SignalKind::terminate()].into_iter().chain(hangup);
    let mut signals: Vec<_> = kinds.filter_map(|kind| signal(kind).ok()).collect();
    async move {
        match signals.is_empty() {
            true => std::future::pending().await,
            false => {
                drop(select_all(signals.iter_mut().map(|signal| Box::pin(signal.recv()))).await)
            }
        }
    }
}

impl TaskArgs {
    pub fn into_task(self) -> Result<Task> {
        self.options.over(Task::new(task_text(self.text)?, "."))
    }
}

impl TaskOptions {
    /// The task, with these options in place of its own.
    pub fn over(self, task: Task) -> Result<Task> {
        let is_elsewhere =
            |dir: &PathBuf| expand_tilde(dir).canonicalize().ok().as_ref() != Some(&task.dir);
        let moves = self.dir.as_ref().is_some_and(is_elsewhere)
            || (self.repo.is_some() && self.repo != task.repo);
        if task.continuation.is_some() && moves {
            return Err(Error::Usage(
                "a follow-up works where its task did. Leave out --dir and --repo".into(),
            ));
        }
        let attachments =
            self.attach.iter().map(|path| Attachment::read(path)).collect::<Result<Vec<_>>>()?;
        Ok(Task {
            params: task.params_with(self.pattern.as_ref(), self.param),
            model: self.model.or(task.model),
            attachments: if attachments.is_empty() { task.attachments } else { attachments },
            repo: self.repo.or(task.repo.filter(|_| self.dir.is_none() || !moves)),
            land: self.land.or(task.land),
            host: task.host.filter(|_| !moves),
            priority: self.priority.or(task.priority),
            labels: if self.label.is_empty() && !moves { task.labels } else { self.label },
            origin: None,
            dir: self.dir.map_or(task.dir, |dir| expand_tilde(&dir)),
            pattern: self.pattern.or(task.pattern),
            runner: self.runner.or(task.runner),
            cost_cap_usd: self.cost_cap.or(task.cost_cap_usd),
            verify: self.verify.or(task.verify),
            verify_timeout: self.verify_timeout.or(task.verify_timeout),
            stuck_timeout: self.stuck_timeout.or(task.stuck_timeout),
            time_limit: self.time_limit.or(task.time_limit),
            max_interventions: self.max_interventions.or(task.max_interventions),
            park: self.no_park.then_some(false).or(task.park),
            sandbox: (self.sandbox || self.no_sandbox).then_some(self.sandbox).or(task.sandbox),
            trust_folder: self.trust_folder || task.trust_folder,
            worktree: self.worktree || task.worktree,
            base: self.base.or(task.base),
            attempts: self.attempts.or(task.attempts),
            strict: self.strict.then_some(true).or(task.strict),
            ..task
        })
    }
}

impl AgentArgs {
    pub fn apply(self, mut builder: Builder) -> Builder {
        if let Some(path) = self.claude_bin {
            builder = builder.claude_bin(path);
        }
        if let Some(steer) = self.steer {
            builder = builder.steer(steer);
        }
        builder
    }
}

/// The argument itself or, for `-`, all of stdin.
pub fn task_text(argument: String) -> Result<String> {
    if argument != "-" {
        return Ok(argument);
    }
    let mut bytes = Vec::new();
    let read = std::io::stdin().take(LONGEST_TASK as u64 + 1).read_to_end(&mut bytes);
    if read.map_err(|error| Error::Usage(format!("cannot read the task from stdin: {error}")))?
        > LONGEST_TASK
    {
        return Err(too_long());
    }
    match String::from_utf8(bytes) {
        Ok(text) if !text.contains('\0') => {
            Ok(without_bom(&text).trim_end().replace("\r\n", "\n").replace('\r', "\n"))
        }
        _ => {
            Err(Error::Usage("the task on stdin is not UTF-8 text. Save it again as UTF-8".into()))
        }
    }
}

pub fn describe(outcome: &Outcome) -> String {
    format!(
        "{}\n\n{}: {}, {}, {}, {} (task {}){}",
        outcome.summary.trim_end(),
        outcome.status,
        outcome.pattern,
        crate::util::text::dollars(outcome.cost_usd),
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
