//! Reads the options of a task from a table of `config.toml`.

use serde::Deserialize;

use hermes_core::repo_url::check_repo_url;
use hermes_core::task::{Spelling, Task, TaskOptions, is_amount};
use hermes_util::error::Result;
use hermes_util::files::expand_tilde;

/// Each key has the name of an option of `run`.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "toml::Table")]
pub struct TaskTemplate(TaskOptions);

impl TaskTemplate {
    /// Makes a task with this text, and reads its attachments as they are at this moment.
    pub fn task(&self, text: &str) -> Result<Task> {
        self.0.clone().over(Task::new(text, ""), Spelling::Key)
    }

    pub fn cost_cap_usd(&self) -> Option<f64> {
        self.0.cost_cap_usd
    }

    /// Checks what can be told without a look at the disk.
    pub fn check(&self) -> Result<(), String> {
        let Self(options) = self;
        match (&options.dir, &options.repo) {
            (None, Some(url)) => check_repo_url(url).map_err(|why| format!("`repo`: {why}"))?,
            (Some(_), None) => {}
            _ => return Err("it needs either `dir` or `repo`".into()),
        }
        options.check(Spelling::Key).map_err(|error| error.to_string())?;
        if let Some(path) =
            options.dir.iter().chain(&options.files).find(|it| expand_tilde(it).is_relative())
        {
            return Err(format!("the path {path:?} must start with / or ~/"));
        }
        match options.cost_cap_usd.is_none_or(is_amount) {
            true => Ok(()),
            false => Err("`cost-cap` must be above 0, such as 2.50".into()),
        }
    }
}

impl TryFrom<toml::Table> for TaskTemplate {
    type Error = String;

    /// Serde knows the options by their names in the API, so the keys are renamed on the way in,
    /// and back again in an error.
    fn try_from(mut table: toml::Table) -> Result<Self, String> {
        // Here `attach` names files, where the API sends their contents.
        let files = table.remove("attach").map(toml::Value::try_into).transpose();
        let files = files.map_err(|error| format!("{}\nin `attach`", error.message()))?;
        let mut fields = toml::Table::new();
        for (key, value) in table {
            if fields.insert(option_name(&key)?, value).is_some() {
                return Err(format!("duplicate field `{key}`"));
            }
        }
        let options = fields.try_into().map_err(|error: toml::de::Error| with_keys(&error))?;
        Ok(Self(TaskOptions { files: files.unwrap_or_default(), ..options }))
    }
}

/// Returns the API's name for the option that a key sets.
fn option_name(key: &str) -> Result<String, String> {
    let usual_key = match key {
        "params" => "param",
        "label" => "labels",
        "cost-cap-usd" => "cost-cap",
        other => other,
    };
    let names = TaskOptions::names();
    let keys: Vec<_> = names.iter().map(|name| Spelling::Key.spell(name)).collect();
    match keys.iter().position(|known| known == usual_key) {
        Some(place) => Ok(names[place].clone()),
        // `explain` makes its guess from serde's wording.
        None => Err(format!("unknown field `{key}`, expected one of `{}`", keys.join("`, `"))),
    }
}

fn with_keys(error: &toml::de::Error) -> String {
    let mut message = error.to_string().trim_end().to_owned();
    for name in TaskOptions::names() {
        let key = Spelling::Key.spell(&name);
        message = message.replace(&format!("in `{name}`"), &format!("in `{key}`"));
    }
    message
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use crate::Config;

    fn with_inbox(lines: &str) -> Result<Config, String> {
        Config::parse(&format!("[plugins.chat.inbox]\ndir = '/'\n{lines}"))
    }

    #[test]
    fn keys_and_their_aliases_set_options() {
        let config = with_inbox("cost-cap-usd = 2\nparams.a = 'b'\ntime-limit = 90").unwrap();
        let task = config.plugin("chat").inboxes()["default"].task("fix").unwrap();
        assert_eq!((task.cost_cap_usd, &*task.params["a"]), (Some(2.0), "b"));
        assert_eq!(task.time_limit, Some(Duration::from_secs(90)));
    }

    #[test]
    fn a_mistake_names_its_key() {
        for (lines, fault) in [
            ("timeLimit = '1h'", "Did you mean \"time-limit\"?"),
            ("time-limit = 'soon'", "`time-limit`"),
            ("attach = ['notes.txt']", "must start with /"),
            ("attach = 3", "`attach`"),
            ("cost-cap = 1\ncost-cap-usd = 2", "duplicate field"),
            ("in-place = true\nbase = 'main'", "`in-place` does not go with"),
        ] {
            let refusal = with_inbox(lines).unwrap_err();
            assert!(refusal.contains(fault), "{refusal}");
        }
    }
}
