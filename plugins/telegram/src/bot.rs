//! This module calls the Bot API.

use hermes_plugin_sdk::adapter::{check_pause, pause_for, placeholder, post_json, storage};
use hermes_plugin_sdk::{Value, json, setting};

use crate::settings;

pub const API: &str = "https://api.telegram.org";
/// The length is counted in UTF-16 units, of which a text never has fewer than it has characters.
pub const LONGEST_MESSAGE: usize = 4096;

pub struct Refusal {
    pub text: String,
    /// Trying again cannot help, as when a user has blocked the bot.
    pub is_final: bool,
    /// The chat or topic is gone, or closed to the bot.
    pub is_unreachable: bool,
    moved_to: Option<i64>,
}

impl From<String> for Refusal {
    fn from(text: String) -> Self {
        Self { text, is_final: false, is_unreachable: false, moved_to: None }
    }
}

/// Returns the chat and the forum topic of an address, which is `CHAT` or `CHAT/TOPIC`.
pub fn split(address: &str) -> (&str, Option<&str>) {
    address.split_once('/').map_or((address, None), |(chat, topic)| (chat, Some(topic)))
}

/// Sends plain text, and follows a group that has moved.
pub fn send(address: &str, text: &str, keyboard: Option<Value>) -> Result<(), Refusal> {
    let (chat, topic) = split(address);
    let moved = format!("moved/{chat}");
    let current =
        storage::get(&moved).and_then(|id| String::from_utf8(id).ok()).unwrap_or(chat.into());
    let mut message = json!({ "text": clip(text, LONGEST_MESSAGE), "link_preview_options": { "is_disabled": true } });
    message["chat_id"] =
        current.parse::<i64>().map_or_else(|_| current.clone().into(), Value::from);
    if let Some(topic) = topic {
        let mistake = |_| format!("{address} names no topic. Write it like -100123/7");
        message["message_thread_id"] = topic.parse::<i64>().map_err(mistake)?.into();
    }
    if let Some(rows) = keyboard {
        message["reply_markup"] = json!({ "inline_keyboard": rows });
    }
    match call("sendMessage", &message) {
        Err(Refusal { moved_to: Some(id), .. }) => {
            storage::set(&moved, id.to_string().as_bytes())?;
            message["chat_id"] = id.into();
            call("sendMessage", &message).map(drop)
        }
        sent => sent.map(drop),
    }
}

/// Sends a text to where a task came from. If that chat cannot be reached, the status chat gets the
/// text.
pub fn send_about_task(
    origin: Option<&str>,
    text: &str,
    keyboard: Option<Value>,
) -> Result<(), Refusal> {
    if let Some(address) = origin {
        match send(address, text, keyboard.clone()) {
            Err(refusal) if refusal.is_unreachable => {}
            sent => return sent,
        }
    }
    send(&settings::status_chat()?, text, keyboard)
}

pub fn call(method: &str, body: &Value) -> Result<Value, Refusal> {
    // One chat's limit does not hold up another's.
    let pause = format!("pause/{method}/{}", body["chat_id"]);
    check_pause(&pause)?;
    let token =
        placeholder("bot-token").ok_or("it needs secrets.bot-token in config.toml".to_owned())?;
    let base = setting("api-base").unwrap_or(API.into());
    let mut reply =
        post_json(&format!("{}/bot{token}/{method}", base.trim_end_matches('/')), &[], body)?;
    if reply.body["ok"] == true {
        return Ok(reply.body["result"].take());
    }
    let (parameters, said) = (
        &reply.body["parameters"],
        reply.body["description"].as_str().unwrap_or("no reason given"),
    );
    let cure = match reply.status {
        401 | 404 => ". Check the bot-token",
        409 => {
            ". Another program polls this bot, or it has a webhook; give this host a bot of its own"
        }
        _ if said.contains("chat not found") => ". Check the chat's id, and that the bot is in it",
        _ => "",
    };
    if reply.status == 429 {
        pause_for(&pause, parameters["retry_after"].as_u64().or(reply.retry_after).unwrap_or(5));
    }
    Err(Refusal {
        text: format!("Telegram answered {}: {said}{cure}", reply.status),
        is_final: matches!(reply.status, 400 | 403) && cure.is_empty(),
        is_unreachable: matches!(reply.status, 400 | 403),
        moved_to: parameters["migrate_to_chat_id"].as_i64(),
    })
}

pub fn clip(text: &str, units: usize) -> String {
    if text.encode_utf16().count() <= units {
        return text.into();
    }
    let mut used = 1;
    let fits = |letter: &char| {
        used += letter.len_utf16();
        used <= units
    };
    text.chars().take_while(fits).chain(['…']).collect()
}
