//! This module has the seam between a plugin and the store that keeps its data.

use async_trait::async_trait;

use super::approver::Answer;
use hermes_util::error::Result;

/// This trait keeps one adapter's own storage, the host's marks on it, and its questions.
#[async_trait]
pub trait PluginData: Send + Sync {
    async fn get(&self, key: String) -> Result<Option<Vec<u8>>>;

    /// False if it would take the plugin past its quota.
    async fn set(&self, key: String, value: Vec<u8>, quota: usize) -> Result<bool>;

    async fn delete(&self, key: String) -> Result<()>;

    async fn keys(&self, prefix: String) -> Result<Vec<String>>;

    async fn purge(&self) -> Result<()>;

    /// A cursor or the last error, which the plugin itself cannot reach.
    async fn mark(&self, name: &'static str) -> Result<Option<String>>;

    async fn set_mark(&self, name: &'static str, value: String) -> Result<()>;

    /// Notes that the plugin has put a question to its people.
    async fn note_asked(&self, question_id: String) -> Result<()>;

    async fn asked(&self, question_id: String) -> Result<Asked>;

    /// Keeps the first answer to each question that it has put, together with a mark.
    async fn keep_answers(
        &self,
        answers: Vec<(String, Answer)>,
        mark: &'static str,
        value: String,
    ) -> Result<()>;
}

pub enum Asked {
    NotYet,
    Unanswered,
    Answered(Answer),
}
