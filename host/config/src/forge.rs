//! Defines one `[forges.NAME]` table.

use std::time::Duration;

use serde::Deserialize;

use super::Config;
use super::template::TaskTemplate;
use hermes_core::landing::{LandingWish, Reach};
use hermes_core::parameters::check_label;
use hermes_core::repo_url::is_same_repository;
use hermes_util::clock::deserialize_duration;

#[derive(Clone, Debug)]
pub struct ForgeConfig {
    pub plugin: String,
    /// This plugin has the issues. It is `plugin`, unless the table names a tracker.
    pub tracker: String,
    pub repo: String,
    pub label: String,
    pub poll: Duration,
    pub max_rounds: u32,
    pub land: Option<Reach>,
    pub options: TaskTemplate,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Table {
    /// This forge plugin, such as `"gitea"` or `"github"`, has the pull requests. It is required.
    /// If its API is not where `repo` suggests, give the plugin the setting `url`.
    plugin: String,
    /// This plugin has the issues. The default is `plugin`.
    tracker: Option<String>,
    /// This is the repository's URL. It is required. Git uses the plugin's token for an HTTP
    /// address, and the user's key for an SSH address.
    repo: String,
    /// This label on an issue starts a task. The default is `"hermes"`.
    label: Option<String>,
    /// The host looks at the forge this often. The default is 30s.
    #[serde(default = "usual_poll", deserialize_with = "deserialize_duration")]
    poll: Duration,
    /// One pull request may have this many follow-ups. The default is 3.
    max_rounds: Option<u32>,
    /// The default, `"pr"`, opens a pull request. `"push"` stops at the branch, and `false` leaves
    /// the landing to the operator.
    land: Option<LandingWish>,
    /// The table takes the options of `run` as keys. Here `cost-cap` covers all the tasks of one
    /// issue together. The tasks run in the sandbox unless this table says `sandbox = false`.
    #[serde(flatten)]
    options: toml::Table,
}

fn usual_poll() -> Duration {
    Duration::from_secs(30)
}

impl<'de> Deserialize<'de> for ForgeConfig {
    fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let Table { plugin, tracker, repo, label, poll, max_rounds, land, mut options } =
            Table::deserialize(input)?;
        options.insert("repo".into(), repo.clone().into());
        let own_keys = "expected one of `plugin`, `tracker`, `poll`, `max-rounds`, ";
        let options = TaskTemplate::try_from(options)
            .map_err(|why| serde::de::Error::custom(why.replace("expected one of ", own_keys)))?;
        Ok(Self {
            tracker: tracker.unwrap_or_else(|| plugin.clone()),
            plugin,
            repo,
            label: label.unwrap_or_else(|| "hermes".into()),
            poll,
            max_rounds: max_rounds.unwrap_or(3),
            land: land.map_or(Some(Reach::PullRequest), LandingWish::reach),
            options,
        })
    }
}

impl ForgeConfig {
    pub fn uses(&self, plugin: &str) -> bool {
        self.plugin == plugin || self.tracker == plugin
    }

    fn check(&self) -> Result<(), String> {
        if self.label.trim().is_empty() || self.label.contains(',') {
            return Err("`label` must name one label, with no comma".into());
        }
        if self.poll.is_zero() {
            return Err("`poll` must be above 0, such as \"30s\"".into());
        }
        self.options.check()
    }
}

impl Config {
    /// Returns the name and the table of a forge that is set up for a repository.
    pub fn forge_at(&self, url: &str) -> Option<(&String, &ForgeConfig)> {
        self.forges.iter().find(|(_, forge)| is_same_repository(&forge.repo, url))
    }

    /// Returns the variable with the token by which git reaches a forge's own URL.
    pub fn forge_token_variable(&self, url: &str) -> Option<String> {
        let forge =
            self.forges.values().find(|forge| forge.repo == url && url.starts_with("http"))?;
        self.plugin(&forge.plugin).secret_variable("token")
    }

    pub(super) fn check_forges(&self) -> Result<(), String> {
        for (name, forge) in &self.forges {
            check_label("forge", name)?;
            forge.check().map_err(|why| format!("[forges.{name}]: {why}"))?;
            let is_twin = |other: &ForgeConfig| {
                is_same_repository(&other.repo, &forge.repo)
                    && other.tracker == forge.tracker
                    && other.label.eq_ignore_ascii_case(&forge.label)
            };
            if let Some((twin, _)) = self.forges.iter().find(|it| it.0 != name && is_twin(it.1)) {
                return Err(format!(
                    "[forges.{name}] and [forges.{twin}] would take the same issues. Give one another `label`"
                ));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TABLE: &str = "plugin = 'gitea'\nrepo = 'https://a.test/acme/shop.git'\n";

    #[test]
    fn a_mistake_names_its_key() {
        for (lines, fault) in [
            ("max-round = 2", "Did you mean \"max-rounds\"?"),
            ("poll = 0", "`poll`"),
            ("label = ''", "`label`"),
            ("dir = '/'", "`dir` or `repo`"),
            (&format!("[forges.b]\n{TABLE}"), "the same issues"),
        ] {
            let refusal = Config::parse(&format!("[forges.a]\n{TABLE}{lines}")).unwrap_err();
            assert!(refusal.contains(fault), "{refusal}");
        }
    }

    #[test]
    fn a_remote_finds_its_forge_by_any_protocol() {
        let config = Config::parse(&format!("[forges.a]\n{TABLE}cost-cap = 2")).unwrap();
        for url in [
            "git@a.test:Acme/shop",
            "ssh://git@a.test:22/acme/shop.git",
            "https://me@a.test/acme/shop/",
        ] {
            assert!(config.forge_at(url).is_some(), "{url}");
        }
        for url in ["https://a.test:3000/acme/shop", "https://a.test/acme/shop2", "/acme/shop"] {
            assert!(config.forge_at(url).is_none(), "{url}");
        }
    }
}
