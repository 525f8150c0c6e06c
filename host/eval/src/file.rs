//! This module reads an eval's TOML file as the user has written it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Deserializer};

use hermes_config::explain;
use hermes_core::task::{LONGEST_TASK, is_amount};
use hermes_util::clock::optional_duration;
use hermes_util::error::{Error, Result};
use hermes_util::plain_text::read_text;
use hermes_util::text::one_line;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct EvalFile {
    #[serde(alias = "budget")]
    pub budget_usd: Option<f64>,
    #[serde(alias = "cost-cap-usd")]
    pub cost_cap: Option<f64>,
    #[serde(default = "usual_trials")]
    pub trials: u32,
    #[serde(default, with = "optional_duration")]
    pub time_limit: Option<Duration>,
    #[serde(default, alias = "task")]
    pub tasks: Vec<TaskEntry>,
    #[serde(default, alias = "arm")]
    pub arms: Vec<ArmEntry>,
    /// This is the file's real path. Relative paths in the file count from its folder.
    #[serde(skip)]
    pub path: PathBuf,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TaskEntry {
    #[serde(default)]
    pub name: String,
    #[serde(alias = "dir")]
    pub repo: String,
    pub commit: String,
    pub text: String,
    #[serde(alias = "verify")]
    pub check: String,
    /// This pattern applies to the arms that name none.
    pub pattern: Option<String>,
    #[serde(default, alias = "params")]
    pub param: BTreeMap<String, String>,
    /// This names the real task that the entry repeats.
    pub from: Option<String>,
    /// These further real tasks would give the task's answer away.
    #[serde(default)]
    pub hide: Vec<String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ArmEntry {
    pub name: String,
    pub pattern: Option<String>,
    pub candidate: Option<PathBuf>,
    pub model: Option<String>,
    pub escalate: Option<String>,
    pub runner: Option<String>,
    #[serde(default = "on", deserialize_with = "switch")]
    pub memory: bool,
}

impl EvalFile {
    pub fn read(path: &Path) -> Result<Self> {
        let refuse = |problem: String| Error::Usage(format!("{}: {problem}", path.display()));
        let real = path.canonicalize().ok().filter(|real| real.is_file()).ok_or_else(|| {
            refuse("there is no such file. With --draft, one is made from your landed tasks".into())
        })?;
        let file = Self::parse(&read_text(path, LONGEST)?).map_err(refuse)?;
        Ok(Self { path: real, ..file })
    }

    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    fn parse(text: &str) -> Result<Self, String> {
        let mut file: Self = toml::from_str(text).map_err(|error| explain(&error))?;
        for (number, task) in (1..).zip(&mut file.tasks) {
            if task.name.is_empty() {
                task.name = format!("task-{number}");
            }
        }
        file.check()?;
        Ok(file)
    }

    fn check(&self) -> Result<(), String> {
        for (key, amount) in [("budget-usd", self.budget_usd), ("cost-cap", self.cost_cap)] {
            if amount.is_some_and(|usd| !is_amount(usd)) {
                return Err(format!("`{key}` must be above 0, such as 2.50"));
            }
        }
        if !(1..=MOST_TRIALS).contains(&self.trials) {
            return Err(format!("`trials` takes a number from 1 to {MOST_TRIALS}"));
        }
        check_names("tasks", self.tasks.iter().map(|task| &task.name), MOST_TASKS)?;
        check_names("arms", self.arms.iter().map(|arm| &arm.name), MOST_ARMS)?;
        for task in &self.tasks {
            task.check().map_err(|problem| format!("the task {}: {problem}", task.name))?;
        }
        for arm in &self.arms {
            for (key, model) in [("model", &arm.model), ("escalate", &arm.escalate)] {
                if model.as_ref().is_some_and(|name| !is_name(name)) {
                    return Err(format!(
                        "the arm {}: `{key}` needs a name, such as sonnet",
                        arm.name
                    ));
                }
            }
        }
        Ok(())
    }
}

impl TaskEntry {
    fn check(&self) -> Result<(), String> {
        let values = [
            ("repo", &self.repo),
            ("commit", &self.commit),
            ("text", &self.text),
            ("check", &self.check),
        ];
        if let Some((key, _)) = values.iter().find(|(_, value)| value.trim().is_empty()) {
            return Err(format!("`{key}` is empty. Fill it in"));
        }
        if self.from.iter().chain(&self.hide).any(|id| id.trim().is_empty()) {
            return Err("an id in `from` or `hide` is empty. Take it from `history`".into());
        }
        match self.text.len() > LONGEST_TASK {
            true => Err(format!("its text is longer than {LONGEST_TASK} bytes. Shorten it")),
            false => Ok(()),
        }
    }
}

fn check_names<'a>(
    table: &str,
    names: impl ExactSizeIterator<Item = &'a String>,
    most: usize,
) -> Result<(), String> {
    if !(1..=most).contains(&names.len()) {
        return Err(format!(
            "it needs from 1 to {most} [[{table}]] tables, and has {}",
            names.len()
        ));
    }
    let mut seen = BTreeSet::new();
    for name in names {
        if !is_name(name) {
            let name = one_line(name, 40);
            return Err(format!("\"{name}\" cannot be a name. Use 1 to 200 bytes on one line"));
        }
        if !seen.insert(name) {
            return Err(format!("two {table} are named {name:?}. Rename one"));
        }
    }
    Ok(())
}

fn is_name(text: &str) -> bool {
    !text.trim().is_empty() && text.len() <= 200 && !text.contains(char::is_control)
}

fn switch<'de, D: Deserializer<'de>>(input: D) -> Result<bool, D::Error> {
    match toml::Value::deserialize(input)? {
        toml::Value::Boolean(is_on) => Ok(is_on),
        toml::Value::String(word) if word == "on" || word == "off" => Ok(word == "on"),
        _ => Err(serde::de::Error::custom("write true or false, without quotes")),
    }
}

fn usual_trials() -> u32 {
    3
}

fn on() -> bool {
    true
}

const LONGEST: usize = 10_000_000;
const MOST_TRIALS: u32 = 100;
const MOST_TASKS: usize = 1000;
const MOST_ARMS: usize = 20;

#[cfg(test)]
mod tests {
    use super::*;

    const CLEAN: &str = "budget-usd = 5\n[[tasks]]\nrepo = '.'\ncommit = 'main'\ntext = 'fix'\n\
        check = '''\nmake\nmake test'''\n[[arms]]\nname = 'a'\nmemory = 'off'\n";

    #[test]
    fn a_file_from_windows_reads_like_a_clean_one() {
        let saved = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&saved, format!("\u{feff}{}", CLEAN.replace('\n', "\r\n"))).unwrap();
        let file = EvalFile::read(saved.path());
        let EvalFile { budget_usd, trials, tasks, arms, .. } = file.unwrap();
        assert_eq!((budget_usd, trials, arms[0].memory), (Some(5.0), 3, false));
        assert_eq!((&*tasks[0].name, &*tasks[0].check), ("task-1", "make\nmake test"));
    }

    #[test]
    fn a_mistake_is_named() {
        for (good, bad, expected) in [
            ("= 5", "= -1", "`budget-usd` must be above 0"),
            ("= 5", "= nan", "`budget-usd` must be above 0"),
            ("= 5", "= 5\ntrials = 0", "from 1 to 100"),
            ("commit = 'main'\n", "", "missing field `commit`"),
            ("'fix'", "' '", "the task task-1: `text` is empty"),
            ("memory", "memroy", "Did you mean \"memory\"?"),
            ("'off'", "'no'", "write true or false"),
            ("'off'", "'off'\n[[arms]]\nname = 'a'", "two arms are named \"a\""),
            ("'a'", "\"a\\u001b\"", "cannot be a name"),
            ("[[arms]]\nname = 'a'\nmemory = 'off'", "", "from 1 to 20 [[arms]]"),
        ] {
            let problem = EvalFile::parse(&CLEAN.replace(good, bad)).unwrap_err();
            assert!(problem.contains(expected), "{problem}");
        }
    }
}
