//! Keeps what each stage's agent was told first, so that the operator can see what a pattern does.
//!
//! Prompts quote other tasks. So they are kept apart from the run's log, and go when a task that they
//! quote is forgotten.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::ToSchema;

use super::Tasks;
use hermes_store::{NO_QUOTA, PluginData};
use hermes_util::error::Result;

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct StagePrompts {
    /// Only a pattern with stages names them.
    pub stage: Option<String>,
    pub prompt: String,
    pub system_prompt: String,
}

impl Tasks {
    pub async fn keep_prompts(
        &self,
        id: &str,
        stage: usize,
        mut prompts: StagePrompts,
    ) -> Result<()> {
        for text in [&mut prompts.prompt, &mut prompts.system_prompt] {
            *text = self.config.redactor.text(text);
        }
        let (key, value) = (format!("{stage:03}"), json!(prompts).to_string());
        self.prompt_data(id).set(key, value.into(), NO_QUOTA).await.map(drop)
    }

    pub async fn prompts(&self, id: &str) -> Result<Vec<StagePrompts>> {
        let (data, mut all) = (self.prompt_data(id), Vec::new());
        for key in data.keys(String::new()).await? {
            all.extend(data.get(key).await?.and_then(|it| serde_json::from_slice(&it).ok()));
        }
        Ok(all)
    }

    pub(super) async fn delete_prompts(&self, id: &str) -> Result<()> {
        self.prompt_data(id).purge().await
    }

    /// No plugin's name has a space in it.
    pub fn prompt_data(&self, id: &str) -> Arc<dyn PluginData> {
        self.store.plugin_data(&format!("prompts of {id}"))
    }
}
