//! Writes an eval file from the tasks that have been landed.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::Path;

use serde::Serialize;
use toml::Value;

use hermes_config::{Config, PROJECT_FILE, ProjectConfig};
use hermes_core::history::TaskRecord;
use hermes_core::state::TaskState;
use hermes_engine::orchestrator::Services;
use hermes_git::{Moment, Snapshots, top_of};
use hermes_memory::Listing;
use hermes_util::error::{AtPath, Error, Result};
use hermes_util::redact::{MARK, Redactor};
use hermes_util::text::short_id;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Drafted {
    pub path: String,
    /// These are the ids of the tasks in the drafted file.
    pub tasks: Vec<String>,
    pub left_out: Vec<LeftOut>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct LeftOut {
    pub task_id: String,
    pub reason: &'static str,
}

/// Drafts an eval file from the newest landed tasks, and never replaces a file.
pub async fn draft(services: &Services, path: &Path, limit: usize) -> Result<Drafted> {
    services.tasks.recover_or_warn().await;
    let (config, snapshots) = (services.config.load()?, Snapshots::new(&services.config.home));
    let mut drafted = Drafted { path: path.to_string_lossy().into(), ..Drafted::default() };
    let mut tables: Vec<Table> = Vec::new();
    for record in landed_tasks(services).await? {
        if tables.len() == limit {
            break;
        }
        let table = match services.store.task(&record.task_id).await? {
            Some(state) if !state.is_from_memory => Table::new(&state, &config, &snapshots)
                .map(|it| it.redacted(&services.config.redactor)),
            _ => Err("its start and its check are no longer stored"),
        };
        let is_new = |table: &Table| !tables.iter().any(|it| it.is_same_task(table));
        match table.and_then(|it| is_new(&it).then_some(it).ok_or("a later task repeats it")) {
            Ok(table) => {
                drafted.tasks.push(record.task_id);
                tables.push(table);
            }
            Err(reason) => drafted.left_out.push(LeftOut { task_id: record.task_id, reason }),
        }
    }
    if tables.is_empty() {
        let why = drafted.left_out.first().map_or(String::new(), |first| {
            format!(" Task {} is left out, because {}.", short_id(&first.task_id), first.reason)
        });
        return Err(Error::Usage(format!(
            "there is no landed task to draft from.{why} `land` a task that has a check, or write the file yourself"
        )));
    }
    let text = HEAD.to_owned() + &tables.iter().rev().map(Table::text).collect::<String>();
    write_new(path, &text)?;
    Ok(drafted)
}

/// Returns the landed tasks, newest first.
async fn landed_tasks(services: &Services) -> Result<Vec<TaskRecord>> {
    let (mut landed, mut before) = (Vec::new(), None);
    loop {
        let listing = Listing { before, limit: 1000, ..Listing::default() };
        let page = services.memory.ask(move |index| index.list(&listing)).await?;
        before = page.last().map(|task| task.task_id.clone());
        landed.extend(page.into_iter().filter(|task| task.landed.is_some() && !task.is_undone));
        if before.is_none() {
            return Ok(landed);
        }
    }
}

/// A table is one entry of `[[tasks]]`.
struct Table {
    record: TaskRecord,
    commit: String,
    check: String,
    params: BTreeMap<String, String>,
}

impl Table {
    fn new(
        state: &TaskState,
        config: &Config,
        snapshots: &Snapshots,
    ) -> Result<Self, &'static str> {
        let TaskState { task, record, .. } = state;
        if task.continuation.is_some() {
            return Err("it is a follow-up, whose text does not stand alone");
        }
        if !task.attachments.is_empty() {
            return Err("it had attachments");
        }
        let before = snapshots.of(&state.id).and_then(|own| own.get(Moment::Before).ok());
        let commit = before.as_ref().and_then(|it| it.commit()).or(task.start.as_deref());
        let check = task.verify.clone().or(config.plugin(&record.pattern).verify);
        Ok(Self {
            commit: commit.ok_or("the commit that it started from is not known")?.into(),
            check: check.or_else(|| repositorys_check(state)).ok_or("it had no check")?,
            params: task.params.clone(),
            record: record.clone(),
        })
    }

    /// Redacts the check and the parameters, since the file may well be committed. The record is
    /// redacted already.
    fn redacted(mut self, redactor: &Redactor) -> Self {
        self.check = redactor.text(&self.check);
        for value in self.params.values_mut() {
            *value = redactor.text(value);
        }
        self
    }

    fn is_same_task(&self, other: &Self) -> bool {
        self.commit == other.commit && self.record.task_text == other.record.task_text
    }

    fn text(&self) -> String {
        let record = &self.record;
        let mut text = String::from("\n[[tasks]]\n");
        if [&record.task_text, &self.check]
            .into_iter()
            .chain(self.params.values())
            .any(|it| it.contains(MARK))
        {
            text += "# A secret has been taken out of this task.\n";
        }
        for (key, value) in [
            ("name", &short_id(&record.task_id)),
            ("repo", record.repo.as_ref().unwrap_or(&record.dir)),
            ("commit", &self.commit),
            ("text", &record.task_text),
            ("check", &self.check),
            ("pattern", &record.pattern),
            ("from", &record.task_id),
        ] {
            text += &format!("{key} = {}\n", Value::from(value.as_str()));
        }
        if !self.params.is_empty() {
            text += &format!("param = {}\n", Value::from(self.params.clone()));
        }
        text
    }
}

/// Returns the repository's check as a task's own. The repository's ran at its top, whereas a
/// task's own check runs in the task's folder.
fn repositorys_check(state: &TaskState) -> Option<String> {
    let project = ProjectConfig::parse(state.run.project.clone()?.into(), PROJECT_FILE.as_ref());
    let check = project.ok()?.verify?;
    Some(match top_of(&state.task.dir).is_some_and(|top| top != state.task.dir) {
        true => format!("cd \"$(git rev-parse --show-toplevel)\"; {check}"),
        false => check,
    })
}

fn write_new(path: &Path, text: &str) -> Result<()> {
    match File::create_new(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            Err(Error::Usage(format!("{} exists already. Name a new file", path.display())))
        }
        Err(error) if error.kind() == ErrorKind::NotFound => Err(Error::Usage(format!(
            "the folder of {} does not exist. Make it first",
            path.display()
        ))),
        file => file.and_then(|mut file| file.write_all(text.as_bytes())).at(path),
    }
}

const HEAD: &str = r#"# Drafted from landed tasks. Read each check before you run this: it must fail at the
# task's commit, and pass only once the task is done. A test that the task itself added
# is not there at that commit.

budget-usd = 10   # for all trials together
cost-cap = 2      # for one trial
trials = 3        # of each task in each arm

[[arms]]
name = "memory"

[[arms]]
name = "no-memory"
memory = false
"#;
