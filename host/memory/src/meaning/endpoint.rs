//! This module is the client of an OpenAI-compatible `/embeddings`. All text is redacted here, on
//! its way out.

use std::time::Duration;

use reqwest::header::RETRY_AFTER;
use reqwest::{RequestBuilder, Response, StatusCode};
use serde::Deserialize;
use serde_json::json;

use super::vector::{Model, Vector};
use hermes_config::Embeddings;
use hermes_util::redact::Redactor;
use hermes_util::text::{clip, one_line};
use hermes_web::{cause, client};

#[derive(Clone)]
pub struct Endpoint {
    pub settings: Embeddings,
    pub redactor: Redactor,
}

enum Failure {
    /// The server has refused these texts, but may take others, or fewer at once.
    Refused(String),
    Other(String),
}

#[derive(Deserialize)]
struct Reply {
    data: Vec<Item>,
}

#[derive(Deserialize)]
struct Item {
    #[serde(default)]
    index: usize,
    embedding: Vec<f32>,
}

impl Endpoint {
    /// Returns a vector for each text, and the model that has made them.
    pub async fn embed(&self, texts: &[String]) -> Result<(Model, Vec<Vector>), String> {
        let mut inputs = vec![SAMPLE.to_owned()];
        // Redacting comes before clipping, because a secret that is cut in two would not be
        // recognised.
        inputs.extend(texts.iter().map(|text| clip(&self.redactor.text(text), LONGEST).into()));
        let vectors = match self.request(&inputs).await {
            Err(Failure::Refused(_)) => self.one_by_one(&inputs).await,
            vectors => vectors,
        };
        let mut vectors = vectors.map_err(|(Failure::Refused(why) | Failure::Other(why))| why)?;
        let sample = vectors.remove(0);
        let size = sample.dimensions();
        if size == 0 || size > MOST_DIMENSIONS || vectors.iter().any(|it| it.dimensions() != size) {
            return Err(format!("its vectors are not of one size from 1 to {MOST_DIMENSIONS}"));
        }
        Ok((Model::new(&self.settings.model, sample), vectors))
    }

    /// Embeds the texts one at a time, because some servers refuse a large batch, and some refuse a
    /// text that is too long for their model. A text that is never taken must not hold up the
    /// others, so it gets a vector that resembles no other.
    async fn one_by_one(&self, inputs: &[String]) -> Result<Vec<Vector>, Failure> {
        let mut vectors = self.request(&inputs[..1]).await?;
        for text in &inputs[1..] {
            let mut reply = self.request(std::slice::from_ref(text)).await;
            if let Err(Failure::Refused(_)) = reply {
                reply = self.request(&[clip(text, SHORT).into()]).await;
            }
            if let Err(Failure::Refused(_)) = reply {
                let sample = self.request(&inputs[..1]).await?;
                reply = Ok(vec![Vector::new(&vec![0.0; sample[0].dimensions()])]);
            }
            vectors.extend(reply?);
        }
        Ok(vectors)
    }

    async fn request(&self, inputs: &[String]) -> Result<Vec<Vector>, Failure> {
        let url = self.settings.endpoint().map_err(Failure::Other)?;
        let body = json!({ "model": self.settings.model, "input": inputs });
        let mut request = client(&url).map_err(Failure::Other)?.post(url).json(&body);
        if let Some(name) = self.settings.key_variable() {
            let key = std::env::var(&name).ok().filter(|key| !key.trim().is_empty());
            let unset =
                || Failure::Other(format!("its key is to come from {name}, which is not set"));
            request = request.bearer_auth(key.ok_or_else(unset)?.trim());
        }
        let broken = |error: reqwest::Error| Failure::Other(cause(&error));
        let (mut response, mut bytes) =
            (send_patiently(request).await.map_err(broken)?, Vec::new());
        while let Some(chunk) = response.chunk().await.map_err(broken)? {
            bytes.extend(chunk);
            if bytes.len() > LONGEST_REPLY {
                return Err(Failure::Other("its answer is too long".into()));
            }
        }
        let status = response.status();
        if !status.is_success() {
            let words = one_line(&self.redactor.text(&String::from_utf8_lossy(&bytes)), 200);
            let why = format!("it answers {status}: {words}");
            let is_about_input = matches!(status.as_u16(), 400 | 413 | 422 | 500);
            return Err(if is_about_input { Failure::Refused(why) } else { Failure::Other(why) });
        }
        let reply = serde_json::from_slice::<Reply>(&bytes).ok();
        let Some(Reply { mut data }) = reply.filter(|reply| reply.data.len() == inputs.len())
        else {
            return Err(Failure::Other("its answer does not hold a vector for each text".into()));
        };
        data.sort_by_key(|item| item.index);
        Ok(data.iter().map(|item| Vector::new(&item.embedding)).collect())
    }
}

/// Waits out a few refusals for too many requests, for as long as the service asks.
async fn send_patiently(request: RequestBuilder) -> reqwest::Result<Response> {
    for _ in 0..MOST_WAITS {
        let Some(copy) = request.try_clone() else { break };
        let response = copy.send().await?;
        let asked =
            response.headers().get(RETRY_AFTER).and_then(|it| it.to_str().ok()?.parse().ok());
        match asked.unwrap_or(1) {
            seconds @ ..=LONGEST_WAIT_SECONDS
                if response.status() == StatusCode::TOO_MANY_REQUESTS =>
            {
                tokio::time::sleep(Duration::from_secs(seconds)).await;
            }
            _ => return Ok(response),
        }
    }
    request.send().await
}

const MOST_WAITS: usize = 4;
const LONGEST_WAIT_SECONDS: u64 = 60;

/// This sentence goes with each request, to tell which model answers. It is about nothing that a
/// task is about.
const SAMPLE: &str = "A heron stood by the river at dawn.";
/// A text is cut to this many characters. Small models read no further.
const LONGEST: usize = 1000;
const SHORT: usize = 200;
const MOST_DIMENSIONS: usize = 16_384;
const LONGEST_REPLY: usize = 32 << 20;
