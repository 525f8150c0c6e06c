//! Adapts the operator's settings for a trial of `eval`.

use std::path::Path;

use super::problem::{config_error, read_settings};
use super::{Config, GrantRecord, Home, Rule, Tier};
use hermes_util::error::Result;

impl Config {
    /// Returns the config for trials. No adapter hears of a trial, and whoever starts one answers
    /// for its money and its folder.
    pub fn for_trials(self) -> Self {
        Self {
            memory: Self::default().memory,
            channels: Vec::new(),
            route_with_agent: false,
            daily_budget_usd: None,
            daily_attempts: 0,
            trusted_folders: Vec::new(),
            ..self
        }
    }

    /// Sets a plugin's grant, only in this copy of the config.
    pub fn set_grant(&mut self, plugin: &str, grant: GrantRecord) {
        self.plugins.entry(plugin.into()).or_default().set_grant(grant);
    }

    /// Has the gate refuse what a glob matches in a folder, whatever the other rules say.
    pub fn close_off(&mut self, folder: &Path, glob: &str, reason: &str) {
        self.gate.rules.push(Rule {
            path: Some(format!("{}/{glob}", globset::escape(&folder.to_string_lossy()))),
            command: None,
            tool: None,
            pattern: None,
            tier: Tier::Refuse,
            reason: Some(reason.into()),
        });
    }

    /// Returns the part of the file that bears on how any trial goes, without its comments and
    /// layout.
    pub fn text_for_trials(home: &Home) -> Result<String> {
        let path = home.config();
        let table = read_settings(&path)?.parse::<toml::Table>();
        let mut table = table.map_err(|error| config_error(&path, &error.to_string()))?;
        table.retain(|key, _| !BESIDE_THE_POINT.split_whitespace().any(|known| known == key));
        table.retain(|_, value| value.as_table().is_none_or(|table| !table.is_empty()));
        Ok(table.to_string())
    }
}

/// `plugins` and `trusted-folders` count only for the patterns and repositories that they name.
const BESIDE_THE_POINT: &str = "memory channels route-with-agent routing-model daily-budget-usd \
    daily-attempts trusted-folders worktree-dir serve schedules publishers require-signed plugins \
    claude-bin recovery-waits park confirm-timeout";
