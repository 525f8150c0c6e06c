//! Reads the operator's settings.

use hermes_plugin_sdk::{Value, serde_json, setting};

pub fn status_chat() -> Result<String, String> {
    setting("status-chat").ok_or_else(|| "it needs settings.status-chat in config.toml".into())
}

/// Returns the users who may answer questions.
pub fn approvers() -> Vec<String> {
    user_ids("approvers")
}

/// Returns the users who may send tasks.
pub fn users() -> Vec<String> {
    user_ids("users")
}

/// Returns the inbox that takes the tasks of a chat or a topic.
pub fn inbox_of(address: &str) -> Option<String> {
    let inboxes: Value = serde_json::from_str(&setting("inbox-of")?).ok()?;
    inboxes[address].as_str().map(String::from)
}

fn user_ids(key: &str) -> Vec<String> {
    let list = setting(key).unwrap_or_default();
    list.split(|letter: char| "[],\" ".contains(letter))
        .filter(|id| !id.is_empty())
        .map(String::from)
        .collect()
}
