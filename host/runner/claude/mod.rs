//! The `claude` runner: Claude Code, headless, over stream-json.

mod decode;
mod encode;
mod failure;
mod head_start;
mod launch;
mod sandboxed;
mod session;
mod settings;
#[cfg(test)]
mod tests;

use std::path::PathBuf;

use async_trait::async_trait;
use parking_lot::Mutex;

pub use self::decode::{Message, decode};
use self::head_start::HeadStart;
use self::session::Session;
use self::settings::Settings;
use super::{Link, Login, RunSpec, Runner};
use crate::config::{ClaudeSettings, Steer};
use crate::launch::Launcher;

pub struct Claude {
    binary: PathBuf,
    steer: Steer,
    head_start: Mutex<Option<HeadStart>>,
}

impl Claude {
    pub fn new(binary: PathBuf, steer: Steer) -> Self {
        Self { binary, steer, head_start: Mutex::default() }
    }

    /// Its next run must be this one.
    pub async fn with_head_start(self, spec: &RunSpec) -> Self {
        Self { head_start: HeadStart::take(&self.binary, spec).await.into(), ..self }
    }
}

#[async_trait]
impl Runner for Claude {
    async fn run(&self, spec: &RunSpec, link: &mut Link) -> Result<(), String> {
        let head_start = self.head_start.lock().take();
        let (spec, settings, loading) = match head_start {
            Some(HeadStart { process, settings, launcher }) => {
                (RunSpec { launcher, ..spec.clone() }, settings, Some(process))
            }
            None => {
                let mut settings = Settings::load(spec)?;
                (settings.fit_to_sandbox(spec)?, settings, None)
            }
        };
        let mut session = Session::new(self, &spec, settings, link, loading);
        let result = session.drive().await;
        session.end_process().await;
        result
    }

    async fn version(&self) -> Result<String, String> {
        launch::installed_version(&self.binary, "/".as_ref(), &Launcher::default()).await
    }

    fn login(&self) -> Result<Option<Login>, String> {
        Ok(Some(settings::login(&ClaudeSettings::of_user()?)))
    }
}
