//! Sends requests to Gitea's API, and turns its refusals into words with a cure.

use hermes_plugin_sdk::adapter::{Reply, check_pause, pause_for, placeholder, request};
use hermes_plugin_sdk::forge::{Address, text};
use hermes_plugin_sdk::{Value, setting};

pub struct Api {
    /// The repository's own pages start here.
    pub web: String,
    site: String,
    /// This is `OWNER/NAME`.
    path: String,
    pub owner: String,
    authorization: String,
}

impl Api {
    pub fn of(repo: &str) -> Result<Self, String> {
        let Address { site, owner, name } = Address::of(repo)?;
        let site = setting("url").unwrap_or(site).trim_end_matches('/').to_owned();
        let token = placeholder("token").ok_or(NO_TOKEN)?;
        let (path, authorization) = (format!("{owner}/{name}"), format!("token {token}"));
        Ok(Self { web: format!("{site}/{path}"), site, path, owner, authorization })
    }

    /// `path` starts at the repository.
    pub fn get(&self, path: &str) -> Result<Value, String> {
        Ok(self.accepted(self.send("GET", path, None)?)?.body)
    }

    /// Returns `None` if there is no such thing.
    pub fn find(&self, path: &str) -> Result<Option<Value>, String> {
        match self.send("GET", path, None)? {
            Reply { status: 404, .. } => Ok(None),
            reply => Ok(Some(self.accepted(reply)?.body)),
        }
    }

    pub fn write(&self, method: &str, path: &str, body: &Value) -> Result<Value, String> {
        Ok(self.accepted(self.send(method, path, Some(body))?)?.body)
    }

    pub fn send(&self, method: &str, path: &str, body: Option<&Value>) -> Result<Reply, String> {
        self.send_to(method, &format!("{}/api/v1/repos/{}{path}", self.site, self.path), body)
    }

    pub fn send_to(&self, method: &str, url: &str, body: Option<&Value>) -> Result<Reply, String> {
        check_pause(&self.site)?;
        let reply = request(method, url, &[("authorization", &self.authorization)], body)?;
        // Gitea has no rate limit of its own, but a proxy before it may have one.
        if reply.status == 429 {
            pause_for(&self.site, reply.retry_after.unwrap_or(60));
            check_pause(&self.site)?;
        }
        Ok(reply)
    }

    pub fn accepted(&self, reply: Reply) -> Result<Reply, String> {
        let (Self { site, path, .. }, said) = (self, text(&reply.body["message"]));
        Err(match reply.status {
            200..300 => return Ok(reply),
            300..=399 => format!("{path} has moved, or {site} wants a login. Correct `repo`"),
            401 => format!("{site} does not accept the token (401). Make a new one"),
            403 => format!(
                "{site} refuses the token (403): {said}. It needs write:issue and write:repository"
            ),
            404 => format!("{site} finds nothing (404). Check that the token may see {path}"),
            status => format!("{site} answered {status}: {said}"),
        })
    }
}

const NO_TOKEN: &str = "it has no token. Under its table in [plugins], add: \
    secrets = { token = { env = \"FORGE_TOKEN\" } }";
