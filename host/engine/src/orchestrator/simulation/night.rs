//! Describes one seeded night's work: its settings, its tasks, and what the operator does about
//! them.

use std::path::Path;
use std::time::Duration;

use super::agent::{Agent, CAP_USD, Deeds, Plain};
use super::verdict;
use crate::orchestrator::{Builder, Roots, Scheduler, Services};
use hermes_core::approver::Answer;
use hermes_core::pattern::Manifest;
use hermes_core::state::Phase;
use hermes_core::task::Task;
use hermes_store::Selection;
use hermes_util::faults::{self, Fault};

#[derive(Debug)]
pub struct Night {
    pub resume: bool,
    pub budget_usd: Option<f64>,
    concurrency: usize,
    pub jobs: Vec<Job>,
}

#[derive(Clone, Debug)]
pub struct Job {
    pub text: String,
    folder: &'static str,
    /// The pattern `guarded` starts only with approval.
    pub pattern: &'static str,
    pub approves: bool,
    /// The operator cancels the task in this phase.
    cancels_in: Option<Phase>,
}

/// Receipts hold what the host has acknowledged to the operator.
#[derive(Clone, Debug, Default)]
pub struct Receipts {
    pub task_id: Option<String>,
    pub cancelled: bool,
    pub answers: u32,
}

impl Night {
    pub fn from_seed(seed: u64) -> Self {
        let mut chance = fastrand::Rng::with_seed(seed);
        let mut job = |number| {
            let (pattern, work) =
                [("plain", "build"), ("plain", "publish"), ("guarded", "build")][chance.usize(..3)];
            let phases = [Phase::Queued, Phase::Waiting, Phase::Running, Phase::Running];
            Job {
                text: format!("{work} {number}"),
                folder: if chance.bool() { "a" } else { "b" },
                pattern,
                approves: chance.bool(),
                cancels_in: phases.get(chance.usize(..9)).copied(),
            }
        };
        // A night of two tasks has twice the histories, each twice as long.
        let jobs = if seed.is_multiple_of(8) { vec![job(1), job(2)] } else { vec![job(1)] };
        let budget_usd = (seed.is_multiple_of(16) || chance.bool()).then_some(CAP_USD + 0.2);
        Self { resume: chance.bool(), budget_usd, concurrency: chance.usize(1..=2), jobs }
    }

    /// Judges the history that this fault makes, and returns the number of its first host's operations.
    pub fn play(&self, fault: Option<(u32, Fault)>) -> u32 {
        // The folder goes on a disk in memory if there is one, since flushing a file costs nothing
        // there.
        let scratch = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
        let root = scratch.path().canonicalize().unwrap();
        for folder in ["home", "a", "b"] {
            std::fs::create_dir(root.join(folder)).unwrap();
        }
        std::fs::write(root.join("home/config.toml"), self.config()).unwrap();

        let (deeds, mut receipts) = (Deeds::default(), vec![Receipts::default(); self.jobs.len()]);
        faults::simulate(fault);
        self.live(&root, &deeds, &mut receipts);
        let (operations, has_crashed) = (faults::operations(), faults::has_crashed());
        if has_crashed {
            faults::simulate(None);
            self.live(&root, &deeds, &mut receipts);
        }
        let memory = std::fs::read_to_string(root.join("home/memory.jsonl")).unwrap();
        if let Err(broken) = verdict::judge(self, &receipts, &deeds.lock(), &memory, has_crashed) {
            panic!(
                "{broken}\nafter {fault:?} in {self:#?}\n{receipts:?}\n{:?}\n{memory}",
                deeds.lock()
            );
        }
        operations
    }

    fn config(&self) -> String {
        let budget =
            self.budget_usd.map(|usd| format!("daily-budget-usd = {usd}")).unwrap_or_default();
        let rules =
            "[{ pattern = 'guarded', tier = 'confirm' }, { tool = 'Publish', tier = 'confirm' }]";
        let gate = format!("gate = {{ protected-branches = [], rules = {rules} }}");
        format!(
            "runner = 'agent'\nsandbox = false\nfallback-pattern = ''\nsnapshots.max-files = 0\nserve.resume = {}\n{gate}\n{budget}",
            self.resume
        )
    }

    /// Runs one host from its start to its death, which comes when its runtime is dropped.
    fn live(&self, root: &Path, deeds: &Deeds, receipts: &mut [Receipts]) {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_time()
            .start_paused(true)
            .build()
            .unwrap();
        let manifest = || Manifest::new(&["Publish"], CAP_USD);
        let builder =
            Builder::default().home(root.join("home")).runner("agent", Agent(deeds.clone()));
        let builder =
            builder.pattern("plain", manifest(), Plain).pattern("guarded", manifest(), Plain);
        let services = builder.services().unwrap();
        let scheduler =
            Scheduler::new(services.worker.clone(), Roots(vec![root.into()]), self.concurrency);
        let death = async {
            while !faults::has_crashed() {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        };
        runtime.block_on(async {
            tokio::select! {
                biased;
                () = death => {}
                () = tokio::time::sleep(Duration::from_secs(120)) => panic!("the night never ends: {self:?}"),
                () = scheduler.run(std::future::pending(), Duration::ZERO) => {}
                () = self.operate(&services, root, receipts) => {}
            }
        });
    }

    /// Tries everything again until it is acknowledged, and returns once all is over and recorded.
    async fn operate(&self, services: &Services, root: &Path, receipts: &mut [Receipts]) {
        loop {
            let mut is_over = true;
            let ids: Vec<_> = receipts.iter().filter_map(|it| it.task_id.clone()).collect();
            for (job, receipts) in self.jobs.iter().zip(&mut *receipts) {
                is_over &= attend(services, root, job, receipts, (self.budget_usd, &ids)).await
                    == Some(Phase::Ended);
            }
            if is_over && services.store.outbox().await.is_ok_and(|events| events.is_empty()) {
                return;
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
            _ = tokio::time::timeout(
                Duration::from_millis(200),
                services.store.changes(None).wait(),
            )
            .await;
        }
    }
}

async fn attend(
    services: &Services,
    root: &Path,
    job: &Job,
    receipts: &mut Receipts,
    (budget_usd, others): (Option<f64>, &[String]),
) -> Option<Phase> {
    let Services { tasks, store, .. } = services;
    if receipts.task_id.is_none() {
        let task = Task {
            pattern: Some(job.pattern.into()),
            ..Task::new(&job.text, root.join(job.folder))
        };
        receipts.task_id = tasks.submit(task, Some(job.text.clone()), 10).await.ok();
    }
    let id = receipts.task_id.as_ref()?;
    let state = store.task(id).await.ok()?.expect("an accepted task is in the store");
    // A task that would fit must start by itself. Any other would wait for the next day.
    let mut waits_in_vain = false;
    if let Some((needed, budget)) = state.awaited_usd.zip(budget_usd) {
        let others = store.tasks(Selection::Ids(others.into())).await.ok()?;
        let ended = others.iter().filter(|other| other.phase == Phase::Ended);
        let spent: f64 = ended.filter_map(|other| other.cost_usd()).sum();
        waits_in_vain = spent + needed > budget;
    }
    if (waits_in_vain || job.cancels_in == Some(state.phase)) && !receipts.cancelled {
        receipts.cancelled = tasks.cancel(id).await.is_ok();
    } else if let Some(question) = state.open_question() {
        let answer =
            tasks.answer(id, Some(question.id.clone()), Answer::new(job.approves, "operator"));
        receipts.answers += u32::from(answer.await.is_ok());
    }
    Some(state.phase)
}
