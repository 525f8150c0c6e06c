//! The `claude` runner drives headless Claude Code over stream-json.

#[doc(hidden)]
pub mod decode;
mod encode;
mod failure;
mod launch;
mod sandboxed;
mod session;
mod settings;
#[cfg(test)]
mod tests;
mod usage;

use std::path::PathBuf;

use async_trait::async_trait;

pub use self::decode::{Message, decode};
use self::session::Session;
use self::settings::Settings;
use super::{Link, Login, RunSpec, Runner};
use hermes_config::{ClaudeSettings, Steer};
use hermes_sandbox::launch::Launcher;

pub struct Claude {
    binary: PathBuf,
    steer: Steer,
}

impl Claude {
    pub fn new(binary: PathBuf, steer: Steer) -> Self {
        Self { binary, steer }
    }
}

/// Says whether a model's name is one of those that this runner takes.
pub(crate) fn is_own_model(name: &str) -> bool {
    ["claude", "opus", "sonnet", "haiku"].iter().any(|start| name.starts_with(start))
}

#[async_trait]
impl Runner for Claude {
    async fn run(&self, spec: &RunSpec, link: &mut Link) -> Result<(), String> {
        let mut settings = Settings::load(spec)?;
        let spec = settings.fit_to_sandbox(spec)?;
        let mut session = Session::new(self, &spec, settings, link);
        let result = session.drive().await;
        session.end_process().await;
        result
    }

    async fn version(&self) -> Result<String, String> {
        launch::installed_version(&self.binary, "/".as_ref(), &Launcher::default()).await
    }

    fn small_model(&self) -> Option<String> {
        Some("haiku".into())
    }

    fn login(&self) -> Result<Option<Login>, String> {
        Ok(Some(settings::login(&ClaudeSettings::of_user()?)))
    }
}
