//! Checks the repository in which `doctor` runs, as a task in a worktree would find it.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use futures_util::future::join_all;
use reqwest::Url;
use serde::Serialize;

use super::Findings;
use crate::trying::{Tried, order_for, try_check, try_command, try_set_up};
use hermes_config::{Config, PROJECT_FILE, ProjectConfig};
use hermes_engine::workbench::{Order, Workbench, Workshop};
use hermes_git::{Commit, Repository, off_thread, signs_commits, top_of};

#[derive(Serialize)]
pub struct Report {
    root: String,
    /// Each subject, such as `signing`, has a few words on its state.
    states: BTreeMap<&'static str, String>,
    tried: Vec<Tried>,
}

struct Checkup<'a> {
    report: Report,
    findings: &'a mut Findings,
}

pub async fn check(
    workshop: &Workshop,
    config: &Config,
    tries_commands: bool,
    findings: &mut Findings,
) -> Option<Report> {
    let here = std::env::current_dir().ok()?;
    let root = top_of(&here)?;
    let report =
        Report { root: root.to_string_lossy().into(), states: BTreeMap::new(), tried: Vec::new() };
    let mut checkup = Checkup { report, findings };
    if let Err(error) = checkup.run(workshop, config, root, tries_commands).await {
        checkup.findings.problems.push(format!("cannot check this repository: {error:#}"));
    }
    Some(checkup.report)
}

impl Report {
    pub fn describe(&self) -> String {
        let state = |subject: &&str| Some(format!("  {subject}: {}\n", self.states.get(subject)?));
        let lines: String = SUBJECTS.iter().filter_map(state).collect();
        format!("repository: {}\n{lines}\n", self.root)
    }
}

impl Checkup<'_> {
    async fn run(
        &mut self,
        workshop: &Workshop,
        config: &Config,
        root: &Path,
        tries_commands: bool,
    ) -> anyhow::Result<()> {
        let (project, own) = (ProjectConfig::load(root)?, root.to_owned());
        let repository = off_thread(move || Repository::find(&own)).await?;
        let is_set =
            |command: &Option<String>| if command.is_some() { "not tried" } else { "none" };
        self.state("set-up", is_set(&project.setup));
        self.state("check", is_set(&project.verify));
        if project.verify.is_none() {
            self.findings.notes.push(format!(
                "nothing checks a task's work here. Run `init`, or set `verify` in {PROJECT_FILE}"
            ));
        }
        let own = repository.clone();
        let (signing, lfs) = off_thread(move || Ok((signing(&own), lfs(&own)))).await?;
        self.judge("signing", signing);
        self.judge("LFS", lfs);
        let hooks = repository.commit_hooks();
        self.state("hooks", if hooks.is_empty() { "none".into() } else { hooks.join(", ") });
        if !tries_commands {
            return Ok(());
        }
        match order_for(root, config).await {
            Ok(order) => {
                let order = Order { project, ..order };
                let workbench = workshop.open(&order).await?;
                self.check_mirrors(&workbench).await;
                self.try_commands(&workbench, &order.project, &hooks).await;
                workbench.close().await;
            }
            Err(why) => {
                self.findings.notes.push(format!("no command is tried here, because {why}"))
            }
        }
        Ok(())
    }

    async fn try_commands(
        &mut self,
        workbench: &Workbench,
        project: &ProjectConfig,
        hooks: &[&str],
    ) {
        if let Some(set_up) = try_set_up(workbench, project).await
            && !self.note("set-up", set_up)
        {
            return;
        }
        if let Some(check) = try_check(workbench, project).await {
            self.findings.notes.extend(check.report_problem.clone());
            if check.passed && check.tests == Some(0) {
                self.findings.problems.push(format!("The check runs no test. Mend {PROJECT_FILE}"));
            }
            self.note("check", check);
        }
        // A hook for messages has nothing to judge yet.
        if hooks.contains(&"pre-commit") {
            let mut hook =
                workbench.command("hook", r#""$(git rev-parse --git-path hooks)/pre-commit""#);
            hook.shown_command = "pre-commit".into();
            self.note("hooks", try_command(hook).await);
            self.report.states.entry("hooks").and_modify(|state| {
                *state = format!("{}; pre-commit {state}", hooks.join(", "));
            });
        }
    }

    async fn check_mirrors(&mut self, workbench: &Workbench) {
        let Some(sandbox) = workbench.sandbox() else { return };
        let (mirrors, mut names, mut wants_login) = (sandbox.mirrors(), Vec::new(), false);
        for ((url, source), answer) in mirrors.iter().zip(join_all(mirrors.keys().map(ask)).await) {
            let name = format!("{} ({source})", url.origin().ascii_serialization());
            match answer {
                Ok(status) => wants_login |= matches!(status, 401 | 403),
                // The mirror may be one of a toolchain that this project does not use.
                Err(why) => {
                    self.findings.notes.push(format!("the mirror {name} does not answer: {why}"))
                }
            }
            names.push(name);
        }
        if wants_login {
            self.findings.notes.extend(sandbox.withheld_logins());
        }
        names.dedup();
        self.state("mirrors", if names.is_empty() { "none".into() } else { names.join(", ") });
    }

    /// Returns whether the command has passed.
    fn note(&mut self, subject: &'static str, tried: Tried) -> bool {
        self.state(subject, tried.outcome());
        let has_passed = tried.passed;
        self.findings.problems.extend((!has_passed).then(|| tried.describe()));
        self.report.tried.push(tried);
        has_passed
    }

    fn judge(&mut self, subject: &'static str, state: Result<&str, String>) {
        self.state(subject, *state.as_ref().unwrap_or(&"does not work"));
        self.findings.problems.extend(state.err());
    }

    fn state(&mut self, subject: &'static str, words: impl Into<String>) {
        self.report.states.insert(subject, words.into());
    }
}

async fn ask(mirror: &Url) -> Result<u16, String> {
    let request = hermes_web::client(mirror)?.head(mirror.clone()).timeout(TIME_TO_ANSWER);
    let reply = request.send().await.map_err(|error| hermes_web::cause(&error))?;
    Ok(reply.status().as_u16())
}

fn signing(repository: &Repository) -> Result<&'static str, String> {
    let git = repository.reader();
    if !signs_commits(&git) {
        return Ok("off");
    }
    let sign =
        || Commit::new(git.text(&["mktree"])?, None, "A trial of the key\n").write(&git, true);
    sign().map(|_| "works").map_err(|why| {
        format!(
            "Commits cannot be signed: {why}. Let the key work with no prompt, as through an agent"
        )
    })
}

fn lfs(repository: &Repository) -> Result<&'static str, String> {
    let git = repository.reader();
    if git.run(&["ls-files", "--error-unmatch", ":(attr:filter=lfs)"]).is_err() {
        return Ok("not used");
    }
    match (git.run(&["lfs", "version"]), git.run(&["config", "filter.lfs.clean"])) {
        (Ok(_), Ok(_)) => Ok("works"),
        _ => Err("The repository uses Git LFS, which is not set up. Install it, and run: git lfs install".into()),
    }
}

const SUBJECTS: [&str; 6] = ["set-up", "check", "mirrors", "hooks", "signing", "LFS"];
const TIME_TO_ANSWER: Duration = Duration::from_secs(5);
