//! This module lists the runners that a task can name.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use super::Runner;
use super::acp::Acp;
use super::claude::Claude;
use hermes_config::{Config, Steer};
use hermes_util::error::{Error, Result};
use hermes_util::files::expand_tilde;
use hermes_util::text::suggestion;

/// What is set here beats `config.toml`.
#[derive(Default)]
pub struct Runners {
    /// These runners are an embedder's own.
    pub native: BTreeMap<String, Arc<dyn Runner>>,
    pub claude_bin: Option<PathBuf>,
    pub steer: Option<Steer>,
}

impl Runners {
    pub fn find(&self, name: &str, config: &Config) -> Result<Arc<dyn Runner>> {
        if let Some(runner) = self.native.get(name) {
            return Ok(runner.clone());
        }
        if name == "claude" {
            return Ok(Arc::new(self.claude(config)));
        }
        if let Some(profile) = config.runners.get(name) {
            return Ok(Arc::new(Acp { name: name.into(), profile: profile.clone() }));
        }
        let names = self.native.keys().chain(config.runners.keys()).map(String::as_str);
        let known: Vec<&str> = names.chain(["claude"]).collect();
        let (guess, known) = (suggestion(name, known.clone()), known.join(", "));
        Err(Error::Usage(format!("no runner is named {name:?}.{guess} There are: {known}")))
    }

    fn claude(&self, config: &Config) -> Claude {
        let binary = expand_tilde(self.claude_bin.as_ref().unwrap_or(&config.claude_bin));
        Claude::new(binary, self.steer.unwrap_or(config.steer))
    }
}
