//! Defines `[embeddings]`, which names the endpoint that turns texts into vectors.

use std::time::Duration;

use serde::Deserialize;

use super::plugin::Secret;
use url::Url;

use hermes_util::clock::optional_duration;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Embeddings {
    /// This is the address of an OpenAI-compatible endpoint, such as `http://127.0.0.1:11434/v1`.
    /// It is required.
    url: String,
    /// This model makes the vectors. It is required. When the model changes, all vectors are made
    /// afresh.
    pub model: String,
    /// If the endpoint wants a key, `{ env = "NAME" }` names the variable that holds it.
    api_key: Option<Secret>,
    /// A search or a run waits this long for the endpoint, and then goes by words. The default is
    /// 3s.
    #[serde(default, with = "optional_duration")]
    timeout: Option<Duration>,
}

impl Embeddings {
    /// Returns the URL to which requests go. People write it with its last part or without.
    pub fn endpoint(&self) -> Result<Url, String> {
        let is_web = |url: &Url| matches!(url.scheme(), "http" | "https");
        let mut url = (self.url.trim().parse().ok().filter(is_web))
            .ok_or("`url` is not a URL. Write it like http://127.0.0.1:11434/v1")?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err("`url` holds a login. Use api-key = { env = \"NAME\" } instead".into());
        }
        let base = url.path().trim_end_matches('/').trim_end_matches("/embeddings");
        url.set_path(&format!("{base}/embeddings"));
        Ok(url)
    }

    pub fn key_variable(&self) -> Option<String> {
        self.api_key.as_ref().map(|secret| secret.env.clone())
    }

    /// Returns how long a search or a run waits for the endpoint.
    pub fn timeout(&self) -> Duration {
        self.timeout.unwrap_or(Duration::from_secs(3))
    }

    pub(super) fn check(&self) -> Result<(), String> {
        if self.model.trim().is_empty() {
            return Err("`model` is empty. Name one, such as all-minilm".into());
        }
        if self.timeout().is_zero() {
            return Err("`timeout` must be above 0, such as 3s".into());
        }
        self.endpoint().map(drop)
    }
}
