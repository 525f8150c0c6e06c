//! Reads `config.toml` afresh for each task.

use std::sync::Arc;

use super::{Config, Home};
use hermes_util::error::Result;
use hermes_util::redact::Redactor;

#[derive(Clone)]
pub struct ConfigSource {
    pub home: Home,
    pub redactor: Redactor,
    /// A fixed config takes the file's place, so that all trials of an `eval` have the same
    /// settings.
    pub fixed: Option<Arc<Config>>,
    /// If the password of a fleet's database has come from a variable, this names the variable.
    pub password_variable: Option<&'static str>,
}

impl ConfigSource {
    /// Loads the config. From then on, the secrets that it names are redacted.
    pub fn load(&self) -> Result<Config> {
        let mut config =
            self.fixed.as_deref().cloned().map_or_else(|| Config::load(&self.home), Ok)?;
        config.password_variable = self.password_variable;
        for value in config.secret_variables().iter().filter_map(|name| std::env::var(name).ok()) {
            self.redactor.hide(value.trim().into());
        }
        Ok(config)
    }
}
