//! Reads `config.toml` afresh for each task.

use super::{Config, Home};
use crate::util::error::Result;
use crate::util::redact::Redactor;

#[derive(Clone)]
pub struct ConfigSource {
    pub home: Home,
    pub redactor: Redactor,
}

impl ConfigSource {
    /// From now on, the secrets that the config names are redacted.
    pub fn load(&self) -> Result<Config> {
        let config = Config::load(&self.home)?;
        for value in config.secret_variables().iter().filter_map(|name| std::env::var(name).ok()) {
            self.redactor.hide(value.trim().into());
        }
        Ok(config)
    }
}
