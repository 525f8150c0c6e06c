//! This plugin keeps memory in a Bonfires knowledge graph. It writes an episode for each event, and
//! reads episodes back through `/delve`.

mod episode;
mod mask;

use hermes_plugin_sdk::adapter::{
    Event, Memory, Reply, check_pause, pause_for, placeholder, post_json, storage,
};
use hermes_plugin_sdk::{About, Level, Manifest, MemoryHit, Task, Value, json, log, setting};

pub struct Bonfire;

hermes_plugin_sdk::export_memory!(Bonfire);

const API: &str = "https://tnt-v2.api.bonfires.ai";
const PAUSE: &str = "pause";

impl About for Bonfire {
    fn describe() -> Manifest {
        hermes_plugin_sdk::adapter_manifest!(origins: [API], secrets: ["api-key"])
    }
}

impl Memory for Bonfire {
    fn remember(event: Event) -> Result<(), String> {
        // The service has no known way to delete, so a forgotten task is kept from coming back.
        if event.kind == "forgotten" {
            return storage::set(&forgotten(&event.task_id), b"");
        }
        let fields = event.fields();
        let text = |key: &str| fields[key].as_str().unwrap_or_default();
        let episode = json!({
            "name": format!("hermes:{}:{}:{}", event.task_id, event.kind, text("eventId")),
            "episode_body": mask::contacts(&episode::prose(&event, &fields)),
            "source": "text",
            "source_description": source(text("pattern")),
            "reference_time": event.occurred_at,
        });
        let reply = post("/knowledge_graph/episode/create", episode)?;
        if matches!(reply.status, 400 | 413 | 422) {
            // The fault is this event's only if the service knows the bonfire.
            accepted(post("/delve", json!({ "query": "hermes-host", "num_results": 1 }))?)?;
            log(
                Level::Warn,
                &format!(
                    "Bonfires will never take a `{}` event ({}); it is skipped",
                    event.kind, reply.status
                ),
            );
            return Ok(());
        }
        accepted(reply).map(drop)
    }

    fn retrieve(pattern: String, task: Task, limit: u32) -> Result<Vec<MemoryHit>, String> {
        let query: String = task.text.chars().take(1000).collect();
        // Most episodes belong to other patterns, or are not endings.
        let body = accepted(post(
            "/delve",
            json!({ "query": mask::contacts(&query), "num_results": limit.saturating_mul(8) }),
        )?)?;
        let mut hits: Vec<(bool, MemoryHit)> = Vec::new();
        for episode in body["episodes"]
            .as_array()
            .into_iter()
            .flatten()
            .filter(|it| it["source_description"] == source(&pattern))
        {
            let name = episode["name"].as_str().unwrap_or_default();
            let mut parts = name.strip_prefix("hermes:").unwrap_or(name).split(':');
            let (task_id, is_ending) = (
                parts.next().unwrap_or_default(),
                matches!(parts.next(), Some("completed" | "failed")),
            );
            let body = episode::content(&episode["content"])
                .or_else(|| episode::content(&episode["summary"]));
            let Some(body) =
                body.filter(|_| task_id != task.id && storage::get(&forgotten(task_id)).is_none())
            else {
                continue;
            };
            let time = episode["valid_at"].as_str().or(episode["created_at"].as_str());
            let hit = MemoryHit {
                name: task_id.into(),
                body,
                source_tag: pattern.clone(),
                reference_time: time.map(String::from),
                score: None,
                extra: Vec::new(),
            };
            // Each task gets one hit, and its ending says most.
            match hits.iter_mut().find(|(_, known)| known.name == hit.name) {
                Some(known) if is_ending && !known.0 => *known = (true, hit),
                Some(_) => {}
                None => hits.push((is_ending, hit)),
            }
        }
        Ok(hits.into_iter().map(|(_, hit)| hit).take(limit as usize).collect())
    }
}

fn source(pattern: &str) -> String {
    format!("hermes-host:{pattern}")
}

fn forgotten(task_id: &str) -> String {
    format!("forgotten/{task_id}")
}

/// The service would reject each event for a malformed id, and a rejected event is skipped.
fn bonfire_id() -> Result<String, String> {
    let id = setting("bonfire-id").ok_or("it needs settings.bonfire-id in config.toml")?;
    let id = id.trim();
    match id.len() == 24 && id.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        true => Ok(id.into()),
        false => Err(format!(
            "settings.bonfire-id must be 24 hexadecimal digits, and {id:?} is not. Correct it in \
             config.toml; the events wait until then"
        )),
    }
}

fn post(path: &str, mut body: Value) -> Result<Reply, String> {
    body["bonfire_id"] = bonfire_id()?.into();
    check_pause(PAUSE)?;
    let key = placeholder("api-key").ok_or("it needs secrets.api-key in config.toml")?;
    let url = setting("api-base").as_deref().unwrap_or(API).trim_end_matches('/').to_owned() + path;
    post_json(&url, &[("authorization", &format!("Bearer {key}"))], &body)
}

fn accepted(reply: Reply) -> Result<Value, String> {
    let cure = match reply.status {
        // Only an explicit `false` is a refusal, because every field of a reply may be absent.
        200..300 if reply.body["success"] != false => return Ok(reply.body),
        401 | 403 => ". Check the api-key",
        400 | 404 | 422 => ". Check bonfire-id and api-base",
        429 => {
            pause_for(PAUSE, reply.retry_after.unwrap_or(5));
            ""
        }
        _ => "",
    };
    let said = ["message", "error", "detail"]
        .iter()
        .find_map(|key| reply.body[key].as_str())
        .unwrap_or("no reason given");
    Err(format!("Bonfires answered {}: {said}{cure}", reply.status))
}
