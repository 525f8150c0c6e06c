//! Sends requests as GitHub's guidelines ask: conditionally, one after another, and not at all while
//! a rate limit holds.

use std::time::{Duration, UNIX_EPOCH};

use hermes_plugin_sdk::adapter::{Reply, check_pause, pause_for, placeholder, request, storage};
use hermes_plugin_sdk::forge::{Address, items, text};
use hermes_plugin_sdk::{Value, json, serde_json, setting};

pub struct Api {
    root: String,
    pub owner: String,
    pub name: String,
    authorization: String,
}

/// A list comes with the URL of its next page.
pub struct Fetched {
    pub body: Value,
    pub next: Option<String>,
}

impl Api {
    pub fn of(repo: &str) -> Result<Self, String> {
        let Address { site, owner, name } = Address::of(repo)?;
        let usual = match site.strip_prefix("https://") {
            Some(host) if host == "github.com" || host.ends_with(".ghe.com") => {
                format!("https://api.{host}")
            }
            _ => format!("{site}/api/v3"),
        };
        let root = setting("url").unwrap_or(usual).trim_end_matches('/').into();
        let token = placeholder("token").ok_or(NO_TOKEN)?;
        Ok(Self { root, owner, name, authorization: format!("Bearer {token}") })
    }

    /// `path` starts at the repository, or is a whole URL that a `Link` header gave.
    pub fn get(&self, path: &str) -> Result<Fetched, String> {
        self.find(path)?.ok_or_else(|| {
            let Self { owner, name, .. } = self;
            format!("GitHub finds nothing (404). Check that the token may see {owner}/{name}")
        })
    }

    /// Returns `None` if there is no such thing. An unchanged reply costs none of the rate limit.
    pub fn find(&self, path: &str) -> Result<Option<Fetched>, String> {
        let key = format!("{CACHE}{}", self.url(path));
        let kept = storage::get(&key).and_then(|bytes| serde_json::from_slice(&bytes).ok());
        let mut kept: Value = kept.unwrap_or_default();
        let reply = self.send("GET", &self.url(path), kept["tag"].as_str(), None)?;
        match reply.status {
            304 => {}
            404 | 410 => return Ok(None),
            _ => {
                let reply = accepted(reply)?;
                kept = json!({ "tag": reply.header("etag"), "next": next_of(&reply), "body": reply.body });
                keep(&key, &kept);
            }
        }
        Ok(Some(Fetched {
            next: kept["next"].as_str().map(String::from),
            body: kept["body"].take(),
        }))
    }

    /// Returns the items of all pages. They are under `key`, or are the reply itself.
    pub fn all(&self, path: &str, key: Option<&str>) -> Result<Vec<Value>, String> {
        let (mut all, mut next) = (Vec::new(), Some(path.to_owned()));
        while let Some(path) = next {
            let page = self.get(&path)?;
            all.extend_from_slice(items(key.map_or(&page.body, |key| &page.body[key])));
            next = page.next;
        }
        Ok(all)
    }

    /// GitHub asks for a second between two writes.
    pub fn write(&self, method: &str, path: &str, body: &Value) -> Result<Reply, String> {
        std::thread::sleep(Duration::from_secs(1));
        self.send(method, &self.url(path), None, Some(body))
    }

    pub fn get_plainly(&self, path: &str) -> Result<Reply, String> {
        self.send("GET", &self.url(path), None, None)
    }

    pub fn query(&self, query: &Value) -> Result<Value, String> {
        let url = format!("{}/graphql", self.root.trim_end_matches("/v3"));
        Ok(self.send("POST", &url, None, Some(query))?.body)
    }

    fn url(&self, path: &str) -> String {
        match path.contains("://") {
            true => path.into(),
            false => format!("{}/repos/{}/{}{path}", self.root, self.owner, self.name),
        }
    }

    fn send(
        &self,
        method: &str,
        url: &str,
        tag: Option<&str>,
        body: Option<&Value>,
    ) -> Result<Reply, String> {
        check_pause(PAUSE)?;
        let mut headers = vec![
            ("authorization", self.authorization.as_str()),
            ("accept", "application/vnd.github+json"),
            ("x-github-api-version", "2022-11-28"),
            ("user-agent", "hermes-host"),
        ];
        headers.extend(tag.map(|tag| ("if-none-match", tag)));
        let reply = request(method, url, &headers, body)?;
        if let Some(seconds) = pause_in(&reply) {
            pause_for(PAUSE, seconds);
            if reply.status >= 400 {
                return Err(format!("GitHub's rate limit is reached, for {seconds} s"));
            }
        }
        Ok(reply)
    }
}

pub fn accepted(reply: Reply) -> Result<Reply, String> {
    let said =
        format!("{} {}", text(&reply.body["message"]), text(&reply.body["errors"][0]["message"]));
    let said = said.trim_end();
    Err(match reply.status {
        200..300 => return Ok(reply),
        300..=399 => "the repository has moved. Correct `repo`".into(),
        401 => "GitHub does not accept the token (401). Make a new one".into(),
        403 => {
            let needed =
                reply.header("x-accepted-github-permissions").unwrap_or("more permissions");
            format!("GitHub refuses the token (403): {said}. It needs {needed}")
        }
        status => format!("GitHub answered {status}: {said}"),
    })
}

fn pause_in(reply: &Reply) -> Option<u64> {
    let reset = reply.header("x-ratelimit-reset").and_then(|time| time.parse::<u64>().ok());
    let reset = reset.filter(|_| reply.header("x-ratelimit-remaining") == Some("0"));
    let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    let is_limited =
        reply.status == 429 || (reply.status == 403 && reply.text.contains("rate limit"));
    let asked = reply.retry_after.filter(|_| reply.status >= 400);
    asked.or(reset.map(|time| time.saturating_sub(now) + 1)).or(is_limited.then_some(60))
}

fn next_of(reply: &Reply) -> Option<&str> {
    let link = reply.header("link")?.split('<').find(|link| link.contains("rel=\"next\""))?;
    link.split('>').next()
}

/// A full cache is emptied, and fills again with what is still asked for.
fn keep(key: &str, reply: &Value) {
    if reply["tag"].is_string() && storage::set(key, reply.to_string().as_bytes()).is_err() {
        storage::keys(CACHE).iter().for_each(|key| storage::delete(key));
    }
}

const CACHE: &str = "reply ";
const PAUSE: &str = "pause";
const NO_TOKEN: &str = "it has no token. Under its table in [plugins], add: \
    secrets = { token = { env = \"FORGE_TOKEN\" } }";
