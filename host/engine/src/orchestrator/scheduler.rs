//! Starts queued tasks as places come free, and looks after those that await an answer.

use std::collections::HashMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tokio::task::{Id, JoinSet};
use tokio_util::task::AbortOnDropHandle;

use super::granted::AwaitedGrants;
use super::{Control, Worker};
use hermes_config::Config;
use hermes_core::event::Progress;
use hermes_core::reason::{Reason, ReasonCode};
use hermes_core::remedy::Remedy;
use hermes_core::state::Phase;
use hermes_core::task::Task;
use hermes_git::Worktree;
use hermes_store::ClaimedTask;
use hermes_util::clock::{spoken, within};
use hermes_util::error::{AtPath, Error, Result};

/// The roots are the real paths of the folders in which served tasks may work.
#[derive(Clone, Debug)]
pub struct Roots(pub Vec<PathBuf>);

impl Roots {
    pub fn hold(&self, real_dir: &Path) -> bool {
        self.0.iter().any(|root| real_dir.starts_with(root))
    }
}

pub struct Scheduler {
    worker: Arc<Worker>,
    roots: Roots,
    concurrency: usize,
    /// At most this many runs may give up their places while they wait for a person.
    most_waiting: usize,
    runs: JoinSet<()>,
    controls: HashMap<Id, Control>,
    /// Each relay puts a waiting task's question to the channels, and is filed under the question's
    /// id.
    relays: HashMap<String, AbortOnDropHandle<()>>,
    awaited_grants: AwaitedGrants,
    problem: String,
}

impl Scheduler {
    pub fn new(worker: Arc<Worker>, roots: Roots, concurrency: usize) -> Self {
        let (runs, controls, relays, awaited_grants, problem) = Default::default();
        Self {
            worker,
            roots,
            concurrency,
            most_waiting: 0,
            runs,
            controls,
            relays,
            awaited_grants,
            problem,
        }
    }

    pub fn letting_wait(self, most_waiting: usize) -> Self {
        Self { most_waiting, ..self }
    }

    /// Works until `stop`, and then for as long as the running tasks may drain.
    pub async fn run(mut self, stop: impl Future<Output = ()>, drain: Duration) {
        let tasks = self.worker.tasks.clone();
        // Recovery may have to wait for the index, so it runs beside the rest.
        let observer = self.worker.observer.clone();
        let recover = async {
            tasks.recover_or_warn().await;
            if let Err(error) = Box::pin(tasks.finish_landings()).await {
                observer(Progress::Warning(&format!("unfinished landings must wait: {error}")));
            }
            loop {
                tokio::time::sleep(RECOVER_EVERY).await;
                tasks.recover_or_warn().await;
            }
        };
        tokio::select! {
            biased;
            () = stop => {}
            () = self.schedule() => {}
            () = recover => {}
        }
        self.relays.clear();
        let note = format!("shutting down; running tasks get {}", spoken(drain));
        (self.worker.observer)(Progress::Note(&note));
        _ = tokio::time::timeout(drain, self.all_done()).await;
        for control in self.controls.values() {
            let reason = Reason::new(ReasonCode::HostShutDown, SHUT_DOWN).with(Remedy::Retry);
            control.interrupt(reason.into());
        }
        within(LAST_WRITES, self.all_done()).await;
    }

    async fn schedule(&mut self) {
        let mut changes = self.worker.store.changes(None);
        let mut rounds = tokio::time::interval(ROUND_EVERY);
        rounds.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            let is_round = tokio::select! {
                biased;
                _ = rounds.tick() => true,
                Some(done) = self.runs.join_next_with_id() => {
                    self.controls.remove(&done.map_or_else(|error| error.id(), |(id, ())| id));
                    false
                }
                () = changes.wait() => false,
            };
            if is_round {
                let round = self.round().await.err().map(|error| error.to_string());
                self.warn_once(round.unwrap_or_default());
            } else if self.problem.is_empty() {
                // The next round says what is wrong.
                _ = self.start_what_can().await;
            }
        }
    }

    async fn round(&mut self) -> Result<()> {
        self.worker.tasks.flush().await;
        self.worker.tasks.settle_lapsed().await?;
        self.worker.tasks.placement.salvage(&self.worker.tasks).await?;
        let config = self.worker.config.load()?;
        self.relay_questions(&config).await?;
        self.worker.intake.check_config(&config).await?;
        self.worker.delivery.follow(&config).await?;
        self.worker.tasks.fire_schedules(&self.worker.intake, &config).await?;
        self.worker.tasks.release_held().await?;
        self.start_what_can().await
    }

    async fn start_what_can(&mut self) -> Result<()> {
        let store = self.worker.store.clone();
        if !self.has_place() || !store.has_queued().await? {
            return Ok(());
        }
        let config = self.worker.config.load()?;
        self.worker.intake.check_config(&config).await?;
        self.worker.delivery.follow(&config).await?;
        let mut room_usd = self.room_usd(&config).await?;
        while self.has_place() {
            check_descriptors()?;
            let Some(claim) = store.claim(room_usd).await? else { break };
            // Only a task that has waited for the budget takes its share as it is claimed.
            if !claim.state.record.has_spawned {
                room_usd -= claim.state.reserved_usd;
            }
            self.start(claim, &config);
        }
        Ok(())
    }

    /// Returns the room that the day's budget has for the tasks that wait for it.
    async fn room_usd(&self, config: &Config) -> Result<f64> {
        match self.worker.tasks.balance(config).await {
            Ok(Some(balance)) => Ok(balance.room()),
            Ok(None) => Ok(f64::INFINITY),
            // The index of memory is being built. Tasks that wait for the budget wait for the index
            // too, and the others need not.
            Err(Error::Busy(_)) => Ok(0.0),
            Err(error) => Err(error),
        }
    }

    /// Says whether another task may start. A run that gets its answer goes on at once, even with
    /// every place taken, since a yes is about things as they are now. That run then takes up a
    /// place again, so nothing new starts until there is room.
    fn has_place(&self) -> bool {
        let waiting = self.controls.values().filter(|control| control.waiting.is_on()).count();
        self.runs.len() < self.concurrency + waiting.min(self.most_waiting)
    }

    fn start(&mut self, claim: ClaimedTask, config: &Config) {
        let (worker, control) = (self.worker.clone(), Control::for_task(claim.state.id.clone()));
        if let Some(objection) = self.objection(&claim.state.task, config) {
            control.end(objection.into());
        }
        let own_control = control.clone();
        // The task's state says what became of it.
        let run = self.runs.spawn(async move { _ = worker.work(claim, &own_control).await });
        self.controls.insert(run.id(), control);
    }

    /// Returns why the task may not run, if there is a reason. Since the task was accepted, what is
    /// allowed may have changed, or its folder may have become a link.
    fn objection(&self, task: &Task, config: &Config) -> Option<Reason> {
        let not_served = |cause| Reason::new(ReasonCode::NotServed, cause);
        match &task.repo {
            _ if task.origin.is_some() => None,
            Some(url) => (!self.worker.tasks.placement.allows_repo(url, config))
                .then(|| not_served(OUTSIDE_REPOS)),
            None => {
                let real = task.dir.canonicalize().unwrap_or_else(|_| task.dir.clone());
                let is_in_own_worktree = real == task.dir
                    && Worktree::around(&self.worker.config.home, config, &real).is_some();
                (!self.roots.hold(&real) && !is_in_own_worktree)
                    .then(|| not_served(OUTSIDE_ROOTS).with(Remedy::ServedFolder))
            }
        }
    }

    async fn relay_questions(&mut self, config: &Config) -> Result<()> {
        let mut earlier = std::mem::take(&mut self.relays);
        let open = self.worker.store.questions().await;
        let open = open.inspect_err(|_| self.relays = std::mem::take(&mut earlier))?;
        let waiting = open.into_iter().filter(|(phase, _)| *phase == Phase::Waiting);
        let waiting: Vec<_> = waiting.map(|(_, question)| question).collect();
        for question in &waiting {
            let id = question.id.clone();
            let relay = earlier.remove(&id).unwrap_or_else(|| {
                let (tasks, approvers) = (self.worker.tasks.clone(), self.worker.approvers(config));
                let question = question.clone();
                AbortOnDropHandle::new(tokio::spawn(async move {
                    tasks.relay_answer(&question, &approvers).await
                }))
            });
            self.relays.insert(id, relay);
        }
        self.awaited_grants.release(&self.worker, &waiting, config).await
    }

    fn warn_once(&mut self, problem: String) {
        if !problem.is_empty() && problem != self.problem {
            let warning = format!("no task starts until this is mended: {problem}");
            (self.worker.observer)(Progress::Warning(&warning));
        }
        self.problem = problem;
    }

    async fn all_done(&mut self) {
        while self.runs.join_next().await.is_some() {}
    }
}

/// Fails unless there are enough file descriptors for a task to start, so that the task stays in
/// the queue.
fn check_descriptors() -> Result<()> {
    let path = Path::new("/dev/null");
    (0..DESCRIPTORS_OF_A_RUN).map(|_| File::open(path)).collect::<Result<Vec<_>, _>>().at(path)?;
    Ok(())
}

const DESCRIPTORS_OF_A_RUN: usize = 24;
const ROUND_EVERY: Duration = Duration::from_millis(500);
const RECOVER_EVERY: Duration = Duration::from_secs(30);
/// This time is enough to end the agents. A store that is still failing after it is left to the
/// next host.
const LAST_WRITES: Duration = Duration::from_secs(30);
const SHUT_DOWN: &str = "The host was shut down before the task was done.";
const OUTSIDE_ROOTS: &str = "The task's folder is no longer inside the host's roots.";
const OUTSIDE_REPOS: &str =
    "The task's repository is no longer allowed. Check `repos` under [serve].";
