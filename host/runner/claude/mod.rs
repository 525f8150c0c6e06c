//! The `claude` runner: Claude Code, headless, over stream-json.

mod cost;
mod decode;
mod encode;
mod launch;
mod session;
#[cfg(test)]
mod tests;

use std::path::PathBuf;

use async_trait::async_trait;

pub use self::decode::{Message, decode};
use self::session::Session;
use super::{Link, RunSpec, Runner};
use crate::config::Steer;
use crate::launch::Launcher;

pub struct Claude {
    pub binary: PathBuf,
    pub steer: Steer,
}

#[async_trait]
impl Runner for Claude {
    async fn run(&self, spec: &RunSpec, link: &mut Link) -> Result<(), String> {
        let mut session = Session::new(self, spec, link);
        let result = session.drive().await;
        session.end_process().await;
        result
    }

    async fn version(&self) -> Result<String, String> {
        launch::installed_version(&self.binary, "/".as_ref(), &Launcher::default()).await
    }
}
